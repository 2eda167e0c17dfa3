#include "src/compare/slices.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "lib/clock.h"
#include "src/base/signals.h"
#include "src/compare/verdict.h"

/* Noise on a shared machine lasts tens of milliseconds or more, so two short slices share it. */
static const struct msg_slice short_slice = {1500 * NS_PER_US, .part_ns = 150 * NS_PER_US};
static const struct msg_slice trial_slice = {.ns = 12 * NS_PER_MS};
static const struct msg_slice long_slice = {.ns = 50 * NS_PER_MS};
static const struct msg_slice watch_slice = {25 * NS_PER_MS, .part_ns = 25 * NS_PER_MS};

/* A shaper's bucket fills in this pause, as it does between two rounds. */
#define TRIAL_PAUSE_NS (15 * NS_PER_MS)

/* In one repeat, each side measures a row for about this long. */
#define REPEAT_NS (25 * NS_PER_MS)

/* One side of a row is watched for stalls for at most this long, unless it seems to have some. */
#define LONGEST_WATCH_NS (2 * NS_PER_S)

/* Long slices are steady if their trials agree this well, as they do when a link is the limit. */
#define STEADY_SPREAD 0.02

/* How far short slices may be off from steady long ones, and from others, as logarithms. */
#define STEADY_TOLERANCE 0.01
#define NOISY_TOLERANCE 0.3

enum {
    TRIALS = 4,
    FEWEST_SHORT_PAIRS = 3,
    MOST_SHORT_PAIRS = 5,
    SLICES_ALONE = 3,
    WATCH_REPEATS = 8, /* so many make up the watch, which is then over at the first verdicts */
    /* How many rounds each command must have started, to clear a row and to blame the order. */
    ROUNDS_TO_CLEAR = 3,
    ROUNDS_FOR_ORDER = 6, /* with fewer, a machine that has two speeds may alternate by chance */
};

enum certainty {
    UNLIKELY,
    LIKELY,
    CERTAIN,
};

struct sliced_row {
    const char *id;
    const struct msg_slice *length;     /* short_slice or long_slice; NULL until it is known */
    double operation_ns[COMPARE_SIDES]; /* in the last slice, which saves warming up; or 0 */
    int64_t watch_ns;                   /* how long each side is to be measured in all */
    int64_t measured_ns;                /* how long the side with less has been */
    bool seems_to_stall;
    bool is_settled;
    bool is_in_doubt;   /* the other command may change it, so it is measured alone again */
    double speed_alone; /* in this round, or 0 */
    /* The index of these two is the side that started first. */
    struct reals shifts[COMPARE_SIDES]; /* its speed alone, divided by its speed in turns */
    struct reals speeds[COMPARE_SIDES]; /* the geometric mean of both sides in turns */
};

/* A row as one command has it. */
struct slice_side {
    struct command_run *run;
    struct sliced_row *row;
    size_t index; /* in the command's list */
};

/* A slice of each side, as the logarithms of their speeds. */
struct slice_pair {
    double logs[COMPARE_SIDES];
};

/* Adds the row if it is not there. The pointer is valid until the next call. */
static struct sliced_row *row_named(struct slices *slices, const char *id)
{
    const struct indexed_name known = name_index_get(&slices->ids, id);
    if (known.number == slices->count)
        *LIST_ADD(slices) = (struct sliced_row){.id = known.name, .is_in_doubt = true};
    return &slices->each[known.number];
}

static int begin_row(struct slice_side side, struct error *err)
{
    return COMMAND_ORDER(side.run, err, MSG_BEGIN_ROW,
                         .begin_row = {side.index, side.row->operation_ns[side.run->side]});
}

/* A speed of 0 drops the slices. */
static int end_row(struct slice_side side, double speed, struct error *err)
{
    return COMMAND_ORDER(side.run, err, MSG_END_ROW, .end_row = {speed, speed > 0});
}

static int take_slice(struct slice_side side, struct msg_slice length, struct msg_sliced *slice,
                      struct error *err)
{
    const struct message order = {MSG_SLICE, .slice = length};
    struct message reply;
    if (command_order(side.run, &order, &reply, err) != 0)
        return -1;
    *slice = reply.sliced;
    side.row->operation_ns[side.run->side] = slice->operation_ns;
    return 0;
}

