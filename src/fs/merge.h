/* The renames that take a checked tree to its final names, and those that take it back. */
#ifndef SRC_FS_MERGE_H
#define SRC_FS_MERGE_H

#include "src/fs/merge_plan.h"

/* If there are several renames, each old file is kept in the partial directory for merge_undo(). */
int merge_apply(struct merge_plan *plan, struct error *err);

/* Returns whether the target is again as it was before merge_apply(), which may have failed. */
bool merge_undo(struct merge_plan *plan);

#endif
