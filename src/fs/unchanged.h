/*
 * Finds the files that the target has unchanged. That takes a call for each file, and is most of
 * the time of a transfer with little to do, so several threads share it.
 */
#ifndef SRC_FS_UNCHANGED_H
#define SRC_FS_UNCHANGED_H

#include "src/fs/file_list.h"

/* The target's file system may keep fewer digits of a second than the source's. */
bool unchanged_has_time(const struct stat *status, struct timespec wanted);

/*
 * Sets `marks[serial]` to `mark` for entries of the full list that are files with the same size,
 * time and mode in the target. It may miss some, and leaves out those that have hard links.
 */
void unchanged_mark(const struct job *job, uint8_t *marks, uint8_t mark);

#endif
