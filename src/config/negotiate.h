/* Chooses compatible UCX settings from the nodes' capabilities, before the nodes connect. */
#ifndef SRC_CONFIG_NEGOTIATE_H
#define SRC_CONFIG_NEGOTIATE_H

#include "src/config/node.h"

int negotiate(const struct node_set *set, struct error *err);

#endif
