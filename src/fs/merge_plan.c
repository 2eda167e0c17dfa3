#include "src/fs/merge_plan.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "src/base/text.h"
#include "src/fs/attributes.h"
#include "src/fs/checksum.h"

/*
 * Older C libraries lack this flag. Without it, a file that is a mount point is not refused in
 * advance: the merge fails and is undone.
 */
#ifndef STATX_ATTR_MOUNT_ROOT
#define STATX_ATTR_MOUNT_ROOT 0x2000
#endif

int merge_plan_run(struct merge_plan *plan, merge_step *step, void *context, struct error *err)
{
    const struct job *job = plan->job;
    plan->cursor = cursor_open(job, err);
    plan->final = (struct parent_dirs){.root = job->fd[JOB_TARGET]};
    partial_tree_open(&plan->partial, job->fd[JOB_PARTIAL], job->fd[JOB_TARGET]);
    int result = plan->cursor == NULL ? -1 : 1;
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
    return fail(err, ERROR_SYSTEM, "cannot %s %s: %m", verb, cursor_label(plan->cursor));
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

static int check_movable(struct cursor *cursor, const struct statx *existing, struct error *err)
{
    if (cursor->entry.kind == ENTRY_DELETION &&
        ((existing->stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0 ||
         attributes_forbid_renames(existing)))
        return fail(
            err, ERROR_REFUSED,
            "%s is a mount point, or immutable, so it cannot be deleted; keep it with --exclude",
            cursor_label(cursor));
    if ((existing->stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0)
        return fail(err, ERROR_REFUSED,
                    "%s is a mount point, as a file that is mounted into a container is, so it "
                    "cannot be replaced; leave it out, or write into it with 'put --offset 0'",
                    cursor_label(cursor));
    if (attributes_forbid_renames(existing))
        return fail(err, ERROR_REFUSED,
                    "%s is immutable or append-only, so it cannot be replaced; see lsattr(1)",
                    cursor_label(cursor));
    return 0;
}

static int check_kind(const struct merge_plan *plan, const struct statx *existing,
                      const struct hash_set *own_files, struct error *err)
{
    struct cursor *cursor = plan->cursor;
    const bool is_directory = cursor->entry.kind == ENTRY_DIRECTORY;
    const mode_t mode = existing->stx_mode;
    if (cursor->entry.kind == ENTRY_DELETION)
        return check_movable(cursor, existing, err);
    if (is_directory != S_ISDIR(mode))
        return fail(err, ERROR_REFUSED, "%s exists, and is %s", cursor_label(cursor),
                    !is_directory   ? "a directory"
                    : S_ISLNK(mode) ? "a symlink, which is not followed"
                                    : "not a directory");
    if (is_directory)
        return 0;
    if (plan->job->no_clobber &&
        !hash_set_has(own_files,
                      signature_of(cursor->entry.name, S_ISREG(mode) ? existing->stx_size : 0,
                                   existing->stx_mtime.tv_sec)))
        return merge_plan_refuse_clobber(plan, err);
    if (!S_ISREG(mode) && !S_ISLNK(mode))
        return fail(err, ERROR_REFUSED, "%s exists, and is a device, FIFO or socket",
                    cursor_label(cursor));
    return check_movable(cursor, existing, err);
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

static bool is_kept_by_sticky_bit(int directory, const struct statx *existing)
{
    struct stat status;
    const uid_t user = geteuid();
    return existing->stx_uid != user && user != 0 && fstat(directory, &status) == 0 &&
           (status.st_mode & S_ISVTX) != 0 && status.st_uid != user;
}

static int plan_entry(struct merge_plan *plan, struct planned *planned, void *own_files,
                      struct error *err)
{
    const struct cursor *cursor = plan->cursor;
    const struct entry *entry = &cursor->entry;
    struct planned *parent =
        &plan->entries[entry->depth == 0 ? 0 : cursor->level[entry->depth - 1].serial];
    struct statx existing;
    if (text_starts(entry->name, PARTIAL_PREFIX))
        return fail(err, ERROR_REFUSED, "the name '%s' is kept for partial transfers", entry->name);
    if (cursor->leaving || parent->action != ACTION_MERGE || (entry->flags & ENTRY_STAYS) != 0)
        return 0;
    const int directory = parent_dirs_parent(&plan->final, cursor);
    const bool is_found = directory >= 0 && statx(directory, entry->name, AT_SYMLINK_NOFOLLOW,
                                                  STATX_BASIC_STATS, &existing) == 0;
    if (!is_found && (directory < 0 || errno != ENOENT))
        return merge_plan_cannot(plan, "look at", err);
    const bool exists = is_found && (entry->flags & ENTRY_SUCCESSOR) == 0;
    if (exists && check_kind(plan, &existing, own_files, err) != 0)
        return -1;
    if (exists) {
        planned->mode = existing.stx_mode;
        planned->modified =
            (struct timespec){existing.stx_mtime.tv_sec, existing.stx_mtime.tv_nsec};
    }
    if (exists ? entry->kind == ENTRY_DIRECTORY : entry->kind == ENTRY_DELETION) {
        planned->action = exists ? ACTION_MERGE : ACTION_NONE;
        return 0;
    }
    if (!parent->receives &&
        !may_write_in(directory, entry->depth == 0 && !plan->job->selecting.has_contents))
        return merge_plan_cannot(plan, "write", err);
    if (exists && is_kept_by_sticky_bit(directory, &existing)) {
        errno = EPERM;
        return merge_plan_cannot(plan, "write", err);
    }
    parent->receives = true;
    planned->action = entry->kind == ENTRY_DELETION ? ACTION_DELETE
                      : exists                      ? ACTION_REPLACE
                                                    : ACTION_ADD;
    plan->renames++;
    return 0;
}

static struct hash_set read_own_files(const struct job *job)
{
    struct hash_set set = {0};
    struct stat status;
    const int fd = job->resumes && job->no_clobber
                       ? openat(job->fd[JOB_PARTIAL], PARTIAL_MERGING, O_RDONLY | O_CLOEXEC)
                       : -1;
    if (fd < 0)
        return set;
    if (fstat(fd, &status) == 0 && (set.hashes = malloc((size_t)status.st_size + 1)) != NULL &&
        read(fd, set.hashes, (size_t)status.st_size) == status.st_size)
        set.count = (size_t)status.st_size / sizeof(uint64_t);
    close(fd);
    hash_set_sort(&set);
    return set;
}

int merge_plan_open(struct merge_plan *plan, const struct job *job, struct error *err)
{
    *plan = (struct merge_plan){.job = job,
                                .entries = calloc(job->entries + 1, sizeof(struct planned))};
    if (plan->entries == NULL)
        return fail(err, ERROR_SYSTEM, "out of memory");
    plan->entries[0].action = ACTION_MERGE;
    struct hash_set own_files = read_own_files(job);
    const int result = merge_plan_run(plan, plan_entry, &own_files, err);
    free(own_files.hashes);
    return result;
}

void merge_plan_close(struct merge_plan *plan)
{
    free(plan->entries);
    plan->entries = NULL;
}
