/* Makes a coordinator of rank 0, or of the process that starts all ranks. */
#ifndef SRC_CLUSTER_GROUP_H
#define SRC_CLUSTER_GROUP_H

#include "src/cluster/order.h"
#include "src/cluster/rank_layout.h"

/* Gathers and surveys the ranks. With `needs_all`, the loss of one is a failure. */
int group_open(struct coordinator *coordinator, const struct group_options *options,
               const struct rank_layout *layout, bool needs_all, struct report *report,
               struct error *err);

/* Tells every rank the outcome. */
void group_close(struct coordinator *coordinator, struct error *outcome);

#endif
