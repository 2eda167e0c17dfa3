/*
 * Copies data between a GPU and a chunk ring's slots, for benchmarks and for transfers. A copy runs
 * in the background while UCX moves other chunks. For host memory it completes at once.
 * The end of a copy wakes nobody, so the caller must not sleep while one is in flight.
 */
#ifndef LIB_P2P_GPU_STAGING_H
#define LIB_P2P_GPU_STAGING_H

#include "lib/p2p/chunk_ring.h"

struct gpu_staging {
    const struct memory *memory;
    bool staged;
    size_t copying[GPU_QUEUES]; /* copies started and not yet finished */
    /* For transfers: one chunk on the GPU if the slots are on the host, and the reverse. */
    struct buffer spare[GPU_QUEUES];
};

int gpu_staging_open(struct gpu_staging *staging, struct worker *worker,
                     const struct memory *memory, bool staged, size_t chunk_size,
                     struct error *err);
void gpu_staging_close(struct gpu_staging *staging);

/*
 * Starts a copy into the next free chunk (outward) or out of the next arrived chunk (inward). That
 * chunk is `copying[queue]` places ahead in the ring. A failure is recorded in the worker.
 */
void gpu_staging_start(struct gpu_staging *staging, struct chunk_ring *ring, enum gpu_queue queue,
                       void *to, const void *from, size_t length);

/* Returns true when the oldest copy is complete. The caller then sends or releases its chunk. */
bool gpu_staging_finish(struct gpu_staging *staging, struct chunk_ring *ring, enum gpu_queue queue);

/* Sends every chunk whose copy is complete. Returns whether there was one. */
bool gpu_staging_send(struct gpu_staging *staging, struct chunk_ring *ring);

#endif
