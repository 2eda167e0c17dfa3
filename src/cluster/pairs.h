/* The orders that set up and end pairs of runners, which have a UCX connection between them. */
#ifndef SRC_CLUSTER_PAIRS_H
#define SRC_CLUSTER_PAIRS_H

#include "lib/p2p/mode.h"
#include "src/cluster/order.h"

/* Chooses the settings of a pair that has been surveyed. */
int pairs_settle(const struct node_set *set, struct error *err);

/* Gives the runners the order to open, and connects them. */
int pairs_open(struct coordinator *coordinator, const struct mode *mode, struct order open,
               struct error *err);

/* Drains and stops them. */
int pairs_close(struct coordinator *coordinator, struct error *err);

/* Adds to a pair's failure the causes that UCX's own messages rarely name. */
void pairs_explain(const struct node_set *set, struct error *err);

/* Whether its two nodes have different network stacks, whatever the transport. */
bool pairs_cross_network(const struct node_set *set);

bool pairs_mix_ucx(const struct node_set *set);

#endif
