#include "src/fs/survey.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "src/base/alloc.h"
#include "src/base/cpus.h"
#include "src/base/file.h"
#include "src/fs/checksum.h"
#include "src/fs/file_list.h"
#include "src/fs/metadata.h"

/* It allows for times in whole seconds, and for a file server whose clock is a little behind. */
#define CLOCK_MARGIN_NS (2 * NS_PER_S)

/* It has the inode and the ctime of the source that the copy is known to be the same as. */
#define SOURCE_ATTRIBUTE "user.ucxtool.source"

enum {
    BATCH_ENTRIES = 1024, /* one thread takes this many consecutive entries */
};

/* An entry of the target. */
struct found_entry {
    int parent;
    struct stat status;
    int64_t born_ns; /* its ctime, where the file system has no time of birth */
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

static struct timespec timespec_of(struct statx_timestamp time)
{
    return (struct timespec){time.tv_sec, time.tv_nsec};
}

/* Returns -1 with errno. */
static int look_at(struct found_entry *found, const char *name)
{
    struct statx status;
    if (statx(found->parent, name, AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT,
              STATX_BASIC_STATS | STATX_BTIME, &status) != 0)
        return -1;
    found->status = (struct stat){.st_dev = makedev(status.stx_dev_major, status.stx_dev_minor),
                                  .st_ino = status.stx_ino,
                                  .st_nlink = status.stx_nlink,
                                  .st_mode = status.stx_mode,
                                  .st_uid = status.stx_uid,
                                  .st_gid = status.stx_gid,
                                  .st_size = (off_t)status.stx_size,
                                  .st_mtim = timespec_of(status.stx_mtime),
                                  .st_ctim = timespec_of(status.stx_ctime)};
    found->born_ns = entry_time_ns(
        timespec_of((status.stx_mask & STATX_BTIME) != 0 ? status.stx_btime : status.stx_ctime));
    return 0;
}

static uint64_t identify_source(const struct entry *entry)
{
    return checksum_of_bytes(&entry->changed_ns, sizeof(entry->changed_ns), entry->inode);
}

/* Builds and archives give many different files one such time, so it says little about the data. */
static bool has_set_time(const struct entry *entry)
{
    return entry->modified.tv_nsec == 0;
}

/*
 * No program can set a ctime or a time of birth. The copy's own ctime is only the second choice,
 * since a rename or a new link moves it, and so would hide a change that the source had before. A
 * merge that was killed may have left such a link.
 */
static bool source_is_newer(const struct cursor *cursor, const struct found_entry *found)
{
    const struct job *job = cursor->job;
    const double lead = (double)job->clock_lead_ns + (double)job->target_system.clock_lead_ns;
    return (double)cursor->entry.changed_ns + lead + CLOCK_MARGIN_NS >= (double)found->born_ns ||
           (job->has_merged_part && found->status.st_nlink > 1);
}

/* For a copy with the size and the second of its source. Its mark, if it has one, decides. */
static unsigned judge_by_history(const struct cursor *cursor, const struct found_entry *found)
{
    const bool is_newer = source_is_newer(cursor, found);
    uint64_t source = 0;
    if (!is_newer && !has_set_time(&cursor->entry))
        return 0;
    if (lgetxattr(fd_path_in(found->parent, cursor->entry.name).text, SOURCE_ATTRIBUTE, &source,
                  sizeof(source)) < 0)
        return is_newer ? NEEDS_MARK | IN_DOUBT : 0;
    return source == identify_source(&cursor->entry) ? NEEDS_MARK : NEEDS_MARK | IN_DOUBT;
}

/* A file that is the same needs no second copy. That is worth a read if the disk may fill up. */
static unsigned compare_file(const struct cursor *cursor, const struct found_entry *found)
{
    const struct entry *entry = &cursor->entry;
    const struct stat *status = &found->status;
    const bool trusts_times = !cursor->job->policy.compares_contents;
    if (!S_ISREG(status->st_mode) || (uint64_t)status->st_size != entry->size)
        return 0;
    if (trusts_times && status->st_mtim.tv_sec != entry->modified.tv_sec)
        return cursor->job->is_short_of_room && entry->size > 0 ? IN_DOUBT : 0;
    if (entry->size == 0)
        return SAME_CONTENTS;
    if (!trusts_times)
        return IN_DOUBT;
    const unsigned history = judge_by_history(cursor, found);
    const bool is_sure = (history & IN_DOUBT) == 0 && attributes_have_time(status, entry->modified);
    return history | (is_sure ? SAME_CONTENTS : IN_DOUBT);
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

static unsigned compare(const struct cursor *cursor, const struct found_entry *there)
{
    const int parent = there->parent;
    const struct stat *status = &there->status;
    const enum entry_kind kind = cursor->entry.kind;
    const struct copy copy = metadata_copy_in(parent, cursor);
    /* With --update, any name may be the first that has a copy of the file. */
    const bool is_file =
        kind == ENTRY_FILE || (kind == ENTRY_HARD_LINK && cursor->job->policy.keeps_newer);
    unsigned found = FOUND;
    if (S_ISDIR(status->st_mode))
        found |= FOUND_DIRECTORY | (kind == ENTRY_DIRECTORY ? SAME_CONTENTS : 0);
    else if (!S_ISREG(status->st_mode) && !S_ISLNK(status->st_mode))
        found |= FOUND_SPECIAL_FILE;
    else if (cursor->job->policy.skips_unchanged)
        found |= (status->st_nlink > 1 ? HAS_OTHER_NAMES : 0) |
                 (is_file                 ? compare_file(cursor, there)
                  : kind == ENTRY_SYMLINK ? compare_symlink(cursor, parent, status)
                                          : 0);
    const bool may_stay = (found & (SAME_CONTENTS | IN_DOUBT)) != 0;
    return may_stay && metadata_is_right(&copy, status) ? found | SAME_METADATA : found;
}

static void note(struct share *share, const struct cursor *cursor, const struct found_entry *there)
{
    const struct stat *status = &there->status;
    /* This transfer's own hidden links move the ctime of a file in a link group. */
    const bool has_own_ctime =
        !S_ISDIR(status->st_mode) && (cursor->entry.flags & ENTRY_LINKED) == 0;
    const unsigned found = compare(cursor, there);
    share->survey->findings[cursor->serial] = (uint8_t)found;
    share->survey->fingerprints[cursor->serial] = survey_fingerprint(
        status, share->is_local, has_own_ctime ? (uint64_t)entry_time_ns(status->st_ctim) : 0);
    share->doubts += (found & IN_DOUBT) != 0;
}

static void survey_share(void *shares, size_t index)
{
    struct share *share = (struct share *)shares + index;
    struct error *err = &share->err;
    struct parent_dirs target = {.root = share->job->fd[JOB_TARGET]};
    struct cursor *cursor = cursor_open_full(share->job, err);
    uint64_t missing = UINT64_MAX; /* the serial of a directory that the target lacks */
    while (err->kind == ERROR_NONE && cursor_next(cursor, err) > 0) {
        const struct entry *entry = &cursor->entry;
        const uint64_t holder = cursor_parent_serial(cursor);
        if (cursor->serial > share->survey->entries)
            break;
        if (cursor->leaving || holder == missing || (entry->flags & ENTRY_LEFT_OUT) != 0 ||
            cursor->serial / BATCH_ENTRIES % share->count != share->index)
            continue;
        struct found_entry there = {.parent = parent_dirs_parent(&target, cursor)};
        if (there.parent >= 0 && look_at(&there, entry->name) == 0)
            note(share, cursor, &there);
        else if (errno != ENOENT && errno != ENOTDIR)
            error_set(err, ERROR_SYSTEM, "cannot look at %s: %m", cursor_label(cursor));
        else if (there.parent < 0)
            missing = holder;
    }
    parent_dirs_close(&target);
    cursor_close(cursor);
}

int survey_make(struct survey *survey, const struct job *job, uint64_t entries, struct error *err)
{
    *survey = (struct survey){entries, xcalloc(entries + 1, 1),
                              xcalloc(entries + 1, sizeof(uint64_t)), 0};
    /* A dry run has no target if that does not exist yet. */
    if (!job_has(job, JOB_TARGET))
        return 0;
    const size_t count = MAX(1, MIN(thread_pool_width(), entries / BATCH_ENTRIES));
    const bool is_local = file_system_is_local(job->fd[JOB_TARGET]);
    struct share *shares = xcalloc(count, sizeof(*shares));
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
    free(shares);
    return err->kind == ERROR_NONE ? 0 : -1;
}

/* A copy that cannot be marked is judged by its age alone. */
static int mark(int parent, const struct entry *entry)
{
    const uint64_t source = identify_source(entry);
    return lsetxattr(fd_path_in(parent, entry->name).text, SOURCE_ATTRIBUTE, &source,
                     sizeof(source), 0);
}

void survey_mark_new(int parent, const struct cursor *cursor)
{
    const struct entry *entry = &cursor->entry;
    if (cursor->job->policy.skips_unchanged && entry->kind == ENTRY_FILE && entry->size > 0 &&
        has_set_time(entry))
        mark(parent, entry);
}

/*
 * Where there are no extended attributes, a new ctime may serve, which setting the access time
 * gives. But another host of a chain that shares the directory would take that for a change.
 */
static void mark_compared(int parent, const struct cursor *cursor)
{
    static const struct timespec access_only[] = {{.tv_nsec = UTIME_NOW}, {.tv_nsec = UTIME_OMIT}};
    if (mark(parent, &cursor->entry) != 0 && errno == EOPNOTSUPP && !cursor->job->policy.in_chain)
        utimensat(parent, cursor->entry.name, access_only, AT_SYMLINK_NOFOLLOW);
}

bool survey_is_unchanged(const struct survey *before, const struct survey *now, uint64_t serial)
{
    const unsigned proved = NEEDS_MARK | SAME_CONTENTS | SAME_METADATA;
    const bool is_newly_marked = (before->findings[serial] & IN_DOUBT) != 0 &&
                                 (now->findings[serial] & (proved | IN_DOUBT)) == proved;
    return before->fingerprints[serial] == now->fingerprints[serial] || is_newly_marked;
}

int survey_mark_compared(const struct survey *survey, const struct job *job, struct error *err)
{
    const unsigned compared = NEEDS_MARK | IN_DOUBT | SAME_CONTENTS;
    struct parent_dirs target = {.root = job->fd[JOB_TARGET]};
    if (survey->doubts == 0)
        return 0;
    struct cursor *cursor = cursor_open_full(job, err);
    while (cursor_next(cursor, err) > 0)
        if ((survey->findings[cursor->serial] & compared) == compared)
            mark_compared(parent_dirs_parent(&target, cursor), cursor);
    parent_dirs_close(&target);
    cursor_close(cursor);
    return err->kind == ERROR_NONE ? 0 : -1;
}

void survey_close(struct survey *survey)
{
    free(survey->findings);
    free(survey->fingerprints);
    *survey = (struct survey){0};
}
