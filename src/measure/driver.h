/*
 * Measures rows on every live set of a coordinator at once, for bench, coll, mesh and info.
 *
 * Runners work in batches of a count that all of them know, so the timed loops read no deadline.
 * sweep_run_batch() runs one, and gives a sample for each set. Every schedule is a loop over it:
 * the repeats here, and those of series.h, turns.h and mtu.h. The samples of a row add up in a
 * tally.
 */
#ifndef SRC_MEASURE_DRIVER_H
#define SRC_MEASURE_DRIVER_H

#include "src/cluster/coordinator.h"
#include "src/measure/checks.h"
#include "src/measure/tally.h"

/* A soak is timed for this many times as long as it checks every byte. */
#define SOAK_TIMED_PER_CHECKED 3

struct sweep;

/* How a batch is run. All zero is a batch that warms up. */
struct batch_options {
    bool is_timed;    /* it adds to the sample of each set */
    bool checks;      /* the data of its last message is checked */
    bool checks_all;  /* in place of being timed, it has every message checked */
    uint64_t parts;   /* if not 0, a bandwidth batch has about this many marks */
    int64_t patience; /* if not 0, a set that takes longer fails with CAUSE_OVERDUE */
};

/* One set's work on the current row. The arrays are indexed by the side that starts operations. */
struct timing {
    const struct sweep *sweep;
    const struct node_set *set;
    const struct row *row;
    struct tally *tally;        /* NULL unless the row is one of the sweep's */
    bool is_due;                /* it takes part in the next batch */
    uint64_t count[SIDE_COUNT]; /* of the batch that is due, or else of the last one */
    int64_t ns[SIDE_COUNT];     /* that the last batch took */
    uint64_t batches;           /* since it began, or began again */
    uint64_t timed[SIDE_COUNT]; /* the operations of the timed ones among those batches */
    int64_t ended_at;           /* when the replies to that batch had come */
    int64_t elapsed;            /* in the timed batches since timing_reset_sample() */
    struct sample sample;       /* of the same batches */
    struct checked_batches {
        uint64_t count;      /* each way, of the one that is due, or else of the last one */
        int64_t ns, elapsed; /* that the last one took, and all of them */
    } checked;               /* the batches with `checks_all` */
};

/* The orders that measure modes, or those that measure collectives. */
struct workload {
    /* Opens and connects newly started runners, for all rows of the mode of `open_row`. */
    int (*open)(const struct sweep *sweep, struct error *err);
    struct message (*begin_row)(const struct sweep *sweep, const struct row *row, uint64_t seed);
    /* Completes a node's order to run, which has the count of the local side. */
    void (*finish_run)(const struct timing *timing, const struct batch_options *batch,
                       const struct node *node, struct msg_run *run);
    /* Reads the replies: sets `ns`, and fills `sample`, which is NULL for an untimed batch. */
    int (*read_batch)(struct timing *timing, struct sample *sample, struct error *err);
    /* Whether a limit of the plan is about the row. */
    bool (*is_limited)(const struct sweep *sweep, const struct row *row, const struct limit *limit);
    /* Sets the id and the parameters of a result. */
    void (*identify)(const struct sweep *sweep, const struct node_set *set, const struct row *row,
                     struct result *result);
};

/* Set the members up to the rows, which it then owns. */
struct sweep {
    struct coordinator *coordinator;
    const struct workload *workload;
    const void *context; /* of the workload */
    const struct plan *plan;
    uint64_t largest_batch;
    struct rows rows;        /* all of one mode must follow each other */
    struct tally *tallies;   /* those of the first set, then of the second, and so on */
    struct timing *timings;  /* by set */
    struct timing *riders;   /* of the current row; a workload that has any allocates them */
    bool has_helper_threads; /* which a runner that had one CPU would starve */
    /* The row for whose mode the runners were started, or NULL if there are no runners. */
    const struct row *open_row;
    const struct row *row; /* that has begun last */
    struct row contiguous; /* see sweep_time_contiguous() */
    /* From each side: the bandwidth of which a load takes its share, or 0 until that is needed. */
    double full_bandwidth[SIDE_COUNT];
    uint64_t repeat;
    bool counts_repeats;       /* a failure then says in which of the plan's it came */
    struct time_origin origin; /* of the timelines */
};

static inline struct timing *sweep_timing(const struct sweep *sweep, const struct node_set *set)
{
    return &sweep->timings[set - sweep->coordinator->sets];
}

