/* Which links a pattern measures at the same time. */
#ifndef SRC_MESH_SCHEDULE_H
#define SRC_MESH_SCHEDULE_H

#include "src/mesh/links.h"

enum pattern {
    PATTERN_PAIRS,
    PATTERN_QUICK,
    PATTERN_INCAST,
    PATTERN_BISECTION,
    PATTERN_COUNT,
};

/* A link to be measured, and then its reading. */
struct probe {
    uint32_t from, to;
    struct reading reading;
};

/* Whether all lead to the same rank, as those of an incast do. */
static inline bool probes_share_rank(const struct probe *probes, size_t count)
{
    return count > 1 && probes[0].to == probes[1].to;
}

struct schedule {
    enum pattern pattern;
    uint32_t ranks, root;
    const uint32_t *ring; /* for PATTERN_QUICK: the ranks, each of which sends to the next */
};

const char *pattern_name(enum pattern pattern);
uint32_t pattern_most_ranks(enum pattern pattern);

/* Whether its figures are those of one span of time, in which all its links are busy. */
static inline bool pattern_is_load(enum pattern pattern)
{
    return pattern == PATTERN_INCAST || pattern == PATTERN_BISECTION;
}

/* In PATTERN_PAIRS, each odd step has the reverses of the step before. */
uint32_t schedule_steps(const struct schedule *schedule);

/* `probes` must have room for one for each rank. Returns how many the step has. */
size_t schedule_fill(const struct schedule *schedule, uint32_t step, struct probe *probes);

/* Moves to the front as many probes as have no rank in common, in order. Returns how many. */
size_t schedule_take_round(struct probe *probes, size_t count, uint32_t ranks);

#endif
