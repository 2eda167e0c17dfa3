#include "src/fs/merge_plan.h"

#include <errno.h>
#include <fcntl.h>
#include <locale.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>
#include <wctype.h>

#include "lib/compiler.h"
#include "src/base/alloc.h"
#include "src/base/file.h"
#include "src/base/name_index.h"
#include "src/base/process.h"
#include "src/base/text.h"
#include "src/fs/checksum.h"
#include "src/fs/file_system.h"

#define COPY_STEP ((size_t)64 << 20)

int merge_plan_run(struct merge_plan *plan, merge_step *step, void *context, struct error *err)
{
    const struct job *job = plan->job;
    plan->cursor = cursor_open(job, err);
    plan->final = (struct parent_dirs){.root = job->fd[JOB_TARGET]};
    partial_tree_open(&plan->partial, job->fd[JOB_PARTIAL], job->fd[JOB_TARGET]);
    int result = 1;
    while (result > 0 && (result = cursor_next(plan->cursor, err)) > 0) {
        if (plan->cursor->serial > job->entries)
            result = fail(err, ERROR_REFUSED, "the list of files is longer than the sender said");
        else if ((plan->cursor->entry.flags & ENTRY_IGNORED) == 0 &&
                 step(plan, &plan->entries[plan->cursor->serial], context, err) != 0)
            result = -1;
    }
    partial_tree_close(&plan->partial);
    parent_dirs_close(&plan->final);
    cursor_close(plan->cursor);
    plan->cursor = NULL;
    return result;
}

int merge_plan_cannot(const struct merge_plan *plan, const char *verb, struct error *err)
{
    const int cause = errno;
    error_set(err, ERROR_SYSTEM, "cannot %s %s: %m", verb,
              plan->cursor == NULL ? plan->job->output_label : cursor_label(plan->cursor));
    job_advise_on_room(plan->job, cause, err);
    return -1;
}

bool merge_plan_leaves_alone(const struct merge_plan *plan, const struct planned *planned)
{
    return planned->action == ACTION_MERGE &&
           (plan->job->policy.no_clobber || (plan->cursor->entry.flags & ENTRY_KEPT) != 0);
}

/* As its own parent, it keeps a set-group-id bit, and the group that it gives to new files. */
struct copy merge_plan_top(const struct merge_plan *plan)
{
    return (struct copy){plan->job, &plan->top, plan->job->fd[JOB_TARGET], .name = ".",
                         .is_new = plan->job->has_new_target};
}

int merge_plan_refuse_clobber(const struct merge_plan *plan, struct error *err)
{
    return fail(err, ERROR_REFUSED, "%s exists, and --no-clobber was given",
                cursor_label(plan->cursor));
}

static uint64_t signature_of(const char *name, uint64_t size, int64_t modified)
{
    const uint64_t facts[] = {size, (uint64_t)modified};
    return checksum_of_name(name, checksum_of_bytes(facts, sizeof(facts), 0));
}

uint64_t merge_plan_signature(const struct entry *entry)
{
    return signature_of(entry->name, entry->size, entry->modified.tv_sec);
}

static int check_replaceable(const struct merge_plan *plan, int directory, struct error *err)
{
    struct cursor *cursor = plan->cursor;
    const enum obstacle obstacle = attributes_find_obstacle(directory, cursor->entry.name);
    if (obstacle == OBSTACLE_MOUNT)
        return fail(err, ERROR_REFUSED,
                    "%s is a mount point, as a file that is mounted into a container is, so it "
                    "cannot be replaced; leave it out, or write into it with 'put --offset 0'",
                    cursor_label(cursor));
    if (obstacle == OBSTACLE_IMMUTABLE)
        return fail(err, ERROR_REFUSED,
                    "%s is immutable or append-only, so it cannot be replaced; see lsattr(1)",
                    cursor_label(cursor));
    errno = EPERM;
    return obstacle == OBSTACLE_STICKY ? merge_plan_cannot(plan, "write", err) : 0;
}

