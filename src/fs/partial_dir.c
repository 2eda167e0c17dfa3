#include "src/fs/partial_dir.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "lib/clock.h"
#include "src/base/alloc.h"
#include "src/base/file.h"
#include "src/base/process.h"
#include "src/base/signals.h"
#include "src/base/text.h"
#include "src/fs/file_system.h"
#include "src/fs/partial_tree.h"

#define LOCK_NAME PARTIAL_PREFIX "turn"
#define LOCK_RETRY_NS (10 * NS_PER_MS)

enum {
    /* Merging a large tree can take many times the timeout. */
    LONGEST_WAIT_TIMEOUTS = 20
};

/* Changing hidden names in JOB_HOME must not move its time, if it is part of the tree. */
static struct stat enter_home(const struct job *job)
{
    return job->home_is_in_tree ? attributes_unprotect(job->fd[JOB_HOME]) : (struct stat){0};
}

static void leave_home(const struct job *job, const struct stat *before)
{
    if (job->home_is_in_tree)
        attributes_restore(job->fd[JOB_HOME], before);
}

static bool remove_from_home(const struct job *job, const char *name)
{
    const struct stat before = enter_home(job);
    const bool is_removed = unlinkat(job->fd[JOB_HOME], name, AT_REMOVEDIR) == 0;
    leave_home(job, &before);
    return is_removed;
}

/*
 * Returns whether another live transfer holds the lock in `directory`. It frees the lock of a dead
 * one. Anyone can make a lock in /tmp, so one outside the job's home counts only if it is this
 * user's.
 */
static bool is_held(const struct job *job, int directory)
{
    struct lease_token found;
    struct stat status;
    struct stat own;
    const int fd = fd_open_directory(directory, LOCK_NAME);
    if (fd < 0)
        return false;
    const bool is_own = faccessat(fd, job->token.name, F_OK, AT_EACCESS) == 0;
    const bool counts = directory == job->fd[JOB_HOME] ||
                        (!is_own && fstat(fd, &status) == 0 &&
                         fstat(job->fd[JOB_PARTIAL], &own) == 0 && status.st_uid == own.st_uid);
    const bool held = counts && !is_own &&
                      lease_examine(fd, &found, job->fd[JOB_PARTIAL], &job->token) == LEASE_HELD;
    /* Another user's lock may be impossible to empty, but can still be moved out of the way. */
    if (counts && !held && !lease_revoke(fd) && errno == EACCES)
        renameat(directory, LOCK_NAME, directory, lease_unique_name("dead-").name);
    close(fd);
    return held;
}

static bool is_held_above(const struct job *job)
{
    struct stat below = {0};
    struct stat status;
    bool held = false;
    int fd = fd_enter_directory(job->fd[JOB_HOME], "..");
    while (!held && fd >= 0 && fstat(fd, &status) == 0 &&
           (status.st_ino != below.st_ino || status.st_dev != below.st_dev)) {
        held = is_held(job, fd);
        below = status;
        const int parent = fd_enter_directory(fd, "..");
        close(fd);
        fd = parent;
    }
    fd_close(fd);
    return held;
}

/* Returns 1 with the lock, 0 if another transfer got it first, or -1 with errno. */
static int try_to_take(const struct job *job, int *fd)
{
    const int home = job->fd[JOB_HOME];
    /* The new directory is first named after the token, so that it can be found after a kill. */
    const char *new_name = job->token.name;
    struct stat status = {0};
    if ((*fd = lease_create(home, new_name, &job->token)) < 0)
        return -1;
    /* Anyone who may write to the parent directory may also free the lock of a dead holder. */
    fstat(home, &status);
    const bool has_group = fchown(*fd, (uid_t)-1, status.st_gid) == 0;
    fchmod(*fd, (status.st_mode & (has_group ? 01777 : 01707)) | 0755);
    if (renameat(home, new_name, home, LOCK_NAME) == 0)
        return 1;
    const int cause = errno;
    lease_remove(*fd, &job->token);
    close(*fd);
    *fd = -1;
    unlinkat(home, new_name, AT_REMOVEDIR);
    errno = cause;
    return cause == ENOTEMPTY || cause == EEXIST ? 0 : -1;
}

