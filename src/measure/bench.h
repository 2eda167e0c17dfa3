/*
 * Measures modes between two nodes: for `bench`, for `info`, and on the links of a mesh. bench.c
 * gives the coordinator's orders, and bench_runner.c carries them out.
 */
#ifndef SRC_MEASURE_BENCH_H
#define SRC_MEASURE_BENCH_H

#include "src/cluster/coordinator.h"
#include "src/cluster/runner.h"
#include "src/measure/plan.h"

/* Measures the plan. Whatever happens, the report gets every row that has a verified repeat. */
int bench_run(struct plan *plan, const struct session_options *options, struct report *report,
              struct error *err);

/* Describes this end and, if there is a peer, that too and the paths to it. */
int info_run(const struct session_options *options, struct report *report, struct error *err);

/*
 * Measures on every live set, whose settings are settled, and adds rows and warnings to the report
 * of each. A set that loses large messages keeps its small latency rows, and fails by mtu_fail().
 * `*largest_passing` is the last such limit that was found, or 0. Afterwards the orders may go to
 * only one of the sets.
 */
void bench_sets(struct coordinator *coordinator, const struct plan *plan, uint64_t *largest_passing,
                struct error *err);

/* It starts with the orders for modes. MSG_COLL_OPEN changes them to those for collectives. */
void measure_runner_start(struct runner *runner);

#endif
