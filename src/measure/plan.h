/* What a run measures, and the limits that it must meet. Invalid text gives ERROR_USAGE. */
#ifndef SRC_MEASURE_PLAN_H
#define SRC_MEASURE_PLAN_H

#include "lib/coll/coll.h"
#include "lib/p2p/mode.h"
#include "src/base/json.h"
#include "src/cluster/session_options.h"
#include "src/report/report.h"

enum test {
    TEST_LAT,
    TEST_BW,
    TEST_BIBW,
    TEST_COUNT,
};

enum {
    DEFAULT_WINDOW = 32,
    PLAN_MAX_SIZES = 1024,
    PLAN_MAX_REPEATS = 1000,
    PLAN_MAX_LIMITS = 32,
    PLAN_MAX_LOADS = 32,
};

#define PLAN_MAX_ITERATIONS UINT64_C(1000000000000)

enum limit_kind {
    LIMIT_BANDWIDTH,
    LIMIT_P50,
    LIMIT_P99,
    LIMIT_STALL, /* see plan_stall_limit() */
};

struct limit {
    enum limit_kind kind;
    double bound;  /* nanoseconds, or bytes a second */
    uint64_t size; /* 0 until plan_finish(), when none was given */
    bool in_bits;  /* the user wrote the rate so */
};

struct limits {
    struct limit each[PLAN_MAX_LIMITS];
    size_t count;
};

/* An entry of --load. It has a share of the measured bandwidth, or a rate, or neither if idle. */
struct load {
    double share, bytes_per_s;
    char name[32]; /* as the user wrote it */
};

/* The option table writes into this, and the same struct goes to whatever measures. */
struct plan {
    const struct mode *modes[MODE_COUNT];
    enum test tests[TEST_COUNT];
    uint64_t sizes[PLAN_MAX_SIZES];   /* ascending */
    uint64_t batches[PLAN_MAX_SIZES]; /* the blocks in a request, ascending; see --batch */
    size_t mode_count, test_count, size_count, batch_count;
    uint64_t pool; /* or 0 */
    bool scatter, pool_given;
    struct limits limits;
    struct load loads[PLAN_MAX_LOADS]; /* if there are any, the first is idle */
    size_t load_count;
    double rate;         /* in bytes a second, of each thread and direction, or 0 */
    bool is_reversed;    /* the peer starts the operations */
    int64_t time;        /* for each row in each repeat */
    uint64_t iterations; /* in place of the time, when not 0 */
    int64_t duration;    /* of the whole run, in place of the time and the repeats, when not 0 */
    int64_t interval, max_stall; /* with a duration; the limit may be 0 */
    uint64_t warmup, repeats, window, pairs;
    uint64_t threads; /* of each runner; see plan_threads() */
    bool takes_all_modes, fixed_warmup, shows_progress;
    bool time_given, tests_given, sizes_given, repeats_given, window_given;

    /* No option sets these. */
    bool ends_only;           /* latency at the smallest size alone, and bandwidth at the largest */
    bool is_soak;             /* a share of the time goes to batches whose every byte is checked */
    bool shares_span;         /* see series_time_common_span() */
    int64_t least_stall;      /* the shortest pause that counts as a stall, where those are dated */
    uint64_t largest_passing; /* if not 0, only latency is measured, and only up to this size */
};

/* A plan that no options have made leaves them at 0. */
static inline uint64_t plan_threads(const struct plan *plan)
{
    return plan->threads > 0 ? plan->threads : 1;
}

/* Whether a load needs a pair of runners, which then follows those of the rows. */
static inline bool plan_has_load(const struct plan *plan)
{
    return plan->load_count > 1;
}

/* One thing that is measured. */
struct row {
    const struct mode *mode; /* NULL for a collective */
    enum coll_op op;
    enum test test; /* collectives, and requests of blocks, are timed as TEST_LAT is */
    uint64_t size;
    uint64_t blocks; /* if not 0, an operation is a request of this many, each of `size` */
    bool is_reversed;
    const struct load *load; /* one of the plan's, or NULL */

    /* The rest is for collectives. All groups of the split run at once. */
    enum coll_type type;
    enum coll_reduce reduce;
    struct split split;
    bool has_group; /* it is about one group, and not about the slowest in each operation */
    uint32_t group;
    uint32_t riders; /* so many of the next rows are of other groups, and share its batches */
    uint64_t calls;  /* that a job made, or 0 */
};

