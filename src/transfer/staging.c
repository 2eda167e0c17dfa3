#include "src/transfer/staging.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/param.h>
#include <unistd.h>

#include "lib/clock.h"
#include "src/transfer/catalog.h"
#include "src/transfer/checksum.h"
#include "src/transfer/walk.h"

enum {
    /* Writers to the same names take numbered directories, which the next of them reuse. */
    MAX_RIVALS = 4096,
    RETRY_MS = 5,
};

/* The attempt that is being resumed may take this long to notice that it has failed. */
#define HANDOVER_NS (2 * NS_PER_S)

enum claim {
    CLAIM_FAILED = -1,
    CLAIM_BUSY,
    CLAIM_WON,
};

/* Its last holder removes it before unlocking, so a lock counts only while the name leads to it. */
static bool is_ours(const struct staging *staging, int target, int fd)
{
    struct stat held;
    struct stat named;
    if (flock(fd, LOCK_EX | LOCK_NB) != 0 && (errno == EWOULDBLOCK || !staging->is_new))
        return false;
    return fstat(fd, &held) == 0 && (staging->is_new || held.st_uid == geteuid()) &&
           fstatat(target, staging->name, &named, AT_SYMLINK_NOFOLLOW) == 0 &&
           named.st_ino == held.st_ino;
}

static enum claim claim(struct staging *staging, struct job *job, struct error *err)
{
    const int target = job->fd[JOB_TARGET];
    staging->is_new = mkdirat(target, staging->name, 0700) == 0;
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

int staging_open(struct staging *staging, struct job *job, uint64_t names_hash, struct error *err)
{
    const int64_t deadline = clock_ns() + (job->resumes ? MIN(HANDOVER_NS, job->timeout / 2) : 0);
    enum claim result = CLAIM_BUSY;
    snprintf(staging->name, sizeof(staging->name), STAGING_PREFIX "%016" PRIx64, names_hash);
    while ((result = claim(staging, job, err)) == CLAIM_BUSY && clock_ns() < deadline)
        poll(NULL, 0, RETRY_MS);
    staging->is_private = result == CLAIM_BUSY;
    for (int rival = 1; result == CLAIM_BUSY && rival <= MAX_RIVALS; rival++) {
        snprintf(staging->name, sizeof(staging->name), STAGING_PREFIX "%016" PRIx64 ".%d",
                 names_hash, rival);
        result = claim(staging, job, err);
    }
    if (result == CLAIM_WON)
        return 0;
    staging->name[0] = '\0';
    return fail(err, ERROR_REFUSED, "too many transfers are writing to the same name");
}

bool staging_close(struct staging *staging, const struct job *job, bool touched, bool resumable,
                   const struct error *outcome)
{
    if (staging->name[0] == '\0')
        return false;
    /* After a full disk, above all, nobody wants a hidden file unless they asked for it. */
    const bool cut_off = outcome->kind == ERROR_PEER || outcome->kind == ERROR_INTERRUPTED;
    const bool wanted = touched ? job->resumes || (resumable && cut_off) : !staging->is_new;
    struct error ignored = {0};
    if (outcome->kind == ERROR_NONE || staging->is_private || !wanted)
        staging_prune(job->fd[JOB_STAGING], NULL, 0, &ignored);
    const bool stays = unlinkat(job->fd[JOB_TARGET], staging->name, AT_REMOVEDIR) != 0;
    staging->name[0] = '\0';
    return stays && touched && wanted && !staging->is_private;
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
    if ((stays || S_ISDIR(mode)) && (mode & needed) != needed)
        fchmodat(visit->parent, visit->name, (mode & 07777) | needed, 0);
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