/* Every slice follows one of the other side, so all of them find the caches equally cold. */
static int take_pair(const struct slice_side sides[static COMPARE_SIDES], struct msg_slice length,
                     struct msg_sliced slices[static COMPARE_SIDES], struct error *err)
{
    if (take_slice(sides[0], length, &slices[0], err) != 0)
        return -1;
    return take_slice(sides[1], length, &slices[1], err);
}

/* What short and long slices of one side have given so far, as logarithms. */
struct trials {
    double least_gain, least_loss; /* of a short slice beside the long one after it */
    double lowest, highest;        /* of the long slices */
};

/* A short slice may well be faster by the time that the long one lost to other processes. */
static void add_trial(struct trials *trials, struct msg_sliced brief, struct msg_sliced trial)
{
    const double gain = log(brief.speed / trial.speed);
    trials->least_gain = fmin(trials->least_gain, gain + log(fmin(trial.on_cpu, 1)));
    trials->least_loss = fmin(trials->least_loss, -gain);
    trials->lowest = fmin(trials->lowest, log(trial.speed));
    trials->highest = fmax(trials->highest, log(trial.speed));
}

static bool are_short_slices_off(const struct trials *trials)
{
    return fmax(trials->least_gain, trials->least_loss) >
           (trials->highest - trials->lowest < STEADY_SPREAD ? STEADY_TOLERANCE : NOISY_TOLERANCE);
}

/*
 * A short slice may fit in a shaper's bucket, or end before a pipeline is full. If it is off in the
 * same direction in every trial, the row gets long slices.
 */
static int choose_length(const struct slice_side sides[static COMPARE_SIDES], struct error *err)
{
    const struct trials none = {HUGE_VAL, HUGE_VAL, HUGE_VAL, -HUGE_VAL};
    struct trials trials[COMPARE_SIDES] = {none, none};
    struct msg_sliced shorts[COMPARE_SIDES];
    struct msg_sliced longs[COMPARE_SIDES];
    bool is_off = true;
    /* The first pair only finds the rate that lasts. */
    if (begin_row(sides[0], err) != 0 || begin_row(sides[1], err) != 0 ||
        take_pair(sides, (struct msg_slice){.ns = trial_slice.ns / 2}, longs, err) != 0)
        return -1;
    for (int trial = 0; trial < TRIALS && is_off; trial++) {
        if (signals_poll(NULL, 0, clock_ns() + TRIAL_PAUSE_NS, err) < 0 ||
            take_pair(sides, short_slice, shorts, err) != 0 ||
            take_pair(sides, trial_slice, longs, err) != 0)
            return -1;
        for (size_t side = 0; side < COMPARE_SIDES; side++)
            add_trial(&trials[side], shorts[side], longs[side]);
        is_off = are_short_slices_off(&trials[0]) || are_short_slices_off(&trials[1]);
    }
    sides[0].row->length = is_off ? &long_slice : &short_slice;
    return end_row(sides[0], 0, err) != 0 ? -1 : end_row(sides[1], 0, err);
}

static int by_ratio(const void *left, const void *right)
{
    const double *a = ((const struct slice_pair *)left)->logs;
    const double *b = ((const struct slice_pair *)right)->logs;
    return stats_order(a[1] - a[0], b[1] - b[0]);
}

/* Takes the middle half of the pairs by their ratio. In the others, noise hit one side alone. */
static void summarise(struct slice_pair *pairs, size_t count, double speeds[static COMPARE_SIDES])
{
    const size_t dropped = (count + 1) / 4;
    qsort(pairs, count, sizeof(*pairs), by_ratio);
    for (size_t side = 0; side < COMPARE_SIDES; side++) {
        double sum = 0;
        for (size_t i = dropped; i < count - dropped; i++)
            sum += pairs[i].logs[side];
        speeds[side] = exp(sum / (double)(count - 2 * dropped));
    }
}

static bool is_enough(const struct sliced_row *row, size_t pairs, uint64_t spent_ns)
{
    return row->length == &long_slice || pairs >= MOST_SHORT_PAIRS ||
           (pairs >= FEWEST_SHORT_PAIRS && spent_ns >= REPEAT_NS);
}

