/* Which network devices an end's UCX uses. */
#ifndef SRC_CLUSTER_DEVICES_H
#define SRC_CLUSTER_DEVICES_H

#include "src/cluster/node.h"

/* Returns UCX_NET_DEVICES if it lists the devices to use. "all", "^..." and "" give NULL. */
const char *devices_requested(const struct node *node);

/* Before devices_choose(): whether that list is from an option, not from a variable or a file. */
bool devices_are_option(const struct node *node);

/*
 * Checks the devices that were asked for against the capabilities. With none asked for, it takes
 * every RDMA port and the control connection's interface; on loopback, "lo" alone, unless UCX_TLS
 * names an RDMA transport. If another host has named a tcp device, it takes its own device on that
 * subnet.
 */
int devices_choose(const struct node_set *set, struct node *node, struct error *err);

/* Raises UCX's limit on RDMA adapters where the chosen devices need that, unless the user set it.
 */
void devices_open_all_adapters(const struct node_set *set);

/*
 * Sets "devices" in the node's entry of the report to those that it may use: the ones in its list,
 * or else what devices_choose() would take. `more` has further names, and may be NULL.
 */
void devices_describe(const struct node *node, const struct texts *more);

/* Whether one of the node's devices has that address, which may be NULL. */
bool devices_have_address(const struct node *node, const char *address);

/* The same for a network, among the devices in `list`, or all if that is NULL. */
bool devices_have_network(const struct node *node, const char *list, const char *network);

/* Whether its list of devices leaves out the interface of its control connection. */
bool devices_avoid_control(const struct node *node);

/* For a node that needs the network. Fails if its environment names only devices that it lacks. */
int devices_require_one(const struct node_set *set, const struct node *node, struct error *err);

enum {
    MAX_RAILS = 64
};

/* A rail is a device on each node, which all reach each other. */
struct rails {
    size_t count;
    const struct report_device *(*devices)[MAX_RAILS]; /* by node and rail; the caller frees it */
};

/*
 * Finds the rails among the devices that the settled nodes may use. They are all of the kind that
 * UCX would prefer. There are none if the data needs no network, or if a GPU decides the adapter.
 */
struct rails devices_match_rails(const struct node_set *set);

#endif
