/* The verdict on one series of a history: its last level against the best that has lasted. */
#ifndef SRC_COMPARE_LEVELS_H
#define SRC_COMPARE_LEVELS_H

#include "src/compare/change_points.h"

struct levels_input {
    const double *values;                  /* positive, oldest first */
    const struct machine_record *machines; /* for each value; or NULL */
    size_t count;                          /* at least 1 */
    size_t series_count;                   /* how many series are judged together */
    enum metric metric;
    double size; /* of a message */
    double threshold;
};

struct levels_verdict {
    struct judgement judgement;
    struct level_fit fit;              /* of the logarithms; zeroed if there are too few values */
    struct level sides[COMPARE_SIDES]; /* only `first` and `end`: the values that were compared */
    bool last_stands_out;
};

/*
 * A loss that is likely, but has not lasted long enough to be certain, is inconclusive, and its
 * estimate is the judgement's change. The caller frees the fit's levels.
 */
struct levels_verdict levels_judge(const struct levels_input *input);

/* Whether the row has regressed, or is inconclusive with an estimate beyond the threshold. */
bool levels_look_worse(const struct judgement *judgement, enum metric metric, double threshold);

#endif
