/* Judges one row from its repeats. ucxtool-compare(1) gives the method and its reasons. */
#ifndef SRC_COMPARE_VERDICT_H
#define SRC_COMPARE_VERDICT_H

#include <stdbool.h>
#include <stddef.h>

#include "src/report/verdict_names.h"

/* What is the same for every row of a comparison. */
struct standard {
    double threshold; /* a fraction, under 1 */
    size_t rows;      /* that are judged */
    size_t looks;     /* how often they may be judged, as their repeats grow */
    bool paired;      /* the two sides have equally many values, measured in turns */
};

/* Positive values. */
struct series {
    const double *values;
    size_t count;
    size_t runs; /* whose repeats they are; 0 if each is a run of its own */
};

struct judgement {
    enum verdict verdict;
    double typical[VERSIONS]; /* the geometric means, without outliers */
    double change, low, high; /* new / base - 1; the bounds are NAN with a single value */
    size_t outliers;
    double repeats_needed; /* on each side, if it is inconclusive; NAN if that is not known */
};

/* The geometric mean of the middle one or two. */
double verdict_median(const struct series *series);

/* Each side has at least one value. */
struct judgement verdict_judge(const struct series sides[static VERSIONS], bool more_is_better,
                               const struct standard *standard);

/* Whether a comparison of at most `most` rounds is judged after `round` of them. */
bool verdict_is_due(size_t round, size_t most);

/* How often that is. */
size_t verdict_looks(size_t most);

#endif
