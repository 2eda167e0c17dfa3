/* What the driver can measure. */
#ifndef SRC_MEASURE_WORKLOADS_H
#define SRC_MEASURE_WORKLOADS_H

#include <stdio.h>

#include "src/measure/collective.h"
#include "src/measure/driver.h"

/* Modes, on sets that are pairs. It has no context. */
extern const struct workload p2p_workload;

/* Collectives, on a group. Its context is a struct coll_context. */
extern const struct workload coll_workload;

struct coll_context {
    const struct collective_options *options;
    FILE *trace;        /* or NULL */
    int64_t trace_from; /* on the system's clock */
};

#endif
