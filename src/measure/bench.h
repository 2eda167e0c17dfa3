#ifndef SRC_MEASURE_BENCH_H
#define SRC_MEASURE_BENCH_H

#include "src/control/session.h"
#include "src/measure/plan.h"

/* Measures the plan. Whatever happens, the report gets every row that has a verified repeat. */
int bench_run(struct plan *plan, const struct session_options *options, bool show_progress,
              struct report *report, struct error *err);

#endif
