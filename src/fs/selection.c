#include "src/fs/selection.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/compiler.h"
#include "src/base/alloc.h"
#include "src/base/file.h"
#include "src/fs/list_notes.h"
#include "src/fs/metadata.h"
#include "src/fs/walk.h"

/* A selection's `work` has this for each entry that it needs, and the entry's new flags. */
enum {
    NEEDED = 1 << 7
};

/* The file that the names of a link group link to. */
struct link_group {
    uint32_t serial;
    dev_t device; /* these two are 0 unless it is in the target, and stays */
    ino_t inode;
    uint64_t unsent_size;
    bool is_unsent; /* the target keeps a newer file under its name */
};

/* A directory of the target, while the cursor is in it. */
struct open_directory {
    bool exists, is_shallow;
    struct directory_names names;    /* only with --delete, like the next two */
    struct hash_set present, listed; /* of those names, and of the names in the list */
    uint64_t files_before, deleted_before, deleted_files_before;
};

struct comparer {
    const struct job *job;
    struct selection *selection;
    struct cursor *cursor;
    uint64_t step, files;
    struct parent_dirs target;
    struct open_directory level[FILE_LIST_MAX_DEPTH + 2]; /* by the depth of its entries */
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
    selection->has_work = true;
    mark_with_parents(selection->work, selection->parents, cursor->serial, NEEDED);
    if (change == CHANGE_SEND) {
        if (selection->arrived.count == 0 ||
            !hash_set_has(&selection->arrived, cursor_signature(cursor)))
            mark_with_parents(selection->wanted, selection->parents, cursor->serial, 1);
        selection->totals.needed_bytes += cursor->entry.size;
    }
    if (selection->deletions.changes != NULL)
        changes_add(selection->deletions.changes, change, cursor_path(cursor),
                    cursor->entry.kind == ENTRY_DIRECTORY);
}

/* The deletions that were just written go before the current step, in the directory `parent`. */
static void insert_deletions(const struct comparer *comparer, uint64_t parent)
{
    struct selection *selection = comparer->selection;
    const size_t count = selection->insertion_count;
    FILE *entries = selection->deletions.entries;
    const size_t end = entries == NULL ? 0 : (size_t)ftell(entries);
    if (end == (count == 0 ? 0 : selection->insertions[count - 1].end))
        return;
    selection->has_work = true;
    selection->insertions = array_grow(selection->insertions, count, sizeof(struct insertion));
    selection->insertions[selection->insertion_count++] = (struct insertion){comparer->step, end};
    mark_with_parents(selection->work, selection->parents, parent, NEEDED);
}

/* The inode is 0 if the entry cannot be looked at. Its names are then linked anew. */
static struct link_group find_inode(struct comparer *comparer, bool exists)
{
    const struct cursor *cursor = comparer->cursor;
    struct stat status;
    if (!exists || fstatat(parent_dirs_parent(&comparer->target, cursor), cursor->entry.name,
                           &status, AT_SYMLINK_NOFOLLOW) != 0)
        return (struct link_group){.serial = (uint32_t)cursor->serial};
    return (struct link_group){(uint32_t)cursor->serial, status.st_dev, .inode = status.st_ino};
}

/* The survey's fingerprint covers the time that is read here, so the commit checks it again. */
static bool keeps_newer(struct comparer *comparer, unsigned found)
{
    const struct cursor *cursor = comparer->cursor;
    const struct timespec source = cursor->entry.modified;
    struct stat status;
    if (!comparer->job->policy.keeps_newer || found == 0 ||
        fstatat(parent_dirs_parent(&comparer->target, cursor), cursor->entry.name, &status,
                AT_SYMLINK_NOFOLLOW) != 0)
        return false;
    return S_ISREG(status.st_mode) &&
           (status.st_mtime != source.tv_sec ? status.st_mtime > source.tv_sec
                                             : status.st_mtim.tv_nsec > source.tv_nsec);
}

static void add_link_group(struct comparer *comparer, struct link_group group)
{
    comparer->groups = array_grow(comparer->groups, comparer->group_count, sizeof(group));
    comparer->groups[comparer->group_count++] = group;
}

