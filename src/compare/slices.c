#include "src/compare/slices.h"

#include <math.h>
#include <stdlib.h>

#include "lib/clock.h"
#include "src/base/signals.h"
#include "src/compare/verdict.h"

/* Noise on a shared machine lasts tens of milliseconds or more, so two short slices share it. */
static const struct msg_slice short_slice = {1500 * NS_PER_US, .part_ns = 150 * NS_PER_US};
static const struct msg_slice trial_slice = {.ns = 12 * NS_PER_MS};
static const struct msg_slice long_slice = {.ns = 50 * NS_PER_MS};

/* A shaper's bucket fills in this pause, as it does between two rounds. */
#define TRIAL_PAUSE_NS (15 * NS_PER_MS)

/* In one repeat, each side measures a row for about this long. */
#define REPEAT_NS (25 * NS_PER_MS)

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
};

/* A slice of each side, as the logarithms of their speeds. */
struct slice_pair {
    double logs[COMPARE_SIDES];
};

static int begin_row(struct slice_side side, struct error *err)
{
    return SLICED_ORDER(side.command, err, MSG_BEGIN_ROW,
                        .begin_row = {side.index, *side.operation_ns});
}

/* A speed of 0 drops the slices. */
static int end_row(struct slice_side side, double speed, struct error *err)
{
    return SLICED_ORDER(side.command, err, MSG_END_ROW, .end_row = {speed, speed > 0});
}

static int take_slice(struct slice_side side, struct msg_slice length, struct msg_sliced *slice,
                      struct error *err)
{
    struct message reply;
    if (sliced_order(side.command, &(const struct message){MSG_SLICE, .slice = length}, &reply,
                     err) != 0)
        return -1;
    *slice = reply.sliced;
    *side.operation_ns = slice->operation_ns;
    return 0;
}

/* Every slice follows one of the other side, so all of them find the caches equally cold. */
static int take_pair(const struct slice_side sides[static COMPARE_SIDES], struct msg_slice length,
                     struct msg_sliced slices[static COMPARE_SIDES], struct error *err)
{
    return take_slice(sides[0], length, &slices[0], err) != 0
               ? -1
               : take_slice(sides[1], length, &slices[1], err);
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
static int choose_length(const struct slice_side sides[static COMPARE_SIDES],
                         enum slice_length *length, struct error *err)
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
    *length = is_off ? SLICE_LONG : SLICE_SHORT;
    return end_row(sides[0], 0, err) != 0 ? -1 : end_row(sides[1], 0, err);
}

static int by_ratio(const void *left, const void *right)
{
    const double *a = ((const struct slice_pair *)left)->logs;
    const double *b = ((const struct slice_pair *)right)->logs;
    return (a[1] - a[0] > b[1] - b[0]) - (a[1] - a[0] < b[1] - b[0]);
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

static bool is_enough(enum slice_length length, size_t pairs, uint64_t spent_ns)
{
    return length == SLICE_LONG || pairs >= MOST_SHORT_PAIRS ||
           (pairs >= FEWEST_SHORT_PAIRS && spent_ns >= REPEAT_NS);
}

int slices_alternate(const struct slice_side sides[static COMPARE_SIDES], enum slice_length *length,
                     double speeds[static COMPARE_SIDES], struct error *err)
{
    struct slice_pair *pairs = NULL;
    size_t count = 0;
    uint64_t spent_ns = 0;
    if ((*length == SLICE_UNKNOWN && choose_length(sides, length, err) != 0) ||
        begin_row(sides[0], err) != 0 || begin_row(sides[1], err) != 0)
        return -1;
    for (bool wants_more = true; wants_more;) {
        struct msg_sliced slices[COMPARE_SIDES];
        if (take_pair(sides, *length == SLICE_SHORT ? short_slice : long_slice, slices, err) != 0) {
            free(pairs);
            return -1;
        }
        pairs = array_grow(pairs, count, sizeof(*pairs));
        pairs[count++] = (struct slice_pair){{log(slices[0].speed), log(slices[1].speed)}};
        spent_ns += (slices[0].ns + slices[1].ns) / 2;
        wants_more =
            slices[0].wants_more || slices[1].wants_more || !is_enough(*length, count, spent_ns);
    }
    summarise(pairs, count, speeds);
    free(pairs);
    return end_row(sides[0], speeds[0], err) != 0 ? -1 : end_row(sides[1], speeds[1], err);
}

int slices_alone(struct slice_side side, enum slice_length length, bool is_kept, double *speed,
                 struct error *err)
{
    const size_t count = length == SLICE_SHORT ? SLICES_ALONE : 1;
    double speeds[SLICES_ALONE];
    if (begin_row(side, err) != 0)
        return -1;
    for (size_t i = 0; i < count; i++) {
        struct msg_sliced slice;
        if (take_slice(side, length == SLICE_SHORT ? short_slice : long_slice, &slice, err) != 0)
            return -1;
        speeds[i] = slice.speed;
    }
    *speed = verdict_median(&(const struct series){speeds, count, 1});
    return end_row(side, is_kept ? *speed : 0, err);
}
