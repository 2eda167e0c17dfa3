/* The renames of a commit, each with a backup of what it replaces, and how to undo them. */
#ifndef SRC_FS_MOVES_H
#define SRC_FS_MOVES_H

#include "src/fs/merge_plan.h"

/* The two directories of one rename, and the name of the old file's backup in the hidden one. */
struct move {
    int hidden, final;
    const char *name;
    char backup[64];
};

bool find_move(struct merge_plan *plan, struct move *move);

/* Gives 0 if no file has that name. */
uint64_t inode_of(int directory, const char *name);

/* A file that has appeared since the plan was made is backed up like any other. */
int move_entry(const struct merge_plan *plan, struct planned *planned, const struct move *move);

int move_aside(struct merge_plan *plan, struct planned *planned, struct error *err);

/* Returns whether the target is again as it was before merge_apply(), which may have failed. */
bool merge_undo(struct merge_plan *plan);

#endif