/* The lowest rank that the row is about. */
static inline uint32_t row_first_rank(const struct row *row)
{
    return row->has_group ? split_first(row->split, row->group) : 0;
}

static inline bool row_has_rank(const struct row *row, size_t rank)
{
    return !row->has_group ||
           split_place(row->split, (uint32_t)rank, TEAM_MAX_RANKS).first == row_first_rank(row);
}

/* The node that has the part of `side` in the row. It also gives the part of a node. */
static inline enum side row_side(const struct row *row, enum side side)
{
    return row->is_reversed ? side_other(side) : side;
}

static inline bool row_is_loaded(const struct row *row)
{
    return row->load != NULL && row->load->share + row->load->bytes_per_s > 0;
}

struct rows {
    struct row *each;
    size_t count;
};

/* An atomic has none. Its counter is checked instead, which covers every operation. */
static inline bool row_has_payload(const struct row *row)
{
    return row->mode == NULL || row->mode->chunk_ops != NULL;
}

static inline bool row_is_ping_pong(const struct row *row)
{
    return row->test == TEST_LAT && row->mode != NULL && row->mode->is_ping_pong &&
           row->blocks == 0;
}

/* Of one message, or of one whole request. */
static inline uint64_t row_bytes(const struct row *row)
{
    return row->blocks > 0 ? row->blocks * row->size : row->size;
}

/* The test, as reports name it. */
const char *row_test_name(const struct row *row);

/* Each replaces the plan's list. */
int plan_set_modes(struct plan *plan, const char *list, struct error *err);
int plan_set_tests(struct plan *plan, const char *list, struct error *err);
int plan_set_sizes(struct plan *plan, const char *list, struct error *err);
int plan_set_batches(struct plan *plan, const char *list, struct error *err);
int plan_set_loads(struct plan *plan, const char *list, struct error *err);

/* The size of message that makes a smooth stream of this many bytes a second. */
uint64_t plan_size_for_rate(double rate);

/* The time from one operation of a thread to the next under --rate or --load, or 0. */
double plan_gap_ns(const struct plan *plan, const struct row *row);

int plan_add_size(struct plan *plan, uint64_t size, struct error *err);

/* Takes BOUND or BOUND@SIZE. */
int plan_add_limit(struct plan *plan, enum limit_kind kind, const char *text, struct error *err);

/* The option that sets such a limit, without its dashes. */
const char *limit_option(enum limit_kind kind);

/* Unless the user chose sizes: latency at 8, and bandwidth at 1M. */
void plan_default_to_ends(struct plan *plan);

/* Where the user chose nothing: bandwidth at 1M, and latency at 8 only if a limit needs it. */
void plan_default_to_bandwidth(struct plan *plan);

/* Gives each limit its size, and refuses a limit that applies to no row. */
int plan_finish(struct plan *plan, struct error *err);

/* Takes out the modes that cannot work on the memory that was chosen, and checks the limits again.
 */
int plan_drop_host_modes(struct plan *plan, const struct session_options *options,
                         struct report *report, struct error *err);

/* The rows of the plan's modes, in the order in which they are measured. Free `each`. */
struct rows plan_rows(const struct plan *plan);

/* The sizes at which `mode` runs. */
uint64_t plan_size(const struct plan *plan, const struct mode *mode, size_t index);
bool plan_has_size(const struct plan *plan, const struct mode *mode, uint64_t size);

/* The bytes of the largest request of blocks, or 0. */
uint64_t plan_largest_request(const struct plan *plan);

/* --max-stall as a limit. It is about every row, and so is not among the plan's limits. */
struct limit plan_stall_limit(const struct plan *plan);

/* Whether each timed batch of the row has a whole window, however long that takes. */
bool plan_fills_window(const struct plan *plan, const struct row *row);

/* The test whose rows are checked against `limit`: lat, or bw, or bibw when bw is not run. */
enum test plan_limit_test(const struct plan *plan, const struct limit *limit);

/* Returns the time that --time adds up to, or 0. It warns if that may come as a surprise. */
int64_t plan_expect_time(const struct plan *plan, size_t rows, struct report *report);

/* Sets the "plan" of the report. */
void plan_report(const struct plan *plan, const struct session_options *options,
                 struct report *report);

const char *test_name(enum test test);

#endif
