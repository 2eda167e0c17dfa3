#include "lib/histogram.h"

#include <math.h>

#include "lib/compiler.h"
#include "lib/ucx/buffer.h"
#include "tests/unit/check.h"

enum {
    SAMPLES = 100000
};

static int ascending(const void *left, const void *right)
{
    const uint64_t a = *(const uint64_t *)left;
    const uint64_t b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

static void record(struct histogram *histogram, uint64_t value)
{
    histogram_add_bucket(histogram, value);
    histogram->count++;
    histogram->sum += value;
}

static void buckets_cover_every_value_in_order(void)
{
    CHECK(histogram_bucket(0) == 0);
    CHECK(histogram_bucket(UINT64_MAX) == HISTOGRAM_BUCKETS - 1);
    for (unsigned bit = 1; bit < 64; bit++) {
        const uint64_t power = UINT64_C(1) << bit;
        CHECK(histogram_bucket(power) == histogram_bucket(power - 1) + 1);
    }
}

static void merged_percentiles_match_sorted_samples(void)
{
    static const double fractions[] = {0, 0.001, 0.25, 0.5, 0.9, 0.99, 0.999, 1};
    static uint64_t values[SAMPLES];
    static struct histogram halves[2];
    histogram_reset(&halves[0]);
    histogram_reset(&halves[1]);
    for (size_t i = 0; i < SAMPLES; i++) {
        values[i] = pattern_word(1, i) >> (24 + i % 40);
        record(&halves[i < SAMPLES / 2], values[i]);
    }
    histogram_merge(&halves[0], &halves[1]);
    qsort(values, SAMPLES, sizeof(*values), ascending);

    CHECK(halves[0].count == SAMPLES);
    CHECK(halves[0].min == values[0] && halves[0].max == values[SAMPLES - 1]);
    for (size_t i = 0; i < COUNT_OF(fractions); i++) {
        const double exact = (double)values[(size_t)fmax(1, ceil(fractions[i] * SAMPLES)) - 1];
        CHECK(fabs(histogram_percentile(&halves[0], fractions[i]) - exact) <= 0.004 * exact);
    }
}

static void an_early_outlier_still_counts(void)
{
    static struct histogram histogram;
    histogram_reset(&histogram);
    record(&histogram, 1000001);
    CHECK(histogram_percentile(&histogram, 0.5) == 1000001);
    for (int i = 0; i < 499; i++)
        record(&histogram, 100);
    CHECK(histogram_percentile(&histogram, 0.99) == 100);
    CHECK(histogram_percentile(&histogram, 0.999) > 996000);
}

int main(void)
{
    buckets_cover_every_value_in_order();
    merged_percentiles_match_sorted_samples();
    an_early_outlier_still_counts();
    return 0;
}
