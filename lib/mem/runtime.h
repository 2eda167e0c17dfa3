/* Libraries that are loaded at run time, so that a machine which does not use one needs none. */
#ifndef LIB_MEM_RUNTIME_H
#define LIB_MEM_RUNTIME_H

#include <dlfcn.h>
#include <stddef.h>

/* These have the same values in CUDA and HIP. */
enum {
    RUNTIME_OUT_OF_MEMORY = 2,
    RUNTIME_NOT_READY = 600,
    RUNTIME_ALREADY_PINNED = 712,
    RUNTIME_STREAM_NON_BLOCKING = 1,
    RUNTIME_EVENT_DISABLE_TIMING = 2,
};

/* Like dlsym(), but notes the first name that was not found in `missing`. */
static inline void *runtime_find(void *library, const char *name, const char **missing)
{
    void *address = dlsym(library, name);
    if (address == NULL && *missing == NULL)
        *missing = name;
    return address;
}

/*
 * Apply these to a list of X(result, name, parameters). The first gives the members of a struct.
 * The second gives their initializers, where there are variables named `library` and `missing`.
 */
#define RUNTIME_POINTER(result, name, parameters) __typeof__(result parameters) *(name);
#define RUNTIME_BIND(result, name, parameters) .name = runtime_find(library, #name, &missing),

#endif
