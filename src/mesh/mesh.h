/* `mesh`: measures links between the ranks of a group, and names suspects. */
#ifndef SRC_MESH_MESH_H
#define SRC_MESH_MESH_H

#include "src/cluster/coordinator.h"
#include "src/measure/plan.h"

/* Which links are measured, and which of them at the same time. */
enum pattern {
    PATTERN_PAIRS,
    PATTERN_QUICK,
    PATTERN_INCAST,
    PATTERN_FANOUT,
    PATTERN_BISECTION,
    PATTERN_COUNT,
};

struct mesh_options {
    enum pattern pattern;
    uint64_t root;    /* see pattern_has_root() */
    double tolerance; /* the fraction by which a healthy link may be below the reference */
    bool per_device;
    bool together;
};

static inline bool pattern_has_root(enum pattern pattern)
{
    return pattern == PATTERN_INCAST || pattern == PATTERN_FANOUT;
}

const char *pattern_name(enum pattern pattern);
uint32_t pattern_most_ranks(enum pattern pattern);

/* Gives the plan the pattern's defaults, and refuses what the pattern cannot measure. */
int mesh_finish_plan(const struct mesh_options *options, struct plan *plan, struct error *err);

int mesh_run(const struct mesh_options *options, const struct plan *plan,
             struct coordinator *coordinator, struct error *err);

#endif