/* A new mode or time would reach a file's other names too, so such a file is replaced instead. */
static void compare_file(struct comparer *comparer, unsigned found)
{
    const struct cursor *cursor = comparer->cursor;
    struct selection *selection = comparer->selection;
    const bool is_right = (found & SAME_METADATA) != 0;
    const bool stays = (found & SAME_CONTENTS) != 0 && (is_right || (found & HAS_OTHER_NAMES) == 0);
    const bool is_newer = !(stays && is_right) && keeps_newer(comparer, found);
    if ((cursor->entry.flags & ENTRY_LINKED) != 0) {
        struct link_group group = find_inode(comparer, stays && !is_newer);
        group.is_unsent = is_newer;
        group.unsent_size = cursor->entry.size;
        add_link_group(comparer, group);
    }
    selection->work[cursor->serial] |= is_newer ? ENTRY_KEPT : stays ? ENTRY_STAYS : 0;
    selection->totals.skipped_files += stays || is_newer;
    if (!is_newer && (!stays || !is_right))
        need(comparer, stays ? CHANGE_UPDATE : CHANGE_SEND);
}

/*
 * If the target keeps a newer file under the first name of a group, a later name may have a copy.
 * Otherwise the file has to arrive for its other names alone, and is then not put in place.
 */
static int compare_hard_link(struct comparer *comparer, unsigned found, struct error *err)
{
    const struct entry *entry = &comparer->cursor->entry;
    struct selection *selection = comparer->selection;
    if ((entry->flags & ENTRY_LINKED) == 0 || entry->link_group >= comparer->group_count)
        return fail(err, ERROR_REFUSED, "the list of files is not valid");
    struct link_group *group = &comparer->groups[entry->link_group];
    const struct link_group own = find_inode(comparer, (found & FOUND) != 0);
    if (group->is_unsent && (found & SAME_CONTENTS) != 0 && (found & SAME_METADATA) != 0) {
        *group = own;
        selection->work[own.serial] |= ENTRY_STAYS;
    }
    if ((group->inode != 0 && group->inode == own.inode && group->device == own.device) ||
        keeps_newer(comparer, found)) {
        selection->totals.skipped_files++;
        return 0;
    }
    need(comparer, CHANGE_CREATE);
    mark_with_parents(selection->work, selection->parents, group->serial, NEEDED);
    if (group->is_unsent) {
        mark_with_parents(selection->wanted, selection->parents, group->serial, 1);
        selection->totals.needed_bytes += group->unsent_size;
        group->is_unsent = false;
    }
    return 0;
}

/* As with rsync, a directory that is not empty is replaced only with --delete. */
static int delete_other_kind(struct comparer *comparer, struct error *err)
{
    struct cursor *cursor = comparer->cursor;
    struct deletions *deletions = &comparer->selection->deletions;
    const uint64_t before = deletions->count;
    const struct visit other = {parent_dirs_parent(&comparer->target, cursor), cursor->entry.name,
                                cursor_path(cursor), .depth = cursor->entry.depth};
    const int is_gone = deletions_add(deletions, other, false, err);
    if (is_gone < 0)
        return -1;
    if (!is_gone || (deletions->count > before + 1 && !comparer->job->policy.deletes))
        return fail(err, ERROR_REFUSED,
                    "%s is a directory that is not empty, and its source is not%s",
                    cursor_label(cursor),
                    is_gone ? "; give --delete to replace it" : "; what it holds is excluded");
    insert_deletions(comparer, comparer->selection->parents[cursor->serial]);
    return 0;
}

/* Whether --delete applies to the directory that holds the entries of `depth`. */
static bool deletes_at(const struct comparer *comparer, size_t depth)
{
    const struct job *job = comparer->job;
    const struct open_directory *directory = &comparer->level[depth];
    return job->policy.deletes && !job->holds_deletions && directory->exists &&
           !directory->is_shallow && (depth > 0 || job->has_contents);
}

static int enter_directory(struct comparer *comparer, size_t depth, bool exists, struct error *err)
{
    struct open_directory *directory = &comparer->level[depth];
    const bool is_shallow = depth == 0 ? comparer->job->has_shallow_top
                                       : (comparer->cursor->entry.flags & ENTRY_SHALLOW) != 0;
    *directory =
        (struct open_directory){exists, is_shallow, .files_before = comparer->files,
                                .deleted_before = comparer->selection->deletions.count,
                                .deleted_files_before = comparer->selection->deletions.files};
    if (!deletes_at(comparer, depth))
        return 0;
    const int fd = parent_dirs_directory(&comparer->target, comparer->cursor, depth);
    if (fd < 0 || walk_read_names(fd, ".", &directory->names) != 0)
        return fail(err, ERROR_SYSTEM, "cannot list %.1000s/ to see what to delete: %m",
                    depth == 0 ? comparer->job->output_label : cursor_label(comparer->cursor));
    const struct directory_names *names = &directory->names;
    for (size_t at = 0; at < names->size; at += strlen(names->text + at) + 1)
        hash_set_add(&directory->present, checksum_of_name(names->text + at, 0));
    hash_set_sort(&directory->present);
    return 0;
}

