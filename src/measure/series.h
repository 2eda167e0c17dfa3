/* The schedules that need to know when the operations of a batch completed. */
#ifndef SRC_MEASURE_SERIES_H
#define SRC_MEASURE_SERIES_H

#include "src/measure/driver.h"

/*
 * Measures the rows of a pair for `--duration`, each in one go, with its intervals and stalls. Each
 * row gets an equal share of the time. A row that a failure or a signal cuts short keeps what it
 * has. On a terminal, each interval and stall is printed when it is known.
 */
int series_run(struct sweep *sweep, struct error *err);

/*
 * A repeat_timer. It times the bandwidth of all sets over one span of time in which every one of
 * them was running. A link that runs on after the others have ended is faster then, so a sum of
 * whole runs could be more than the network carries. Each set needs a stall finder.
 */
int series_time_common_span(const struct sweep *sweep, struct error *err);

#endif
