/* `compare --run`: runs both commands round after round, until every row is decided. */
#ifndef SRC_COMPARE_ROUNDS_H
#define SRC_COMPARE_ROUNDS_H

#include "src/compare/compare.h"
#include "src/report/archive.h"

/* Adds a report to each side in each round. `report` gets their verdicts, even after a failure. */
int rounds_run(const struct comparison *comparison, struct archive sides[static COMPARE_SIDES],
               struct report *report, struct error *err);

#endif
