#include "src/fs/selection.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "src/base/fd.h"
#include "src/base/json.h"
#include "src/fs/changes.h"
#include "src/fs/deletions.h"
#include "src/fs/unchanged.h"

/* A selection's `work` has this for each entry that it needs, and the entry's new flags. */
enum {
    NEEDED = 1 << 7
};

/* The file that the names of a group link to. */
struct link_group {
    uint32_t serial;
    dev_t device; /* these two are 0 unless it is in the target, and stays */
    ino_t inode;
};

struct comparer {
    const struct job *job;
    struct selection *selection;
    const struct content_digests *digests;
    struct cursor *cursor;
    uint64_t step;
    struct parent_dirs target;
    struct deletions deletions;
    struct hash_set names; /* of the listed entries of the open directories */
    struct {
        bool exists;
        size_t first_name;
    } level[FILE_LIST_MAX_DEPTH + 2]; /* of the directory that holds the entries of that depth */
    struct link_group *groups;
    size_t group_count;
};

static void mark_with_parents(uint8_t *marks, const uint32_t *parents, uint64_t serial,
                              uint8_t mark)
{
    for (; serial != 0 && (marks[serial] & mark) == 0; serial = parents[serial])
        marks[serial] |= mark;
}

static void need(const struct comparer *comparer, enum change change)
{
    struct selection *selection = comparer->selection;
    struct cursor *cursor = comparer->cursor;
    mark_with_parents(selection->work, selection->parents, cursor->serial, NEEDED);
    if (change == CHANGE_SEND) {
        mark_with_parents(selection->wanted, selection->parents, cursor->serial, 1);
        selection->totals.needed_bytes += cursor->entry.size;
    }
    if (comparer->deletions.changes != NULL)
        changes_add(comparer->deletions.changes, change, cursor_path(cursor),
                    cursor->entry.kind == ENTRY_DIRECTORY);
}

/* The deletions that were just written go before the current step, in the directory `parent`. */
static void insert_deletions(const struct comparer *comparer, uint64_t parent)
{
    struct selection *selection = comparer->selection;
    const size_t count = selection->insertion_count;
    const size_t end = (size_t)ftell(comparer->deletions.entries);
    if (end == (count == 0 ? 0 : selection->insertions[count - 1].end))
        return;
    selection->insertions = json_grow(selection->insertions, count, sizeof(struct insertion));
    selection->insertions[selection->insertion_count++] = (struct insertion){comparer->step, end};
    mark_with_parents(selection->work, selection->parents, parent, NEEDED);
}

static bool has_attributes(const struct comparer *comparer, const struct stat *status)
{
    const struct entry *entry = &comparer->cursor->entry;
    const mode_t kept = entry->kind == ENTRY_DIRECTORY ? 03777 : 0777;
    return unchanged_has_time(status, entry->modified) &&
           ((status->st_mode & kept) == entry->mode || comparer->job->target_name[0] != '\0');
}

static bool has_contents(const struct comparer *comparer, const struct stat *status)
{
    const struct cursor *cursor = comparer->cursor;
    const struct content_digests *digests = comparer->digests;
    return S_ISREG(status->st_mode) && (uint64_t)status->st_size == cursor->entry.size &&
           (digests == NULL ? unchanged_has_time(status, cursor->entry.modified)
                            : !digest_equals(digests->target[cursor->serial], (struct digest){0}) &&
                                  digest_equals(digests->target[cursor->serial],
                                                digests->source[cursor->serial]));
}

static void compare_file(struct comparer *comparer, const struct stat *status)
{
    const struct cursor *cursor = comparer->cursor;
    const bool stays = cursor->entry.kind == ENTRY_FILE && has_contents(comparer, status);
    if ((cursor->entry.flags & ENTRY_LINKED) != 0) {
        comparer->groups =
            json_grow(comparer->groups, comparer->group_count, sizeof(*comparer->groups));
        comparer->groups[comparer->group_count++] = (struct link_group){
            (uint32_t)cursor->serial, stays ? status->st_dev : 0, stays ? status->st_ino : 0};
    }
    comparer->selection->work[cursor->serial] |= stays ? ENTRY_STAYS : 0;
    comparer->selection->totals.skipped_files += stays;
    if (!stays || !has_attributes(comparer, status))
        need(comparer, stays ? CHANGE_UPDATE : CHANGE_SEND);
}

