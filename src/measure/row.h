/* The raw counts of one mode, test and size, and the one place that derives figures from them. */
#ifndef SRC_MEASURE_ROW_H
#define SRC_MEASURE_ROW_H

#include "lib/histogram.h"
#include "lib/ucx/route.h"
#include "src/base/json.h"
#include "src/control/session.h"
#include "src/measure/plan.h"

/* One repeat. The arrays are indexed by the side that starts the operations. */
struct sample {
    uint64_t operations[SIDE_COUNT]; /* of all pairs together */
    double cpu_ns[SIDE_COUNT];       /* of one runner on that side, on average */
    int64_t total_ns; /* for both directions, so that their sum is never more than moved at once */
    int64_t one_core_ns; /* in which a pair's two runners were on the same CPU */
    struct histogram ticks;
};

struct row {
    const struct mode *mode;
    enum test test;
    uint64_t size;
    size_t repeat_count;
    struct repeat *repeats;
    struct sample *sum; /* of the repeats */
    cJSON *transports;
    enum bounce bounce;
};

/* Adds a repeat that has been verified. */
int row_add(struct row *row, const struct sample *sample, const cJSON *transports,
            struct error *err);

/* The row as a report has it. It must have a repeat. */
cJSON *row_describe(const struct row *row, const struct plan *plan, const struct session *session,
                    double ns_per_tick);

/* A row's "latency_us". */
cJSON *row_describe_latency(const struct histogram *histogram, double ns_per_unit);

void row_close(struct row *row);

#endif
