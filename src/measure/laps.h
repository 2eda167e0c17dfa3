/* One repeat of one collective at one size: warm-up, timed batches, and the check. */
#ifndef SRC_MEASURE_LAPS_H
#define SRC_MEASURE_LAPS_H

#include <stdio.h>

#include "src/measure/tally.h"

struct laps {
    const struct collective_options *options;
    struct group *group;
    FILE *trace;        /* or NULL */
    int64_t trace_from; /* on the system's clock */
    uint64_t repeat;
    bool were_crowded; /* two ranks took turns on a CPU in a timed batch */
};

int laps_measure(struct laps *laps, struct tally *tally, struct error *err);

#endif
