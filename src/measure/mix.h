/*
 * The mix of collectives in a job's logs: how often a rank made each call, and among which ranks.
 * The memory that it needs does not grow with the length of the logs.
 */
#ifndef SRC_MEASURE_MIX_H
#define SRC_MEASURE_MIX_H

#include "src/cluster/coordinator.h"
#include "src/measure/plan.h"

/*
 * Reads files, and the files below directories. `paths` ends with NULL. It sets the report's `mix`,
 * and gives rows in which those of one split follow each other. Free them even if it fails.
 * `waiting` has the ranks that must hear from this one meanwhile, or is NULL.
 */
int mix_read(char *const *paths, struct coordinator *waiting, struct report *report,
             struct rows *rows, struct error *err);

#endif
