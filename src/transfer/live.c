#include "src/transfer/live.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "src/base/alloc.h"
#include "src/base/file.h"
#include "src/base/text.h"

/* What has changed this shortly before the run may be in use. It allows for whole seconds. */
#define RECENT_NS (2 * NS_PER_S)

/* Reading a larger file once more costs more than the round that it may save. */
#define CHEAP_TO_SEAL (UINT64_C(16) << 20)

enum {
    MOST_SCANS = 10, /* for one list, until its links hold still */
    MOST_READS = 6,  /* of a file that keeps changing */
    /* What has vanished may have a successor, so the tree is listed this often to find it. */
    LISTS_FOR_VANISHED = 3,
    LISTS_FOR_LINKS = 20, /* the same, if a link would otherwise dangle */
    MOST_NAMED = 1000,    /* in each list of the report */
};

struct miss_record {
    uint64_t version, inode, miss;
};

int live_note_miss(const struct cursor *cursor, enum miss miss, struct error *err)
{
    const struct miss_record record = {entry_version(&cursor->entry), cursor->entry.inode, miss};
    FILE *file = fd_stream(fd_reopen(cursor->job->fd[JOB_MISSES], O_WRONLY | O_APPEND), "a");
    if (file != NULL)
        fwrite(&record, sizeof(record), 1, file);
    return stream_finish(file) ? 0 : fail(err, ERROR_SYSTEM, "cannot write a scratch file: %m");
}

/* Gives the versions of the missed files, and of those that have vanished. `live` may be NULL. */
static int read_misses(const struct job *job, struct live_tree *live, struct hash_set *missed,
                       struct hash_set *vanished, struct error *err)
{
    FILE *file = fd_reopen_stream(job->fd[JOB_MISSES], "r");
    if (file == NULL)
        return fail(err, ERROR_SYSTEM, "cannot read a scratch file: %m");
    for (struct miss_record record; fread(&record, sizeof(record), 1, file) == 1;) {
        hash_set_add(missed, record.version);
        if (live != NULL && record.miss == MISS_VANISHED)
            hash_set_add(vanished, record.version);
        else if (live != NULL)
            hash_set_add(record.miss == MISS_CHANGED ? &live->changed : &live->rewritten,
                         record.inode);
    }
    fclose(file);
    hash_set_sort(missed);
    return 0;
}

int live_find_arrived(const struct job *job, struct hash_set *arrived, struct error *err)
{
    struct hash_set missed = {0};
    if (read_misses(job, NULL, &missed, NULL, err) != 0)
        return -1;
    struct cursor *cursor = cursor_open(job, err);
    while (cursor_next(cursor, err) > 0)
        if (entry_is_written(&cursor->entry) &&
            !hash_set_has(&missed, entry_version(&cursor->entry)))
            hash_set_add(arrived, cursor_signature(cursor));
    hash_set_sort(arrived);
    cursor_close(cursor);
    free(missed.hashes);
    return err->kind == ERROR_NONE ? 0 : -1;
}

static bool is_recent(const struct live_tree *live, const struct entry *entry)
{
    return entry->changed_ns > live->began_ns - RECENT_NS;
}

/* A file that has been caught in a rewrite may look as if it grew while it is written again. */
void live_seal(const struct live_tree *live, int parent, const char *name, struct entry *entry)
{
    const bool has_changed = hash_set_has(&live->changed, entry->inode);
    if ((!has_changed && !is_recent(live, entry)) || hash_set_has(&live->rewritten, entry->inode))
        return;
    const int fd = openat(parent, name, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd >= 0 && (has_changed || (live->lists > 0 && entry->size <= CHEAP_TO_SEAL) ||
                    change_watch_reads_twice(fd)))
        source_file_seal(fd, entry);
    fd_close(fd);
}

