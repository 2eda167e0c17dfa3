/* The rows of a comparison's report: a verdict for each row that was measured. */
#ifndef SRC_COMPARE_VERDICT_ROWS_H
#define SRC_COMPARE_VERDICT_ROWS_H

#include "src/compare/matched_rows.h"
#include "src/compare/verdict.h"
#include "src/report/report.h"

/*
 * Replaces the report's rows with the verdicts on `sides`. If the report has a "comparison", that
 * is updated too. `threshold` and `looks` are as in struct criteria.
 */
void verdict_rows_set(struct report *report, const struct archive sides[static COMPARE_SIDES],
                      enum pairing pairing, double threshold, size_t looks);

/* What a row of the report says beside its judgement. A side whose route is NULL is absent. */
struct judged_row {
    const char *id, *test;
    enum metric metric;
    const char *routes[COMPARE_SIDES];
    size_t repeats[COMPARE_SIDES];
};

/* Adds a row to the report, and returns it. */
cJSON *verdict_rows_add(struct report *report, const struct judged_row *judged,
                        const struct judgement *judgement);

#endif
