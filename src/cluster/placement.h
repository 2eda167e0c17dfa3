/* How each end's GPU memory, if it has any, gets to and from UCX. */
#ifndef SRC_CLUSTER_PLACEMENT_H
#define SRC_CLUSTER_PLACEMENT_H

#include "lib/p2p/mode.h"
#include "lib/ucx/route.h"
#include "src/cluster/node.h"

/* Adds the settings that the node's runners need. Call it before reading the capabilities. */
void placement_prepare(struct node *node);

/*
 * Adds the transports that GPU memory needs to a list of transports. Call it after reading the
 * capabilities and before tuning.
 */
void placement_allow_copies(struct node *node, enum memory_type type);

/* The same for a pair. The sets of the functions below are pairs too. */
void placement_settle(const struct node_set *set);

bool placement_has_gpu(const struct node_set *set);

/* Whether UCX is given GPU memory, at one end or both. */
bool placement_is_direct(const struct node_set *set, const struct mode *mode);

/* Builds the part of the "open" order that says which memory a node uses, and how. */
struct msg_placement placement_order(const struct node_set *set, const struct mode *mode,
                                     const struct memory_text *memory);

/* Records the GPUs from the replies to that order, and warns of staging and of a shared GPU. */
void placement_note(const struct node_set *set, const struct mode *mode);

/* The sum of the routes that runners have reported. It starts zeroed. */
struct taken_route {
    struct texts transports;
    enum bounce bounce;
    char protocol[16], detail[ROUTE_DETAIL_SIZE]; /* as the first runner that knew has said */
};

void placement_add_route(struct taken_route *taken, const struct msg_route *route);

/* Gives the route to a result. For a collective, `mode` is NULL. */
void placement_describe_route(const struct taken_route *taken, const struct node_set *set,
                              const struct mode *mode, struct result *result);

void taken_route_close(struct taken_route *taken);

#endif
