/* A type of memory that buffers can live in. Only host memory may be touched directly. */
#ifndef LIB_MEM_MEMORY_H
#define LIB_MEM_MEMORY_H

#include <stddef.h>

#include "lib/error.h"

struct memory {
    const char *name;
    /* Fails, naming the cause, unless `length` bytes can be had. */
    int (*probe)(size_t length, struct error *err);
    int (*allocate)(size_t length, void **data, struct error *err);
    void (*release)(void *data, size_t length);
    int (*copy_in)(void *to, const void *from_host, size_t length, struct error *err);
    int (*copy_out)(void *to_host, const void *from, size_t length, struct error *err);
};

extern const struct memory memory_host;

/* Ends with NULL. */
extern const struct memory *const memories[];

/* Ignores letter case. Returns NULL for an unknown name. */
const struct memory *memory_named(const char *name);

/* The same for what a user typed, with an error that lists the known ones. */
const struct memory *memory_parse(const char *name, struct error *err);

#endif
