/* Element-wise reduction in host memory. It is compiled with the vectoriser on. */
#include <string.h>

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

static ALWAYS_INLINE uint32_t bits_of(float value)
{
    uint32_t bits = 0;
    memcpy(&bits, &value, sizeof(bits));
    return bits;
}

static ALWAYS_INLINE float float_of(uint32_t bits)
{
    float value = 0;
    memcpy(&value, &bits, sizeof(value));
    return value;
}

/* Drops the lowest bits, and rounds to the nearest, or on a tie to the even. */
static ALWAYS_INLINE uint32_t shorten(uint32_t bits, int dropped)
{
    return (bits + (1U << (dropped - 1)) - 1 + (bits >> dropped & 1)) >> dropped;
}

/* A bfloat16 is the upper half of a float. The exponent bias of a float16 is 112 less. */
#define AS_IS(value) (value)
#define FROM_BFLOAT16(narrow) float_of((uint32_t)(narrow) << 16)
#define TO_BFLOAT16(value) (uint16_t) shorten(bits_of(value), 16)
#define FROM_FLOAT16(narrow) \
    (float_of(((narrow)&0x8000U) << 16 | ((narrow)&0x7fffU) << 13) * 0x1p112F)
#define TO_FLOAT16(value) \
    (uint16_t)((bits_of(value) >> 16 & 0x8000) | shorten(bits_of((value)*0x1p-112F) << 1 >> 1, 13))

uint16_t float16_from(float value)
{
    return TO_FLOAT16(value);
}

uint16_t bfloat16_from(float value)
{
    return TO_BFLOAT16(value);
}

#define FOR_EACH_ELEMENT(type, step)                             \
    size_t at = 0;                                               \
    for (; bytes / sizeof(type) - at >= RUN; at += RUN)          \
        _Pragma("GCC unroll 4") for (size_t j = 0; j < RUN; j++) \
        {                                                        \
            const size_t i = at + j;                             \
            a[i] = (type)(step);                                 \
        }                                                        \
    for (size_t i = at; i < bytes / sizeof(type); i++)           \
    a[i] = (type)(step)

#define DEFINE(name, type, load, store, combine)                                                  \
    WIDEST_VECTORS static void name(void *restrict into, const void *restrict from, size_t bytes) \
    {                                                                                             \
        __typeof__(type) *a = into;                                                               \
        const __typeof__(type) *b = from;                                                         \
        FOR_EACH_ELEMENT(type, store(combine(load(a[i]), load(b[i]))));                           \
    }

/* Integers add and multiply as unsigned ones, which may wrap. */
#define DEFINE_ALL(name, type, wrapping, load, store)                                 \
    DEFINE(name##_sum, wrapping, load, store, SUM)                                    \
    DEFINE(name##_min, type, load, store, LESSER)                                     \
    DEFINE(name##_max, type, load, store, GREATER)                                    \
    DEFINE(name##_prod, wrapping, load, store, PROD)                                  \
    WIDEST_VECTORS static void name##_divide(void *sums, size_t bytes, int32_t ranks) \
    {                                                                                 \
        __typeof__(type) *a = sums;                                                   \
        const __typeof__(+load(*a)) divisor = (__typeof__(divisor))ranks;             \
        FOR_EACH_ELEMENT(type, store(load(a[i]) / divisor));                          \
    }

DEFINE_ALL(float32, float, float, AS_IS, AS_IS)
DEFINE_ALL(float64, double, double, AS_IS, AS_IS)
DEFINE_ALL(int32, int32_t, uint32_t, AS_IS, AS_IS)
DEFINE_ALL(int64, int64_t, uint64_t, AS_IS, AS_IS)
DEFINE_ALL(float16, uint16_t, uint16_t, FROM_FLOAT16, TO_FLOAT16)
DEFINE_ALL(bfloat16, uint16_t, uint16_t, FROM_BFLOAT16, TO_BFLOAT16)
DEFINE_ALL(int8, int8_t, uint8_t, AS_IS, AS_IS)

#define ROW(name)                                                                    \
    {                                                                                \
        {name##_sum, name##_min, name##_max, name##_prod, name##_sum}, name##_divide \
    }

static const struct {
    reducer *reducers[COLL_REDUCES];
    void (*divide)(void *sums, size_t bytes, int32_t ranks);
} types[COLL_TYPES] = {ROW(float32), ROW(float64),  ROW(int32), ROW(int64),
                       ROW(float16), ROW(bfloat16), ROW(int8)};

reducer *reduce_find(enum coll_type type, enum coll_reduce reduce)
{
    return types[type].reducers[reduce];
}

void reduce_divide(enum coll_type type, void *sums, size_t bytes, uint32_t ranks)
{
    types[type].divide(sums, bytes, (int32_t)ranks);
}
