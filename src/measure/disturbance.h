/*
 * What keeps a row from showing the speed of its link: a CPU quota that throttles an end, or a
 * transfer that the same listener serves. Each reply says what it met, and the row names it.
 */
#ifndef SRC_MEASURE_DISTURBANCE_H
#define SRC_MEASURE_DISTURBANCE_H

#include "src/cluster/node.h"

/* What a runner notes before the work that it times. */
struct disturbance_watch {
    int64_t began, cpu_ns, throttled_ns;
};

struct disturbance_watch disturbance_watch_start(void);

/* For the runner's reply. Its supervisor adds `beside_transfer`. */
struct msg_disturbance disturbance_watch_end(const struct disturbance_watch *watch);

/* Adds one reply to the sum of a node's replies for a row. */
void disturbance_add(struct msg_disturbance *sum, const struct msg_disturbance *reply);

/* Gives the row an entry in "disturbed" for each cause in the node's sum. */
void disturbance_describe(const struct msg_disturbance *sum, const struct node *node, bool is_rank,
                          struct result *row);

/* Warns of the disturbed rows of a report. */
void disturbance_warn(struct report *report);

#endif
