/* Checks results against what the user expects, and warns where they would mislead. */
#ifndef SRC_MEASURE_CHECKS_H
#define SRC_MEASURE_CHECKS_H

#include "src/cluster/coordinator.h"
#include "src/measure/plan.h"

/* What one run has put on its report's checklist, to be answered from its rows. */
struct checks {
    struct report *report;
    const struct expectations *expected;
    struct question *questions;
    size_t count;
};

/* Lists the expectations. Open it, and add the rest, before measuring. */
void checks_open(struct checks *checks, struct report *report, const struct expectations *expected);
void checks_add_row(struct checks *checks, const char *id);
void checks_add_limit(struct checks *checks, const char *id, struct limit limit);

/* `host` is NULL unless it is one of several. */
void checks_add_transfer(struct checks *checks, const char *host);

/* Answers each item from the rows, and concludes the checklist, so that a peer can be told. */
void checks_close(struct checks *checks, struct result_list *rows, struct error *err);

/* These return why a row is not as expected, or "". */
struct phrase checks_wrong_transport(const struct result *row, const char *expected);
struct phrase checks_not_direct(const struct result *row);

/* Whether a limit of the plan is about this row of a pair. */
bool checks_limit_applies(const struct result *row, const struct plan *plan,
                          const struct limit *limit);

/* Adds the outcome to the row's "limits", and returns it. A disturbed row has none: NULL. */
const struct result_limit *checks_judge_limit(struct result *row, const struct limit *limit);

/* Writes a bound or a figure as the user wrote the limit, in bits or in bytes. */
struct figure checks_in_unit_of(const struct limit *limit, double value);

/* Whether the limit is about this row, and is not met. The row stays as it is. */
bool checks_misses_limit(const struct result *row, const struct plan *plan,
                         const struct limit *limit);

/* Warns if the data went over tcp although an RDMA device is up. */
void checks_rdma_unused(const struct result_list *rows, const struct node_set *set);

/* Also warns of devices that were chosen but not used, and of unusable shared memory. */
void checks_path(const struct result_list *rows, const struct node_set *set);

/* Warns when several pairs have too few CPUs. */
void checks_crowding(const struct node_set *set, const struct plan *plan);

/* Each row shows its spread. This warns of a wide one if the status depends on the figures. */
void checks_spread(struct report *report, const struct plan *plan);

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
