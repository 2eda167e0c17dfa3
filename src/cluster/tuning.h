/* The settings of --tuned. ucxtool-performance(7) shows how much they help. */
#ifndef SRC_CLUSTER_TUNING_H
#define SRC_CLUSTER_TUNING_H

#include "src/cluster/node.h"

enum tuning_use {
    TUNING_FOR_BENCH = 1,  /* messages of any size, in host memory or staged through it */
    TUNING_FOR_CHUNKS = 2, /* the same for the chunks of a transfer or a collective */
    TUNING_FOR_GPU = 4,    /* UCX is given GPU memory */
};

/*
 * Tunes for the transport that UCX will choose, and overrides nothing that a user has set. Unless
 * `only_transport` is NULL, it applies only the settings of that transport.
 */
void tuning_apply(const struct node_set *set, enum tuning_use use, const char *only_transport);

/* Whether UCX will choose tcp for the links between machines. */
bool tuning_expects_tcp(const struct node_set *set);

#endif