static int check_kind(const struct merge_plan *plan, int directory, const struct stat *existing,
                      const struct hash_set *own_files, struct error *err)
{
    struct cursor *cursor = plan->cursor;
    const bool is_directory = cursor->entry.kind == ENTRY_DIRECTORY;
    const mode_t mode = existing->st_mode;
    if (is_directory != S_ISDIR(mode))
        return fail(err, ERROR_REFUSED, "%s exists, and is %s", cursor_label(cursor),
                    !is_directory   ? "a directory"
                    : S_ISLNK(mode) ? "a symlink, which is not followed"
                                    : "not a directory");
    if (is_directory)
        return 0;
    const uint64_t size = S_ISREG(mode) ? (uint64_t)existing->st_size : 0;
    if (plan->job->policy.no_clobber &&
        !hash_set_has(own_files, signature_of(cursor->entry.name, size, existing->st_mtime)))
        return merge_plan_refuse_clobber(plan, err);
    if (!S_ISREG(mode) && !S_ISLNK(mode))
        return fail(err, ERROR_REFUSED, "%s exists, and is a device, FIFO or socket",
                    cursor_label(cursor));
    return check_replaceable(plan, directory, err);
}

/*
 * Only the owner can set a mode or a time, and a rename moves the time of its directory. A file
 * server has its own idea of who the owner is, so there the merge finds out, and is then undone.
 */
static int check_owned(const struct merge_plan *plan, const struct copy *copy,
                       const struct planned *planned, struct error *err)
{
    const uid_t user = geteuid();
    struct stat status;
    if (planned->before.uid == user || user == 0 || !file_system_is_local(copy->parent) ||
        fstatat(copy->parent, copy->name, &status, AT_SYMLINK_NOFOLLOW) != 0)
        return 0;
    const bool loses_time = planned->receives && !plan->job->policy.omits_directory_times;
    if (!loses_time && metadata_is_right(copy, &status))
        return 0;
    errno = EPERM;
    merge_plan_cannot(plan, "set the mode and time of", err);
    status.st_mtim = copy->entry->modified;
    error_hint(err, "it is another user's");
    if (S_ISDIR(status.st_mode))
        error_append(err, ", so give --omit-dir-times%s to leave it alone",
                     metadata_is_right(copy, &status) ? "" : " and --omit-dir-modes");
    return -1;
}

/* A read-only directory of this user's is made writable for as long as the merge takes. */
static bool may_write_in(int directory, bool is_target)
{
    struct stat status;
    if (attributes_allow_writing(directory))
        return true;
    const int cause = errno;
    const bool is_own = !is_target && fstat(directory, &status) == 0 && status.st_uid == geteuid();
    errno = cause;
    return cause == EACCES && is_own;
}

static enum merge_action choose_action(const struct entry *entry, bool exists)
{
    if (entry->kind == ENTRY_DELETION)
        return exists ? ACTION_DELETE : ACTION_NONE;
    if ((entry->flags & ENTRY_KEPT) != 0)
        return exists && entry->kind == ENTRY_DIRECTORY ? ACTION_MERGE : ACTION_NONE;
    if ((entry->flags & ENTRY_STAYS) != 0 && !exists)
        return ACTION_NONE;
    if ((entry->flags & ENTRY_STAYS) != 0)
        return ACTION_UPDATE;
    return !exists ? ACTION_ADD : entry->kind == ENTRY_DIRECTORY ? ACTION_MERGE : ACTION_REPLACE;
}

