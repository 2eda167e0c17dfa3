/*
 * The timed loops for GPU memory that UCX cannot access. Each message is sent in pieces through the
 * chunk ring, and gpu_staging.h copies some pieces while UCX sends others. A message has arrived
 * when its last piece is in the receiver's own memory.
 */
#ifndef LIB_P2P_STAGED_H
#define LIB_P2P_STAGED_H

#include "lib/p2p/p2p_bench.h"

/* Opens the benchmark's chunk ring, for messages up to `largest`. */
int staged_open(struct p2p_bench *p2p, size_t largest, struct error *err);

/* Its functions run instead of those of the mode that is measured. */
extern const struct mode mode_staged;

#endif