static int64_t find_deadline(const struct job *job)
{
    return clock_ns() +
           LONGEST_WAIT_TIMEOUTS * MIN(job->timeout, NEVER / 2 / LONGEST_WAIT_TIMEOUTS);
}

static int pause_before_retry(int64_t deadline, struct error *err)
{
    process_note_step();
    if (clock_ns() >= deadline)
        return fail(err, ERROR_REFUSED,
                    "another transfer has been merging into the same directory for too long; try "
                    "again later, or if there is none, remove " LOCK_NAME " there");
    return signals_poll(NULL, 0, clock_ns() + LOCK_RETRY_NS, err);
}

/*
 * Each merge takes its own lock before it looks for the other's. The lower one then gives way, and
 * the upper one waits.
 */
int merge_lock_take(const struct job *job, struct error *err)
{
    const int64_t deadline = find_deadline(job);
    do {
        int fd = -1;
        if (is_held(job, job->fd[JOB_HOME]))
            continue;
        const struct stat before = enter_home(job);
        const int taken = try_to_take(job, &fd);
        leave_home(job, &before);
        if (taken < 0)
            return fail(err, ERROR_SYSTEM, "cannot lock the directory against other transfers: %m");
        if (taken > 0 && !is_held_above(job))
            return fd;
        if (taken > 0) {
            merge_lock_release(job);
            close(fd);
        }
    } while (pause_before_retry(deadline, err) == 0);
    return -1;
}

int merge_lock_await_below(const struct job *job, int directory, struct error *err)
{
    const int64_t deadline = find_deadline(job);
    while (is_held(job, directory))
        if (pause_before_retry(deadline, err) != 0)
            return -1;
    return 0;
}

static void merge_lock_renew(const struct job *job)
{
    const int fd = fd_enter_directory(job->fd[JOB_HOME], LOCK_NAME);
    if (fd >= 0)
        lease_renew(fd, &job->token);
    fd_close(fd);
}

static void remove_if_ours(const struct job *job, const char *name)
{
    const int fd = fd_enter_directory(job->fd[JOB_HOME], name);
    if (fd < 0)
        return;
    /* A directory that is named after the token is ours, even if the token is not in it yet. */
    if (lease_remove(fd, &job->token) || strcmp(name, job->token.name) == 0)
        remove_from_home(job, name);
    else /* A kill may have left it without its lease. A lock that is held is never empty. */
        unlinkat(job->fd[JOB_HOME], name, AT_REMOVEDIR);
    close(fd);
}

void merge_lock_release(const struct job *job)
{
    /* The merge may have given the home a mode that forbids searching it. */
    const bool is_unsearchable = faccessat(job->fd[JOB_HOME], ".", X_OK, AT_EACCESS) != 0;
    const struct stat before = is_unsearchable ? enter_home(job) : (struct stat){0};
    remove_if_ours(job, LOCK_NAME);
    remove_if_ours(job, job->token.name);
    if (is_unsearchable)
        leave_home(job, &before);
}

enum {
    /* Concurrent writers of the same names use numbered directories. Later writers reuse them. */
    MAX_WRITERS = 4096,
    WRITERS_SEARCHED = 8,
    FORMAT_1 = -1, /* in the place of a writer's number */
    /* The runners die with their parent, but each may still finish one last system call. */
    CLEANUP_TRIES = 5,
    CLEANUP_PAUSE_MS = 10,
};

#define CLAIM_RETRY_NS (50 * NS_PER_MS)

/*
 * A directory is created under a unique name. It is renamed to the usual name only after its lease
 * is in it.
 */
struct claim {
    struct partial_dir *partial;
    const struct job *job;
    uint64_t names_hash;
    int home, fd;
    struct lease_token new_name;
    uid_t owner; /* of what this process makes there, which NFS may map to another user */
    bool keeps;  /* its data, if this process is killed after the claim */
};

