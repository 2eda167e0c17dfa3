#include "src/fs/merge_lock.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "lib/clock.h"
#include "src/base/fd.h"
#include "src/base/signals.h"

#define LOCK_NAME PARTIAL_PREFIX "turn"
#define RETRY_NS (10 * NS_PER_MS)

enum {
    /* Merging a large tree can take many times the timeout. */
    LONGEST_WAIT_TIMEOUTS = 20
};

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
    if (fd >= 0)
        close(fd);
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
    if (clock_ns() >= deadline)
        return fail(err, ERROR_REFUSED,
                    "another transfer has been merging into the same directory for too long; try "
                    "again later, or if there is none, remove " LOCK_NAME " there");
    return signals_poll(NULL, 0, clock_ns() + RETRY_NS, err);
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
        const struct stat before = job_enter_home(job);
        const int taken = try_to_take(job, &fd);
        job_leave_home(job, &before);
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

void merge_lock_renew(const struct job *job)
{
    const int fd = fd_enter_directory(job->fd[JOB_HOME], LOCK_NAME);
    if (fd < 0)
        return;
    lease_renew(fd, &job->token);
    close(fd);
}

static void remove_if_ours(const struct job *job, const char *name)
{
    const int fd = fd_enter_directory(job->fd[JOB_HOME], name);
    if (fd < 0)
        return;
    /* A directory that is named after the token is ours, even if the token is not in it yet. */
    if (lease_remove(fd, &job->token) || strcmp(name, job->token.name) == 0) {
        const struct stat before = job_enter_home(job);
        unlinkat(job->fd[JOB_HOME], name, AT_REMOVEDIR);
        job_leave_home(job, &before);
    } else {
        /* A kill may have left it without its lease. A lock that is held is never empty. */
        unlinkat(job->fd[JOB_HOME], name, AT_REMOVEDIR);
    }
    close(fd);
}

void merge_lock_release(const struct job *job)
{
    remove_if_ours(job, LOCK_NAME);
    remove_if_ours(job, job->token.name);
}
