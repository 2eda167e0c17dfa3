/* The UCX library in use: its release, what it offers on this machine, and its log. */
#ifndef LIB_UCX_LIBRARY_H
#define LIB_UCX_LIBRARY_H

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
    const char *setting; /* such as UCX_TCP_TX_SEG_SIZE */
    uint64_t value;
};

struct inventory {
    size_t resource_count, size_count;
    struct resource resources[INVENTORY_MAX_RESOURCES];
    /* By UCX's number for the type: its name, or NULL if UCX, or RDMA, cannot use it. */
    const char *memory_types[INVENTORY_MAX_MEMORY_TYPES];
    const char *rdma_memory_types[INVENTORY_MAX_MEMORY_TYPES];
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

/* Gives UCX_MODULES that value, unless it has one. Call it before UCX starts. */
void library_limit_modules(const char *list);

/* Any process may call these two, because they do not start UCX. The path is that of libucs. */
const char *inventory_ucx_version(void);
const char *library_path(void);

/* May be called from UCX's own thread. */
typedef void log_sink(const char *line, void *context);

/* Sends warnings and errors to `sink`. Other lines stay in UCX's log. Call it once in a process. */
void log_redirect(log_sink *sink, void *context);

/* Whether the line says that UCX could not allocate its buffers, as under a low memlock limit. */
bool log_is_allocation_failure(const char *line);

/* UCX logs nothing between a call with true and the next one, which must be with false. */
void log_set_silent(bool is_silent);

#endif