static int plan_entry(struct merge_plan *plan, struct planned *planned, void *own_files,
                      struct error *err)
{
    const struct cursor *cursor = plan->cursor;
    const struct entry *entry = &cursor->entry;
    struct planned *parent = &plan->entries[cursor_parent_serial(cursor)];
    struct stat existing = {0};
    if (text_starts(entry->name, PARTIAL_PREFIX))
        return fail(err, ERROR_REFUSED, "the name '%s' is kept for partial transfers", entry->name);
    planned->has_link |= entry->kind == ENTRY_SYMLINK;
    parent->has_link |= planned->has_link;
    parent->has_successor |= (entry->flags & ENTRY_SUCCESSOR) != 0;
    if (parent->action != ACTION_MERGE || (cursor->leaving && planned->action != ACTION_MERGE))
        return 0;
    const int directory = parent_dirs_parent(&plan->final, cursor);
    const struct copy copy = metadata_copy_in(directory, cursor);
    if (cursor->leaving)
        return merge_plan_leaves_alone(plan, planned) ? 0 : check_owned(plan, &copy, planned, err);
    const bool is_found =
        directory >= 0 && fstatat(directory, entry->name, &existing, AT_SYMLINK_NOFOLLOW) == 0;
    if (!is_found && (directory < 0 || errno != ENOENT))
        return merge_plan_cannot(plan, "look at", err);
    const enum merge_action action =
        choose_action(entry, is_found && (entry->flags & ENTRY_SUCCESSOR) == 0);
    planned->action = (uint8_t)action;
    planned->before = attributes_of(&existing);
    planned->has_link |= action == ACTION_DELETE && S_ISLNK(existing.st_mode);
    if (action == ACTION_UPDATE && !plan->job->policy.no_clobber)
        return check_owned(plan, &copy, planned, err);
    if ((action == ACTION_MERGE || action == ACTION_REPLACE) &&
        check_kind(plan, directory, &existing, own_files, err) != 0)
        return -1;
    if (action == ACTION_NONE || action == ACTION_UPDATE || action == ACTION_MERGE)
        return 0;
    if (!parent->receives &&
        !may_write_in(directory, entry->depth == 0 && !plan->job->has_contents))
        return merge_plan_cannot(plan, "write", err);
    parent->receives = true;
    plan->renames++;
    return 0;
}

static int plan_top(struct merge_plan *plan, struct error *err)
{
    const struct copy copy = merge_plan_top(plan);
    struct stat status;
    if (fstat(copy.parent, &status) != 0)
        return merge_plan_cannot(plan, "look at", err);
    plan->top = metadata_top(plan->job);
    plan->entries->before = attributes_of(&status);
    return check_owned(plan, &copy, plan->entries, err);
}

/* The signatures of the files that an unfinished merge with --no-clobber was to add. */
static struct hash_set read_own_files(const struct job *job)
{
    struct hash_set set = {0};
    if (!job->policy.resumes || !job->policy.no_clobber)
        return set;
    FILE *record =
        fd_stream(openat(job->fd[JOB_PARTIAL], PARTIAL_MERGING, O_RDONLY | O_CLOEXEC), "r");
    if (record == NULL)
        return set;
    for (uint64_t signature = 0; fread(&signature, sizeof(signature), 1, record) == 1;)
        hash_set_add(&set, signature);
    fclose(record);
    hash_set_sort(&set);
    return set;
}

int merge_plan_open(struct merge_plan *plan, const struct job *job, struct error *err)
{
    *plan = (struct merge_plan){.job = job,
                                .entries = xcalloc(job->entries + 1, sizeof(struct planned))};
    plan->entries[0].action = ACTION_MERGE;
    struct hash_set own_files = read_own_files(job);
    const int result = merge_plan_run(plan, plan_entry, &own_files, err);
    free(own_files.hashes);
    return result == 0 && job->has_contents ? plan_top(plan, err) : result;
}

void merge_plan_close(struct merge_plan *plan)
{
    free(plan->entries);
    plan->entries = NULL;
}

struct layout {
    struct hash_set wanted;
    /* For each depth, these describe the directory that holds the entries of that depth. */
    uint64_t hash[FILE_LIST_MAX_DEPTH + 2];
    uint64_t inherited[FILE_LIST_MAX_DEPTH + 2]; /* what new files inherit in its hidden copy */
    bool ignores_case;                           /* a file system that receives files does */
};

static uint64_t hash_entry(struct layout *layout, const struct entry *entry)
{
    return layout->hash[entry->depth + 1] = partial_tree_hash(
               layout->hash[entry->depth], entry->name, entry->kind == ENTRY_DIRECTORY);
}

