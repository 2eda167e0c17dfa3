/*
 * Times the bandwidth of all sets over one span of time in which every one of them was running. A
 * link that runs on after the others have ended is faster then, so a sum of whole runs could be
 * more than the network carries.
 */
#ifndef SRC_MEASURE_COMMON_SPAN_H
#define SRC_MEASURE_COMMON_SPAN_H

#include "src/measure/driver.h"

/* For a sweep's `measure_row`. The mode must be of messages, and each set needs a stall finder. */
int common_span_measure(struct sweep *sweep, size_t index, struct error *err);

#endif