static bool has_merge_record(int fd)
{
    return faccessat(fd, PARTIAL_MERGING, F_OK, AT_EACCESS) == 0;
}

static int open_own(const struct claim *claim, const char *name)
{
    struct stat status;
    const int fd = fd_open_directory(claim->home, name);
    if (fd < 0 || (fstat(fd, &status) == 0 && status.st_uid == claim->owner))
        return fd;
    close(fd);
    return -1;
}

/* The earlier writer may still be alive, so its files are only read, and then removed. */
static void take_as_earlier(struct claim *claim, const char *name)
{
    struct error stuck = {0}; /* the next step meets the same error, and reports it */
    if (partial_tree_remove_earlier(claim->fd, claim->job->fd[JOB_TARGET], &stuck) != 0 ||
        renameat(claim->home, name, claim->fd, PARTIAL_EARLIER) != 0)
        return;
    claim->partial->is_new = false;
    renameat(claim->fd, PARTIAL_EARLIER "/" PARTIAL_MERGING, claim->fd, PARTIAL_MERGING);
}

/* It removes the lease last. What cannot be removed keeps the directory, for a later transfer. */
static void empty(int fd, const struct job *job)
{
    struct error stuck = {0};
    partial_tree_clear(fd, job->fd[JOB_TARGET], &stuck);
    unlinkat(fd, PARTIAL_MERGING, 0);
    lease_remove(fd, &job->token);
}

static void discard_new(const struct claim *claim)
{
    empty(claim->fd, claim->job);
    close(claim->fd);
    unlinkat(claim->home, claim->new_name.name, AT_REMOVEDIR);
}

/* Returns whether the claim now owns the directory that has the partial directory's name. */
static bool try_name(struct claim *claim)
{
    const char *name = claim->partial->name;
    const struct lease_token *token = &claim->job->token;
    struct lease_token found;
    const int fd = open_own(claim, name);
    const enum lease_state state =
        fd < 0 ? LEASE_HELD : lease_examine(fd, &found, claim->fd, token);
    if (state == LEASE_ENDED && lease_take_over(fd, &found, token)) {
        discard_new(claim);
        claim->fd = fd;
        claim->partial->is_new = false;
        return true;
    }
    if (state == LEASE_EXPIRED)
        take_as_earlier(claim, name);
    fd_close(fd);
    /* A rename never replaces a non-empty directory, and a directory in use is never empty. */
    return renameat(claim->home, claim->new_name.name, claim->home, name) == 0;
}

static bool is_taken(int cause)
{
    return cause == ENOTEMPTY || cause == EEXIST || cause == ENOTDIR || cause == EPERM ||
           cause == EACCES;
}

static int make_new(struct claim *claim, struct error *err)
{
    struct stat status = {0};
    claim->fd = lease_create(claim->home, claim->new_name.name, &claim->job->token);
    if (claim->fd < 0)
        return job_fail_to_write(claim->job, err);
    fstat(claim->fd, &status);
    claim->owner = status.st_uid;
    return 0;
}

static void name_for(char name[static PARTIAL_NAME_SIZE], uint64_t names_hash, int writer)
{
    snprintf(name, PARTIAL_NAME_SIZE, PARTIAL_PREFIX "%016" PRIx64, names_hash);
    if (writer != FORMAT_1)
        text_append(name, PARTIAL_NAME_SIZE, "-%d", writer);
}

/* No new directory exists while this function waits, so a kill leaves nothing behind. */
static int take_name(struct claim *claim, struct error *err)
{
    struct partial_dir *partial = claim->partial;
    const struct job *job = claim->job;
    /*
     * The attempt that is being resumed may not have timed out yet. The client gets no messages
     * during this wait, so the wait must be shorter than its timeout.
     */
    const int64_t deadline =
        clock_ns() + (job->policy.resumes && !job->policy.in_chain ? job->timeout / 4 * 3 : 0);
    for (int writer = 0; writer <= MAX_WRITERS && make_new(claim, err) == 0;) {
        name_for(partial->name, claim->names_hash, writer);
        partial->has_other_writer = writer > 0;
        if (try_name(claim))
            return 0;
        if (!is_taken(errno))
            error_set(err, ERROR_SYSTEM, "cannot rename a new directory to %s: %m", partial->name);
        discard_new(claim);
        partial->is_new = true;
        if (clock_ns() >= deadline)
            writer++;
        else
            signals_poll(NULL, 0, clock_ns() + CLAIM_RETRY_NS, err);
        if (err->kind != ERROR_NONE)
            break;
    }
    return fail(err, ERROR_REFUSED,
                "too many transfers are writing to the same name; try again later");
}

