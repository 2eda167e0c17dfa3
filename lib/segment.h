/* Keeps UCX's shared memory from outlasting a process that is killed as it allocates some. */
#ifndef LIB_SEGMENT_H
#define LIB_SEGMENT_H

#include <sys/types.h>

/* Removes the System V segments that a dead process made, and had yet to mark for removal. */
void segment_sweep(pid_t dead, time_t started_at);

#endif
