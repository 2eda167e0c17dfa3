/*
 * Finds where a series changes its level, or that it drifts. It pulls in spikes, splits the series
 * with PELT (pruned exact linear time), and joins levels until each step passes a t test.
 */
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

/* A step that is not certain. Its error is that of the noise which would be left if it were. */
struct split {
    struct level before, after;
    struct difference step;
};

struct level_fit {
    struct level *levels; /* the caller frees them with free() */
    size_t count;
    bool drifts;                      /* then there is one level, and it slopes */
    double deviation;                 /* of the values around their levels */
    struct difference change;         /* from the start of the first level to the end of the last */
    size_t comparisons;               /* among how many possible changes that one was picked */
    struct split likeliest[2];        /* within the last level: downwards, and upwards */
    struct split first_run, last_run; /* each of those values against the last level */
};

/*
 * `values` are logarithms. `series_count` says how many series are searched, so that the chance of
 * any false change point stays at 1% for all together.
 */
struct level_fit change_points_fit(const double *values, size_t count, size_t series_count);

/* From the start of one of the fit's levels to the end of another. */
struct difference change_points_step(const struct level_fit *fit, const struct level *before,
                                     const struct level *after);

#endif
