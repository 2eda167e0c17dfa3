#include "src/fs/commit.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "src/base/fd.h"
#include "src/fs/attributes.h"
#include "src/fs/merge.h"
#include "src/fs/merge_lock.h"
#include "src/fs/partial_dir.h"

enum {
    FEW_ENTRIES = 64
};

bool commit_sets_attributes(const struct cursor *cursor)
{
    return cursor->entry.kind == ENTRY_PIPE || cursor_is_split(cursor) ||
           cursor->job->target_name[0] != '\0';
}

bool commit_syncs_each(const struct job *job)
{
    return job->syncs && job->entries <= FEW_ENTRIES;
}

/* Sets the mode and time of the entry, and closes `fd`. `fd` is -1 if opening the entry failed. */
static int finish(const struct merge_plan *plan, int fd, mode_t mode, struct timespec modified,
                  struct error *err)
{
    struct stat status = {0};
    if (fd < 0)
        return merge_plan_cannot(plan, "finish", err);
    fstat(fd, &status);
    /*
     * Do not set a mode that is already right. If the file is in another user's group, that would
     * clear its set-group-id bit.
     */
    const bool has_mode = (status.st_mode & ALLPERMS) == mode;
    const bool finished = attributes_set(fd, has_mode ? MODE_UNCHANGED : mode, modified) == 0 &&
                          (!commit_syncs_each(plan->job) || fd_sync(fd) == 0);
    if (!finished)
        merge_plan_cannot(plan, "finish", err);
    close(fd);
    return finished ? 0 : -1;
}

/*
 * When a pipe or a named output replaces a file, keep the file's mode and owner, as a shell's
 * redirection does.
 */
static int finish_file(struct merge_plan *plan, const struct planned *planned, struct error *err)
{
    const struct entry *entry = &plan->cursor->entry;
    const bool piped = entry->kind == ENTRY_PIPE;
    mode_t mode = piped ? plan->job->new_file_mode : entry->mode;
    struct stat old;
    const bool keeps_mode = planned->action == ACTION_REPLACE &&
                            (piped || plan->job->target_name[0] != '\0') &&
                            fstatat(parent_dirs_parent(&plan->final, plan->cursor), entry->name,
                                    &old, AT_SYMLINK_NOFOLLOW) == 0 &&
                            S_ISREG(old.st_mode);
    const int fd = parent_dirs_open(&plan->partial.hidden, plan->cursor, O_RDONLY, 0);
    if (fd >= 0 && keeps_mode) {
        mode = old.st_mode & 0777;
        /*
         * Only root can change a file's owner. If the group cannot be kept either, the new group
         * gets no right that all other users lack.
         */
        if (fchown(fd, old.st_uid, old.st_gid) != 0 && fchown(fd, (uid_t)-1, old.st_gid) != 0)
            mode &= (mode_t)~070 | (mode & 07) << 3;
    }
    return finish(plan, fd, mode, piped ? (struct timespec){.tv_nsec = UTIME_NOW} : entry->modified,
                  err);
}

/* As with mkdir, a directory keeps its set-group-id bit if its parent has that bit too. */
static mode_t directory_mode(struct parent_dirs *dirs, const struct cursor *cursor)
{
    const int parent = parent_dirs_parent(dirs, cursor);
    struct stat outer = {0};
    struct stat own = {0};
    if (fstat(parent, &outer) == 0 && (outer.st_mode & S_ISGID) != 0)
        fstatat(parent, cursor->entry.name, &own, AT_SYMLINK_NOFOLLOW);
    return cursor->entry.mode | (own.st_mode & S_ISGID);
}

/*
 * The first file of a group gets a name in the partial directory, to which the others are linked.
 * A group may have no others, so a failure of the first is only noted in `*cause`.
 */
static int link_in_group(struct merge_plan *plan, int *cause, struct error *err)
{
    const struct entry *entry = &plan->cursor->entry;
    const int partial = plan->job->fd[JOB_PARTIAL];
    const int parent = parent_dirs_parent(
        (entry->flags & ENTRY_STAYS) != 0 ? &plan->final : &plan->partial.hidden, plan->cursor);
    char name[PARTIAL_NAME_SIZE];
    snprintf(name, sizeof(name), PARTIAL_PREFIX "link-%u", entry->group);
    if (entry->kind != ENTRY_HARD_LINK) {
        *cause = linkat(parent, entry->name, partial, name, 0) == 0 ? *cause : errno;
        return 0;
    }
    if (linkat(partial, name, parent, entry->name, 0) == 0)
        return 0;
    errno = errno == ENOENT && *cause != 0 ? *cause : errno;
    return merge_plan_cannot(plan, "make the hard link", err);
}

