/* What gpu.c needs of a vendor's runtime. A call returns the runtime's own code, 0 for success. */
#ifndef LIB_MEM_RUNTIME_H
#define LIB_MEM_RUNTIME_H

#include "lib/mem/gpu.h"

/* These have the same values in CUDA and HIP. */
enum {
    RUNTIME_OUT_OF_MEMORY = 2,
    RUNTIME_NOT_READY = 600,
    RUNTIME_ALREADY_PINNED = 712,
    RUNTIME_STREAM_NON_BLOCKING = 1,
    RUNTIME_EVENT_DISABLE_TIMING = 2,
};

struct runtime_symbol {
    const char *name;
    size_t offset; /* of its pointer in the table of calls */
};

/* Apply these to a list of X(result, name, parameters) to build `struct calls` and its symbols. */
#define RUNTIME_POINTER(result, name, parameters) __typeof__(result parameters) *(name);
#define RUNTIME_SYMBOL(result, name, parameters) {#name, offsetof(struct calls, name)},

/* Fills `table` up to the first missing symbol. Returns that symbol, or NULL if there is none. */
const struct runtime_symbol *runtime_bind(void *library, const struct runtime_symbol *symbols,
                                          size_t count, void *table);

/* Each function's first parameter is the runtime's table of calls. */
struct gpu_runtime {
    const char *name, *title;
    const char *const *libraries; /* tried in turn; ends with NULL */
    const struct runtime_symbol *symbols;
    size_t symbol_count, table_size;

    const char *(*explain)(const void *table, unsigned code);
    unsigned (*start)(const void *table, int *count);
    unsigned (*identify)(const void *table, int device, struct gpu_identity *identity);
    unsigned (*attach)(const void *table, int device);
    unsigned (*free_bytes)(const void *table, size_t *bytes);
    unsigned (*allocate)(const void *table, size_t length, bool managed, void **data);
    unsigned (*release)(const void *table, void *data);
    unsigned (*pin)(const void *table, void *data, size_t length);
    unsigned (*unpin)(const void *table, void *data);
    unsigned (*new_stream)(const void *table, void **stream);
    unsigned (*new_event)(const void *table, void **event);
    unsigned (*copy)(const void *table, void *to, const void *from, size_t length, void *stream);
    unsigned (*zero)(const void *table, void *data, size_t length, void *stream);
    unsigned (*finish)(const void *table, void *stream);
    unsigned (*record)(const void *table, void *event, void *stream);
    unsigned (*query)(const void *table, void *event);
    unsigned (*export)(const void *table, void *data, struct gpu_handle *handle);
    unsigned (*import)(const void *table, const struct gpu_handle *handle, void **data);
    unsigned (*unimport)(const void *table, void *data);
};

/* Sets each member after `title` from the definition of the same name in the runtime's file. */
#define RUNTIME_MEMBERS                                                                           \
    .libraries = libraries, .symbols = symbols, .symbol_count = COUNT_OF(symbols),                \
    .table_size = sizeof(struct calls), .explain = explain, .start = start, .identify = identify, \
    .attach = attach, .free_bytes = free_bytes, .allocate = allocate, .release = release,         \
    .pin = pin, .unpin = unpin, .new_stream = new_stream, .new_event = new_event, .copy = copy,   \
    .zero = zero, .finish = finish, .record = record, .query = query, .export = export,           \
    .import = import, .unimport = unimport

#endif
