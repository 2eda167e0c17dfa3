#include "src/transfer/staging.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/param.h>
#include <unistd.h>

#include "lib/clock.h"
#include "src/base/signals.h"
#include "src/transfer/catalog.h"
#include "src/transfer/checksum.h"
#include "src/transfer/walk.h"

enum {
    /* Writers to the same names take numbered directories, which the next of them reuse. */
    MAX_RIVALS = 4096,
    /* Merging a large tree can take many times the timeout. */
    TURN_TIMEOUTS = 20,
};

#define RETRY_NS (5 * NS_PER_MS)
#define TURN_NAME STAGING_PREFIX "turn"

enum claim {
    CLAIM_FAILED = -1,
    CLAIM_BUSY,
    CLAIM_WON,
};

bool staging_is_named(int target, const char *name, int fd)
{
    struct stat held;
    struct stat named;
    return fstat(fd, &held) == 0 && fstatat(target, name, &named, AT_SYMLINK_NOFOLLOW) == 0 &&
           named.st_ino == held.st_ino;
}

static bool is_ours(const struct staging *staging, int target, int fd)
{
    struct stat held;
    if (flock(fd, LOCK_EX | LOCK_NB) != 0 && (errno == EWOULDBLOCK || !staging->is_new))
        return false;
    return fstat(fd, &held) == 0 && (staging->is_new || held.st_uid == geteuid()) &&
           staging_is_named(target, staging->name, fd);
}

static enum claim claim(struct staging *staging, struct job *job, struct error *err)
{
    const int target = job->fd[JOB_TARGET];
    const mode_t mask = umask(0);
    staging->is_new = mkdirat(target, staging->name, 0700) == 0;
    umask(mask);
    if (!staging->is_new && errno != EEXIST)
        return fail(err, ERROR_SYSTEM, "cannot write in %s: %m",
                    job->output_label[0] == '\0' ? "its directory" : job->output_label);
    const int fd = openat(target, staging->name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd >= 0 && !is_ours(staging, target, fd)) {
        close(fd);
        return CLAIM_BUSY;
    }
    if (fd < 0 && (!staging->is_new || errno == ENOENT))
        return CLAIM_BUSY;
    return job_hold(job, JOB_STAGING, fd, staging->name, err) != 0 ? CLAIM_FAILED : CLAIM_WON;
}

int staging_open(struct staging *staging, struct job *job, uint64_t names_hash, bool resumable,
                 struct error *err)
{
    /* The attempt that is being resumed may not have timed out yet. The client hears nothing now.
     */
    int64_t deadline = clock_ns() + (job->resumes ? job->timeout / 4 * 3 : 0);
    enum claim result = CLAIM_BUSY;
    snprintf(staging->name, sizeof(staging->name), STAGING_PREFIX "%016" PRIx64, names_hash);
    while ((result = claim(staging, job, err)) == CLAIM_BUSY && clock_ns() < deadline)
        if (signals_poll(NULL, 0, clock_ns() + RETRY_NS, err) < 0)
            deadline = 0;
    staging->is_private = result == CLAIM_BUSY;
    for (int rival = 1; result == CLAIM_BUSY && rival <= MAX_RIVALS; rival++) {
        snprintf(staging->name, sizeof(staging->name), STAGING_PREFIX "%016" PRIx64 ".%d",
                 names_hash, rival);
        result = claim(staging, job, err);
    }
    if (result != CLAIM_WON) {
        staging->name[0] = '\0';
        return fail(err, ERROR_REFUSED,
                    "too many transfers are writing to the same name; try again later");
    }
    /* One that was there already holds an earlier attempt. */
    const bool keeps = !staging->is_private && (resumable || job->resumes || !staging->is_new);
    staging->janitor =
        janitor_start(job->fd[JOB_TARGET], job->fd[JOB_STAGING], staging->name, keeps);
    return 0;
}