/*
 * Takes over a directory left by release 0.1.0 or by a second writer. A second writer's directory
 * is useful only if it has an unfinished merge. Format 1 has no lease, so only its lock can show
 * that it is in use.
 */
static void take_leftovers(struct claim *claim)
{
    for (int writer = FORMAT_1; writer <= WRITERS_SEARCHED; writer++) {
        char name[PARTIAL_NAME_SIZE];
        struct lease_token found;
        name_for(name, claim->names_hash, writer);
        const int fd = writer == 0 ? -1 : open_own(claim, name);
        if (fd < 0)
            continue;
        if ((writer == FORMAT_1 || claim->partial->is_new || has_merge_record(fd)) &&
            lease_examine(fd, &found, claim->fd, &claim->job->token) != LEASE_HELD)
            take_as_earlier(claim, name);
        close(fd);
    }
}

/*
 * An interrupted transfer of other sources has a directory that this one would never use. A copy
 * that is to be exact has no place for it. Otherwise its transfer may still be resumed.
 */
static void find_stale(struct claim *claim)
{
    struct partial_dir *partial = claim->partial;
    const bool takes = claim->job->policy.deletes && claim->job->has_contents && partial->is_new;
    struct directory_names names = {0};
    walk_read_names(claim->home, ".", &names);
    for (size_t at = 0; at < names.size; at += strlen(names.text + at) + 1) {
        const char *name = names.text + at;
        struct lease_token found;
        const bool is_partial = text_starts(name, PARTIAL_PREFIX) &&
                                strspn(name + strlen(PARTIAL_PREFIX), "0123456789abcdef") == 16;
        const int fd = is_partial && strcmp(name, partial->name) != 0 ? open_own(claim, name) : -1;
        if (fd >= 0 && lease_examine(fd, &found, claim->fd, &claim->job->token) != LEASE_HELD) {
            if (takes)
                take_as_earlier(claim, name);
            else
                snprintf(partial->stale, sizeof(partial->stale), "%s", name);
        }
        fd_close(fd);
    }
    free(names.text);
}

/* Opens the first directory from the target down `path` that may be written to. Sets errno. */
static int open_writable(struct partial_dir *partial, const struct job *job, char *path)
{
    partial->home[0] = '\0';
    int fd = fcntl(job->fd[JOB_TARGET], F_DUPFD_CLOEXEC, 0);
    int cause = 0;
    while (fd >= 0 && !attributes_allow_writing(fd)) {
        cause = cause == 0 ? errno : cause;
        const char *name = strsep(&path, "/");
        const int next =
            name != NULL && file_list_allows_name(name) && !text_starts(name, PARTIAL_PREFIX)
                ? fd_enter_directory(fd, name)
                : -1;
        close(fd);
        if ((fd = next) >= 0)
            text_append(partial->home, sizeof(partial->home), "%s/", name);
        errno = cause;
    }
    return fd;
}

/* The home is the target, or else a directory of the tree that may be written to. */
static int find_home(struct partial_dir *partial, struct job *job,
                     const struct partial_request *request, struct error *err)
{
    char *others = xstrdup(or_empty(request->directories));
    int fd = open_writable(partial, job, request->first_directory);
    for (char *rest = others; fd < 0 && rest != NULL;)
        fd = open_writable(partial, job, strsep(&rest, "\n"));
    const int cause = errno;
    free(others);
    errno = cause;
    job->home_is_in_tree = partial->home[0] != '\0' || job->policy.changes_kinds;
    return fd < 0 ? job_fail_to_write(job, err) : job_hold(job, JOB_HOME, fd, "a directory", err);
}

