/* For --per-device: which network device of each rank is on which rail. */
#ifndef SRC_MESH_RAILS_H
#define SRC_MESH_RAILS_H

#include "src/cluster/coordinator.h"

/* A list of rails, each a list with a device's name for every rank. NULL if there is none. */
cJSON *rails_find(const struct coordinator *coordinator, struct error *err);

/* Why the rank cannot use that device, or NULL. */
const char *rails_why_unusable(const struct node *node, const char *device);

#endif
