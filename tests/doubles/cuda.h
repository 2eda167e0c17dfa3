#ifndef TESTS_DOUBLES_CUDA_H
#define TESTS_DOUBLES_CUDA_H

#include <string.h>

#include "lib/mem/cuda_api.h"
#include "tests/doubles/device.h"

#define DECLARE(result, name, parameters) result name parameters;
CUDA_CALLS(DECLARE)

struct CUctx_st {
    int users;
};

extern struct CUctx_st cuda_contexts[MOST_DEVICES] __attribute__((visibility("hidden")));

bool cuda_has_fabric(void) __attribute__((visibility("hidden")));

static inline void *pointer_to(cuda_address address)
{
    void *pointer = NULL;
    memcpy(&pointer, &address, sizeof(pointer));
    return pointer;
}

#endif
