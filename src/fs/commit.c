#include "src/fs/commit.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "lib/clock.h"
#include "src/base/file.h"
#include "src/fs/file_system.h"
#include "src/fs/finish_hidden.h"
#include "src/fs/merge_plan.h"
#include "src/fs/moves.h"
#include "src/fs/partial_dir.h"

#define UNFINISHED_MERGE \
    "the merge is unfinished, so some files are old and some new; to finish it, run it again"

enum {
    FEW_ENTRIES = 64 /* are synced one by one, and more with their whole file system */
};

/* The order of the renames, in which a link that is whole before and after never dangles. */
enum turn {
    TURN_FILES,
    TURN_DIRECTORIES_WITH_LINKS,
    TURN_WHOLE_LINKS, /* whose targets are in place */
    TURN_OTHER_LINKS,
    TURN_DELETED_LINKS,
    TURN_DELETIONS,
    TURN_COUNT,
};

struct commit {
    const struct job *job;
    const struct selection *selection;
    struct merge_plan plan;
    int lock; /* the merge lock, or -1 */
    int64_t next_lease_check;
    enum turn turn;          /* that is being taken */
    unsigned later_turns;    /* a bit for each that has work */
    bool has_unsearchable;   /* see forbids_searching() */
    bool needs_file_systems; /* to be synced, because not every entry is synced by itself */
    /* A failure to sync does not undo the merge, so it is kept apart until the merge is complete.
     */
    struct error sync_failure;
};

/* Fails if another transfer has revoked this one's lease. */
static int check_leases(const struct commit *commit, struct error *err)
{
    const struct job *job = commit->job;
    if (lease_is_kept(job->fd[JOB_PARTIAL], &job->token) &&
        (commit->lock < 0 || lease_is_kept(commit->lock, &job->token)))
        return 0;
    return fail(err, ERROR_REFUSED,
                "the partial files were removed, or another transfer to the same name took them "
                "over because this one seemed dead; send them again");
}

/* A process that was frozen must not overwrite the files of the transfer that replaced it. */
static int check_leases_if_due(struct commit *commit, struct error *err)
{
    if (clock_read_ns(CLOCK_BOOTTIME) < commit->next_lease_check)
        return 0;
    commit->next_lease_check = clock_read_ns(CLOCK_BOOTTIME) + LEASE_RENEWAL_MS * NS_PER_MS;
    return check_leases(commit, err);
}

/* No file may arrive in a directory that is still open to more people than its source. */
static int restrict_directory(const struct merge_plan *plan, struct planned *planned,
                              const struct copy *copy, int directory, struct error *err)
{
    planned->is_altered = true;
    const char *failed = metadata_restrict(copy, directory);
    return failed == NULL ? 0 : merge_plan_cannot(plan, failed, err);
}

/* Where case is ignored, the name that a successor needs may be spelt in any way. */
static bool is_in_the_way(const struct merge_plan *plan)
{
    return plan->job->policy.deletes_first ||
           plan->entries[cursor_parent_serial(plan->cursor)].has_successor;
}

static int make_room(struct merge_plan *plan, struct planned *planned, void *commit,
                     struct error *err)
{
    const struct cursor *cursor = plan->cursor;
    if (cursor->leaving || (planned->action != ACTION_MERGE && planned->action != ACTION_DELETE))
        return 0;
    if (check_leases_if_due(commit, err) != 0)
        return -1;
    if (planned->action == ACTION_DELETE)
        return is_in_the_way(plan) ? move_aside(plan, planned, err) : 0;
    const struct copy copy = metadata_copy_in(parent_dirs_parent(&plan->final, cursor), cursor);
    const int directory = parent_dirs_directory(&plan->final, cursor, cursor->entry.depth + 1);
    if (directory < 0)
        return merge_plan_cannot(plan, "look at", err);
    if (!merge_plan_leaves_alone(plan, planned) &&
        restrict_directory(plan, planned, &copy, directory, err) != 0)
        return -1;
    if (planned->receives) {
        planned->is_altered = true;
        attributes_unprotect(directory);
    }
    return 0;
}