static int note_wanted(struct merge_plan *plan, struct planned *planned, void *context,
                       struct error *err)
{
    (void)planned, (void)err;
    struct layout *layout = context;
    const struct entry *entry = &plan->cursor->entry;
    if (!plan->cursor->leaving && (entry->kind == ENTRY_DIRECTORY || entry_is_written(entry)))
        hash_set_add(&layout->wanted, hash_entry(layout, entry));
    return 0;
}

/* Files that an earlier attempt left must not be put in place unless this file list has them. */
static int remove_unwanted(struct merge_plan *plan, struct layout *layout, struct error *err)
{
    const struct job *job = plan->job;
    if (!job->policy.resumes || !job->has_partial_data)
        return partial_tree_clear(job->fd[JOB_PARTIAL], job->fd[JOB_TARGET], err);
    if (merge_plan_run(plan, note_wanted, layout, err) != 0)
        return -1;
    hash_set_sort(&layout->wanted);
    return partial_tree_prune(job->fd[JOB_PARTIAL], 0, &layout->wanted, err);
}

/* Returns 1 if the directory needed an inner directory and now has one, or 0 if it needs none. */
static int add_inner_if_needed(struct merge_plan *plan, struct layout *layout, struct error *err)
{
    const size_t below = plan->cursor->entry.depth + 1;
    const int final = parent_dirs_directory(&plan->final, plan->cursor, below);
    if (final < 0)
        return merge_plan_cannot(plan, "look at", err);
    const uint64_t inherited = attributes_inherited(final);
    if (inherited == layout->inherited[below])
        return 0;
    layout->inherited[below] = inherited;
    const int inner = partial_tree_add_inner(&plan->partial, plan->cursor, final, err);
    if (inner < 0)
        return merge_plan_cannot(plan, "write in", err);
    layout->ignores_case |= file_system_ignores_case(final, plan->partial.inner);
    const int result = partial_tree_prune(inner, layout->hash[below], &layout->wanted, err);
    close(inner);
    return result != 0 ? -1 : 1;
}

static int make_entry(struct merge_plan *plan, struct planned *planned, void *context,
                      struct error *err)
{
    struct layout *layout = context;
    const struct cursor *cursor = plan->cursor;
    const struct entry *entry = &cursor->entry;
    if (cursor->leaving || (entry->flags & ENTRY_STAYS) != 0 ||
        (entry->kind != ENTRY_DIRECTORY && entry->kind != ENTRY_SYMLINK))
        return 0;
    hash_entry(layout, entry);
    layout->inherited[entry->depth + 1] = layout->inherited[entry->depth];
    const int added = planned->receives ? add_inner_if_needed(plan, layout, err) : 0;
    if (added != 0)
        return MIN(added, 0);
    const int parent = parent_dirs_parent(&plan->partial.hidden, cursor);
    if (parent < 0)
        return merge_plan_cannot(plan, "make", err);
    const bool made = entry->kind == ENTRY_SYMLINK
                          ? symlinkat(cursor->link, parent, entry->name) == 0
                          : mkdirat(parent, entry->name, 0700) == 0 ||
                                (errno == EEXIST && plan->job->policy.resumes);
    return made ? 0 : merge_plan_cannot(plan, "make", err);
}

/* What cannot be copied is sent again, and what is copied is compared like any partial file. */
static int copy_earlier_file(struct merge_plan *plan, struct planned *planned, void *context,
                             struct error *err)
{
    (void)planned;
    struct partial_tree *earlier = context;
    const struct cursor *cursor = plan->cursor;
    if (!entry_is_written(&cursor->entry))
        return 0;
    const int from = parent_dirs_open(&earlier->hidden, cursor, O_RDONLY | O_NONBLOCK, 0);
    if (from < 0)
        return 0;
    const int to = parent_dirs_open(&plan->partial.hidden, cursor, O_WRONLY | O_CREAT, 0600);
    while (to >= 0 && copy_file_range(from, NULL, to, NULL, COPY_STEP, 0) > 0)
        process_note_step();
    /* A write that has failed may still be in the cache, where it would pass for data. */
    if (to >= 0 && close(to) != 0)
        merge_plan_cannot(plan, "write", err);
    close(from);
    unlinkat(parent_dirs_parent(&earlier->hidden, cursor), cursor->entry.name, 0);
    return err->kind == ERROR_NONE ? 0 : -1;
}