/* Takes pairs of slices until they make a repeat, and gives the speed of each side. */
static int take_repeat(const struct slice_side sides[static COMPARE_SIDES],
                       double speeds[static COMPARE_SIDES], struct error *err)
{
    struct sliced_row *row = sides[0].row;
    struct slice_pair *pairs = NULL;
    size_t count = 0;
    uint64_t spent_ns = 0;
    for (bool wants_more = true; wants_more;) {
        struct msg_sliced slices[COMPARE_SIDES];
        if (take_pair(sides, *row->length, slices, err) != 0) {
            free(pairs);
            return -1;
        }
        pairs = array_grow(pairs, count, sizeof(*pairs));
        pairs[count++] = (struct slice_pair){{log(slices[0].speed), log(slices[1].speed)}};
        spent_ns += (slices[0].ns + slices[1].ns) / 2;
        row->measured_ns += (int64_t)MIN(slices[0].ns, slices[1].ns);
        wants_more =
            slices[0].wants_more || slices[1].wants_more || !is_enough(row, count, spent_ns);
    }
    summarise(pairs, count, speeds);
    free(pairs);
    return 0;
}

/*
 * The slices of a repeat are too short to meet a rare stall, so longer ones follow them. These
 * count in the row's totals and in its tail, but not in its typical speed.
 */
static int watch(const struct slice_side sides[static COMPARE_SIDES], struct error *err)
{
    struct sliced_row *row = sides[0].row;
    const struct msg_slice length = row->length == &long_slice ? long_slice : watch_slice;
    if (row->measured_ns >= row->watch_ns && !row->seems_to_stall)
        return 0;
    for (const int64_t end = row->measured_ns + row->watch_ns / WATCH_REPEATS;
         row->measured_ns < end;) {
        struct msg_sliced slices[COMPARE_SIDES];
        if (take_pair(sides, length, slices, err) != 0)
            return -1;
        row->measured_ns += (int64_t)MAX(length.ns, MIN(slices[0].ns, slices[1].ns));
    }
    return 0;
}

/* Adds a repeat to the row of each side. The side that has started first comes first. */
static int measure_in_turns(const struct slice_side sides[static COMPARE_SIDES], struct error *err)
{
    struct sliced_row *row = sides[0].row;
    const enum compare_side first = sides[0].run->side;
    double speeds[COMPARE_SIDES];
    if (row->length == NULL && choose_length(sides, err) != 0)
        return -1;
    if (begin_row(sides[0], err) != 0 || begin_row(sides[1], err) != 0 ||
        take_repeat(sides, speeds, err) != 0 || watch(sides, err) != 0 ||
        end_row(sides[0], speeds[0], err) != 0 || end_row(sides[1], speeds[1], err) != 0)
        return -1;
    *LIST_ADD(&row->speeds[first]) = sqrt(speeds[0] * speeds[1]);
    if (row->speed_alone > 0)
        *LIST_ADD(&row->shifts[first]) = row->speed_alone / speeds[0];
    row->speed_alone = 0;
    return 0;
}

/* Measures one side by itself. That gives a repeat if it `is_kept`, and else the speed alone. */
static int measure_one_side(struct slice_side side, bool is_kept, struct error *err)
{
    const bool is_short = side.row->length == &short_slice;
    const size_t count = is_short ? SLICES_ALONE : 1;
    double speeds[SLICES_ALONE];
    if (begin_row(side, err) != 0)
        return -1;
    for (size_t i = 0; i < count; i++) {
        struct msg_sliced slice;
        if (take_slice(side, is_short ? short_slice : long_slice, &slice, err) != 0)
            return -1;
        speeds[i] = slice.speed;
    }
    const double speed = verdict_median(&(const struct series){speeds, count, .runs = 1});
    if (!is_kept)
        side.row->speed_alone = speed;
    return end_row(side, is_kept ? speed : 0, err);
}

/* The runners are stopped afterwards, so that both commands begin their turns with new ones. */
int slices_measure_alone(struct slices *slices, struct command_run *first, struct error *err)
{
    for (size_t i = 0; i < first->ids.count; i++) {
        struct sliced_row *row = row_named(slices, first->ids.each[i]);
        if (row->is_settled || !row->is_in_doubt || row->length == NULL)
            continue;
        if (measure_one_side((struct slice_side){first, row, i}, false, err) != 0)
            return -1;
    }
    return COMMAND_ORDER(first, err, MSG_END_REPEAT);
}

/* Returns the count of the command's rows if it lacks this one. */
static size_t index_of(const struct command_run *run, const char *id)
{
    size_t index = 0;
    while (index < run->ids.count && strcmp(run->ids.each[index], id) != 0)
        index++;
    return index;
}

