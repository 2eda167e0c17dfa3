/* Judges one row from its repeats. ucxtool-compare(1) gives the method and its reasons. */
#ifndef SRC_COMPARE_VERDICT_H
#define SRC_COMPARE_VERDICT_H

#include <stdbool.h>
#include <stddef.h>

#include "src/base/statistics.h"
#include "src/report/verdict_names.h"

/* The probability that a comparison reports any unchanged row as regressed. */
#define VERDICT_FALSE_POSITIVE_RATE 0.01

/* Percentiles have about this resolution, so equal repeats still have this much error. */
#define VERDICT_MIN_DEVIATION 0.002

/* How much of a change the machine itself may have caused, as logarithms. */
struct machine_effect {
    double slower, faster; /* on the new side than on the base, by the probe that says so most */
    double wander;         /* the variation within a run; two runs may differ by as much */
};

struct criteria {
    double threshold; /* a fraction, under 1 */
    size_t rows;      /* the number of rows that are judged */
    size_t looks;     /* how many times the rows may be judged as repeats are added */
    bool paired;      /* the two sides ran alternately, and have equally many values */
    struct machine_effect machine;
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
    double margin;                 /* half of a plain 95% interval, as a logarithm */
    bool blames_machine;           /* it is inconclusive because of the machine's effect */
    size_t outliers;
    double repeats_needed; /* for each side, if inconclusive; NAN if unknown */
};

/* Returns the median. For an even count, that is the geometric mean of the middle two values. */
double verdict_median(const struct series *series);

/* Each side must have at least one value. */
struct judgement verdict_judge(const struct series sides[static COMPARE_SIDES], bool more_is_better,
                               const struct criteria *criteria);

/* Sets the verdict, the change and the interval from a difference between logarithms. */
void verdict_judge_difference(struct judgement *judgement, struct difference difference,
                              bool more_is_better, const struct criteria *criteria);

/* Inconclusive, with no figures. */
struct judgement verdict_unknown(void);

/* Whether a comparison of at most `most` rounds is judged after `round` of them. */
bool verdict_is_due(size_t round, size_t most);

/* Returns the number of rounds for which verdict_is_due() is true. */
size_t verdict_looks(size_t most);

#endif
