/*
 * One change for each test: the geometric mean over its rows. The rows of a run share their noise,
 * so the interval is the mean of theirs. That holds however closely they move together.
 */
#ifndef SRC_COMPARE_OVERALL_H
#define SRC_COMPARE_OVERALL_H

#include "src/compare/verdict.h"
#include "src/report/figure.h"

enum {
    OVERALL_MAX_TESTS = 16
};

/* It starts zeroed. */
struct overall {
    size_t count;
    struct overall_test {
        const char *name;
        enum metric metric;
        size_t rows;
        double log_change, margin; /* sums over the rows */
    } tests[OVERALL_MAX_TESTS];
};

/* A row with no interval is left out. `test` must outlive `overall`. */
void overall_add(struct overall *overall, const char *test, enum metric metric,
                 const struct judgement *judgement);

cJSON *overall_describe(const struct overall *overall);

#endif