static int put_in_place(struct merge_plan *plan, struct planned *planned, struct commit *commit,
                        struct error *err)
{
    struct move move;
    if (!find_move(plan, &move) || (planned->inode = inode_of(move.hidden, move.name)) == 0)
        return merge_plan_cannot(plan, "write", err);
    if (move_entry(plan, planned, &move) == 0)
        return 0;
    /* An NFS server that restarts may do a rename, and then fail the retransmitted request. */
    const int cause = errno;
    if (inode_of(move.final, move.name) == planned->inode)
        return check_leases(commit, err);
    errno = cause;
    return plan->job->policy.no_clobber && cause == EEXIST ? merge_plan_refuse_clobber(plan, err)
                                                           : merge_plan_cannot(plan, "write", err);
}

static enum turn find_turn(struct merge_plan *plan, const struct planned *planned)
{
    const struct cursor *cursor = plan->cursor;
    if (planned->action == ACTION_DELETE)
        return planned->has_link ? TURN_DELETED_LINKS : TURN_DELETIONS;
    if (cursor->entry.kind != ENTRY_SYMLINK)
        return planned->has_link ? TURN_DIRECTORIES_WITH_LINKS : TURN_FILES;
    const int parent = parent_dirs_parent(&plan->final, cursor);
    return cursor->link[0] == '/' || faccessat(parent, cursor->link, F_OK, AT_EACCESS) == 0
               ? TURN_WHOLE_LINKS
               : TURN_OTHER_LINKS;
}

static int take_turn(struct merge_plan *plan, struct planned *planned, void *context,
                     struct error *err)
{
    struct commit *commit = context;
    const bool deletes = planned->action == ACTION_DELETE && !is_in_the_way(plan);
    if (plan->cursor->leaving || planned->inode != 0 ||
        (!deletes && planned->action != ACTION_ADD && planned->action != ACTION_REPLACE))
        return 0;
    const enum turn turn = find_turn(plan, planned);
    if (turn > commit->turn) {
        commit->later_turns |= 1U << turn | (turn == TURN_OTHER_LINKS ? 1U << TURN_WHOLE_LINKS : 0);
        return 0;
    }
    if (check_leases_if_due(commit, err) != 0)
        return -1;
    return deletes ? move_aside(plan, planned, err) : put_in_place(plan, planned, commit, err);
}

/*
 * Closes directories that are to be private, renames the new entries, and moves aside what is to be
 * deleted. It checks the leases before the first rename, and each second. Unless the job is a
 * single rename, each old file is kept in the partial directory for merge_undo().
 */
static int merge_apply(struct commit *commit, struct error *err)
{
    struct merge_plan *plan = &commit->plan;
    const struct copy top = merge_plan_top(plan);
    if (plan->job->has_contents &&
        restrict_directory(plan, plan->entries, &top, top.parent, err) != 0)
        return -1;
    if (merge_plan_run(plan, make_room, commit, err) != 0)
        return -1;
    for (commit->turn = TURN_FILES; commit->turn < TURN_COUNT; commit->turn++)
        if ((commit->turn == TURN_FILES || (commit->later_turns >> commit->turn & 1) != 0) &&
            merge_plan_run(plan, take_turn, commit, err) != 0)
            return -1;
    return 0;
}

/*
 * Fails if what has been moved aside has anything that was not planned. A program whose working
 * directory is in there can still write to it, so this step comes as late as possible.
 */
static int check_deleted(struct merge_plan *plan, struct planned *planned, void *context,
                         struct error *err)
{
    const struct commit *commit = context;
    struct move move;
    if (planned->action != ACTION_DELETE)
        return 0;
    if (!find_move(plan, &move))
        return merge_plan_cannot(plan, "delete", err);
    const struct visit moved = {move.hidden, move.backup, cursor_path(plan->cursor),
                                .depth = plan->cursor->entry.depth};
    return deletions_check(&commit->selection->deletions, moved, err);
}

bool commit_sets_attributes(const struct cursor *cursor)
{
    /* A local file is from an earlier round, and has been made writable again since. */
    return cursor->entry.kind == ENTRY_PIPE || cursor_is_split(cursor) ||
           (cursor->entry.flags & ENTRY_LOCAL) != 0 || cursor->job->target_name[0] != '\0';
}

static bool syncs_file_systems(const struct job *job)
{
    return job_syncs(job) && job->entries > FEW_ENTRIES;
}

int commit_sync_file(const struct job *job, int fd)
{
    return !job_syncs(job) || (syncs_file_systems(job) && file_system_syncs_whole(fd))
               ? 0
               : fd_sync(fd);
}

static int fail_to_sync(struct error *err)
{
    return fail(err, ERROR_SYSTEM, "cannot sync the files to disk: %m");
}

