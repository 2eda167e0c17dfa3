/* What the receiver of a catalog does before the contents come, and after they are all checked. */
#ifndef SRC_TRANSFER_LANDING_H
#define SRC_TRANSFER_LANDING_H

#include "src/runner/runner.h"
#include "src/transfer/catalog.h"

/* Refuses what could not land, and lays out the directories and symlinks in the staging. */
int landing_prepare(const struct job *job, struct error *err);

/* Moves everything to its final name. A directory that is already there is merged with. `grace` is
 * the board's. */
int landing_commit(const struct job *job, atomic_int *grace, struct error *err);

/* Whether the file gets its mode and time when it lands, and not from the lane that writes it. */
bool landing_finishes(const struct cursor *cursor);

/* Returns -1 with errno. It lets pass a file system that has no modes or times. */
int landing_set_attributes(int fd, mode_t mode, struct timespec modified);

/* Whether each file is synced by itself. Else the whole file system is, once. */
bool landing_syncs_each(const struct job *job);

#endif