static int copy_earlier(struct merge_plan *plan, struct error *err)
{
    const struct job *job = plan->job;
    struct partial_tree earlier;
    const int fd = fd_open_directory(job->fd[JOB_PARTIAL], PARTIAL_EARLIER);
    if (fd < 0)
        return 0;
    partial_tree_open(&earlier, fd, job->fd[JOB_TARGET]);
    const int result =
        lease_revoke(fd) ? merge_plan_run(plan, copy_earlier_file, &earlier, err) : 0;
    partial_tree_close(&earlier);
    close(fd);
    return result != 0
               ? -1
               : partial_tree_remove_earlier(job->fd[JOB_PARTIAL], job->fd[JOB_TARGET], err);
}

static uint64_t hash_ignoring_case(const struct cursor *cursor)
{
    const struct entry *entry = &cursor->entry;
    const uint64_t parent = cursor_parent_serial(cursor);
    wchar_t name[NAME_MAX + 1];
    const size_t length = mbstowcs(name, entry->name, COUNT_OF(name));
    if (length == (size_t)-1)
        return checksum_of_name(entry->name, parent);
    for (size_t i = 0; i < length; i++)
        name[i] = (wchar_t)towupper((wint_t)name[i]);
    return checksum_of_bytes(name, length * sizeof(*name), parent);
}

/* On a file system that ignores case, two names that differ only in case would be one file. */
static int refuse_colliding_names(const struct job *job, struct error *err)
{
    const locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
    const locale_t before = uselocale(utf8);
    struct name_index seen = {0};
    struct cursor *cursor = cursor_open_full(job, err);
    while (err->kind == ERROR_NONE && cursor_next(cursor, err) > 0) {
        char key[24];
        const size_t count = seen.count;
        snprintf(key, sizeof(key), "%jx", (uintmax_t)hash_ignoring_case(cursor));
        if (!cursor->leaving && name_index_get(&seen, key).number < count)
            error_set(err, ERROR_REFUSED,
                      "%s differs only in case from another name, and the file system ignores "
                      "case; leave one out with --exclude",
                      cursor_label(cursor));
    }
    cursor_close(cursor);
    name_index_close(&seen);
    uselocale(before);
    if (utf8 != NULL)
        freelocale(utf8);
    return err->kind == ERROR_NONE ? 0 : -1;
}

static int lay_out(struct merge_plan *plan, struct layout *layout, struct error *err)
{
    const struct job *job = plan->job;
    if (remove_unwanted(plan, layout, err) != 0)
        return -1;
    if (merge_plan_run(plan, make_entry, layout, err) != 0)
        return -1;
    if (job->policy.resumes && job->has_partial_data && copy_earlier(plan, err) != 0)
        return -1;
    return layout->ignores_case ? refuse_colliding_names(job, err) : 0;
}

int layout_prepare(const struct job *job, struct error *err)
{
    struct merge_plan plan;
    struct layout layout = {.inherited = {attributes_inherited(job->fd[JOB_HOME])},
                            .ignores_case =
                                file_system_ignores_case(job->fd[JOB_PARTIAL], job->token)};
    if (merge_plan_open(&plan, job, err) == 0)
        lay_out(&plan, &layout, err);
    free(layout.wanted.hashes);
    merge_plan_close(&plan);
    return err->kind == ERROR_NONE ? 0 : -1;
}

int layout_check(const struct job *job, struct error *err)
{
    struct merge_plan plan = {0};
    const int result = !job_has(job, JOB_TARGET) ? 0 : merge_plan_open(&plan, job, err);
    merge_plan_close(&plan);
    return result;
}
