/*
 * Compares each link of a mesh with a reference link. Latency is compared at the smallest size, and
 * bandwidth at the largest.
 */
#ifndef SRC_MESH_BASELINE_H
#define SRC_MESH_BASELINE_H

#include "src/measure/plan.h"
#include "src/mesh/links.h"
#include "src/report/figure.h"

/* Links within a machine and links over a network have separate references. */
enum link_scope {
    SCOPE_LOCAL,
    SCOPE_NETWORK,
    SCOPE_COUNT,
};

struct baseline {
    const struct mode *mode;
    enum test test;
    uint64_t size;
    enum metric metric;
    /*
     * The reference link, and its figure or NAN if there is none. The reference is one of the best
     * links but not the very best, whose result may be luck.
     */
    const struct link *reference[SCOPE_COUNT];
    double usual[SCOPE_COUNT];
};

struct baselines {
    struct baseline each[MODE_COUNT * TEST_COUNT];
    size_t count;
    double tolerance;
};

void baselines_set(struct baselines *baselines, const struct plan *plan, double tolerance,
                   const struct links *links);

enum link_scope baseline_scope(const struct reading *reading);

/* Returns the link's figure for this baseline, or NAN if it was not measured. */
double baseline_read(const struct baseline *baseline, const struct reading *reading);

/* Returns more than 1 if `figure` is too slow compared with `usual`. Larger is worse. */
double baseline_shortfall(const struct baselines *baselines, const struct baseline *baseline,
                          double figure, double usual);

/* Returns the baseline with the link's largest shortfall, or NULL if the link is fast enough. */
const struct baseline *baselines_find_worst(const struct baselines *baselines,
                                            const struct reading *reading, double *shortfall);

#endif