static int sync_file_systems(const struct job *job, struct error *err)
{
    return partial_tree_sync(job->fd[JOB_PARTIAL], job->fd[JOB_TARGET]) == 0 ? 0
                                                                             : fail_to_sync(err);
}

/* Another user's directory may be writable but not readable, and a symlink cannot be opened. */
static void sync_entry(struct commit *commit, int readable)
{
    if (readable < 0)
        commit->needs_file_systems = job_syncs(commit->job);
    else if (commit_sync_file(commit->job, readable) != 0)
        fail_to_sync(&commit->sync_failure);
    fd_close(readable);
}

/*
 * Whether the entry is a directory whose new mode keeps even its owner out. It gets that mode only
 * once nothing in it can have to be undone, and until then its owner has all rights.
 */
static bool forbids_searching(const struct merge_plan *plan, const struct planned *planned)
{
    return planned->action == ACTION_MERGE && (plan->cursor->entry.mode & S_IXUSR) == 0 &&
           !merge_plan_leaves_alone(plan, planned);
}

/* A file that a program has written to since the check must not get the time of the source. */
static int check_not_written(const struct merge_plan *plan, const struct planned *planned, int fd,
                             struct error *err)
{
    const struct entry *entry = &plan->cursor->entry;
    const struct timespec before = planned->before.modified;
    struct stat status;
    if (fstat(fd, &status) != 0)
        return merge_plan_cannot(plan, "look at", err);
    const bool is_same =
        (status.st_mode & S_IFMT) == (entry->kind == ENTRY_SYMLINK ? S_IFLNK : S_IFREG) &&
        (attributes_have_time(&status, before) || attributes_have_time(&status, entry->modified));
    return is_same ? 0 : deletions_fail_changed(cursor_label(plan->cursor), err);
}

static int update_entry(struct merge_plan *plan, struct planned *planned, int fd, struct error *err)
{
    const struct cursor *cursor = plan->cursor;
    struct entry entry = cursor->entry;
    struct copy copy = metadata_copy_in(parent_dirs_parent(&plan->final, cursor), cursor);
    entry.mode |= forbids_searching(plan, planned) ? S_IRWXU : 0;
    copy.entry = &entry;
    copy.is_new = planned->action == ACTION_ADD;
    if (planned->action == ACTION_UPDATE && check_not_written(plan, planned, fd, err) != 0)
        return -1;
    planned->is_altered = planned->action != ACTION_ADD;
    /* It may have been made writable for the merge. */
    if (planned->action == ACTION_MERGE && plan->job->policy.omits_directory_modes &&
        (planned->before.mode & S_IRWXU) != S_IRWXU && planned->before.uid == geteuid() &&
        attributes_set_mode(fd, planned->before.mode) != 0)
        return merge_plan_cannot(plan, "set the mode of", err);
    const char *failed = merge_plan_leaves_alone(plan, planned)
                             ? metadata_put_back(fd, &planned->before)
                             : metadata_apply(&copy, fd);
    return failed == NULL ? 0 : merge_plan_cannot(plan, failed, err);
}

static int finish_in_place(struct merge_plan *plan, struct planned *planned, void *context,
                           struct error *err)
{
    struct commit *commit = context;
    const struct job *job = plan->job;
    const struct cursor *cursor = plan->cursor;
    const bool is_due = planned->action == ACTION_UPDATE
                            ? !job->policy.no_clobber
                            : cursor->leaving && planned->action != ACTION_NONE;
    if (!is_due || (merge_plan_leaves_alone(plan, planned) && !planned->receives))
        return 0;
    commit->has_unsearchable |= forbids_searching(plan, planned);
    const int fd = parent_dirs_open(&plan->final, cursor, O_PATH, 0);
    if (fd < 0)
        return merge_plan_cannot(plan, "finish", err);
    /* Its new mode may forbid reading it. */
    const int readable = job_syncs(job) ? fd_reopen(fd, O_RDONLY | O_NONBLOCK) : -1;
    const int result = update_entry(plan, planned, fd, err);
    sync_entry(commit, readable);
    close(fd);
    return result;
}

static int finish_all_in_place(struct commit *commit, struct error *err)
{
    struct merge_plan *plan = &commit->plan;
    const struct job *job = plan->job;
    const struct copy top = merge_plan_top(plan);
    if (merge_plan_run(plan, finish_in_place, commit, err) != 0)
        return -1;
    const int readable = job_syncs(job) ? fd_reopen(top.parent, O_RDONLY) : -1;
    const char *failed = job->has_contents ? metadata_apply(&top, top.parent) : NULL;
    if (failed != NULL)
        merge_plan_cannot(plan, failed, err);
    sync_entry(commit, readable);
    return failed == NULL ? 0 : -1;
}

