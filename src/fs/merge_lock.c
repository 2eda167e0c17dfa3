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

/* Returns whether a live transfer holds the lock. It frees the lock of a dead one. */
static bool is_held(const struct job *job)
{
    struct lease_token found;
    const int home = job->fd[JOB_HOME];
    const int fd = fd_open_directory(home, LOCK_NAME);
    if (fd < 0)
        return false;
    const bool held = lease_examine(fd, &found, job->fd[JOB_PARTIAL], &job->token) == LEASE_HELD;
    /* Another user's lock may be impossible to empty, but can still be moved out of the way. */
    if (!held && !lease_revoke(fd) && errno == EACCES)
        renameat(home, LOCK_NAME, home, lease_unique_name("dead-").name);
    close(fd);
    return held;
}

/* Returns 1 with the lock, 0 if another transfer got it first, or -1 if locking is impossible. */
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
    const bool is_taken = errno == ENOTEMPTY || errno == EEXIST;
    lease_remove(*fd, &job->token);
    close(*fd);
    *fd = -1;
    unlinkat(home, new_name, AT_REMOVEDIR);
    return is_taken ? 0 : -1;
}

int merge_lock_take(const struct job *job, int *fd, struct error *err)
{
    const int64_t deadline =
        clock_ns() + LONGEST_WAIT_TIMEOUTS * MIN(job->timeout, NEVER / 2 / LONGEST_WAIT_TIMEOUTS);
    *fd = -1;
    do {
        if (is_held(job))
            continue;
        const struct stat before = job_enter_home(job);
        const int taken = try_to_take(job, fd);
        job_leave_home(job, &before);
        if (taken != 0)
            return 0;
    } while (signals_poll(NULL, 0, clock_ns() + RETRY_NS, err) == 0 && clock_ns() < deadline);
    return fail(err, ERROR_REFUSED,
                "another transfer has been merging into the same directory for too long; try again "
                "later, or if there is none, remove " LOCK_NAME " there");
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
