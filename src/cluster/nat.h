/* UCX connects in both directions, so it cannot work through NAT. This names that cause. */
#ifndef SRC_CLUSTER_NAT_H
#define SRC_CLUSTER_NAT_H

#include "src/cluster/node.h"

/* Whether the control connection of one of the set's nodes has a translated address. */
bool nat_is_seen(const struct node_set *set);

/* How long such a set may make no progress while it connects. `usual` is the normal limit. */
int64_t nat_stall_limit(const struct node_set *set, int64_t usual);

/* Adds the cause to a failure to connect, if NAT is seen. Returns whether it did. */
bool nat_explain(const struct node_set *set, struct error *err);

#endif
