/* Judges one row from its repeats. ucxtool-compare(1) gives the method and its reasons. */
#ifndef SRC_COMPARE_VERDICT_H
#define SRC_COMPARE_VERDICT_H

#include <stdbool.h>
#include <stddef.h>

#include "src/report/verdict_names.h"

/* The settings that all rows of a comparison share. */
struct criteria {
    double threshold; /* a fraction, under 1 */
    size_t rows;      /* the number of rows that are judged */
    size_t looks;     /* how many times the rows may be judged as repeats are added */
    bool paired;      /* the two sides ran alternately, and have equally many values */
};

/* The measurements of one row on one side. All values are positive. */
struct series {
    const double *values;
    size_t count;
    size_t runs; /* how many runs the values come from; 0 if each value is a separate run */
};

struct judgement {
    enum verdict verdict;
    double typical[COMPARE_SIDES]; /* the geometric means, without outliers */
    double change, low, high;      /* new / base - 1; the bounds are NAN with a single value */
    size_t outliers;
    double repeats_needed; /* for each side, if inconclusive; NAN if unknown */
};

/* Returns the median. For an even count, that is the geometric mean of the middle two values. */
double verdict_median(const struct series *series);

/* Each side must have at least one value. */
struct judgement verdict_judge(const struct series sides[static COMPARE_SIDES], bool more_is_better,
                               const struct criteria *criteria);

/* Whether a comparison of at most `most` rounds is judged after `round` of them. */
bool verdict_is_due(size_t round, size_t most);

/* Returns the number of rounds for which verdict_is_due() is true. */
size_t verdict_looks(size_t most);

#endif
