/*
 * Takes a conveyor's chunks through the memory that was asked for, on their way from and to host
 * code. For host memory it does nothing. For a GPU's, UCX is given the device's own pointers, or,
 * when staged, pinned host buffers that are filled from the device and emptied into it.
 */
#ifndef LIB_PORTER_H
#define LIB_PORTER_H

#include "lib/conveyor.h"

struct porter {
    const struct memory *memory;
    bool staged;
    struct buffer host[GPU_QUEUES];   /* what host code fills, and reads */
    struct buffer device[GPU_QUEUES]; /* when staged */
};

int porter_open(struct porter *porter, struct worker *worker, const struct memory *memory,
                bool staged, size_t chunk_size, struct error *err);
void porter_close(struct porter *porter);

/* The host memory in which to make up an outgoing chunk. */
uint8_t *porter_workspace(const struct porter *porter, const struct chunk *chunk);

/* Makes it ready to ship. `resident` is NULL, or where the device already has the same bytes. */
int porter_load(struct porter *porter, struct chunk *chunk, const void *resident,
                struct error *err);

/* The bytes of a chunk that has arrived, until the next call. */
struct delivery {
    const uint8_t *host;
    const uint8_t *resident; /* the same on the device, or NULL */
};

int porter_unload(struct porter *porter, const struct chunk *chunk, struct delivery *delivery,
                  struct error *err);

#endif