/* Where a failure of this set goes. */
static inline struct error *failure_of(const struct node_set *set, struct error *err)
{
    return set->failure != NULL ? set->failure : err;
}

/* The part of an order that has the user's parameters. */
static inline struct msg_params params_order(const struct ucx_params *from)
{
    return (struct msg_params){UCX_PARAMS(UCX_PARAM_COPY)};
}

static inline struct ucx_params params_read(const struct msg_params *from)
{
    return (struct ucx_params){UCX_PARAMS(UCX_PARAM_COPY)};
}

/* From the first start to the last end of the node's runners in the last batch. It is at least 1.
 */
int64_t node_batch_ns(const struct node *node);

/* Stops any runners that there are, and starts and connects new ones for the row's mode. */
int sweep_start_runners(struct sweep *sweep, const struct row *row, struct error *err);
int sweep_stop_runners(struct sweep *sweep, struct error *err);
bool sweep_has_runners_for(const struct sweep *sweep, const struct row *row);

/* Begins one of the sweep's rows, and starts runners if there are none for it. */
int sweep_begin_row(struct sweep *sweep, size_t index, struct error *err);

/* Begins any row on the runners that there are. It is not reported, and must outlast its use. */
int sweep_begin_probe(struct sweep *sweep, const struct row *row, struct error *err);

/* These make a batch due: of `count` operations, or of as many as should last `ns`. */
void timing_set_count(struct timing *timing, uint64_t count);
void timing_aim(struct timing *timing, int64_t ns);

/* The same for a batch with `checks_all`. Checking inside a timed batch would lower its speed. */
void timing_aim_checked(struct timing *timing, int64_t ns);

/* The bounds for the length of a batch whose length the user has not chosen. */
int64_t timing_shortest_batch(const struct timing *timing);
int64_t timing_longest_batch(const struct timing *timing);

/* The time of one operation of one thread in the last batch, or 0 if there has been none. */
int64_t timing_operation_ns(const struct timing *timing);

/*
 * Raises the plan's shortest stall to what a round trip or a large message may take, since some
 * transports show no progress within one. It goes by the set's last batch.
 */
int64_t timing_least_stall(const struct timing *timing);

void timing_reset_sample(struct timing *timing);

/*
 * Starts the batches that are due, all together, and waits for them. A link that fails drops out,
 * and the others go on. It fails only if the command must end.
 */
int sweep_run_batch(const struct sweep *sweep, struct batch_options batch, struct error *err);

/* Runs `count` operations on each set, whatever time they take. */
int sweep_run_count(const struct sweep *sweep, uint64_t count, struct batch_options batch,
                    struct error *err);

/* Runs timed batches until each set has had `ns` of them since timing_reset_sample(). */
int sweep_run_for(const struct sweep *sweep, int64_t ns, struct error *err);

/* Finds the rates of a row that is to be timed for `row_time`, unless the plan has a count. */
int sweep_warm_up(const struct sweep *sweep, int64_t row_time, struct error *err);

/* Checks the data, and notes the route that it took. */
int sweep_verify(const struct sweep *sweep, struct error *err);

/* Adds a repeat of the current row, which has been verified. */
void timing_add_repeat(const struct timing *timing, const struct sample *sample);

/* Times one repeat of the row that has begun, and leaves it in each set's sample. */
typedef int repeat_timer(const struct sweep *sweep, struct error *err);

/* The usual one, which times it for the plan's time or iterations. */
int sweep_time_repeat(const struct sweep *sweep, struct error *err);

/*
 * After a row of several blocks has been verified, times the same bytes in one piece, on the same
 * runners. The row must then begin again before it is used.
 */
int sweep_time_contiguous(struct sweep *sweep, repeat_timer *time_repeat, struct error *err);

/* Measures every repeat of every row. Whatever happens, a row keeps its verified repeats. */
int sweep_run_repeats(struct sweep *sweep, repeat_timer *time_repeat, struct error *err);

/* Lists the rows and their limits. With `measured_only`, it leaves out rows without a repeat. */
void sweep_list_checks(const struct sweep *sweep, bool measured_only, struct checks *checks);

/* Adds the set's rows to its report. Returns the number in which runners mostly shared a CPU. */
size_t sweep_report(const struct sweep *sweep, const struct node_set *set);

void sweep_close(struct sweep *sweep);

#endif
