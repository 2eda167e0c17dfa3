/* Brings the ranks of a group to their coordinator. */
#ifndef SRC_CLUSTER_RENDEZVOUS_H
#define SRC_CLUSTER_RENDEZVOUS_H

#include "src/cluster/coordinator.h"
#include "src/cluster/rank_layout.h"

/* Waits until every rank is present or lost. A node's reply is then its MSG_JOIN. */
int rendezvous(struct coordinator *coordinator, const struct rank_layout *layout,
               struct error *err);

#endif
