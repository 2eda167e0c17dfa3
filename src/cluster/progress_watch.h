/*
 * Notes when a node's runners make progress on an order. Their parent samples their counters, so
 * the timed loops do nothing for it. stall_finder.h turns what all nodes have noted into stalls.
 */
#ifndef SRC_CLUSTER_PROGRESS_WATCH_H
#define SRC_CLUSTER_PROGRESS_WATCH_H

#include "src/base/spans.h"
#include "src/cluster/runner_set.h"

/* It starts zeroed. */
struct progress_watch {
    size_t busy_runners; /* that have an order; with none, nothing is sampled */
    int64_t least_stall;
    int64_t ordered_at, sampled_at;
    uint64_t progress, cpu_time; /* at the last sample */
    struct spans moved;          /* since the last report */
};

/* The time between two samples, which is how exactly a stall of that length is dated. */
int64_t progress_watch_period(int64_t least_stall);

/* Call it for each runner that gets an order to be watched. */
void progress_watch_begin(struct progress_watch *watch, const struct runner_set *runners,
                          int64_t least_stall);

/* When the next sample is due, or NEVER. */
int64_t progress_watch_due(const struct progress_watch *watch);
void progress_watch_sample(struct progress_watch *watch, const struct runner_set *runners);

/* If an order is watched, this counts one runner as done, and adds "watch" to its reply. */
void progress_watch_report(struct progress_watch *watch, const struct runner_set *runners,
                           cJSON *reply);

/* For when the runners are gone. */
void progress_watch_reset(struct progress_watch *watch);

#endif
