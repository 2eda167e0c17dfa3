/*
 * Measures rows on every live set of a coordinator at once: it warms up, times and verifies each.
 * A workload supplies the orders, for modes or for collectives.
 */
#ifndef SRC_MEASURE_DRIVER_H
#define SRC_MEASURE_DRIVER_H

#include "src/cluster/order.h"
#include "src/measure/row.h"

struct sweep;

/* A run of batches, and when it ends. */
struct phase {
    enum {
        PHASE_WARM_UP, /* batches grow until one lasts `time` */
        PHASE_RESUME,  /* batches of `time` at the known rate warm up for half as long */
        PHASE_TIMED,   /* for `time` */
        PHASE_SLICE,   /* one timed batch of `time` at the known rate */
        PHASE_BATCH,   /* the same, but its data is checked, and a pause in it counts */
    } kind;
    int64_t time;
    int64_t part_time; /* if not 0, a bandwidth batch has marks about this far apart */
    bool is_counted;   /* it runs `count` operations, whatever time they take */
    uint64_t count;
};

/* One set's repeat of one row. The arrays are indexed by the side that starts the operations. */
struct timing {
    const struct sweep *sweep;
    const struct node_set *set;
    struct row *row;
    const struct phase *phase;
    bool is_timed;              /* else it is warming up */
    bool is_running;            /* it has a batch now */
    uint64_t batches, done;     /* in this phase; `done` is the sum of the counts */
    int64_t elapsed;            /* in this phase */
    int64_t ended_at;           /* when the replies to its last batch had come */
    uint64_t count[SIDE_COUNT]; /* of the current batch */
    int64_t ns[SIDE_COUNT];     /* that the last batch took */
    /* What a slice would have taken, had nothing interrupted it. The workload sets it. */
    int64_t typical_ns[SIDE_COUNT];
    struct sample sample;
};

struct workload {
    enum msg_type run, verify, drain;
    /* Opens and connects newly started runners, for all rows of this row's mode. */
    int (*open)(const struct sweep *sweep, const struct row *row, struct error *err);
    struct message (*begin_row)(const struct sweep *sweep, const struct row *row, uint64_t seed);
    /* `leave_cpu` is negative unless the runner shares that CPU with another. */
    cJSON *(*make_run)(const struct timing *timing, const struct node *node, double leave_cpu);
    /* Reads the replies: sets `ns`, and adds a timed batch to the sample. */
    int (*read_batch)(struct timing *timing, struct error *err);
    /* Returns a new row of the report, with its id and parameters but no figures. */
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
    bool probes_machine;   /* after each repeat; only for a single set */
    bool is_sliced;        /* `compare` chooses the rows and the number of repeats */
    bool runners_own_cpus; /* in slices: no two of them share one */
    /* If not NULL, it replaces the usual timing, verifying and adding of a row. */
    int (*measure_row)(struct sweep *sweep, size_t index, struct error *err);
    /* If not NULL, it is called once, when the first runners are connected. */
    int (*on_connected)(struct sweep *sweep, struct error *err);
    int64_t least_stall;       /* that is wanted, for the sets that have a stall finder */
    struct time_origin origin; /* of the rows' timelines */
    uint64_t repeat;
    size_t row_count;
    struct row *rows;       /* those of the first set, then of the second, and so on */
    struct timing *timings; /* of the current row, by set */
    /* The row for whose mode the runners were started, or NULL if there are no runners. */
    const struct row *open_row;
};

static inline struct timing *sweep_timing(const struct sweep *sweep, const struct node_set *set)
{
    return &sweep->timings[set - sweep->coordinator->sets];
}

/* All rows of a mode must be added one after another. */
void sweep_add_row(struct sweep *sweep, struct row row);

/* Measures every repeat of every row. Whatever happens, a row keeps its verified repeats. */
int sweep_run(struct sweep *sweep, struct error *err);

/*
 * The steps of sweep_run(), for other schedules. To begin a row starts fresh runners if there are
 * none for its mode. Timed phases add to each set's sample.
 */
int sweep_start_runners(struct sweep *sweep, const struct row *row, struct error *err);
int sweep_begin_row(struct sweep *sweep, size_t index, struct error *err);
int sweep_warm_up(const struct sweep *sweep, int64_t row_time, struct error *err);
int sweep_run_phase(const struct sweep *sweep, const struct phase *phase, struct error *err);
int sweep_verify(const struct sweep *sweep, struct error *err);
int sweep_finish_row(const struct sweep *sweep, struct error *err); /* verifies and adds it */
int sweep_stop_runners(struct sweep *sweep, struct error *err);

/*
 * Raises the length of the shortest stall to what a round trip or a large message may take, since
 * some transports show no progress within one. It goes by the set's last batch.
 */
int64_t sweep_least_stall(const struct timing *timing, int64_t wanted);

/* Adds the set's rows to its report. Returns the number in which runners mostly shared a CPU. */
int sweep_report(const struct sweep *sweep, const struct node_set *set);

void sweep_close(struct sweep *sweep);

#endif
