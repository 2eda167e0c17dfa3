/* Measures the rows of a pair for `--duration`, each in one go, with its intervals and stalls. */
#ifndef SRC_MEASURE_SERIES_H
#define SRC_MEASURE_SERIES_H

#include "src/measure/driver.h"

/*
 * Each row gets an equal share of the time. A row that a failure or a signal cuts short keeps what
 * it has. On a terminal, each interval and stall is printed when it is known.
 */
int series_run(struct sweep *sweep, struct error *err);

#endif