static int compare_hard_link(const struct comparer *comparer, const struct stat *status,
                             struct error *err)
{
    const struct entry *entry = &comparer->cursor->entry;
    struct selection *selection = comparer->selection;
    if ((entry->flags & ENTRY_LINKED) == 0 || entry->group >= comparer->group_count)
        return fail(err, ERROR_REFUSED, "the list of files is not valid");
    const struct link_group *group = &comparer->groups[entry->group];
    if (group->inode != 0 && group->inode == status->st_ino && group->device == status->st_dev) {
        selection->totals.skipped_files++;
        return 0;
    }
    need(comparer, CHANGE_CREATE);
    mark_with_parents(selection->work, selection->parents, group->serial, NEEDED);
    return 0;
}

static bool has_symlink(const struct comparer *comparer, int parent, const struct stat *status)
{
    const struct cursor *cursor = comparer->cursor;
    char link[PATH_MAX];
    const size_t length = strlen(cursor->link);
    return S_ISLNK(status->st_mode) &&
           readlinkat(parent, cursor->entry.name, link, sizeof(link)) == (ssize_t)length &&
           memcmp(link, cursor->link, length) == 0;
}

static bool is_other_kind(const struct entry *entry, mode_t mode)
{
    return entry->kind == ENTRY_DIRECTORY ? !S_ISDIR(mode) : !S_ISREG(mode) && !S_ISLNK(mode);
}

/* As with rsync, a directory that is not empty is replaced only with --delete. */
static int delete_other_kind(struct comparer *comparer, int parent, struct error *err)
{
    struct cursor *cursor = comparer->cursor;
    const uint64_t before = comparer->deletions.count;
    const struct place place = {parent, cursor->entry.name, cursor_path(cursor),
                                cursor->entry.depth};
    const int is_gone = deletions_add(&comparer->deletions, &place, err);
    if (is_gone < 0)
        return -1;
    if (!is_gone || (comparer->deletions.count > before + 1 && !comparer->job->selecting.deletes))
        return fail(err, ERROR_REFUSED,
                    "%s is a directory that is not empty, and its source is not%s",
                    cursor_label(cursor),
                    is_gone ? "; give --delete to replace it" : "; what it holds is excluded");
    insert_deletions(comparer, comparer->selection->parents[cursor->serial]);
    comparer->selection->work[cursor->serial] |= ENTRY_SUCCESSOR;
    return 0;
}

/* Gives the status of what the entry is compared with, or leaves it zeroed. */
static int look_at_target(struct comparer *comparer, int *parent, struct stat *status,
                          struct error *err)
{
    const struct selecting *selecting = &comparer->job->selecting;
    struct cursor *cursor = comparer->cursor;
    struct stat found;
    if (!comparer->level[cursor->entry.depth].exists)
        return 0;
    *parent = parent_dirs_parent(&comparer->target, cursor);
    if (*parent < 0 || fstatat(*parent, cursor->entry.name, &found, AT_SYMLINK_NOFOLLOW) != 0)
        return errno == ENOENT
                   ? 0
                   : fail(err, ERROR_SYSTEM, "cannot look at %s: %m", cursor_label(cursor));
    if (selecting->changes_kinds && is_other_kind(&cursor->entry, found.st_mode))
        return delete_other_kind(comparer, *parent, err);
    if (selecting->skips_unchanged || S_ISDIR(found.st_mode))
        *status = found;
    return 0;
}

