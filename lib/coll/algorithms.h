/*
 * The collectives of the built-in engine, on host memory. A failure is recorded in the team's
 * worker.
 */
#ifndef LIB_COLL_ALGORITHMS_H
#define LIB_COLL_ALGORITHMS_H

#include "lib/coll/coll.h"

/*
 * Each segment costs a rendezvous. But with two or more segments, one can be reduced while the next
 * is being transferred.
 */
#define RING_SEGMENT ((size_t)256 << 10)

/* With so few ranks, a ring takes no more steps than doubling does. */
enum {
    RING_FEW_RANKS = 3
};

/* Combines `from` into `into`. Both are aligned for the type, and they do not overlap. */
typedef void reducer(void *restrict into, const void *restrict from, size_t bytes);

/* NULL for the 16-bit types. */
reducer *reduce_find(enum coll_type type, enum coll_reduce reduce);

int algorithm_barrier(struct team *team);

/* For small sizes: in a number of steps that grows with the logarithm of the ranks. */
int doubling_all_reduce(struct team *team, const uint8_t *in, uint8_t *out, size_t bytes,
                        reducer *reduce);
int doubling_all_gather(struct team *team, const uint8_t *in, uint8_t *out, size_t share);
int tree_broadcast(struct team *team, uint8_t *data, size_t bytes, uint32_t root);

/* For large sizes: segments go around the ring, so that transfers and reductions overlap. */
int ring_run(struct team *team, const struct coll_call *call);
int ring_broadcast(struct team *team, uint8_t *data, size_t bytes, uint32_t root, size_t segment);

#endif
