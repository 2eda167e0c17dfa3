/* What the UCX library in use offers on this machine. */
#ifndef LIB_UCX_INVENTORY_H
#define LIB_UCX_INVENTORY_H

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "lib/error.h"

enum {
    INVENTORY_MAX_RESOURCES = 512,
    INVENTORY_MAX_MEMORY_TYPES = 16,
    INVENTORY_MAX_SIZES = 8,
};

/* A transport on a device. */
struct resource {
    char transport[32];
    char device[64];
    const char *type; /* network, shm, accelerator or self */
};

/* The effective size of a segment or queue. The two ends of a connection must agree on it. */
struct wire_size {
    char setting[48]; /* such as UCX_TCP_TX_SEG_SIZE */
    uint64_t value;
};

struct inventory {
    size_t resource_count, memory_type_count, size_count;
    struct resource resources[INVENTORY_MAX_RESOURCES];
    const char *memory_types[INVENTORY_MAX_MEMORY_TYPES];
    const char *rdma_memory_types[INVENTORY_MAX_MEMORY_TYPES]; /* usable for RDMA, or NULL */
    bool rdma_takes_dma_buf;
    struct wire_size sizes[INVENTORY_MAX_SIZES];
};

/* It opens devices, so call it only in a process that is allowed to start UCX. */
int inventory_read(struct inventory *inventory, struct error *err);

/*
 * Returns why UCX's module for a GPU runtime, such as "cuda", is installed and does not load.
 * Returns NULL if it loads, or if there is none. The text lasts until the next call of dlopen(3).
 */
const char *inventory_module_fault(const char *runtime);

/* Any process may call the functions below, because they do not start UCX. */
const char *inventory_ucx_version(void);

/* Gives the value that UCX has for one of UCP's own settings, wherever that was set, or "". */
void inventory_read_setting(const char *name, char *value, size_t size);

#endif