static int begin_claim(struct claim *claim, struct partial_dir *partial, struct job *job,
                       const struct partial_request *request, struct error *err)
{
    *partial = (struct partial_dir){.is_new = true};
    job->token = lease_new_token();
    if (find_home(partial, job, request, err) != 0)
        return -1;
    *claim = (struct claim){partial,           job, request->names_hash,
                            job->fd[JOB_HOME], -1,  .new_name = lease_unique_name("new-")};
    return 0;
}

static int finish_claim(struct claim *claim, struct job *job, struct error *err)
{
    struct partial_dir *partial = claim->partial;
    const struct stat before = enter_home(job);
    int result = take_name(claim, err);
    if (result == 0 && !partial->has_other_writer)
        take_leftovers(claim);
    if (result == 0 && !partial->has_other_writer && job->policy.changes_kinds)
        find_stale(claim);
    leave_home(job, &before);
    if (result == 0)
        result = job_hold(job, JOB_PARTIAL, claim->fd, partial->name, err);
    if (result == 0)
        text_append(partial->lease, sizeof(partial->lease), "%s%s/%s", partial->home, partial->name,
                    job->token.name);
    else
        partial->name[0] = '\0';
    job->has_partial_data = !partial->is_new;
    job->has_merged_part = partial_dir_is_merging(job);
    if (result == 0)
        job->target_system = file_system_probe(job->fd[JOB_PARTIAL], &job->token);
    return result;
}

int partial_dir_claim(struct partial_dir *partial, struct job *job,
                      const struct partial_request *request, struct error *err)
{
    struct claim claim;
    return begin_claim(&claim, partial, job, request, err) != 0 ? -1
                                                                : finish_claim(&claim, job, err);
}

bool partial_dir_is_merging(const struct job *job)
{
    return job_has(job, JOB_PARTIAL) && has_merge_record(job->fd[JOB_PARTIAL]);
}

static bool stays(const struct partial_dir *partial, const struct job *job, bool wanted)
{
    return partial_dir_is_merging(job) ||
           (wanted && !partial->has_other_writer && partial_tree_has_data(job->fd[JOB_PARTIAL]));
}

/* If another writer has the name by now, its directory is not empty, and so is not removed. */
static bool remove_all(const struct partial_dir *partial, const struct job *job)
{
    empty(job->fd[JOB_PARTIAL], job);
    return remove_from_home(job, partial->name);
}

/* It does not release the lease, because the dead runners' writes may not be flushed yet. */
static void clean_up(const struct claim *claim)
{
    struct job job = *claim->job;
    job.token = lease_new_token();
    const bool is_ours = lease_take_over(job.fd[JOB_PARTIAL], &claim->job->token, &job.token);
    bool is_done = !is_ours;
    for (int try = 0; try < CLEANUP_TRIES; try++) {
        poll(NULL, 0, CLEANUP_PAUSE_MS);
        merge_lock_release(claim->job);
        is_done = is_done || stays(claim->partial, &job, claim->keeps) ||
                  remove_all(claim->partial, &job);
    }
    /* The kill may have come after the lease was removed. A directory in use is never empty. */
    if (!is_ours)
        unlinkat(job.fd[JOB_HOME], claim->partial->name, AT_REMOVEDIR);
}

/* The directory may have its unique name or its usual one by now. The lease shows which is ours. */
static void clean_up_claim(const struct claim *claim)
{
    struct partial_dir partial = *claim->partial;
    struct job job = *claim->job;
    for (int writer = -1; writer <= MAX_WRITERS; writer++) {
        if (writer < 0)
            snprintf(partial.name, sizeof(partial.name), "%.*s", PARTIAL_NAME_SIZE - 1,
                     claim->new_name.name);
        else
            name_for(partial.name, claim->names_hash, writer);
        const int fd = job.fd[JOB_PARTIAL] = fd_open_directory(claim->home, partial.name);
        if (fd < 0)
            continue;
        if (faccessat(fd, job.token.name, F_OK, AT_EACCESS) == 0 &&
            !stays(&partial, &job, writer >= 0))
            remove_all(&partial, &job);
        close(fd);
    }
    unlinkat(claim->home, claim->new_name.name, AT_REMOVEDIR);
}

