/* What the batches of a row have measured, and the one place that derives figures from it. */
#ifndef SRC_MEASURE_TALLY_H
#define SRC_MEASURE_TALLY_H

#include "lib/coll/team.h"
#include "lib/histogram.h"
#include "src/cluster/placement.h"
#include "src/cluster/traffic.h"
#include "src/measure/parts.h"
#include "src/measure/plan.h"
#include "src/measure/timeline.h"

/* What one batch has given, or the sum of several. */
struct sample {
    uint64_t operations[SIDE_COUNT]; /* of all runners together, by the side that starts them */
    int64_t total_ns; /* for both directions, so that their sum is never more than moved at once */
    int64_t one_core_ns; /* in which two runners were on the same CPU */
    double ns_per_tick;  /* for one operation */
    /* If not 0, it takes the place of what sample_speed() derives from the counts. */
    double speed;
    double rate; /* the same for the operations a second one way, whatever their latency */
    struct result_machine machine; /* just after a repeat; all 0 if it was not probed */
    /* By how many operations a soak's checked batches count for more than they have moved. */
    int64_t credited;
    struct parts parts; /* in operations a second, or for latency in nanoseconds an operation */
    struct histogram ticks;
    struct histogram post_ticks; /* the part of each request of blocks that posted them */
    /* By node: a pair's processor time for one runner, or the time that a rank spent in calls. */
    double node_ns[TEAM_MAX_RANKS];
};

/* All that one set has measured of one row. It starts zeroed. */
struct tally {
    struct repeat *repeats;
    size_t repeat_count;
    struct sample *sum;
    struct reals contiguous; /* by repeat: requests a second, if each is one piece */
    uint64_t checked_bytes, retransmits;
    double load_bytes, load_ns;           /* that its load has delivered, and in what time */
    struct msg_disturbance *disturbances; /* by node; NULL before the first timed batch */
    struct taken_route route;
    struct traffic traffic;
    struct timeline timeline; /* empty unless it is measured for a duration */
};

/* A round trip is two messages. */
double row_messages_per_operation(const struct row *row);

/* The node that times a side: the receiver of a stream of messages, or else the one that acts. */
enum side row_timed_side(const struct row *row, enum side side);

void sample_reset(struct sample *sample);
void sample_add(struct sample *sum, const struct sample *sample, const struct node_set *set);

/* Sets the `total_ns` of a pair's sample, and scales its processor times to match. */
void sample_set_length(struct sample *sample, int64_t ns);

/* Returns operations a second. For a latency row, it assumes that each one took the p50. */
double sample_speed(const struct sample *sample, const struct row *row);

/* The operations a second that the leading side has started. */
double sample_rate(const struct sample *sample);

/* The histogram must not be empty. */
struct result_latency latency_of_histogram(const struct histogram *histogram, double ns_per_unit);

/* Adds a repeat, which has been verified. */
void tally_add_repeat(struct tally *tally, const struct row *row, const struct node_set *set,
                      const struct sample *sample);

/* Adds what has disturbed the set's runners in their last batch. */
void tally_add_disturbances(struct tally *tally, const struct node_set *set);

/*
 * Sets the route and the figures of a result. The tally must have a repeat. `has_ranks` is whether
 * the set's nodes belong to a group.
 */
void tally_describe(const struct tally *tally, const struct row *row, const struct node_set *set,
                    bool has_ranks, struct result *result);

void tally_close(struct tally *tally);

#endif
