/* A log-linear histogram of 64-bit values. Percentiles are within 0.4%; the rest is exact. */
#ifndef LIB_HISTOGRAM_H
#define LIB_HISTOGRAM_H

#include <stddef.h>
#include <stdint.h>

enum {
    HISTOGRAM_STEP_BITS = 7, /* each power of two has 128 buckets */
    HISTOGRAM_BUCKETS = (64 - HISTOGRAM_STEP_BITS + 1) << HISTOGRAM_STEP_BITS,
};

struct histogram {
    uint64_t count, sum, min, max;
    uint64_t buckets[HISTOGRAM_BUCKETS];
};

void histogram_reset(struct histogram *histogram);

static inline size_t histogram_bucket(uint64_t value)
{
    const unsigned top = 63U ^ (unsigned)__builtin_clzll(value | (1U << HISTOGRAM_STEP_BITS));
    const unsigned shift = top - HISTOGRAM_STEP_BITS;
    return ((size_t)shift << HISTOGRAM_STEP_BITS) + (size_t)(value >> shift);
}

/* For timed loops. It does not update `count` and `sum`; the caller sets them after the loop. */
static inline void histogram_add_bucket(struct histogram *histogram, uint64_t value)
{
    histogram->buckets[histogram_bucket(value)]++;
    if (__builtin_expect(value < histogram->min, 0))
        histogram->min = value;
    if (__builtin_expect(value > histogram->max, 0))
        histogram->max = value;
}

static inline void histogram_add(struct histogram *histogram, uint64_t value)
{
    histogram_add_bucket(histogram, value);
    histogram->count++;
    histogram->sum += value;
}

void histogram_merge(struct histogram *into, const struct histogram *from);

/* The value that `fraction` of the samples do not exceed. The histogram must not be empty. */
double histogram_percentile(const struct histogram *histogram, double fraction);

#endif
