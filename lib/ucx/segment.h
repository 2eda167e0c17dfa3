/*
 * Keeps UCX's shared memory from outlasting a process that is killed as it allocates some, and from
 * filling a small /dev/shm. UCX has no setting or hook for either, so this file replaces
 * shm_open(), shm_unlink() and shmget() in the process. Calls from other libraries work as before.
 */
#ifndef LIB_UCX_SEGMENT_H
#define LIB_UCX_SEGMENT_H

/* Removes the System V segments that dead ucxtool processes had yet to mark for removal. */
void segment_sweep(void);

#endif
