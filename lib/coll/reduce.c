/* Element-wise reduction in host memory. It is compiled with the vectoriser on. */
#include "lib/coll/coll.h"

#if defined(__x86_64__) && !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
#define WIDEST_VECTORS __attribute__((target_clones("avx2", "default")))
#else
#define WIDEST_VECTORS
#endif

/* A loop of a fixed count is vectorised at -O2. */
enum {
    RUN = 16
};

#define SUM(a, b) ((a) + (b))
#define PROD(a, b) ((a) * (b))
#define LESSER(a, b) ((b) < (a) ? (b) : (a))
#define GREATER(a, b) ((b) > (a) ? (b) : (a))

#define DEFINE(name, type, combine)                                                               \
    WIDEST_VECTORS static void name(void *restrict into, const void *restrict from, size_t bytes) \
    {                                                                                             \
        __typeof__(type) *a = into;                                                               \
        const __typeof__(type) *b = from;                                                         \
        size_t left = bytes / sizeof(type);                                                       \
        for (; left >= RUN; left -= RUN, a += RUN, b += RUN)                                      \
            _Pragma("GCC unroll 4") for (size_t i = 0; i < RUN; i++) a[i] = combine(a[i], b[i]);  \
        for (size_t i = 0; i < left; i++)                                                         \
            a[i] = combine(a[i], b[i]);                                                           \
    }

/* Integers add and multiply as unsigned ones, which may wrap. */
#define DEFINE_ALL(name, type, wrapping) \
    DEFINE(name##_sum, wrapping, SUM)    \
    DEFINE(name##_min, type, LESSER)     \
    DEFINE(name##_max, type, GREATER)    \
    DEFINE(name##_prod, wrapping, PROD)

DEFINE_ALL(float32, float, float)
DEFINE_ALL(float64, double, double)
DEFINE_ALL(int32, int32_t, uint32_t)
DEFINE_ALL(int64, int64_t, uint64_t)

reducer *reduce_find(enum coll_type type, enum coll_reduce reduce)
{
    static reducer *const reducers[COLL_TYPES][COLL_REDUCES] = {
        [COLL_FLOAT32] = {float32_sum, float32_min, float32_max, float32_prod},
        [COLL_FLOAT64] = {float64_sum, float64_min, float64_max, float64_prod},
        [COLL_INT32] = {int32_sum, int32_min, int32_max, int32_prod},
        [COLL_INT64] = {int64_sum, int64_min, int64_max, int64_prod},
    };
    return reducers[type][reduce];
}
