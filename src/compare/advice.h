/* The command that would decide the inconclusive rows of a comparison. */
#ifndef SRC_COMPARE_ADVICE_H
#define SRC_COMPARE_ADVICE_H

#include "src/compare/compare.h"
#include "src/report/archive.h"

/* Sets the report's "advice", if a row is inconclusive. */
void advice_set(struct report *report, const struct comparison *comparison,
                const struct archive sides[static COMPARE_SIDES]);

#endif