/* One pass over the full list, which finds the entries to leave out. */
struct review {
    struct live_tree *live;
    struct cursor *cursor;
    struct parent_dirs sources;
    bool *is_left_out; /* by serial */
    size_t links;      /* so far */
    struct texts *vanished, *changing;
    char path[PATH_MAX + NAME_MAX + 1];
};

static struct review review_open(struct live_tree *live, const struct job *job,
                                 struct report *report, struct error *err)
{
    return (struct review){live,
                           cursor_open_full(job, err),
                           parent_dirs_of_sources(job),
                           xcalloc(job->entries + 1, sizeof(bool)),
                           .vanished = &report->data.vanished,
                           .changing = &report->data.changing};
}

static int review_close(struct review *review, const struct job *job, struct error *err)
{
    if (err->kind == ERROR_NONE)
        file_list_leave_out(job, review->is_left_out, job->entries, err);
    parent_dirs_close(&review->sources);
    cursor_close(review->cursor);
    free(review->is_left_out);
    return err->kind == ERROR_NONE ? 0 : -1;
}

static void leave_out(const struct review *review, struct texts *names)
{
    char path[1024];
    snprintf(path, sizeof(path), "%.1000s%s", cursor_path(review->cursor),
             review->cursor->entry.kind == ENTRY_DIRECTORY ? "/" : "");
    review->is_left_out[review->cursor->serial] = true;
    if (names->count < MOST_NAMED)
        texts_add_unique(names, path);
}

/* A link at the top has its text in the list, where other entries have their paths. */
static const char *find_top_path(struct review *review)
{
    const struct sources *sources = review->live->sources;
    const struct entry *entry = &review->cursor->entry;
    for (const char *const *path = sources->paths; path < sources->paths + sources->count; path++) {
        struct stat status;
        if (sources->listed == NULL && file_list_allows_name(basename(*path))) {
            if (strcmp(basename(*path), entry->name) == 0)
                return *path;
            continue;
        }
        snprintf(review->path, sizeof(review->path), "%s/%s", *path, entry->name);
        if (lstat(review->path, &status) == 0)
            return review->path;
    }
    return "";
}

/* Whether the link still has its text. It gives the inode that it leads to, or 0. */
static bool look_at_link(struct review *review, uint64_t *target)
{
    const struct cursor *cursor = review->cursor;
    const int parent = parent_dirs_parent(&review->sources, cursor);
    const char *name = parent == AT_FDCWD ? find_top_path(review) : cursor->entry.name;
    const size_t length = strlen(cursor->link);
    char text[PATH_MAX];
    struct stat status;
    *target = fstatat(parent, name, &status, 0) == 0 ? status.st_ino : 0;
    return readlinkat(parent, name, text, sizeof(text)) == (ssize_t)length &&
           memcmp(text, cursor->link, length) == 0;
}

/*
 * A link matches the rest of the list if it was the same before the scan and after it. One whose
 * target has gone during the run is left out, so that the copy keeps the link that it has.
 */
static int review_links(struct live_tree *live, const struct job *job, struct report *report,
                        struct error *err)
{
    struct review review = review_open(live, job, report, err);
    struct cursor *cursor = review.cursor;
    struct hash_set links = {0};
    const struct hash_set whole = live->whole_links;
    struct hash_set now_whole = {0};
    while (cursor_next(cursor, err) > 0) {
        if (cursor->entry.kind != ENTRY_SYMLINK)
            continue;
        const uint64_t path = checksum_of_name(cursor_path(cursor), 0);
        const uint64_t link = checksum_of_name(cursor->link, path);
        live->target_inodes = array_grow(live->target_inodes, review.links, sizeof(uint64_t));
        uint64_t *target = &live->target_inodes[review.links++];
        if (!look_at_link(&review, target) ||
            (is_recent(live, &cursor->entry) && !hash_set_has(&live->links, link)))
            leave_out(&review, review.changing);
        else if (*target == 0 && hash_set_has(&whole, path))
            leave_out(&review, review.vanished);
        hash_set_add(&links, link);
        if (*target != 0 || hash_set_has(&whole, path))
            hash_set_add(&now_whole, path);
    }
    free(live->links.hashes);
    free(whole.hashes);
    hash_set_sort(&links);
    hash_set_sort(&now_whole);
    live->links = links;
    live->whole_links = now_whole;
    return review_close(&review, job, err);
}