static void close_directory(struct open_directory *directory)
{
    free(directory->names.text);
    free(directory->present.hashes);
    free(directory->listed.hashes);
    *directory = (struct open_directory){0};
}

/*
 * On a file system that ignores case, a listed name may lead to an entry that has another name.
 * --delete removes that entry, so it cannot serve as the copy.
 */
static bool is_under_other_name(struct comparer *comparer, unsigned found)
{
    const struct entry *entry = &comparer->cursor->entry;
    struct open_directory *directory = &comparer->level[entry->depth];
    if (!deletes_at(comparer, entry->depth))
        return false;
    const uint64_t hash = checksum_of_name(entry->name, 0);
    hash_set_add(&directory->listed, hash);
    return found != 0 && !hash_set_has(&directory->present, hash);
}

static bool is_other_kind(const struct comparer *comparer, unsigned found)
{
    if (found == 0 || !comparer->job->policy.changes_kinds)
        return false;
    return comparer->cursor->entry.kind == ENTRY_DIRECTORY
               ? (found & FOUND_DIRECTORY) == 0
               : (found & (FOUND_DIRECTORY | FOUND_SPECIAL_FILE)) != 0;
}

/*
 * People move data to the destination, and leave a symlink to it in the source. A link without a
 * slash cannot be such a one, and a file with other names is not lost.
 */
static bool would_link_to_itself(struct comparer *comparer, unsigned found)
{
    const struct cursor *cursor = comparer->cursor;
    if (cursor->entry.kind != ENTRY_SYMLINK || found == 0 || strchr(cursor->link, '/') == NULL ||
        (found & (SAME_CONTENTS | HAS_OTHER_NAMES)) != 0)
        return false;
    const struct link_group own = find_inode(comparer, true);
    struct stat target;
    return fstatat(parent_dirs_parent(&comparer->target, cursor), cursor->link, &target,
                   AT_SYMLINK_NOFOLLOW) == 0 &&
           !S_ISLNK(target.st_mode) && target.st_ino == own.inode && target.st_dev == own.device;
}

static int compare_entry(struct comparer *comparer, struct error *err)
{
    const struct cursor *cursor = comparer->cursor;
    const struct entry *entry = &cursor->entry;
    struct selection *selection = comparer->selection;
    unsigned found =
        comparer->level[entry->depth].exists ? selection->survey.findings[cursor->serial] : 0;
    selection->parents[cursor->serial] = (uint32_t)cursor_parent_serial(cursor);
    comparer->files += entry->kind != ENTRY_DIRECTORY;
    const bool is_renamed = is_under_other_name(comparer, found);
    if ((entry->flags & ENTRY_LEFT_OUT) != 0) {
        if (entry->kind == ENTRY_FILE && (entry->flags & ENTRY_LINKED) != 0)
            add_link_group(comparer, find_inode(comparer, comparer->job->holds_sources));
        selection->totals.skipped_files +=
            comparer->job->holds_sources &&
            (entry->kind == ENTRY_FILE || entry->kind == ENTRY_HARD_LINK);
        return 0;
    }
    if (would_link_to_itself(comparer, found))
        return fail(err, ERROR_REFUSED,
                    "%s would be replaced by a symlink to itself, and its data lost; leave the "
                    "symlink out with --exclude",
                    cursor_label(comparer->cursor));
    if (is_renamed || is_other_kind(comparer, found)) {
        if (!is_renamed && delete_other_kind(comparer, err) != 0)
            return -1;
        selection->work[cursor->serial] |= ENTRY_SUCCESSOR;
        found = 0;
    }
    if (entry->kind == ENTRY_HARD_LINK)
        return compare_hard_link(comparer, found, err);
    if (entry->kind == ENTRY_FILE || entry->kind == ENTRY_PIPE) {
        compare_file(comparer, found);
        return 0;
    }
    const bool stays = (found & SAME_CONTENTS) != 0;
    if ((found & SAME_METADATA) == 0)
        need(comparer, stays ? CHANGE_UPDATE : CHANGE_CREATE);
    if (entry->kind == ENTRY_DIRECTORY)
        return enter_directory(comparer, entry->depth + 1, stays, err);
    selection->work[cursor->serial] |= stays ? ENTRY_STAYS : 0;
    return 0;
}

