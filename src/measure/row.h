/* The raw counts of one mode or collective at one size, and the one place that derives figures. */
#ifndef SRC_MEASURE_ROW_H
#define SRC_MEASURE_ROW_H

#include "lib/coll/coll.h"
#include "lib/coll/team.h"
#include "lib/histogram.h"
#include "src/cluster/placement.h"
#include "src/measure/machine.h"
#include "src/measure/plan.h"
#include "src/measure/timeline.h"

/* What is measured. */
struct row {
    const struct mode *mode; /* NULL for a collective */
    enum coll_op op;
    enum test test; /* a collective is timed as TEST_LAT is */
    uint64_t size;
};

/* What one batch has given, or the sum of several. */
struct sample {
    uint64_t operations[SIDE_COUNT]; /* of all runners together, by the side that starts them */
    int64_t total_ns; /* for both directions, so that their sum is never more than moved at once */
    int64_t one_core_ns; /* in which two runners were on the same CPU */
    double ns_per_tick;  /* for one operation */
    /* If not 0, it takes the place of what sample_speed() derives from the counts. */
    double speed;
    struct machine_speed machine; /* just after a repeat; all 0 if it was not probed */
    struct histogram ticks;
    /* By node: a pair's processor time for one runner, or the time that a rank spent in calls. */
    double node_ns[TEAM_MAX_RANKS];
};

/* All that one set has measured of one row. It starts zeroed. */
struct tally {
    struct repeat *repeats;
    size_t repeat_count;
    struct sample *sum;
    struct taken_route route;
    struct timeline timeline; /* empty unless it is measured for a duration */
};

/* A round trip is two messages. */
double row_messages_per_operation(const struct row *row);

/* A stream of messages is timed by its receiver, and everything else by the side that acts. */
enum side row_timed_side(const struct row *row, enum side side);

void sample_reset(struct sample *sample);
void sample_add(struct sample *sum, const struct sample *sample, const struct node_set *set);

/* Sets the `total_ns` of a pair's sample, and scales its processor times to match. */
void sample_set_length(struct sample *sample, int64_t ns);

/* Returns operations a second. For a latency row, it assumes that each one took the p50. */
double sample_speed(const struct sample *sample, const struct row *row);

/* Adds a repeat that has been verified. */
void tally_add(struct tally *tally, const struct row *row, const struct node_set *set,
               const struct sample *sample);

/* Sets the route and the figures of a result. The tally must have a repeat. */
void tally_describe(const struct tally *tally, const struct row *row, const struct node_set *set,
                    struct result *result);

void tally_close(struct tally *tally);

/* The histogram must not be empty. */
struct result_latency latency_of_histogram(const struct histogram *histogram, double ns_per_unit);

cJSON *row_describe_latency(const struct histogram *histogram, double ns_per_unit);

#endif