static int set_unsearchable(struct merge_plan *plan, struct planned *planned, void *context,
                            struct error *err)
{
    struct commit *commit = context;
    const struct cursor *cursor = plan->cursor;
    if (!cursor->leaving || !forbids_searching(plan, planned))
        return 0;
    const struct copy copy = metadata_copy_in(parent_dirs_parent(&plan->final, cursor), cursor);
    const int fd = parent_dirs_open(&plan->final, cursor, O_RDONLY, 0);
    const char *failed = fd < 0 ? "finish" : metadata_apply(&copy, fd);
    if (failed == NULL && job_syncs(plan->job) && fd_sync(fd) != 0)
        fail_to_sync(&commit->sync_failure);
    fd_close(fd);
    return failed == NULL ? 0 : merge_plan_cannot(plan, failed, err);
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
    if (record != NULL && plan->job->policy.no_clobber)
        merge_plan_run(plan, write_signature, record, err);
    const bool is_written = record != NULL && fflush(record) == 0 &&
                            (!job_syncs(plan->job) || (fd_sync(fileno(record)) == 0 &&
                                                       fd_sync(plan->job->fd[JOB_PARTIAL]) == 0));
    if (!is_written)
        job_fail_to_write(plan->job, err);
    if (record != NULL)
        fclose(record);
    return err->kind == ERROR_NONE ? 0 : -1;
}

static int forget_merge(const struct job *job, struct error *err)
{
    if (unlinkat(job->fd[JOB_PARTIAL], PARTIAL_MERGING, 0) == 0 || errno == ENOENT)
        return 0;
    return fail(err, ERROR_SYSTEM, "cannot remove the record of the merge: %m");
}

/*
 * Another transfer may wrongly decide that this one is dead, and remove its hidden files, even from
 * a directory that has just been renamed. So the leases are checked both before and after the
 * renames. A single file is either renamed whole or missing.
 */
static int change_target(struct commit *commit, struct error *err)
{
    const struct job *job = commit->job;
    if (commit->plan.renames > 1 && record_merge(&commit->plan, err) != 0)
        return -1;
    if (merge_apply(commit, err) != 0)
        return -1;
    if (job->entries > 1 && check_leases(commit, err) != 0)
        return -1;
    if (finish_all_in_place(commit, err) != 0)
        return -1;
    if (commit->needs_file_systems && commit->sync_failure.kind == ERROR_NONE)
        sync_file_systems(job, &commit->sync_failure);
    if (commit->selection->deletions.count == 0)
        return 0;
    return merge_plan_run(&commit->plan, check_deleted, commit, err);
}

static enum commit_state merge(struct commit *commit, struct error *err)
{
    const struct job *job = commit->job;
    const bool was_merging = partial_dir_is_merging(job);
    if (change_target(commit, err) != 0) {
        if (!merge_undo(&commit->plan))
            return COMMIT_UNFINISHED;
        if (!was_merging)
            forget_merge(job, err);
        return COMMIT_NONE;
    }
    /* The inner directories must go while they can be reached. */
    if (commit->has_unsearchable &&
        (partial_tree_clear(job->fd[JOB_PARTIAL], job->fd[JOB_TARGET], err) != 0 ||
         merge_plan_run(&commit->plan, set_unsearchable, commit, err) != 0))
        return COMMIT_UNFINISHED;
    if (commit->sync_failure.kind != ERROR_NONE) {
        error_copy(err, &commit->sync_failure);
        return COMMIT_UNSYNCED;
    }
    return forget_merge(job, err) == 0 ? COMMIT_DONE : COMMIT_UNCLEAN;
}

static int await_merge_below(struct merge_plan *plan, struct planned *planned, void *context,
                             struct error *err)
{
    (void)context;
    const struct cursor *cursor = plan->cursor;
    if (cursor->leaving || cursor->entry.kind != ENTRY_DIRECTORY || planned->action != ACTION_MERGE)
        return 0;
    const int directory = parent_dirs_directory(&plan->final, cursor, cursor->entry.depth + 1);
    return directory < 0 ? merge_plan_cannot(plan, "look at", err)
                         : merge_lock_await_below(plan->job, directory, err);
}

