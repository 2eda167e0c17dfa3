/* Which GPU each rank of a group takes. */
#ifndef SRC_CLUSTER_GPUS_H
#define SRC_CLUSTER_GPUS_H

#include "src/cluster/node.h"

/* Counts the GPUs that this process sees, and fails if there is none or one does not answer. */
int gpus_count(enum memory_type type, int64_t timeout, uint64_t *count, struct error *err);

/*
 * Gives each rank the first GPU that no other rank has, from the one in its `memory` on. If none is
 * free, it takes one that the fewest have. Call it after reading the capabilities.
 */
void gpus_deal(const struct node_set *set);

/* Whether the node's kind of memory can be on that GPU. */
bool gpus_can_hold(const struct node *node, const struct report_gpu *gpu);

/* Returns NULL if the node has no such GPU for its kind of memory. */
const struct report_gpu *gpus_find(const struct node *node, uint64_t index);

#endif