/* Does all that can be done while the files are still hidden. */
static int finish_hidden(struct merge_plan *plan, struct planned *planned, void *link_failure,
                         struct error *err)
{
    struct parent_dirs *hidden = &plan->partial.hidden;
    const struct cursor *cursor = plan->cursor;
    if ((cursor->entry.flags & ENTRY_LINKED) != 0 && link_in_group(plan, link_failure, err) != 0)
        return -1;
    if (entry_is_written(&cursor->entry) && commit_sets_attributes(cursor))
        return finish_file(plan, planned, err);
    if (!cursor->leaving || planned->action == ACTION_MERGE)
        return 0;
    /* Only a directory that its owner may write to can be renamed. */
    const mode_t mode =
        directory_mode(hidden, cursor) | (planned->action == ACTION_ADD ? S_IRWXU : 0);
    return finish(plan, parent_dirs_open(hidden, cursor, O_RDONLY | O_DIRECTORY, 0), mode,
                  cursor->entry.modified, err);
}

static int sync_file_systems(const struct job *job, struct error *err)
{
    if (partial_tree_sync(job->fd[JOB_PARTIAL], job->fd[JOB_TARGET]) == 0)
        return 0;
    return fail(err, ERROR_SYSTEM, "cannot sync the files to disk: %m");
}

static int sync_names(const struct job *job, struct error *err)
{
    const int target = commit_syncs_each(job) ? fd_reopen(job->fd[JOB_TARGET], O_RDONLY) : -1;
    if (target < 0)
        return job->syncs ? sync_file_systems(job, err) : 0;
    if (fd_sync(target) != 0)
        error_set(err, ERROR_SYSTEM, "cannot sync the files to disk: %m");
    close(target);
    return err->kind == ERROR_NONE ? 0 : -1;
}

/* The file may not be readable, and something else may have taken its place. */
static int finish_kept_file(struct merge_plan *plan, struct error *err)
{
    const struct entry *entry = &plan->cursor->entry;
    const int fd = parent_dirs_open(&plan->final, plan->cursor, O_PATH, 0);
    const bool is_link = entry->kind == ENTRY_SYMLINK;
    const mode_t mode = is_link || plan->job->target_name[0] != '\0' ? MODE_UNCHANGED : entry->mode;
    struct stat status = {0};
    if (fd < 0 || fstat(fd, &status) != 0 ||
        ((status.st_mode & S_IFMT) == (is_link ? S_IFLNK : S_IFREG) &&
         attributes_set_by_path(fd, mode, entry->modified) != 0))
        merge_plan_cannot(plan, "finish", err);
    if (fd >= 0)
        close(fd);
    return err->kind == ERROR_NONE ? 0 : -1;
}

static int finish_in_place(struct merge_plan *plan, struct planned *planned, void *context,
                           struct error *err)
{
    (void)context;
    const struct cursor *cursor = plan->cursor;
    const bool is_left_alone = plan->job->no_clobber && planned->action == ACTION_MERGE;
    if ((cursor->entry.flags & ENTRY_STAYS) != 0 && !plan->job->no_clobber)
        return finish_kept_file(plan, err);
    if (!cursor->leaving || planned->action == ACTION_NONE || (is_left_alone && !planned->receives))
        return 0;
    const mode_t mode =
        is_left_alone ? planned->mode & ALLPERMS : directory_mode(&plan->final, cursor);
    /* This mode forbids searching the directory, so remove the inner directories first. */
    if (planned->action == ACTION_MERGE && (mode & S_IXUSR) == 0 && sync_names(plan->job, err) == 0)
        partial_tree_clear(plan->job->fd[JOB_PARTIAL], plan->job->fd[JOB_TARGET],
                           &(struct error){0});
    const int fd = parent_dirs_open(&plan->final, cursor, O_RDONLY | O_DIRECTORY, 0);
    /* Another user's directory may be writable but not readable. */
    if (fd < 0 && errno == EACCES)
        return 0;
    return finish(plan, fd, mode,
                  is_left_alone ? (struct timespec){.tv_nsec = UTIME_OMIT} : cursor->entry.modified,
                  err);
}

