/* One repeat of one row: warm up, time, verify. */
#ifndef SRC_MEASURE_MEASURE_H
#define SRC_MEASURE_MEASURE_H

#include "src/measure/row.h"

/* Needs an open round of the row's mode. Adds the repeat to the row. */
int measure_row(struct session *session, const struct plan *plan, struct row *row,
                struct error *err);

#endif