/* Measures the rows of one command. Those that both have are done with the first one. */
static int measure_rows(struct slices *slices, struct command_run *run, struct command_run *other,
                        bool is_first, struct error *err)
{
    for (size_t i = 0; i < run->ids.count; i++) {
        struct sliced_row *row = row_named(slices, run->ids.each[i]);
        const struct slice_side sides[COMPARE_SIDES] = {{run, row, i},
                                                        {other, row, index_of(other, row->id)}};
        const bool is_common = sides[1].index < other->ids.count;
        if (row->is_settled || (is_common && !is_first))
            continue;
        const size_t rows = MAX(slices->count, run->ids.count);
        row->watch_ns = MIN(slices->watch_ns / (int64_t)(COMPARE_SIDES * rows), LONGEST_WATCH_NS);
        const int result =
            is_common ? measure_in_turns(sides, err) : measure_one_side(sides[0], true, err);
        if (result != 0)
            return -1;
        slices->has_measured = true;
    }
    return 0;
}

int slices_measure_repeat(struct slices *slices, struct command_run *first,
                          struct command_run *second, struct error *err)
{
    bool have_common_row = false;
    FOR_EACH (id, &first->ids)
        have_common_row = have_common_row || texts_have(&second->ids, *id);
    if (!have_common_row)
        return command_obstruct(second, "has no row in common with the other");
    if (measure_rows(slices, first, second, true, err) != 0 ||
        measure_rows(slices, second, first, false, err) != 0 ||
        COMMAND_ORDER(first, err, MSG_END_REPEAT) != 0)
        return -1;
    return COMMAND_ORDER(second, err, MSG_END_REPEAT);
}

static size_t fewer_of(const struct reals lists[static COMPARE_SIDES])
{
    return MIN(lists[BASE].count, lists[NEW].count);
}

/*
 * Tests both directions. The test for "regressed" is corrected for the number of rows, so it counts
 * as certain. The test for "improved" is not, so it counts only as likely.
 */
static enum certainty how_surely_differ(const struct reals lists[static COMPARE_SIDES],
                                        const struct criteria *criteria)
{
    const struct series sides[COMPARE_SIDES] = {{lists[BASE].each, lists[BASE].count, .runs = 1},
                                                {lists[NEW].each, lists[NEW].count, .runs = 1}};
    const enum verdict up = verdict_judge(sides, METRIC_LATENCY, criteria).verdict;
    const enum verdict down = verdict_judge(sides, METRIC_BANDWIDTH, criteria).verdict;
    if (up == VERDICT_REGRESSED || down == VERDICT_REGRESSED)
        return CERTAIN;
    return up == VERDICT_IMPROVED || down == VERDICT_IMPROVED ? LIKELY : UNLIKELY;
}

/* A shift that both sides have alike does no harm, so the two sides' shifts are compared. */
const char *slices_find_disturbed(struct slices *slices, double threshold)
{
    const struct criteria criteria = {threshold, 2 * slices->count, .looks = 1};
    FOR_EACH_MUTABLE (row, slices) {
        if (!row->is_in_doubt || fewer_of(row->shifts) < 2)
            continue;
        const enum certainty by_shift = how_surely_differ(row->shifts, &criteria);
        const bool by_order = how_surely_differ(row->speeds, &criteria) == CERTAIN;
        if (by_shift == CERTAIN || (by_order && fewer_of(row->speeds) >= ROUNDS_FOR_ORDER))
            return row->id;
        row->is_in_doubt =
            by_shift == LIKELY || by_order || fewer_of(row->shifts) < ROUNDS_TO_CLEAR;
    }
    return NULL;
}

bool slices_settle_row(struct slices *slices, const char *id, enum row_need need)
{
    struct sliced_row *row = row_named(slices, id);
    row->seems_to_stall = need == NEED_TIME;
    row->is_in_doubt &= need != NEED_IGNORED;
    row->is_settled = need <= NEED_NOTHING && !(row->is_in_doubt && row->shifts[BASE].count > 0);
    return row->is_settled;
}

void slices_change_commands(struct slices *slices)
{
    FOR_EACH_MUTABLE (row, slices) {
        row->operation_ns[BASE] = row->operation_ns[NEW] = 0;
        row->is_in_doubt = false;
    }
}

void slices_close(struct slices *slices)
{
    FOR_EACH (row, slices) {
        for (enum compare_side side = BASE; side < COMPARE_SIDES; side++) {
            free(row->shifts[side].each);
            free(row->speeds[side].each);
        }
    }
    free(slices->each);
    name_index_close(&slices->ids);
    *slices = (struct slices){0};
}
