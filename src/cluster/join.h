/* A rank's side of the rendezvous. The error is that of the whole run. */
#ifndef SRC_CLUSTER_JOIN_H
#define SRC_CLUSTER_JOIN_H

#include "src/cluster/rank_layout.h"

/* For a rank other than 0 that a launcher or a user has started: finds rank 0, and serves it. */
int join_run(const struct group_options *options, const struct rank_layout *layout,
             const char *command, struct error *err);

/* For a rank that the coordinator has started itself, at the other end of `channel`. */
void join_starter(struct channel *channel, const struct interface *interface, int64_t timeout,
                  struct error *err);

#endif
