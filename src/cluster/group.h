/*
 * How the ranks of a group meet. Rank 0, or the process that starts all ranks, becomes their
 * coordinator. Every other rank joins it, and becomes a supervisor.
 */
#ifndef SRC_CLUSTER_GROUP_H
#define SRC_CLUSTER_GROUP_H

#include "src/cluster/coordinator.h"
#include "src/cluster/launcher.h"

/*
 * For a rank other than 0 that a launcher or a user has started: finds rank 0, and serves it. The
 * error is that of the whole run.
 */
int group_join(const struct session_options *options, const struct rank_layout *layout,
               const char *command, struct error *err);

/* The same for a rank that the coordinator has started through ssh. */
void group_join_enlisted(struct channel *channel, const struct msg_enlist *enlist,
                         struct error *err);

/* Gathers and surveys the ranks. With `needs_all`, the loss of one is a failure. */
int group_open(struct coordinator *coordinator, const struct session_options *options,
               const struct rank_layout *layout, bool needs_all, struct report *report,
               struct error *err);

/* Tells every rank the outcome. */
void group_close(struct coordinator *coordinator, struct error *outcome);

#endif
