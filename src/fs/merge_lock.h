/*
 * A lock that lets only one tree at a time be put in place in a directory, across all nodes. It is
 * a lease; see lease.h. It also excludes this user's merges into the directories below that one.
 */
#ifndef SRC_FS_MERGE_LOCK_H
#define SRC_FS_MERGE_LOCK_H

#include "src/fs/job.h"

/* Waits for the lock. Returns its descriptor, for lease_is_kept(), or -1. */
int merge_lock_take(const struct job *job, struct error *err);

/* The holder calls it for each directory that it will change, to let a merge there finish. */
int merge_lock_await_below(const struct job *job, int directory, struct error *err);

/* Any process of the job may call these. They do nothing unless the job has the lock. */
void merge_lock_renew(const struct job *job);
void merge_lock_release(const struct job *job);

#endif
