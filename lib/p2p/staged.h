/*
 * Measures a mode for GPU memory that UCX cannot reach. Each message crosses in pieces, through
 * pinned host buffers, and the copies of some pieces overlap the sending of others. A message has
 * arrived when its last piece is in the receiver's own memory.
 */
#ifndef LIB_P2P_STAGED_H
#define LIB_P2P_STAGED_H

#include "lib/p2p/p2p_bench.h"

/* Opens the benchmark's chunk ring, for messages up to `largest`. */
int staged_open(struct p2p_bench *p2p, size_t largest, struct error *err);

/* Its entry points take the place of the mode's own. */
extern const struct mode mode_staged;

#endif
