/* Whether each link of a transfer is encrypted, and with which cipher. */
#ifndef SRC_CLUSTER_ENCRYPTION_H
#define SRC_CLUSTER_ENCRYPTION_H

#include "src/cluster/node.h"

/* What the options of one end ask for. */
enum encryption encryption_wish(const struct session_options *options);

/* Adds the ciphers that this process has to a runner's capabilities, each with its speed. */
void encryption_describe(cJSON *capabilities);

/*
 * Decides each link from the wishes of its ends, their settings and their capabilities. Call it
 * once the transports and the devices are settled.
 */
int encryption_settle(const struct node_set *set, struct error *err);

#endif
