#include "src/fs/layout.h"

#include <errno.h>
#include <fcntl.h>
#include <locale.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>
#include <wctype.h>

#include "lib/compiler.h"
#include "src/base/fd.h"
#include "src/base/name_index.h"
#include "src/fs/attributes.h"
#include "src/fs/merge_plan.h"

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
        layout->wanted.hashes[layout->wanted.count++] = hash_entry(layout, entry);
    return 0;
}

/* Files that an earlier attempt left must not be put in place unless this file list has them. */
static int remove_unwanted(struct merge_plan *plan, struct layout *layout, struct error *err)
{
    const struct job *job = plan->job;
    if (!job->resumes || !job->has_partial_data)
        return partial_tree_clear(job->fd[JOB_PARTIAL], job->fd[JOB_TARGET], err);
    if ((layout->wanted.hashes = calloc(job->entries + 1, sizeof(uint64_t))) == NULL)
        return fail(err, ERROR_SYSTEM, "out of memory");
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
    const bool made =
        entry->kind == ENTRY_SYMLINK
            ? symlinkat(cursor->link, parent, entry->name) == 0
            : mkdirat(parent, entry->name, 0700) == 0 || (errno == EEXIST && plan->job->resumes);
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
    while (to >= 0 && copy_file_range(from, NULL, to, NULL, INT_MAX, 0) > 0)
        continue;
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
    const uint64_t parent = entry->depth == 0 ? 0 : cursor->level[entry->depth - 1].serial;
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

int layout_prepare(const struct job *job, struct error *err)
{
    struct merge_plan plan;
    struct layout layout = {.inherited = {attributes_inherited(job->fd[JOB_HOME])},
                            .ignores_case =
                                file_system_ignores_case(job->fd[JOB_PARTIAL], job->token)};
    if (merge_plan_open(&plan, job, err) == 0 && remove_unwanted(&plan, &layout, err) == 0 &&
        merge_plan_run(&plan, make_entry, &layout, err) == 0 && job->resumes &&
        job->has_partial_data)
        copy_earlier(&plan, err);
    if (err->kind == ERROR_NONE && layout.ignores_case)
        refuse_colliding_names(job, err);
    free(layout.wanted.hashes);
    merge_plan_close(&plan);
    return err->kind == ERROR_NONE ? 0 : -1;
}

int layout_check(const struct job *job, struct error *err)
{
    struct merge_plan plan = {0};
    const int result = job->fd[JOB_TARGET] == 0 ? 0 : merge_plan_open(&plan, job, err);
    merge_plan_close(&plan);
    return result;
}