/* A signal that is sent to the process group, or to every ucxtool by name, must not end it. */
static void detach(void)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    setsid();
    prctl(PR_SET_NAME, "ucx-cleanup");
}

static void close_others(const struct job *job, int pipe)
{
    const int *held = job->fd;
    const int last = MAX(MAX(pipe, held[JOB_TARGET]), MAX(held[JOB_HOME], held[JOB_PARTIAL]));
    for (int fd = 0; fd < last; fd++)
        if (fd != pipe && fd != held[JOB_TARGET] && fd != held[JOB_HOME] && fd != held[JOB_PARTIAL])
            close(fd);
    fd_close_range(last + 1, INT_MAX);
}

/* Renews the job's leases until the pipe closes, as it does however suddenly the parent dies. */
static _Noreturn void run_cleanup(const struct claim *claim, int pipe)
{
    const struct job *job = claim->job;
    const bool is_claimed = claim->fd >= 0;
    struct pollfd closed = {.fd = pipe, .events = POLLIN};
    close_others(job, pipe);
    while (poll(&closed, 1, is_claimed ? LEASE_RENEWAL_MS : -1) <= 0) {
        if (is_claimed) {
            lease_renew(job->fd[JOB_PARTIAL], &job->token);
            merge_lock_renew(job);
        }
    }
    if (is_claimed)
        clean_up(claim);
    else
        clean_up_claim(claim);
    _exit(0);
}

static int fail_to_guard(struct error *err)
{
    return fail(err, ERROR_SYSTEM, "cannot start the process that guards the partial files: %m");
}

/* Without that process, nothing would renew the lease. */
static int start_cleanup(struct cleanup_process *process, const struct claim *claim,
                         struct error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return fail_to_guard(err);
    const pid_t pid = fork();
    if (pid == 0) {
        detach();
        /* On an old kernel, close_others() misses high descriptors. This one must be closed. */
        close(ends[1]);
        run_cleanup(claim, ends[0]);
    }
    close(ends[0]);
    if (pid < 0) {
        close(ends[1]);
        return fail_to_guard(err);
    }
    *process = (struct cleanup_process){pid, ends[1]};
    return 0;
}

static void dismiss_cleanup(struct cleanup_process *process)
{
    if (process->pid != 0) {
        process_reap(process->pid, 0);
        close(process->pipe);
    }
    *process = (struct cleanup_process){0};
}

/*
 * A first cleanup process covers a kill during the claim. A second one replaces it, because from
 * then on the cleanup needs the new directory's descriptor.
 */
int partial_dir_open(struct partial_dir *partial, struct job *job,
                     const struct partial_request *request, struct error *err)
{
    struct claim claim;
    struct cleanup_process first;
    if (begin_claim(&claim, partial, job, request, err) != 0)
        return -1;
    if (start_cleanup(&first, &claim, err) != 0)
        return -1;
    int result = finish_claim(&claim, job, err);
    claim.keeps = request->resumable || job->policy.resumes || !partial->is_new;
    if (result == 0)
        result = start_cleanup(&partial->cleanup, &claim, err);
    dismiss_cleanup(&first);
    return result;
}

bool partial_dir_close(struct partial_dir *partial, const struct job *job, enum partial_fate fate)
{
    if (partial->name[0] == '\0')
        return false;
    merge_lock_release(job);
    const bool wanted = fate == PARTIAL_KEEP || (fate == PARTIAL_UNTOUCHED && !partial->is_new);
    const bool kept =
        stays(partial, job, wanted) && lease_release(job->fd[JOB_PARTIAL], &job->token);
    if (!kept)
        remove_all(partial, job);
    partial->name[0] = '\0';
    dismiss_cleanup(&partial->cleanup);
    return kept;
}
