/* Renames a checked tree to its final names, and undoes those renames. */
#ifndef SRC_FS_MERGE_H
#define SRC_FS_MERGE_H

#include "src/fs/deletions.h"
#include "src/fs/merge_plan.h"

/* Fails if another transfer has revoked this one's lease. `lock` is the merge lock, or -1. */
int merge_check_leases(const struct job *job, int lock, struct error *err);

/*
 * Closes directories that are to be private, moves aside what is to be deleted, and renames the new
 * entries. It checks the leases before the first rename, and each second. Unless the job is a
 * single rename, each old file is kept in the partial directory for merge_undo().
 */
int merge_apply(struct merge_plan *plan, int lock, struct error *err);

/*
 * Fails if what has been moved aside has anything that was not planned. A program whose working
 * directory is in there can still write to it, so call this as late as possible.
 */
int merge_check_deleted(struct merge_plan *plan, struct deletions planned, struct error *err);

/* Returns whether the target is again as it was before merge_apply(), which may have failed. */
bool merge_undo(struct merge_plan *plan);

#endif
