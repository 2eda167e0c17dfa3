/* Which network devices an end's UCX uses. */
#ifndef SRC_CONFIG_DEVICES_H
#define SRC_CONFIG_DEVICES_H

#include "src/config/node.h"

/*
 * Checks the devices that were asked for against the capabilities. With none asked for, it takes
 * every RDMA port and the control connection's interface; on loopback, "lo" alone, unless UCX_TLS
 * names an RDMA transport.
 */
int devices_choose(const struct node_set *set, struct node *node, struct error *err);

#endif
