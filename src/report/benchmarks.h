/*
 * The numbers of any other benchmark, in the formats of github-action-benchmark: a list of
 * {"name", "unit", "value"}, or one of its stored runs, which has such a list as "benches".
 */
#ifndef SRC_REPORT_BENCHMARKS_H
#define SRC_REPORT_BENCHMARKS_H

#include "lib/error.h"
#include "src/report/report_fields.h"

/* Returns the list, which may be faulty, or NULL if the JSON is not meant as one of those formats.
 */
const cJSON *benchmarks_list(const cJSON *json);

/*
 * Gives a report with a row for each name. The row's number is its only one in `values`. It has a
 * metric only if its unit says which way is better. The caller adds the subject to an error.
 */
int benchmarks_read(struct report_data *report, const cJSON *json, struct error *err);

/* Whether the report is one of those. */
bool benchmarks_are(const struct report_data *report);

/* Returns such a report as a stored run. */
cJSON *benchmarks_to_json(const struct report_data *report);

/* What turns a number in one unit into one in the other, or NAN. NULL is the same only as NULL. */
double benchmarks_factor(const char *from, const char *to);

#endif
