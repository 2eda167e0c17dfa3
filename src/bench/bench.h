#ifndef SRC_BENCH_BENCH_H
#define SRC_BENCH_BENCH_H

#include "src/bench/plan.h"
#include "src/peer/session.h"

/* Measures the plan. Whatever happens, the report gets every row that has a verified repeat. */
int bench_run(struct plan *plan, const struct session_options *options, bool show_progress,
              struct report *report, struct error *err);

#endif
