/* Gets the partial directory ready for the contents of a catalog's files. */
#ifndef SRC_TRANSFER_LAYOUT_H
#define SRC_TRANSFER_LAYOUT_H

#include "src/transfer/job.h"

/*
 * Refuses what could not land, removes what an earlier attempt left and this one cannot use, and
 * makes the directories and symlinks.
 */
int layout_prepare(const struct job *job, struct error *err);

#endif
