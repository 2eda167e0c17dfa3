/*
 * The inputs of a collective, and its expected result. The inputs are small integers. Every type
 * holds them and all partial results exactly, in whatever order they are combined.
 */
#ifndef LIB_COLL_VALUES_H
#define LIB_COLL_VALUES_H

#include "lib/coll/coll.h"
#include "lib/ucx/buffer.h"

struct values {
    const struct coll_call *call; /* on the two buffers */
    struct buffer *in, *out;
    uint32_t rank, ranks;
    uint64_t seed;
};

/* Writes this rank's input, and fills its output with a value that cannot be a result. */
int values_load(const struct values *values, struct error *err);

/* Fails with ERROR_INTEGRITY unless this rank's output is right. */
int values_check(const struct values *values, struct error *err);

#endif