bool staging_close(struct staging *staging, const struct job *job, enum staging_fate fate)
{
    if (staging->name[0] == '\0')
        return false;
    const bool keeps = fate == STAGING_KEEP && !staging->is_private;
    struct error ignored = {0};
    if (!keeps && (fate != STAGING_UNTOUCHED || staging->is_new || staging->is_private))
        staging_prune(job->fd[JOB_STAGING], NULL, 0, &ignored);
    const bool stays = unlinkat(job->fd[JOB_TARGET], staging->name, AT_REMOVEDIR) != 0;
    staging->name[0] = '\0';
    janitor_dismiss(&staging->janitor);
    return keeps && stays;
}

int staging_take_turn(const struct job *job, int *fd, struct error *err)
{
    const int target = job->fd[JOB_TARGET];
    const int64_t deadline =
        clock_ns() + TURN_TIMEOUTS * MIN(job->timeout, NEVER / 2 / TURN_TIMEOUTS);
    do {
        const mode_t mask = umask(0);
        const bool exists = mkdirat(target, TURN_NAME, 0755) == 0 || errno == EEXIST;
        umask(mask);
        *fd = openat(target, TURN_NAME, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        /* Where there can be no lock, it goes on without. */
        if (*fd < 0 ? !exists || errno != ENOENT
                    : (flock(*fd, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) &&
                          staging_is_named(target, TURN_NAME, *fd))
            return 0;
        if (*fd >= 0)
            close(*fd);
        *fd = -1;
    } while (signals_poll(NULL, 0, clock_ns() + RETRY_NS, err) == 0 && clock_ns() < deadline);
    return fail(err, ERROR_REFUSED,
                "another transfer has long been landing in the same directory; try again later");
}

void staging_end_turn(const struct job *job, int fd)
{
    if (fd < 0)
        return;
    unlinkat(job->fd[JOB_TARGET], TURN_NAME, AT_REMOVEDIR);
    close(fd);
}

void staging_clear_turn(int target)
{
    const int fd = openat(target, TURN_NAME, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return;
    if (flock(fd, LOCK_EX | LOCK_NB) == 0 && staging_is_named(target, TURN_NAME, fd))
        unlinkat(target, TURN_NAME, AT_REMOVEDIR);
    close(fd);
}

uint64_t staging_hash(uint64_t parent, const char *name, bool is_directory)
{
    return checksum_of_name(name, parent) ^ (is_directory ? 1U : 0U);
}

int staging_compare_hashes(const void *left, const void *right)
{
    const uint64_t a = *(const uint64_t *)left;
    const uint64_t b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

struct pruning {
    const uint64_t *wanted;
    size_t count;
    uint64_t parents[CATALOG_MAX_DEPTH + 2];
};

static int prune_one(const struct visit *visit, void *context, struct error *err)
{
    struct pruning *pruning = context;
    const mode_t mode = visit->status.st_mode;
    const uint64_t hash = staging_hash(pruning->parents[visit->depth], visit->name, S_ISDIR(mode));
    const bool stays =
        pruning->count > 0 && (S_ISDIR(mode) || S_ISREG(mode)) &&
        bsearch(&hash, pruning->wanted, pruning->count, sizeof(hash), staging_compare_hashes);
    /* What was complete may already have its final, read-only mode. */
    const mode_t needed = S_ISDIR(mode) ? 0700 : 0600;
    if ((stays || S_ISDIR(mode)) && (mode & needed) != needed &&
        fchmodat(visit->parent, visit->name, (mode & 07777) | needed, 0) != 0)
        return fail(err, ERROR_SYSTEM, "cannot make %.1000s writable: %m", visit->label);
    if (S_ISDIR(mode) && !visit->leaving)
        pruning->parents[visit->depth + 1] = hash;
    else if (!stays && unlinkat(visit->parent, visit->name, S_ISDIR(mode) ? AT_REMOVEDIR : 0) != 0)
        return fail(err, ERROR_SYSTEM, "cannot remove %.1000s: %m", visit->label);
    return 0;
}

int staging_prune(int fd, const uint64_t *wanted, size_t count, struct error *err)
{
    struct pruning pruning = {.wanted = wanted, .count = count};
    return walk(openat(fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC), STAGING_PREFIX "*", prune_one,
                &pruning, err);
}