static int write_signature(struct merge_plan *plan, struct planned *planned, void *record,
                           struct error *err)
{
    (void)planned, (void)err;
    const uint64_t signature = merge_plan_signature(&plan->cursor->entry);
    if (plan->cursor->entry.kind != ENTRY_DIRECTORY)
        fwrite(&signature, sizeof(signature), 1, record);
    return 0;
}

/* After SIGKILL or a crash, the record tells the next attempt that the target is partly merged. */
static int record_merge(struct merge_plan *plan, struct error *err)
{
    const int flags = O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC;
    FILE *record = fd_stream(openat(plan->job->fd[JOB_PARTIAL], PARTIAL_MERGING, flags, 0600), "a");
    if (record != NULL && plan->job->no_clobber)
        merge_plan_run(plan, write_signature, record, err);
    const bool is_written = record != NULL && fflush(record) == 0 &&
                            (!plan->job->syncs || (fd_sync(fileno(record)) == 0 &&
                                                   fd_sync(plan->job->fd[JOB_PARTIAL]) == 0));
    if (!is_written)
        job_fail_to_write(plan->job, err);
    if (record != NULL)
        fclose(record);
    return err->kind == ERROR_NONE ? 0 : -1;
}

/*
 * Another transfer may wrongly decide that this one is dead, and remove its hidden files, even from
 * a directory that has just been renamed. So the leases are checked both before and after the
 * renames. A single file is either renamed whole or missing.
 */
static enum commit_state rename_all(struct merge_plan *plan, int lock, struct error *err)
{
    const struct job *job = plan->job;
    const bool was_merging = partial_dir_is_merging(job);
    const bool renamed = (plan->renames <= 1 || record_merge(plan, err) == 0) &&
                         merge_apply(plan, lock, err) == 0 &&
                         (job->entries == 1 || merge_check_leases(job, lock, err) == 0);
    if (!renamed && !merge_undo(plan))
        return COMMIT_UNFINISHED;
    if (renamed &&
        (merge_plan_run(plan, finish_in_place, NULL, err) != 0 || sync_names(job, err) != 0))
        return COMMIT_UNSYNCED;
    if (renamed || !was_merging)
        unlinkat(job->fd[JOB_PARTIAL], PARTIAL_MERGING, 0);
    return renamed ? COMMIT_DONE : COMMIT_NONE;
}

int commit_files(const struct job *job, atomic_int *state, struct error *err)
{
    struct merge_plan plan = {0};
    int lock = -1;
    int expected = COMMIT_NONE;
    /*
     * Two trees with the same name must be put in place one after the other. A single rename needs
     * no lock.
     */
    if ((!job->syncs || commit_syncs_each(job) || sync_file_systems(job, err) == 0) &&
        (job->entries == 1 || merge_lock_take(job, &lock, err) == 0) &&
        merge_check_leases(job, lock, err) == 0 && merge_plan_open(&plan, job, err) == 0 &&
        merge_plan_run(&plan, finish_hidden, &(int){0}, err) == 0) {
        if (atomic_compare_exchange_strong(state, &expected, COMMIT_RUNNING))
            *state = (int)rename_all(&plan, lock, err);
        else
            error_set(err, ERROR_INTERRUPTED, "interrupted");
    }
    merge_plan_close(&plan);
    /* Remove the old files here: it is slow, and only a runner may keep the peer waiting. */
    if (err->kind == ERROR_NONE)
        partial_tree_clear(job->fd[JOB_PARTIAL], job->fd[JOB_TARGET], &(struct error){0});
    if (lock >= 0) {
        merge_lock_release(job);
        close(lock);
    }
    return err->kind == ERROR_NONE ? 0 : -1;
}

const char *commit_describe(enum commit_state state, bool is_merging)
{
    if (state == COMMIT_DONE)
        return "every file had arrived, and is in place";
    if (state == COMMIT_UNSYNCED)
        return "every file is in place, but may not be on the disk";
    if (is_merging)
        return "the merge is unfinished, so some files are old and some new; to finish it, send "
               "them again with --resume";
    return state == COMMIT_UNFINISHED ? "either every file is in place or none is"
                                      : "no file was changed";
}
