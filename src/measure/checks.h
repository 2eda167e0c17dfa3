/* Checks results against what the user expects, and warns where they would mislead. */
#ifndef SRC_MEASURE_CHECKS_H
#define SRC_MEASURE_CHECKS_H

#include "src/cluster/coordinator.h"
#include "src/measure/plan.h"

/* These collect all failed checks in one ERROR_CHECK. */
void checks_expected(const struct result_list *rows, const struct expectations *expected,
                     struct error *err);

/* These two also add each outcome to the row's "limits". */
void checks_limit(struct result *row, const struct limit *limit, struct error *err);
void checks_limits(struct result_list *rows, const struct plan *plan, struct report *report,
                   struct error *err);

bool checks_meet_limits(const struct result_list *rows, const struct plan *plan);

/* Warns if the data went over tcp although an RDMA device is up. */
void checks_rdma_unused(const struct result_list *rows, const struct node_set *set);

/* Also warns of devices that were chosen but not used, and of unusable shared memory. */
void checks_path(const struct result_list *rows, const struct node_set *set);

/* Warns when several pairs have too few CPUs. */
void checks_crowding(const struct node_set *set);

/* Warns of repeats that are far apart. */
void checks_spread(struct report *report);

/*
 * Reads the counters of the "devices" in each host's entry of the report. Returns NULL on failure.
 */
struct counter_reading *checks_begin_counters(struct coordinator *coordinator, struct error *err);

/* Sets each host's "counters", unless the run has failed. Deletes `before`, which may be NULL. */
void checks_end_counters(struct coordinator *coordinator, struct counter_reading *before,
                         struct error *err);

/* Warns of the counters that show a fault for a run of that length. */
void checks_counters(const struct node_set *set, double seconds);

#endif
