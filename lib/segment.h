/* Keeps UCX's shared memory from outlasting a process that is killed as it allocates some. */
#ifndef LIB_SEGMENT_H
#define LIB_SEGMENT_H

/* Removes the System V segments that dead ucxtool processes had yet to mark for removal. */
void segment_sweep(void);

#endif
