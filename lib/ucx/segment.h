/*
 * Prevents three problems with UCX's shared memory: other users can attach to a System V segment, a
 * process that is killed while it allocates a segment leaves the segment behind, and the segments
 * fill a small /dev/shm. UCX has no setting or hook for these, so this file replaces shm_open(),
 * shm_unlink() and shmget() in the whole process. The System V segments of other libraries become
 * private too, and their other calls work as before.
 */
#ifndef LIB_UCX_SEGMENT_H
#define LIB_UCX_SEGMENT_H

#include <stdbool.h>
#include <sys/types.h>

/* Removes the System V segments of ucxtool processes that died before marking them for removal. */
void segment_remove_orphans(bool (*is_dead)(pid_t));

#endif
