/* A rank other than 0, which someone else has started. */
#ifndef SRC_GROUP_JOIN_H
#define SRC_GROUP_JOIN_H

#include "src/group/lineup.h"

/* Finds rank 0, and serves it. The error is that of the whole run. */
int join_run(const struct group_options *options, const struct lineup *lineup, const char *command,
             struct error *err);

#endif
