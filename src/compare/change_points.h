/* Finds where a series changes its level, or that it drifts. ucxtool-compare(1) has the method. */
#ifndef SRC_COMPARE_CHANGE_POINTS_H
#define SRC_COMPARE_CHANGE_POINTS_H

#include "src/compare/verdict.h"

enum {
    LEAST_FOR_LEVELS = 4 /* values */
};

/* The values from `first` to before `end` lie around the line from `from` to `to`. */
struct level {
    size_t first, end;
    double from, to;
};

struct level_fit {
    struct level *levels; /* the caller frees them with free() */
    size_t count;
    bool drifts;                      /* then there is one level, and it slopes */
    double deviation;                 /* of the values around their levels */
    struct difference change;         /* from the start of the first level to the end of the last */
    struct difference likeliest_step; /* within the last level, although it is not certain */
    size_t comparisons;               /* among how many possible changes that one was picked */
};

/*
 * `values` are logarithms. `series_count` says how many series are searched, so that the chance of
 * any false change point stays at 1% for all together.
 */
struct level_fit change_points_fit(const double *values, size_t count, size_t series_count);

#endif
