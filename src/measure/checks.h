/* Checks a report's rows against what the user expects, and warns where they would mislead. */
#ifndef SRC_MEASURE_CHECKS_H
#define SRC_MEASURE_CHECKS_H

#include "src/cluster/node.h"
#include "src/measure/plan.h"

/* These collect all failed checks in one ERROR_CHECK. Each row must have "transports". */
void checks_expected(const cJSON *rows, const struct expectations *expected, struct error *err);

/* It also adds the outcome to the row's "limits". */
void checks_limit(cJSON *row, const struct limit *limit, struct error *err);
bool checks_meets_limits(const cJSON *rows, const struct plan *plan);
void checks_limits(struct report *report, const struct plan *plan, struct error *err);

/* Warns if the data went over tcp although an RDMA device is up. */
void checks_rdma_unused(const struct node_set *set, const cJSON *rows);

/* Also warns of a device that was chosen but not used, and of unusable shared memory. */
void checks_path(const struct node_set *set, const cJSON *rows);

/* Warns when several pairs have too few CPUs. */
void checks_crowding(const struct node_set *set);

/* Warns of repeats that are far apart. */
void checks_spread(struct report *report);

#endif