/* Nothing that a user can see changes here. */
static int prepare_merge(struct commit *commit, struct error *err)
{
    const struct job *job = commit->job;
    struct merge_plan *plan = &commit->plan;
    /* A single rename that assumes nothing needs no lock. */
    if ((job->entries != 1 || job_selects(job)) && (commit->lock = merge_lock_take(job, err)) < 0)
        return -1;
    if (check_leases(commit, err) != 0 || merge_plan_open(plan, job, err) != 0)
        return -1;
    if (commit->lock >= 0 && merge_plan_run(plan, await_merge_below, NULL, err) != 0)
        return -1;
    return job_selects(job) ? selection_check(commit->selection, job, err) : 0;
}

static void close_commit(struct commit *commit)
{
    merge_plan_close(&commit->plan);
    if (commit->lock >= 0) {
        merge_lock_release(commit->job);
        close(commit->lock);
    }
}

static int remove_deleted(struct merge_plan *plan, struct planned *planned, void *context,
                          struct error *err)
{
    (void)context;
    struct move move;
    if (planned->action != ACTION_DELETE)
        return 0;
    planned->inode = 0;
    return find_move(plan, &move) ? partial_tree_remove(move.hidden, move.backup, err)
                                  : merge_plan_cannot(plan, "delete", err);
}

/* The undoing puts back the modes and times of the directories, and whatever was not removed. */
int commit_deletions(const struct job *job, const struct selection *selection, struct error *err)
{
    struct commit commit = {job, selection, .lock = -1};
    struct merge_plan *plan = &commit.plan;
    if (prepare_merge(&commit, err) == 0) {
        if (merge_plan_run(plan, make_room, &commit, err) == 0 &&
            merge_plan_run(plan, check_deleted, &commit, err) == 0 &&
            merge_plan_run(plan, remove_deleted, NULL, err) == 0)
            selection_note_deletions(selection, job, err);
        if (!merge_undo(plan))
            error_set(err, ERROR_SYSTEM, "cannot give a directory in %s its mode back",
                      job->output_label);
    }
    close_commit(&commit);
    return err->kind == ERROR_NONE ? 0 : -1;
}

/* The old files are removed here: that is slow, and only a runner may keep the peer waiting. */
static int tidy_up(const struct job *job, const struct selection *selection, struct error *err)
{
    if (partial_tree_clear(job->fd[JOB_PARTIAL], job->fd[JOB_TARGET], err) != 0)
        return -1;
    return survey_mark_compared(&selection->survey, job, err);
}

/*
 * The parent may kill this process as soon as `state` is no longer COMMIT_RUNNING. The lock is gone
 * by then, since a kill while it is being removed would leave the target with a wrong time.
 */
int commit_files(const struct job *job, const struct selection *selection, atomic_int *state,
                 struct error *err)
{
    struct commit commit = {job, selection, .lock = -1,
                            .needs_file_systems = syncs_file_systems(job)};
    int expected = COMMIT_NONE;
    if (commit.needs_file_systems && sync_file_systems(job, err) != 0)
        return -1;
    const bool runs = prepare_merge(&commit, err) == 0 &&
                      merge_plan_run(&commit.plan, finish_hidden, &(int){0}, err) == 0 &&
                      atomic_compare_exchange_strong(state, &expected, COMMIT_RUNNING);
    const enum commit_state outcome = runs ? merge(&commit, err) : COMMIT_NONE;
    close_commit(&commit);
    if (!runs)
        return fail(err, ERROR_INTERRUPTED, "interrupted");
    *state = (int)outcome;
    if (outcome == COMMIT_DONE && tidy_up(job, selection, err) != 0)
        *state = COMMIT_UNCLEAN;
    return err->kind == ERROR_NONE ? 0 : -1;
}

const char *commit_describe(const struct job *job, enum commit_state state)
{
    if (state == COMMIT_DONE || state == COMMIT_UNCLEAN)
        return "every file had arrived, and is in place";
    if (state == COMMIT_UNSYNCED)
        return "every file is in place, but may not be on the disk";
    if (partial_dir_is_merging(job))
        return job->policy.skips_unchanged ? UNFINISHED_MERGE : UNFINISHED_MERGE " with --resume";
    if (state == COMMIT_UNFINISHED)
        return "either every file is in place or none is";
    return job->policy.deletes_first ? "no file was changed, except by --delete-before"
                                     : "no file was changed";
}
