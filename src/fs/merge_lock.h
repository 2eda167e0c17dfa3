/*
 * A lock that lets only one tree at a time be put in place in a directory, across all nodes. It is
 * a lease; see lease.h.
 */
#ifndef SRC_FS_MERGE_LOCK_H
#define SRC_FS_MERGE_LOCK_H

#include "src/fs/job.h"

/* Waits for the lock. Sets `*fd` for lease_is_kept(), or to -1 where locking is impossible. */
int merge_lock_take(const struct job *job, int *fd, struct error *err);

/* Any process of the job may call these. They do nothing unless the job has the lock. */
void merge_lock_renew(const struct job *job);
void merge_lock_release(const struct job *job);

#endif
