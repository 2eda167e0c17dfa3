#include "lib/histogram.h"

#include <math.h>
#include <string.h>

void histogram_reset(struct histogram *histogram)
{
    memset(histogram, 0, sizeof(*histogram));
    histogram->min = UINT64_MAX;
}

void histogram_merge(struct histogram *into, const struct histogram *from)
{
    into->count += from->count;
    into->sum += from->sum;
    if (from->min < into->min)
        into->min = from->min;
    if (from->max > into->max)
        into->max = from->max;
    for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++)
        if (from->buckets[i] != 0)
            into->buckets[i] += from->buckets[i];
}

static double bucket_middle(size_t bucket)
{
    const size_t octave = bucket >> HISTOGRAM_STEP_BITS;
    const size_t shift = octave == 0 ? 0 : octave - 1;
    const uint64_t lowest = (uint64_t)(bucket - (shift << HISTOGRAM_STEP_BITS)) << shift;
    return (double)lowest + (double)((UINT64_C(1) << shift) - 1) / 2;
}

double histogram_percentile(const struct histogram *histogram, double fraction)
{
    const double rank = fmax(1, ceil(fraction * (double)histogram->count));
    uint64_t seen = 0;
    size_t bucket = 0;
    for (; bucket < HISTOGRAM_BUCKETS - 1; bucket++) {
        seen += histogram->buckets[bucket];
        if ((double)seen >= rank)
            break;
    }
    return fmin(fmax(bucket_middle(bucket), (double)histogram->min), (double)histogram->max);
}