static int compare_entry(struct comparer *comparer, struct error *err)
{
    const struct cursor *cursor = comparer->cursor;
    const struct entry *entry = &cursor->entry;
    struct hash_set *names = &comparer->names;
    struct stat status = {0};
    int parent = -1;
    comparer->selection->parents[cursor->serial] =
        entry->depth == 0 ? 0 : (uint32_t)cursor->level[entry->depth - 1].serial;
    if (comparer->job->selecting.deletes)
        names->hashes[names->count++] = checksum_of_name(entry->name, 0);
    if (comparer->selection->work[cursor->serial] == ENTRY_STAYS) {
        comparer->selection->totals.skipped_files++;
        return 0;
    }
    if (look_at_target(comparer, &parent, &status, err) != 0)
        return -1;
    if (entry->kind == ENTRY_HARD_LINK)
        return compare_hard_link(comparer, &status, err);
    if (entry->kind == ENTRY_DIRECTORY) {
        comparer->level[entry->depth + 1].exists = S_ISDIR(status.st_mode);
        comparer->level[entry->depth + 1].first_name = names->count;
        if (!S_ISDIR(status.st_mode) || !has_attributes(comparer, &status))
            need(comparer, S_ISDIR(status.st_mode) ? CHANGE_UPDATE : CHANGE_CREATE);
    } else if (entry->kind != ENTRY_SYMLINK) {
        compare_file(comparer, &status);
    } else if (!has_symlink(comparer, parent, &status)) {
        need(comparer, CHANGE_CREATE);
    } else if (!unchanged_has_time(&status, entry->modified)) {
        comparer->selection->work[cursor->serial] |= ENTRY_STAYS;
        need(comparer, CHANGE_UPDATE);
    }
    return 0;
}

/* For the directory whose entries have `depth`, once all of them have been seen. */
static int delete_unlisted(struct comparer *comparer, size_t depth, struct error *err)
{
    struct cursor *cursor = comparer->cursor;
    const size_t first = comparer->level[depth].first_name;
    struct hash_set listed = {comparer->names.hashes + first, comparer->names.count - first};
    comparer->names.count = first;
    if (!comparer->job->selecting.deletes || !comparer->level[depth].exists)
        return 0;
    hash_set_sort(&listed);
    if (deletions_add_unlisted(&comparer->deletions,
                               parent_dirs_directory(&comparer->target, cursor, depth),
                               depth == 0 ? "" : cursor_path(cursor), depth, &listed, err) != 0)
        return -1;
    insert_deletions(comparer, depth == 0 ? 0 : cursor->serial);
    return 0;
}

static int compare_all(struct comparer *comparer, struct error *err)
{
    const struct job *job = comparer->job;
    struct cursor *cursor = comparer->cursor;
    int result = 0;
    /* A dry run has no target if that does not exist yet. */
    comparer->level[0].exists = job->fd[JOB_TARGET] != 0;
    if (comparer->level[0].exists && job->selecting.skips_unchanged && comparer->digests == NULL)
        unchanged_mark(job, comparer->selection->work, ENTRY_STAYS);
    for (; (result = cursor_next(cursor, err)) > 0; comparer->step++) {
        if (cursor->serial > job->entries)
            return fail(err, ERROR_REFUSED, "the list of files is longer than the sender said");
        if ((cursor->leaving ? delete_unlisted(comparer, cursor->entry.depth + 1, err)
                             : compare_entry(comparer, err)) != 0)
            return -1;
    }
    return result == 0 && job->selecting.has_contents ? delete_unlisted(comparer, 0, err) : result;
}

static struct excludes read_excludes(const struct job *job)
{
    FILE *file = job->fd[JOB_EXCLUDES] == 0 ? NULL : fd_reopen_stream(job->fd[JOB_EXCLUDES], "r");
    char *rules = NULL;
    const bool has_rules = file != NULL && getdelim(&rules, &(size_t){0}, '\0', file) > 0;
    const struct excludes excludes = excludes_open(has_rules ? rules : NULL);
    free(rules);
    if (file != NULL)
        fclose(file);
    return excludes;
}

static bool finish_stream(FILE *file)
{
    const bool has_no_error = file == NULL || ferror(file) == 0;
    return (file == NULL || fclose(file) == 0) && has_no_error;
}

