/*
 * When the operations of a pair's last batch completed, on the coordinator's clock. The batch must
 * have been watched, which gives the offsets of the nodes' clocks.
 */
#ifndef SRC_MEASURE_BATCH_PROGRESS_H
#define SRC_MEASURE_BATCH_PROGRESS_H

#include "src/measure/driver.h"

/* A bandwidth batch should have about this many marks, which is its resolution here. */
enum {
    BATCH_PROGRESS_PARTS = 48
};

/* From the start of its first runner to the end of its last. */
struct span batch_progress_span(const struct timing *timing);

/*
 * How many operations of all runners and both directions were done at `time`. It assumes a
 * constant rate between two marks, and no progress during the set's stalls.
 */
double batch_progress_at(const struct timing *timing, int64_t time);

#endif