/*
 * A disk that is not mounted looks like a source with no files. The copy of such a source is one
 * that the user has named, or is likely to be a mount point itself.
 */
static int refuse_emptying(struct comparer *comparer, size_t depth, struct error *err)
{
    const struct job *job = comparer->job;
    const struct open_directory *directory = &comparer->level[depth];
    struct cursor *cursor = comparer->cursor;
    const uint64_t deleted = comparer->selection->deletions.files - directory->deleted_files_before;
    if (deleted == 0 || job->policy.allows_empty_source ||
        (depth == 0 ? !job->has_empty_source : comparer->files > directory->files_before))
        return 0;
    const bool is_named = depth == 0 || (cursor->entry.flags & ENTRY_NAMED) != 0;
    if (!is_named && attributes_find_obstacle(parent_dirs_parent(&comparer->target, cursor),
                                              cursor->entry.name) != OBSTACLE_MOUNT)
        return 0;
    return fail(err, ERROR_REFUSED,
                "a source has no files, as if its disk were not mounted, and --delete would remove "
                "%ju from %s; if that is meant, give --allow-empty-source",
                (uintmax_t)deleted, depth == 0 ? job->output_label : cursor_label(cursor));
}

/* A source is merged with, and not deleted whole, if it holds a directory of its own name. */
static int refuse_deleting_in_source(struct comparer *comparer, int fd, size_t depth,
                                     struct error *err)
{
    const struct deletions *deletions = &comparer->selection->deletions;
    if (depth == 0 || deletions->count == comparer->level[depth].deleted_before)
        return 0;
    struct visit directory = {.name = "", .label = cursor_path(comparer->cursor)};
    if (fstat(fd, &directory.status) != 0)
        return fail(err, ERROR_SYSTEM, "cannot look at %.1000s: %m", directory.label);
    return deletions_refuse_source(deletions, &directory, err);
}

static int delete_unlisted(struct comparer *comparer, size_t depth, struct error *err)
{
    struct cursor *cursor = comparer->cursor;
    struct open_directory *directory = &comparer->level[depth];
    const struct directory_names *names = &directory->names;
    const char *path = depth == 0 ? "" : cursor_path(cursor);
    const int fd = parent_dirs_directory(&comparer->target, cursor, depth);
    hash_set_sort(&directory->listed);
    for (size_t at = 0; at < names->size && err->kind == ERROR_NONE;
         at += strlen(names->text + at) + 1) {
        const char *name = names->text + at;
        if (hash_set_has(&directory->listed, checksum_of_name(name, 0)))
            continue;
        char *child = xasprintf("%s%s%s", path, depth == 0 ? "" : "/", name);
        deletions_add(&comparer->selection->deletions,
                      (struct visit){fd, name, child, .depth = depth}, true, err);
        free(child);
    }
    insert_deletions(comparer, depth == 0 ? 0 : cursor->serial);
    if (err->kind != ERROR_NONE || refuse_deleting_in_source(comparer, fd, depth, err) != 0)
        return -1;
    return refuse_emptying(comparer, depth, err);
}

/* For the directory whose entries have `depth`, once all of them have been seen. */
static int leave_directory(struct comparer *comparer, size_t depth, struct error *err)
{
    const int result = deletes_at(comparer, depth) ? delete_unlisted(comparer, depth, err) : 0;
    close_directory(&comparer->level[depth]);
    return result;
}

/*
 * Lists the destination itself if the commit will change who may use it. Its time and its owner's
 * rights are left out, since the transfer itself has just changed those.
 */
static void list_top(const struct job *job, FILE *changes)
{
    const struct entry top = metadata_top(job);
    const struct copy copy = {job, &top, job->fd[JOB_TARGET], .name = "."};
    struct stat status;
    if (!job->has_contents || job->has_new_target || !job_has(job, JOB_TARGET) ||
        fstat(copy.parent, &status) != 0)
        return;
    status.st_mtim = top.modified;
    status.st_mode = (status.st_mode & ~(mode_t)S_IRWXU) | (top.mode & S_IRWXU);
    if (!metadata_is_right(&copy, &status))
        changes_add(changes, CHANGE_UPDATE, ".", true);
}

