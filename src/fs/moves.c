#include "src/fs/moves.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

#include "src/base/file.h"
#include "src/fs/file_system.h"

bool find_move(struct merge_plan *plan, struct move *move)
{
    move->name = plan->cursor->entry.name;
    snprintf(move->backup, sizeof(move->backup), PARTIAL_PREFIX "old-%" PRIu64,
             plan->cursor->serial);
    return (move->hidden = parent_dirs_parent(&plan->partial.hidden, plan->cursor)) >= 0 &&
           (move->final = parent_dirs_parent(&plan->final, plan->cursor)) >= 0;
}

uint64_t inode_of(int directory, const char *name)
{
    struct stat status;
    return fstatat(directory, name, &status, AT_SYMLINK_NOFOLLOW) == 0 ? status.st_ino : 0;
}

static int rename_over(const struct move *move)
{
    return renameat2(move->hidden, move->name, move->final, move->name, 0);
}

/*
 * Replaces the old file, and keeps it under the backup name. The first choice is a hard link. But
 * some file systems have none, and Linux refuses a link to another user's file that this user may
 * not write. The second choice is to exchange the two files. Only if that fails too is the final
 * name missing for a moment.
 */
static int replace_with_backup(const struct move *move)
{
    if (linkat(move->final, move->name, move->hidden, move->backup, 0) == 0 || errno == ENOENT)
        return rename_over(move);
    if (renameat(move->hidden, move->name, move->hidden, move->backup) != 0)
        return -1;
    if (renameat2(move->hidden, move->backup, move->final, move->name, RENAME_EXCHANGE) == 0)
        return 0;
    const int cause = errno;
    if (renameat(move->hidden, move->backup, move->hidden, move->name) != 0)
        return -1;
    errno = cause;
    if (cause != EINVAL)
        return -1;
    return renameat(move->final, move->name, move->hidden, move->backup) == 0 || errno == ENOENT
               ? rename_over(move)
               : -1;
}

static int rename_unless_taken(const struct move *move, bool may_replace)
{
    if (renameat2(move->hidden, move->name, move->final, move->name, RENAME_NOREPLACE) == 0)
        return 0;
    if (errno != EINVAL)
        return -1;
    /* NFS and Lustre take no flags, but a hard link also refuses a name that is taken. */
    if (linkat(move->hidden, move->name, move->final, move->name, 0) != 0)
        return errno != EEXIST && may_replace ? rename_over(move) : -1;
    unlinkat(move->hidden, move->name, 0);
    return 0;
}

int move_entry(const struct merge_plan *plan, struct planned *planned, const struct move *move)
{
    const bool may_replace = !plan->job->policy.no_clobber || planned->action == ACTION_REPLACE;
    const bool is_last_change = plan->job->entries == 1 && !plan->job->has_contents;
    if (plan->cursor->entry.kind == ENTRY_DIRECTORY || (is_last_change && may_replace))
        return rename_over(move);
    if (planned->action == ACTION_ADD) {
        const int result = rename_unless_taken(move, may_replace);
        if (result == 0 || errno != EEXIST || !may_replace)
            return result;
    }
    /* Only a file may be moved out of the way. */
    struct stat old;
    if (fstatat(move->final, move->name, &old, AT_SYMLINK_NOFOLLOW) == 0 && S_ISDIR(old.st_mode)) {
        errno = EISDIR;
        return -1;
    }
    planned->action = ACTION_REPLACE;
    return replace_with_backup(move);
}

/* A directory can be moved to another only by someone who may write to it. Sets errno. */
static int rename_any(int from, const char *old_name, int to, const char *new_name)
{
    const int directory = fd_enter_directory(from, old_name);
    if (directory < 0)
        return renameat(from, old_name, to, new_name);
    const struct stat before = attributes_unprotect(directory);
    const int result = renameat(from, old_name, to, new_name);
    attributes_restore(directory, &before);
    close(directory);
    return result;
}

int move_aside(struct merge_plan *plan, struct planned *planned, struct error *err)
{
    struct move move;
    if (!find_move(plan, &move))
        return merge_plan_cannot(plan, "delete", err);
    planned->inode = inode_of(move.final, move.name);
    if (rename_any(move.final, move.name, move.hidden, move.backup) != 0 && errno != ENOENT)
        return merge_plan_cannot(plan, "delete", err);
    return 0;
}

/* A file that another writer has put there meanwhile is left alone. */
static bool undo_rename(const struct move *move, const struct planned *planned)
{
    const uint64_t found = inode_of(move->final, move->name);
    const bool has_backup = inode_of(move->hidden, move->backup) != 0;
    if (has_backup && (found == planned->inode || found == 0))
        return renameat(move->hidden, move->backup, move->final, move->name) == 0;
    if (found == planned->inode)
        return planned->action == ACTION_ADD &&
               rename_any(move->final, move->name, move->hidden, move->name) == 0;
    return inode_of(move->hidden, move->name) == planned->inode;
}

static int undo_renames(struct merge_plan *plan, struct planned *planned, void *is_undone,
                        struct error *err)
{
    (void)err;
    const struct cursor *cursor = plan->cursor;
    struct move move;
    if (cursor->leaving || planned->action == ACTION_DELETE)
        return 0;
    /* It may already have got a mode that forbids writing. */
    if (planned->receives && planned->is_altered)
        attributes_unprotect(parent_dirs_directory(&plan->final, cursor, cursor->entry.depth + 1));
    if (planned->inode != 0 && !(find_move(plan, &move) && undo_rename(&move, planned)))
        *(bool *)is_undone = false;
    return 0;
}

static bool undo_deletion(const struct move *move, const struct planned *planned)
{
    if (inode_of(move->hidden, move->backup) == 0)
        return inode_of(move->final, move->name) == planned->inode;
    return inode_of(move->final, move->name) == 0 &&
           rename_any(move->hidden, move->backup, move->final, move->name) == 0;
}

static bool undo_attributes(struct merge_plan *plan, const struct planned *planned)
{
    const int fd = parent_dirs_open(&plan->final, plan->cursor, O_PATH, 0);
    const bool is_undone = fd >= 0 && metadata_put_back(fd, &planned->before) == NULL;
    fd_close(fd);
    return is_undone;
}

/* This pass comes second, because a new entry may have had the name of a deleted one. */
static int undo_the_rest(struct merge_plan *plan, struct planned *planned, void *is_undone,
                         struct error *err)
{
    (void)err;
    struct move move;
    if (planned->action == ACTION_DELETE && planned->inode != 0)
        *(bool *)is_undone &= find_move(plan, &move) && undo_deletion(&move, planned);
    else if (planned->is_altered && (plan->cursor->leaving || planned->action == ACTION_UPDATE))
        *(bool *)is_undone &= undo_attributes(plan, planned);
    return 0;
}

bool merge_undo(struct merge_plan *plan)
{
    const int target = plan->job->fd[JOB_TARGET];
    struct error unreadable = {0}; /* the list, which then leaves the merge unfinished */
    bool is_undone = true;
    if (plan->entries->is_altered)
        attributes_unprotect(target);
    merge_plan_run(plan, undo_renames, &is_undone, &unreadable);
    merge_plan_run(plan, undo_the_rest, &is_undone, &unreadable);
    if (plan->entries->is_altered)
        is_undone &= metadata_put_back(target, &plan->entries->before) == NULL;
    return is_undone && unreadable.kind == ERROR_NONE;
}
