/* Holds a link of a mesh against the others: latency at the smallest size, bandwidth at the
 * largest. */
#ifndef SRC_GROUP_GAUGE_H
#define SRC_GROUP_GAUGE_H

#include "src/group/probe.h"
#include "src/report/figure.h"

/* Links within a machine are held against each other, and so are those over a network. */
enum reach {
    REACH_NEAR,
    REACH_FAR,
    REACHES,
};

struct gauge {
    const struct mode *mode;
    enum test test;
    uint64_t size;
    enum metric metric;
    /* A link that is among the best, but not by luck alone, and its figure. NAN if there is none.
     */
    size_t model[REACHES];
    double usual[REACHES];
};

struct gauges {
    struct gauge each[MODE_COUNT * TEST_COUNT];
    size_t count;
    double tolerance;
};

void gauges_set(struct gauges *gauges, const struct plan *plan, double tolerance,
                const struct reading *readings, size_t count);

enum reach gauge_reach(const struct reading *reading);

/* NAN if it was not measured. */
double gauge_read(const struct gauge *gauge, const struct reading *reading);

/* Above 1 if `figure` is too slow beside `usual`, and the more the worse. */
double gauge_shortfall(const struct gauges *gauges, const struct gauge *gauge, double figure,
                       double usual);

/* The gauge on which the link falls shortest, if it is too slow on any; else NULL. */
const struct gauge *gauges_find_worst(const struct gauges *gauges, const struct reading *reading,
                                      double *shortfall);

#endif
