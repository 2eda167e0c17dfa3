/* Holds a report's rows to what the user expects, and warns where they would mislead. */
#ifndef SRC_BENCH_JUDGE_H
#define SRC_BENCH_JUDGE_H

#include "src/bench/plan.h"
#include "src/peer/session.h"

/* Each of these two adds every miss to one ERROR_CHECK. `rows` have "transports". */
void judge_expected(const cJSON *rows, const struct expectations *expected, struct error *err);
void judge_limit(const cJSON *row, const struct limit *limit, struct error *err);
bool judge_meets_limits(const cJSON *rows, const struct plan *plan);
void judge_limits(struct report *report, const struct plan *plan, struct error *err);

/* Warns of tcp although an RDMA device is up, and of a device that was chosen but not used. */
void judge_rdma_unused(const struct company *company, const cJSON *rows);
void judge_path(const struct session *session, const cJSON *rows);

/* Warns when several pairs have too few CPUs. */
void judge_crowding(const struct session *session);

/* Warns of repeats that are far apart. */
void judge_spread(struct report *report);

#endif