/* A directory that vanishes during a scan leaves a part of itself in the list. */
static int scan_until_still(struct live_tree *live, const struct sources *given, struct job *job,
                            struct report *report, const struct scan_heartbeat *heartbeat,
                            struct error *err)
{
    struct sources sources = *given;
    sources.live = job->policy.is_live ? live : NULL;
    for (unsigned scans = 1;; scans++) {
        texts_close(&report->data.changing);
        sources.was_listed = live->lists > 0 || scans > 1;
        if (scan_sources(&sources, job, &live->scanned, report, heartbeat, err) != 0)
            return -1;
        if (sources.live == NULL || report->data.unreadable.count > 0)
            return 0;
        if (live->scanned.has_links && review_links(live, job, report, err) != 0)
            return -1;
        const bool is_torn = live->scanned.has_lost_directory && scans < LISTS_FOR_VANISHED;
        if ((report->data.changing.count == 0 && !is_torn) || scans == MOST_SCANS)
            return 0;
    }
}

/* What a round's misses mean for its list. */
struct damage {
    struct hash_set missed, vanished; /* versions */
    struct hash_set touched; /* inodes of what is left out, and of the directories above it */
    bool has_changed, breaks_links;
};

static bool has_vanished(struct review *review)
{
    const struct cursor *cursor = review->cursor;
    const int parent = parent_dirs_parent(&review->sources, cursor);
    return faccessat(parent, parent == AT_FDCWD ? cursor->origin : cursor->entry.name, F_OK,
                     AT_EACCESS) != 0;
}

static int review_misses(struct review review, struct damage *damage, const struct job *job,
                         struct error *err)
{
    const struct cursor *cursor = review.cursor;
    bool has_miss[FILE_LIST_MAX_DEPTH + 2] = {false}; /* by the depth of a directory's entries */
    while (cursor_next(review.cursor, err) > 0) {
        const struct entry *entry = &cursor->entry;
        const uint64_t version = entry_version(entry);
        const bool is_file = entry->kind == ENTRY_FILE || entry->kind == ENTRY_HARD_LINK;
        const bool is_touched = cursor->leaving ? has_miss[entry->depth + 1]
                                                : is_file && hash_set_has(&damage->missed, version);
        has_miss[entry->depth + 1] = false;
        if (!is_touched)
            continue;
        has_miss[entry->depth] = true;
        hash_set_add(&damage->touched, entry->inode);
        /* A file that has vanished may be back by now, or still have its other names. */
        const bool is_gone =
            (!is_file || hash_set_has(&damage->vanished, version)) && has_vanished(&review);
        if (is_gone || is_file)
            leave_out(&review, is_gone ? review.vanished : review.changing);
        damage->has_changed |= is_file && !is_gone;
    }
    return review_close(&review, job, err);
}

/* What was not missed itself is left out too if its directory has vanished. */
static int add_left_out(struct hash_set *inodes, const struct job *job, struct error *err)
{
    struct cursor *cursor = cursor_open_full(job, err);
    while (cursor_next(cursor, err) > 0)
        if ((cursor->entry.flags & ENTRY_LEFT_OUT) != 0 && cursor->entry.kind != ENTRY_HARD_LINK)
            hash_set_add(inodes, cursor->entry.inode);
    hash_set_sort(inodes);
    cursor_close(cursor);
    return err->kind == ERROR_NONE ? 0 : -1;
}

