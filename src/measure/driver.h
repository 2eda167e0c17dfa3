/*
 * Measures rows on every live set of a coordinator at once: it warms up, times and verifies each.
 * A workload supplies the orders, for modes or for collectives.
 */
#ifndef SRC_MEASURE_DRIVER_H
#define SRC_MEASURE_DRIVER_H

#include "src/control/order.h"
#include "src/measure/row.h"

struct sweep;

/* One set's repeat of one row. The arrays are indexed by the side that starts the operations. */
struct timing {
    const struct sweep *sweep;
    const struct node_set *set;
    struct row *row;
    bool is_timed;              /* else it is warming up */
    bool is_running;            /* it has a batch now */
    uint64_t batches, done;     /* in this phase; `done` is the sum of the counts */
    int64_t elapsed;            /* in this phase */
    uint64_t count[SIDE_COUNT]; /* of the current batch */
    int64_t ns[SIDE_COUNT];     /* that the last batch took */
    struct sample sample;
};

struct workload {
    enum msg_type run, verify, drain;
    /* Opens and connects the runners, which have just been started, for this row and those like it.
     */
    int (*open)(const struct sweep *sweep, const struct row *row, struct error *err);
    struct message (*begin_row)(const struct sweep *sweep, const struct row *row, uint64_t seed);
    /* `leave_cpu` is negative unless the runner shares that CPU with another. */
    cJSON *(*make_run)(const struct timing *timing, const struct node *node, double leave_cpu);
    /* Reads the replies: sets `ns`, and adds a timed batch to the sample. */
    int (*read_batch)(struct timing *timing, struct error *err);
    /* Returns a new row of the report, which says what it is of and has no figures yet. */
    cJSON *(*identify)(const struct sweep *sweep, const struct node_set *set,
                       const struct row *row);
};

struct sweep {
    struct coordinator *coordinator;
    const struct workload *workload;
    const void *context; /* of the workload */
    const struct plan *plan;
    uint64_t largest_batch; /* 0 if nothing is to be timed */
    bool shows_progress;
    uint64_t repeat;
    size_t row_count;
    struct row *rows; /* those of the first set, then of the second, and so on */
};

/* The rows of a mode must be added together. */
void sweep_add_row(struct sweep *sweep, struct row row);

/* Whatever happens, a row keeps the repeats that have been verified. */
int sweep_run(struct sweep *sweep, struct error *err);

/* Adds those rows to the set's report. Returns in how many two runners mostly shared a CPU. */
int sweep_report(const struct sweep *sweep, const struct node_set *set);

void sweep_close(struct sweep *sweep);

#endif
