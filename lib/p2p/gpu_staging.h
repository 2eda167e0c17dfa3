/*
 * Takes a chunk ring's chunks through the memory that was asked for, on their way from and to host
 * code. For host memory it does nothing. For a GPU's, UCX is given the device's own pointers, or,
 * when staged, pinned host buffers that are filled from the device and emptied into it.
 */
#ifndef LIB_P2P_GPU_STAGING_H
#define LIB_P2P_GPU_STAGING_H

#include "lib/p2p/chunk_ring.h"

struct gpu_staging {
    const struct memory *memory;
    bool staged;
    struct buffer host[GPU_QUEUES];   /* what host code fills, and reads */
    struct buffer device[GPU_QUEUES]; /* when staged */
};

int gpu_staging_open(struct gpu_staging *staging, struct worker *worker,
                     const struct memory *memory, bool staged, size_t chunk_size,
                     struct error *err);
void gpu_staging_close(struct gpu_staging *staging);

/* The host memory in which to make up an outgoing chunk. */
uint8_t *gpu_staging_workspace(const struct gpu_staging *staging, const struct chunk *chunk);

/* Makes it ready to ship. `resident` is NULL, or where the device already has the same bytes. */
int gpu_staging_load(struct gpu_staging *staging, struct chunk *chunk, const void *resident,
                     struct error *err);

/* The bytes of a chunk that has arrived, until the next call. */
struct delivery {
    const uint8_t *host;
    const uint8_t *resident; /* the same on the device, or NULL */
};

int gpu_staging_unload(struct gpu_staging *staging, const struct chunk *chunk,
                       struct delivery *delivery, struct error *err);

#endif
