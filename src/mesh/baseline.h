/* Holds a link of a mesh against the others: latency at the smallest size, bandwidth at the
 * largest. */
#ifndef SRC_MESH_BASELINE_H
#define SRC_MESH_BASELINE_H

#include "src/mesh/probe.h"
#include "src/report/figure.h"

/* Links within a machine are held against each other, and so are those over a network. */
enum reach {
    REACH_NEAR,
    REACH_FAR,
    REACHES,
};

struct baseline {
    const struct mode *mode;
    enum test test;
    uint64_t size;
    enum metric metric;
    /* A link that is among the best, but not by luck alone, and its figure. NAN if there is none.
     */
    size_t reference[REACHES];
    double usual[REACHES];
};

struct baselines {
    struct baseline each[MODE_COUNT * TEST_COUNT];
    size_t count;
    double tolerance;
};

void baselines_set(struct baselines *baselines, const struct plan *plan, double tolerance,
                   const struct reading *readings, size_t count);

enum reach baseline_reach(const struct reading *reading);

/* NAN if it was not measured. */
double baseline_read(const struct baseline *baseline, const struct reading *reading);

/* Above 1 if `figure` is too slow beside `usual`, and the more the worse. */
double baseline_shortfall(const struct baselines *baselines, const struct baseline *baseline,
                          double figure, double usual);

/* The baseline on which the link falls shortest, if it is too slow on any; else NULL. */
const struct baseline *baselines_find_worst(const struct baselines *baselines,
                                            const struct reading *reading, double *shortfall);

#endif