int selection_make(struct selection *selection, const struct job *job,
                   const struct content_digests *digests, struct error *err)
{
    const bool lists = job->selecting.lists_changes;
    size_t size = 0;
    *selection = (struct selection){calloc(job->entries + 1, 1), calloc(job->entries + 1, 1),
                                    .parents = calloc(job->entries + 1, sizeof(uint32_t))};
    struct comparer comparer = {
        job,
        selection,
        digests,
        cursor_open_full(job, err),
        .target.root = job->fd[JOB_TARGET],
        .deletions = {open_memstream(&selection->deletions, &size),
                      lists ? fd_reopen_stream(job->fd[JOB_CHANGES], "w") : NULL,
                      read_excludes(job), 0},
        .names.hashes = calloc(job->entries + 1, sizeof(uint64_t))};
    if (selection->wanted == NULL || selection->work == NULL || selection->parents == NULL ||
        comparer.names.hashes == NULL || comparer.deletions.entries == NULL ||
        (lists && comparer.deletions.changes == NULL) ||
        (job->fd[JOB_EXCLUDES] != 0 && comparer.deletions.excludes.count == 0))
        error_set(err, ERROR_SYSTEM, "cannot compare the files: %m");
    else if (comparer.cursor != NULL)
        compare_all(&comparer, err);
    selection->totals.deleted = comparer.deletions.count;
    changes_end(comparer.deletions.changes);
    const bool has_changes = finish_stream(comparer.deletions.changes);
    if (!finish_stream(comparer.deletions.entries) || !has_changes)
        error_set(err, ERROR_SYSTEM, "cannot list the changes: %m");
    excludes_close(&comparer.deletions.excludes);
    parent_dirs_close(&comparer.target);
    cursor_close(comparer.cursor);
    free(comparer.names.hashes);
    free(comparer.groups);
    return err->kind == ERROR_NONE ? 0 : -1;
}

void selection_close(struct selection *selection)
{
    free(selection->wanted);
    free(selection->work);
    free(selection->parents);
    free(selection->deletions);
    free(selection->insertions);
}

static void write_entry(FILE *list, const struct cursor *cursor, bool is_wanted,
                        const struct selection *selection)
{
    const uint8_t work = selection == NULL ? 0 : selection->work[cursor->serial];
    if (!is_wanted && (work & NEEDED) == 0)
        return;
    struct entry entry = cursor->entry;
    if (selection != NULL)
        entry.flags |= (is_wanted ? 0U : ENTRY_LOCAL) |
                       ((work & NEEDED) != 0 ? work & (unsigned)~NEEDED : ENTRY_IGNORED);
    file_list_add(list, &entry, cursor->link);
}

int selection_write_list(const struct job *job, const uint8_t *wanted,
                         const struct selection *selection, struct error *err)
{
    FILE *list = fd_reopen_stream(job->fd[JOB_FILE_LIST], "w");
    struct cursor *cursor = list == NULL ? NULL : cursor_open_full(job, err);
    size_t inserted = 0;
    size_t start = 0;
    int result = cursor == NULL ? -1 : 1;
    for (uint64_t step = 0; result > 0 && (result = cursor_next(cursor, err)) >= 0; step++) {
        if (selection != NULL && inserted < selection->insertion_count &&
            selection->insertions[inserted].step == step) {
            const size_t end = selection->insertions[inserted++].end;
            fwrite(selection->deletions + start, 1, end - start, list);
            start = end;
        }
        if (result == 0 || cursor->leaving)
            continue;
        const size_t depth = cursor->entry.depth;
        const bool is_wanted = wanted[cursor->serial] != 0;
        if (is_wanted ? depth > 0 && wanted[cursor->level[depth - 1].serial] == 0
                      : selection != NULL && selection->wanted[cursor->serial] != 0)
            result = fail(err, ERROR_REFUSED, "the list of wanted files is not valid");
        else
            write_entry(list, cursor, is_wanted, selection);
    }
    cursor_close(cursor);
    if (!finish_stream(list) || list == NULL)
        error_set(err, ERROR_SYSTEM, "cannot write the list of files: %m");
    return err->kind == ERROR_NONE ? 0 : -1;
}
