/* The part of a report that sums up a comparison, and the outcome that its verdicts give. */
#ifndef SRC_COMPARE_CONCLUSION_H
#define SRC_COMPARE_CONCLUSION_H

#include "src/compare/compare.h"

/* Adds "comparison" to the report, with no verdicts yet, and returns it. */
cJSON *conclusion_begin(struct report *report, const struct comparison *comparison);

/* Counts the verdicts of the report's rows. */
void conclusion_count(struct report *report);
uint64_t conclusion_count_of(const struct report *report, enum verdict verdict);

/* Warns of inconclusive rows, with the report's advice, and fails for bad verdicts. */
void conclusion_draw(struct report *report, struct error *err);

#endif
