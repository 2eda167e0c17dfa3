/* Measures modes between two nodes: for `bench`, for `info`, and on the links of a mesh. */
#ifndef SRC_MEASURE_BENCH_H
#define SRC_MEASURE_BENCH_H

#include "src/cluster/coordinator.h"
#include "src/cluster/incidents.h"
#include "src/measure/plan.h"

/* Measures the plan. Whatever happens, the report gets every row that has a verified repeat. */
int bench_run(struct plan *plan, const struct session_options *options, bool shows_progress,
              struct report *report, struct error *err);

/* Takes out of the plan the modes that cannot work on the memory that was chosen. */
int bench_drop_host_modes(struct plan *plan, const struct session_options *options,
                          struct report *report, struct error *err);

/* Describes this end and, if there is a peer, that too and the paths to it. */
int info_run(const struct session_options *options, struct report *report, struct error *err);

struct bench_setup {
    const struct plan *plan;
    bool shares_span; /* see series_time_common_span() */
    int64_t least_stall;
    /* The last limit that was found on a message's size, or 0; see mtu.h. */
    uint64_t *largest_passing;
    bool shows_progress;
};

/* What a link has given. Its fault, if it has one, is the failure of its set. */
struct measurement {
    struct result_list rows;
    struct incidents incidents;
};

/*
 * Measures on every live set of a group that is split, whose settings are settled. It overwrites
 * the measurement of every set, and adds warnings to the report of each. A set that loses large
 * messages keeps its small latency rows, and fails with CAUSE_MTU.
 */
int bench_links(struct coordinator *coordinator, const struct bench_setup *setup,
                struct measurement *by_set, struct error *err);

void measurement_close(struct measurement *measurement);

#endif
