/* Gets the partial directory ready for the contents of a file list's files. */
#ifndef SRC_FS_LAYOUT_H
#define SRC_FS_LAYOUT_H

#include "src/fs/job.h"

/*
 * Refuses entries that could not be put in place. Removes what an earlier attempt left and this one
 * cannot use. Creates the directories and symlinks.
 */
int layout_prepare(const struct job *job, struct error *err);

/* For a dry run: it refuses the same, and changes nothing. */
int layout_check(const struct job *job, struct error *err);

#endif