static int compare_entries(struct comparer *comparer, struct error *err)
{
    struct cursor *cursor = comparer->cursor;
    int result = 0;
    list_top(comparer->job, comparer->selection->deletions.changes);
    if (enter_directory(comparer, 0, job_has(comparer->job, JOB_TARGET), err) != 0)
        return -1;
    for (; (result = cursor_next(cursor, err)) > 0; comparer->step++) {
        if (cursor->serial > comparer->selection->survey.entries)
            return fail(err, ERROR_REFUSED, "the list of files is longer than the sender said");
        if ((cursor->leaving ? leave_directory(comparer, cursor->entry.depth + 1, err)
                             : compare_entry(comparer, err)) != 0)
            return -1;
    }
    return result == 0 ? leave_directory(comparer, 0, err) : result;
}

/* The selection has its survey and its `deletions`. */
static int compare_all(struct selection *selection, const struct job *job, struct error *err)
{
    struct comparer comparer = {job, selection, cursor_open_full(job, err),
                                .target.root = job->fd[JOB_TARGET]};
    selection->wanted = xcalloc(selection->survey.entries + 1, 1);
    selection->work = xcalloc(selection->survey.entries + 1, 1);
    selection->parents = xcalloc(selection->survey.entries + 1, sizeof(uint32_t));
    if (comparer.cursor != NULL)
        compare_entries(&comparer, err);
    for (size_t depth = 0; depth < COUNT_OF(comparer.level); depth++)
        close_directory(&comparer.level[depth]);
    parent_dirs_close(&comparer.target);
    cursor_close(comparer.cursor);
    free(comparer.groups);
    return err->kind == ERROR_NONE ? 0 : -1;
}

static struct excludes read_excludes(const struct job *job)
{
    FILE *file = !job_has(job, JOB_EXCLUDES) ? NULL : fd_reopen_stream(job->fd[JOB_EXCLUDES], "r");
    char *rules = NULL;
    const bool has_rules = file != NULL && getdelim(&rules, &(size_t){0}, '\0', file) > 0;
    const struct excludes excludes = excludes_open(has_rules ? rules : NULL);
    free(rules);
    if (file != NULL)
        fclose(file);
    return excludes;
}

int selection_make(struct selection *selection, const struct job *job, struct error *err)
{
    const bool lists = job->policy.lists_changes;
    struct deletions *deletions = &selection->deletions;
    size_t size = 0;
    *deletions = (struct deletions){
        .entries = or_abort(open_memstream(&selection->deletion_entries, &size)),
        .changes = lists ? fd_reopen_stream(job->fd[JOB_CHANGES], "w") : NULL,
        .excludes = read_excludes(job),
        .is_local = job_has(job, JOB_TARGET) && file_system_is_local(job->fd[JOB_TARGET])};
    if (deletions->changes != NULL && selection->earlier.size > 0)
        fwrite(selection->earlier.changes, 1, selection->earlier.size, deletions->changes);
    if ((lists && deletions->changes == NULL) ||
        (job_has(job, JOB_EXCLUDES) && deletions->excludes.count == 0))
        error_set(err, ERROR_SYSTEM, "cannot compare the files: %m");
    else if (list_notes_read_spared(job, &deletions->sources, &deletions->skipped, err) == 0)
        compare_all(selection, job, err);
    selection->totals.deleted = selection->earlier.count + deletions->count;
    hash_set_sort(&deletions->planned);
    if (deletions->changes != NULL)
        fputc('\0', deletions->changes);
    const bool has_changes = !lists || stream_finish(deletions->changes);
    if (!stream_finish(deletions->entries) || !has_changes)
        error_set(err, ERROR_SYSTEM, "cannot list the changes: %m");
    deletions->entries = deletions->changes = NULL;
    return err->kind == ERROR_NONE ? 0 : -1;
}

static void close_comparison(struct selection *selection)
{
    survey_close(&selection->survey);
    free(selection->wanted);
    free(selection->work);
    free(selection->parents);
}

void selection_close(struct selection *selection)
{
    close_comparison(selection);
    excludes_close(&selection->deletions.excludes);
    free(selection->deletions.planned.hashes);
    free(selection->deletions.sources.hashes);
    free(selection->deletions.skipped.hashes);
    free(selection->deletion_entries);
    free(selection->insertions);
    free(selection->arrived.hashes);
    free(selection->earlier.changes);
    *selection = (struct selection){0};
}