/* A link to a directory in which a file was missed is fine, as long as the program keeps it. */
static int review_targets(struct review review, struct damage *damage, const struct job *job,
                          struct error *err)
{
    const struct live_tree *live = review.live;
    while (cursor_next(review.cursor, err) > 0) {
        const struct entry *entry = &review.cursor->entry;
        const bool is_symlink = entry->kind == ENTRY_SYMLINK;
        if (!is_symlink && entry->kind != ENTRY_HARD_LINK)
            continue;
        const uint64_t listed = is_symlink ? live->target_inodes[review.links++] : entry->inode;
        uint64_t target = 0;
        if ((entry->flags & ENTRY_LEFT_OUT) != 0 || !hash_set_has(&damage->touched, listed) ||
            (is_symlink && look_at_link(&review, &target) && target == listed &&
             !hash_set_has(&live->changed, target) && !hash_set_has(&live->rewritten, target)))
            continue;
        leave_out(&review, review.changing);
        damage->breaks_links |= target != listed;
    }
    return review_close(&review, job, err);
}

/* Leaves the misses out of the list. Returns 1 if a new list is worth another try, 0, or -1. */
static int take_misses(struct live_tree *live, const struct job *job, struct report *report,
                       struct error *err)
{
    struct damage damage = {0};
    read_misses(job, live, &damage.missed, &damage.vanished, err);
    hash_set_sort(&damage.vanished);
    hash_set_sort(&live->changed);
    hash_set_sort(&live->rewritten);
    if (review_misses(review_open(live, job, report, err), &damage, job, err) == 0 &&
        add_left_out(&damage.touched, job, err) == 0)
        review_targets(review_open(live, job, report, err), &damage, job, err);
    free(damage.missed.hashes);
    free(damage.vanished.hashes);
    free(damage.touched.hashes);
    live->rounds_with_changes += damage.has_changed;
    if (err->kind != ERROR_NONE)
        return -1;
    return live->lists < (damage.breaks_links ? LISTS_FOR_LINKS : LISTS_FOR_VANISHED) ||
           (damage.has_changed && live->rounds_with_changes < MOST_READS);
}

int live_list(struct live_tree *live, const struct sources *sources, struct job *job,
              struct report *report, const struct scan_heartbeat *heartbeat, struct error *err)
{
    int result = 1;
    live->sources = sources;
    if (live->lists == 0)
        live->began_ns = clock_read_ns(CLOCK_REALTIME);
    else
        result = take_misses(live, job, report, err);
    if (result > 0)
        result = scan_until_still(live, sources, job, report, heartbeat, err);
    live->lists++;
    return result;
}

void live_close(const struct live_tree *live)
{
    free(live->changed.hashes);
    free(live->rewritten.hashes);
    free(live->links.hashes);
    free(live->whole_links.hashes);
    free(live->target_inodes);
}

static const char *name_some(const struct texts *names, char text[static 512])
{
    snprintf(text, 512, "%.400s", names->each[0]);
    if (names->count > 1)
        text_append(text, 512, " and %s%zu more", names->count == MOST_NAMED ? "at least " : "",
                    names->count - 1);
    return text;
}

int live_check(const struct job *job, const struct report *report, struct error *err)
{
    char names[512];
    if (report->data.changing.count == 0 || job->policy.skips_changing)
        return 0;
    error_set(err, ERROR_UNSETTLED, "%s kept changing, so no file was changed%s",
              name_some(&report->data.changing, names),
              job->policy.deletes_first ? ", except by --delete-before" : "");
    error_hint(err, "to deliver the rest, give --skip-changing or --exclude");
    err->tells_state = true;
    return -1;
}

int live_conclude(struct report *report, struct error *err)
{
    char names[512];
    if (report->data.vanished.count > 0) {
        report_warn(report, "left out %s, which vanished during the run",
                    name_some(RECORD_PUT(&report->data, vanished), names));
    }
    if (report->data.changing.count > 0)
        error_set(err, ERROR_UNSETTLED, "left out %s, which kept changing; the rest is in place",
                  name_some(RECORD_PUT(&report->data, changing), names));
    return err->kind == ERROR_NONE ? 0 : -1;
}
