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

/* Measures on every live set, whose settings are settled, and adds to the report of each. */
int bench_measure(struct coordinator *coordinator, const struct plan *plan, struct turns *turns,
                  bool shows_progress, struct error *err);

#endif
