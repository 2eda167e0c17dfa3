/* A rank other than 0, which someone else has started. */
#ifndef SRC_LAUNCH_JOIN_H
#define SRC_LAUNCH_JOIN_H

#include "src/launch/rank_layout.h"

/* Finds rank 0, and serves it. The error is that of the whole run. */
int join_run(const struct group_options *options, const struct rank_layout *layout,
             const char *command, struct error *err);

#endif
