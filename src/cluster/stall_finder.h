/*
 * Finds the stalls of a set: periods in which its runners had an order, and none made progress. The
 * nodes say when they moved; see progress_watch.h. All times here are on the coordinator's clock.
 */
#ifndef SRC_CLUSTER_STALL_FINDER_H
#define SRC_CLUSTER_STALL_FINDER_H

#include <stdbool.h>

#include "src/base/json.h"
#include "src/base/spans.h"

/* What must be added to a node's clock to get the coordinator's. It starts zeroed. */
struct clock_offset {
    bool is_known;
    int64_t ns;
};

/* It starts zeroed, but for `least`. */
struct stall_finder {
    int64_t least; /* a shorter pause is no stall */
    /* If not 0, the time between orders counts too, and nothing has moved since this time. */
    int64_t still_since;
    struct spans stalls; /* in order; the owner takes them out */
    /* The rest is about the current order. */
    int64_t ordered_at;
    struct span common; /* from when the last node got it, until the last one answered */
    struct spans moved;
};

/* Call it just before the order is sent. */
void stall_finder_begin(struct stall_finder *finder);

/* Reads the "watch" of a reply that has just come, if it has one, and corrects the offset by it. */
void stall_finder_read(struct stall_finder *finder, struct clock_offset *offset,
                       const cJSON *reply);

/* Call it when no more replies will come. */
void stall_finder_end(struct stall_finder *finder);

void stall_finder_close(struct stall_finder *finder);

#endif
