/*
 * A brief probe of this machine's own speed. On a shared machine it changes from run to run, and
 * `compare` must not take that for a regression.
 */
#ifndef SRC_MEASURE_MACHINE_H
#define SRC_MEASURE_MACHINE_H

#include "src/report/result.h"

struct machine_speed {
    double cache_line_ns; /* to pass one from a CPU to another; 0 if no second CPU answered */
    double copy_bytes_per_s;
    double system_call_ns;
};

/* Takes well under a millisecond on an idle machine, and a few on a busy one. */
struct machine_speed machine_probe(void);

/* Sets a repeat's "machine", unless it was not probed. */
void machine_describe(struct machine_speed speed, struct result_repeat *repeat);

#endif