/* Copies the deletions from the first list of changes, which is this end's own. */
static void copy_deletions(const struct job *job, struct deleted_earlier *earlier)
{
    FILE *changes = fd_reopen_stream(job->fd[JOB_CHANGES], "r");
    FILE *copy = or_abort(open_memstream(&earlier->changes, &earlier->size));
    char *record = NULL;
    size_t room = 0;
    while (changes != NULL && getdelim(&record, &room, '\0', changes) > 1)
        if (record[0] == CHANGE_DELETE)
            fwrite(record, 1, strlen(record) + 1, copy);
    free(record);
    fclose(copy);
    if (changes != NULL)
        fclose(changes);
}

void selection_start_over(struct selection *selection, const struct job *job)
{
    struct deleted_earlier earlier = {job->policy.deletes_first ? selection->totals.deleted : 0,
                                      NULL, 0};
    if (earlier.count > 0 && job->policy.lists_changes)
        copy_deletions(job, &earlier);
    selection_close(selection);
    selection->earlier = earlier;
}

static int fail_changed_at(const struct job *job, uint64_t serial, struct error *err)
{
    struct cursor *cursor = cursor_open_full(job, err);
    while (cursor != NULL && cursor->serial != serial && cursor_next(cursor, err) > 0)
        continue;
    if (cursor != NULL)
        deletions_fail_changed(cursor_label(cursor), err);
    cursor_close(cursor);
    return -1;
}

/*
 * What is replaced or merged with may have changed, since the merge looks at it by itself. But with
 * --update, a file is replaced only on the assumption that it is not newer. The
 * deletions are found once more, and each must be one that was planned.
 */
int selection_check(const struct selection *selection, const struct job *job, struct error *err)
{
    struct selection again = {.deletions = selection->deletions};
    if (selection->is_proved)
        return 0;
    survey_make(&again.survey, job, selection->survey.entries, err);
    for (uint64_t serial = 1; serial <= selection->survey.entries && err->kind == ERROR_NONE;
         serial++) {
        const uint8_t work = selection->work[serial];
        const bool may_be_newer = job->policy.keeps_newer && (work & ENTRY_SUCCESSOR) == 0 &&
                                  again.survey.findings[serial] != 0 &&
                                  (again.survey.findings[serial] & FOUND_DIRECTORY) == 0;
        const bool is_assumed =
            (work & NEEDED) == 0 || (work & (ENTRY_STAYS | ENTRY_KEPT)) != 0 || may_be_newer;
        if (is_assumed && !survey_is_unchanged(&selection->survey, &again.survey, serial))
            fail_changed_at(job, serial, err);
    }
    if (err->kind == ERROR_NONE && (job->policy.deletes || selection->deletions.count > 0))
        compare_all(&again, job, err);
    close_comparison(&again);
    return err->kind == ERROR_NONE ? 0 : -1;
}

int selection_note_deletions(const struct selection *selection, const struct job *job,
                             struct error *err)
{
    struct survey now;
    const int result = survey_make(&now, job, selection->survey.entries, err);
    for (uint64_t serial = 1; serial <= now.entries; serial++)
        if ((selection->survey.findings[serial] & HAS_OTHER_NAMES) != 0)
            selection->survey.fingerprints[serial] = now.fingerprints[serial];
    survey_close(&now);
    return result;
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
    bool has_work = selection != NULL && selection->has_work;
    for (uint64_t serial = 1; serial <= job->entries && !has_work; serial++)
        has_work = wanted[serial] != 0;
    int result = cursor == NULL ? -1 : has_work;
    for (uint64_t step = 0; result > 0 && (result = cursor_next(cursor, err)) >= 0; step++) {
        if (selection != NULL && inserted < selection->insertion_count &&
            selection->insertions[inserted].step == step) {
            const size_t end = selection->insertions[inserted++].end;
            fwrite(selection->deletion_entries + start, 1, end - start, list);
            start = end;
        }
        if (result == 0 || cursor->leaving)
            continue;
        const uint64_t parent = cursor_parent_serial(cursor);
        const bool is_wanted = wanted[cursor->serial] != 0;
        if (is_wanted ? parent != 0 && wanted[parent] == 0
                      : selection != NULL && selection->wanted[cursor->serial] != 0)
            result = fail(err, ERROR_REFUSED, "the list of wanted files is not valid");
        else
            write_entry(list, cursor, is_wanted, selection);
    }
    cursor_close(cursor);
    if (!stream_finish(list))
        error_set(err, ERROR_SYSTEM, "cannot write the list of files: %m");
    return err->kind == ERROR_NONE ? 0 : -1;
}
