#include "src/fs/survey.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "src/base/json.h"
#include "src/base/thread_pool.h"
#include "src/fs/checksum.h"
#include "src/fs/metadata.h"
#include "src/fs/parent_dirs.h"

/* It allows for times in whole seconds, and for a file server whose clock is a little behind. */
#define CLOCK_MARGIN_NS (2 * NS_PER_S)

enum {
    BATCH_ENTRIES = 1024, /* one thread takes this many consecutive entries */
};

struct share {
    const struct job *job;
    const struct survey *survey;
    uint64_t index, count, doubts;
    bool is_local;
    struct error err;
};

uint64_t survey_fingerprint(const struct stat *status, bool is_local, uint64_t seed)
{
    const bool is_directory = S_ISDIR(status->st_mode);
    const uint64_t facts[] = {is_local ? status->st_ino : 0,
                              status->st_mode,
                              (uint64_t)status->st_uid << 32 | status->st_gid,
                              is_directory ? 0 : (uint64_t)status->st_size,
                              is_directory ? 0 : (uint64_t)status->st_mtim.tv_sec,
                              is_directory ? 0 : (uint64_t)status->st_mtim.tv_nsec};
    return checksum_of_bytes(facts, sizeof(facts), seed);
}

/* A program can set a file's time, but not its ctime. */
static bool source_is_newer(const struct cursor *cursor, const struct stat *status)
{
    const struct job *job = cursor->job;
    const double lead = (double)job->clock_lead_ns + (double)job->target_system.clock_lead_ns;
    return (double)cursor->entry.changed_ns + lead + CLOCK_MARGIN_NS >=
           (double)entry_change_time(status);
}

static unsigned compare_file(const struct cursor *cursor, const struct stat *status)
{
    const struct entry *entry = &cursor->entry;
    const bool trusts_times = !cursor->job->selecting.compares_contents;
    if (!S_ISREG(status->st_mode) || (uint64_t)status->st_size != entry->size ||
        (trusts_times && status->st_mtim.tv_sec != entry->modified.tv_sec))
        return 0;
    if (entry->size == 0)
        return SAME_CONTENTS;
    if (source_is_newer(cursor, status))
        return IN_DOUBT | SOURCE_IS_NEWER;
    return trusts_times && attributes_have_time(status, entry->modified) ? SAME_CONTENTS : IN_DOUBT;
}

static unsigned compare_symlink(const struct cursor *cursor, int parent, const struct stat *status)
{
    char link[PATH_MAX];
    const size_t length = strlen(cursor->link);
    const bool is_same =
        S_ISLNK(status->st_mode) &&
        readlinkat(parent, cursor->entry.name, link, sizeof(link)) == (ssize_t)length &&
        memcmp(link, cursor->link, length) == 0;
    return is_same ? SAME_CONTENTS : 0;
}

static unsigned compare(const struct cursor *cursor, int parent, const struct stat *status)
{
    const enum entry_kind kind = cursor->entry.kind;
    const struct copy copy = metadata_copy_in(parent, cursor);
    unsigned found = FOUND;
    if (S_ISDIR(status->st_mode))
        found |= FOUND_DIRECTORY | (kind == ENTRY_DIRECTORY ? SAME_CONTENTS : 0);
    else if (!S_ISREG(status->st_mode) && !S_ISLNK(status->st_mode))
        found |= FOUND_SPECIAL_FILE;
    else if (cursor->job->selecting.skips_unchanged)
        found |= (status->st_nlink > 1 ? HAS_OTHER_NAMES : 0) |
                 (kind == ENTRY_FILE      ? compare_file(cursor, status)
                  : kind == ENTRY_SYMLINK ? compare_symlink(cursor, parent, status)
                                          : 0);
    const bool may_stay = (found & (SAME_CONTENTS | IN_DOUBT)) != 0;
    return may_stay && metadata_is_right(&copy, status) ? found | SAME_METADATA : found;
}

static void note(struct share *share, const struct cursor *cursor, int parent,
                 const struct stat *status)
{
    /* This transfer's own hidden links move the ctime of a file in a link group. */
    const bool has_own_ctime =
        !S_ISDIR(status->st_mode) && (cursor->entry.flags & ENTRY_LINKED) == 0;
    const unsigned found = compare(cursor, parent, status);
    share->survey->findings[cursor->serial] = (uint8_t)found;
    share->survey->fingerprints[cursor->serial] = survey_fingerprint(
        status, share->is_local, has_own_ctime ? (uint64_t)entry_change_time(status) : 0);
    share->doubts += (found & IN_DOUBT) != 0;
}

static void survey_share(void *shares, size_t index)
{
    struct share *share = (struct share *)shares + index;
    struct error *err = &share->err;
    struct parent_dirs target = {.root = share->job->fd[JOB_TARGET]};
    struct cursor *cursor = cursor_open_full(share->job, err);
    uint64_t missing = 0; /* the serial of a directory that the target lacks */
    while (err->kind == ERROR_NONE && cursor_next(cursor, err) > 0) {
        const struct entry *entry = &cursor->entry;
        const uint64_t holder =
            entry->depth == 0 ? UINT64_MAX : cursor->level[entry->depth - 1].serial;
        struct stat status;
        if (cursor->serial > share->survey->entries)
            break;
        if (cursor->leaving || holder == missing ||
            cursor->serial / BATCH_ENTRIES % share->count != share->index)
            continue;
        const int parent = parent_dirs_parent(&target, cursor);
        if (parent >= 0 && fstatat(parent, entry->name, &status, AT_SYMLINK_NOFOLLOW) == 0)
            note(share, cursor, parent, &status);
        else if (errno != ENOENT && errno != ENOTDIR)
            error_set(err, ERROR_SYSTEM, "cannot look at %s: %m", cursor_label(cursor));
        else if (parent < 0)
            missing = holder;
    }
    parent_dirs_close(&target);
    cursor_close(cursor);
}

int survey_make(struct survey *survey, const struct job *job, uint64_t entries, struct error *err)
{
    *survey =
        (struct survey){entries, calloc(entries + 1, 1), calloc(entries + 1, sizeof(uint64_t)), 0};
    if (survey->findings == NULL || survey->fingerprints == NULL)
        return fail(err, ERROR_SYSTEM, "out of memory");
    /* A dry run has no target if that does not exist yet. */
    if (job->fd[JOB_TARGET] == 0)
        return 0;
    const size_t count = MAX(1, MIN(thread_pool_width(), entries / BATCH_ENTRIES));
    const bool is_local = file_system_is_local(job->fd[JOB_TARGET]);
    struct share *shares = json_zeroed(count, sizeof(*shares));
    struct thread_pool *pool = NULL;
    for (size_t i = 0; i < count; i++)
        shares[i] = (struct share){job, survey, i, count, .is_local = is_local};
    thread_pool_run(&pool, count, survey_share, shares);
    thread_pool_close(pool);
    for (const struct share *share = shares; share < shares + count; share++) {
        survey->doubts += share->doubts;
        if (share->err.kind != ERROR_NONE)
            error_copy(err, &share->err);
    }
    cJSON_free(shares);
    return err->kind == ERROR_NONE ? 0 : -1;
}

void survey_close(struct survey *survey)
{
    free(survey->findings);
    free(survey->fingerprints);
    *survey = (struct survey){0};
}
