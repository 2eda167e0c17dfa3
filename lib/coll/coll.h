/* What a collective operation is, whichever engine carries it out. */
#ifndef LIB_COLL_COLL_H
#define LIB_COLL_COLL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* These are the codes on the wire. */
enum coll_op {
    COLL_ALL_REDUCE = 0,
    COLL_BROADCAST = 1,
    COLL_ALL_GATHER = 2,
    COLL_REDUCE_SCATTER = 3,
    COLL_OPS,
};

enum coll_type {
    COLL_FLOAT32,
    COLL_FLOAT64,
    COLL_INT32,
    COLL_INT64,
    COLL_FLOAT16,
    COLL_BFLOAT16,
    COLL_TYPES,
};

enum coll_reduce {
    COLL_SUM,
    COLL_MIN,
    COLL_MAX,
    COLL_PROD,
    COLL_REDUCES,
};

extern const char *const coll_op_names[COLL_OPS];
extern const char *const coll_type_names[COLL_TYPES];
extern const char *const coll_reduce_names[COLL_REDUCES];

/* The two buffers are apart. A broadcast has only `out`, on its root too. */
struct coll_call {
    enum coll_op op;
    enum coll_type type;
    enum coll_reduce reduce;
    uint32_t root;
    size_t count; /* elements of the larger buffer */
    const uint8_t *in;
    uint8_t *out;
};

size_t coll_type_size(enum coll_type type);

static inline bool coll_reduces(enum coll_op op)
{
    return op == COLL_ALL_REDUCE || op == COLL_REDUCE_SCATTER;
}

/* The nearest size, not above `bytes` if there is one, that has whole elements for every rank. */
uint64_t coll_fit_size(enum coll_op op, enum coll_type type, uint32_t ranks, uint64_t bytes);

/* Bus bandwidth over algorithm bandwidth. */
double coll_bus_factor(enum coll_op op, uint32_t ranks);

#endif
