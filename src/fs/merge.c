#include "src/fs/merge.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

#include "src/fs/attributes.h"

/* The two directories of one rename, and the name under which the hidden one keeps the old file. */
struct move {
    int hidden, final;
    const char *name;
    char backup[64];
};

static bool find_move(struct merge_plan *plan, struct move *move)
{
    move->name = plan->cursor->entry.name;
    snprintf(move->backup, sizeof(move->backup), PARTIAL_PREFIX "old-%" PRIu64,
             plan->cursor->serial);
    return (move->hidden = parent_dirs_parent(&plan->partial.hidden, plan->cursor)) >= 0 &&
           (move->final = parent_dirs_parent(&plan->final, plan->cursor)) >= 0;
}

/* Gives 0 if nothing has the name. */
static uint64_t inode_of(int directory, const char *name)
{
    struct stat status;
    return fstatat(directory, name, &status, AT_SYMLINK_NOFOLLOW) == 0 ? status.st_ino : 0;
}

/*
 * With a hard link, the final name leads to a file at every moment. Some file systems have none,
 * and Linux refuses one to another user's file that this user may not write.
 */
static bool back_up(const struct move *move)
{
    return linkat(move->final, move->name, move->hidden, move->backup, 0) == 0 ||
           renameat(move->final, move->name, move->hidden, move->backup) == 0 || errno == ENOENT;
}

static int rename_unless_taken(const struct move *move)
{
    if (renameat2(move->hidden, move->name, move->final, move->name, RENAME_NOREPLACE) == 0)
        return 0;
    /* NFS and Lustre take no flags, but a hard link also refuses a name that is taken. */
    if (errno != EINVAL || linkat(move->hidden, move->name, move->final, move->name, 0) != 0)
        return -1;
    unlinkat(move->hidden, move->name, 0);
    return 0;
}

static int apply_step(struct merge_plan *plan, struct planned *planned, void *context,
                      struct error *err)
{
    (void)context;
    const struct cursor *cursor = plan->cursor;
    struct move move;
    if (cursor->leaving || planned->action == ACTION_NONE)
        return 0;
    if (planned->action == ACTION_MERGE) {
        if (planned->receives)
            attributes_unprotect(
                parent_dirs_directory(&plan->final, cursor, cursor->entry.depth + 1));
        return 0;
    }
    if (!find_move(plan, &move) || (planned->inode = inode_of(move.hidden, move.name)) == 0 ||
        (planned->action == ACTION_REPLACE && plan->renames > 1 && !back_up(&move)))
        return merge_plan_cannot(plan, "write", err);
    const bool exclusive = plan->job->no_clobber && planned->action == ACTION_ADD &&
                           cursor->entry.kind != ENTRY_DIRECTORY;
    if ((exclusive ? rename_unless_taken(&move)
                   : renameat2(move.hidden, move.name, move.final, move.name, 0)) == 0)
        return 0;
    /* An NFS server that restarts may carry out a rename and then refuse its repetition. */
    const int cause = errno;
    if (inode_of(move.final, move.name) == planned->inode)
        return 0;
    errno = cause;
    return exclusive && cause == EEXIST ? merge_plan_refuse_clobber(plan, err)
                                        : merge_plan_cannot(plan, "write", err);
}

int merge_apply(struct merge_plan *plan, struct error *err)
{
    return merge_plan_run(plan, apply_step, NULL, err);
}

/* A file that another writer has put there meanwhile is left alone. */
static bool take_back(const struct move *move, const struct planned *planned)
{
    const uint64_t found = inode_of(move->final, move->name);
    const bool has_backup = inode_of(move->hidden, move->backup) != 0;
    if (has_backup && (found == planned->inode || found == 0))
        return renameat(move->hidden, move->backup, move->final, move->name) == 0;
    if (found == planned->inode)
        return planned->action == ACTION_ADD &&
               renameat(move->final, move->name, move->hidden, move->name) == 0;
    return inode_of(move->hidden, move->name) == planned->inode;
}

static int undo_step(struct merge_plan *plan, struct planned *planned, void *context,
                     struct error *err)
{
    (void)err;
    bool *is_undone = context;
    const struct cursor *cursor = plan->cursor;
    struct move move;
    if (cursor->leaving && planned->receives) {
        const struct stat before = {.st_mode = planned->mode, .st_mtim = planned->modified};
        attributes_restore(parent_dirs_directory(&plan->final, cursor, cursor->entry.depth + 1),
                           &before);
    } else if (!cursor->leaving && planned->inode != 0 &&
               !(find_move(plan, &move) && take_back(&move, planned))) {
        *is_undone = false;
    }
    return 0;
}

bool merge_undo(struct merge_plan *plan)
{
    bool is_undone = true;
    return merge_plan_run(plan, undo_step, &is_undone, &(struct error){0}) == 0 && is_undone;
}
