/* Chooses compatible UCX settings from the nodes' capabilities, before the nodes connect. */
#ifndef SRC_CLUSTER_NEGOTIATE_H
#define SRC_CLUSTER_NEGOTIATE_H

#include "src/cluster/node.h"

int negotiate(const struct node_set *set, struct error *err);

#endif
