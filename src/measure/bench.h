/* `bench`: measures modes between the two nodes of a pair. */
#ifndef SRC_MEASURE_BENCH_H
#define SRC_MEASURE_BENCH_H

#include "src/measure/turns.h"

/* Measures the plan. Whatever happens, the report gets every row that has a verified repeat. */
int bench_run(struct plan *plan, const struct session_options *options, bool shows_progress,
              struct report *report, struct error *err);

/* Takes out of the plan the modes that cannot work on the memory that was chosen. */
int bench_drop_host_modes(struct plan *plan, const struct session_options *options,
                          struct report *report, struct error *err);

struct bench_setup {
    const struct plan *plan;
    struct turns *turns; /* or NULL */
    bool shows_progress;
    bool shares_span;    /* see common_span.h */
    int64_t least_stall; /* for the sets that have a stall finder */
    /* The last limit that was found on a message's size, or 0; see mtu.h. */
    uint64_t *largest_passing;
};

/*
 * Measures on every live set, whose settings are settled, and adds to the report of each. A set
 * that loses large messages keeps its small latency rows, and fails with CAUSE_MTU.
 */
int bench_measure(struct coordinator *coordinator, const struct bench_setup *setup,
                  struct error *err);

#endif
