/* Chooses the UCX settings with which surveyed ends can talk, before any starts UCX. */
#ifndef SRC_CONFIG_NEGOTIATE_H
#define SRC_CONFIG_NEGOTIATE_H

#include "src/config/node.h"

int negotiate(const struct node_set *set, struct error *err);

#endif
