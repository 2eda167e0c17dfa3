#include "src/measure/series.h"

#include <math.h>
#include <sys/param.h>

#include "lib/clock.h"
#include "src/base/signals.h"
#include "src/base/units.h"
#include "src/measure/load.h"

/* A signal loses the batch that is running, and the link rests between two batches. */
#define BANDWIDTH_BATCH_NS (250 * NS_PER_MS)
/* The latencies of a batch all go to the interval in which it ends. */
#define LATENCY_BATCH_NS (100 * NS_PER_MS)
/* After a failure, a shorter pause is only the time to detect the failure, and is no stall. */
#define LEAST_LAST_STALL_NS NS_PER_S

enum {
    MAX_INTERVALS = 8192,         /* of a row */
    MAX_INTERVALS_IN_ALL = 65536, /* of a report */
    MAX_STALLS = 1024,
    LATENCY_BATCHES = 10, /* in an interval, at least */
    MOST_OVERRUN = 4,     /* of a checked batch, as a factor */
    BATCH_PARTS = 48,     /* the marks of a bandwidth batch, which are its resolution */
    /* Only whole messages are seen to arrive, so a common span must hold many of each link's. */
    LEAST_IN_SPAN = 12,
    SPAN_TRIES = 4,
    SPAN_PARTS = 200,    /* the same marks for such a span, whose total may miss one part */
    LEAST_STAGGERS = 40, /* in such a span; see is_good_span() */
    END_STEPS = 16,      /* the moments at which its total is taken */
};

/* Gives each set the sample of one batch of about `ns`. Its data is checked, and a pause counts. */
static int run_watched_batch(const struct sweep *sweep, int64_t ns, uint64_t parts,
                             struct error *err)
{
    const struct batch_options batch = {.is_timed = true, .checks = true, .parts = parts};
    FOR_EACH_LIVE_SET (set, sweep->coordinator) {
        struct timing *timing = sweep_timing(sweep, set);
        timing_reset_sample(timing);
        timing_aim(timing, MAX(ns, timing_shortest_batch(timing)));
    }
    return sweep_run_batch(sweep, batch, err);
}

static const struct node *timing_node(const struct timing *timing, enum side side)
{
    return &timing->set->nodes[row_timed_side(timing->row, side)];
}

/*
 * Watching a batch gives the offsets of the nodes' clocks. A node's time is clamped to the span
 * from the order to the last reply.
 */
static int64_t on_own_clock(const struct timing *timing, const struct node *node, uint64_t time)
{
    const int64_t offset = timing->sweep->coordinator->members[node->member].clock_offset.ns;
    const int64_t own = (int64_t)MIN(time, INT64_MAX / 2) + offset;
    return MAX(timing->set->stall_finder->ordered_at, MIN(own, timing->ended_at));
}

static struct span runner_span(const struct timing *timing, enum side side, size_t runner)
{
    const struct node *node = timing_node(timing, side);
    const struct msg_ran *ran = &node->replies[runner].ran;
    return (struct span){on_own_clock(timing, node, ran->start),
                         on_own_clock(timing, node, MAX(ran->start, ran->end))};
}

/* From the start of its first runner to the end of its last, on the coordinator's clock. */
static struct span batch_span(const struct timing *timing)
{
    struct span whole = {NEVER, 0};
    for (enum side side = SIDE_LOCAL; side < SIDE_COUNT && timing->count[side] > 0; side++) {
        for (size_t runner = 0; runner < timing->set->runners; runner++) {
            const struct span span = runner_span(timing, side, runner);
            whole = (struct span){MIN(whole.start, span.start), MAX(whole.end, span.end)};
        }
    }
    return whole;
}

/* Lists the work of each runner and direction in the set's last batch. Returns how many there are.
 */
static size_t list_works(const struct timing *timing,
                         struct marked_work works[static SIDE_COUNT * MAX_RUNNERS])
{
    size_t count = 0;
    for (enum side side = SIDE_LOCAL; side < SIDE_COUNT && timing->count[side] > 0; side++)
        for (size_t runner = 0; runner < timing->set->runners; runner++)
            works[count++] = (struct marked_work){
                timing_node(timing, side)->replies[runner].ran.marks, (double)timing->count[side],
                runner_span(timing, side, runner)};
    return count;
}

/* How many operations of all runners and both directions were done at `time`. */
static double batch_progress_at(const struct timing *timing, int64_t time)
{
    struct marked_work works[SIDE_COUNT * MAX_RUNNERS];
    double done = 0;
    for (size_t i = list_works(timing, works); i-- > 0;)
        done += marked_work_at(&works[i], &timing->set->stall_finder->stalls, time);
    return done;
}

/* The row that is being measured. */
struct series {
    const struct sweep *sweep;
    struct timing *timing;
    struct stall_finder finder;
    struct span whole; /* from its first batch, until it should end */
    int64_t reached;   /* the end of its last batch */
    int64_t timed_ns;  /* of its last timed batch; see moving_ns() */
    int64_t owed_ns;   /* to batches that are checked */
    struct sample sum;
    struct interval open;   /* which has no length yet */
    struct histogram ticks; /* of that interval */
};

static void show_interval(const struct series *series, const struct interval *interval)
{
    const struct progress *progress = &series->sweep->coordinator->progress;
    const double rate = interval->bytes * NS_PER_S / (double)MAX(interval->ns, 1);
    const struct phrase when = time_origin_span(
        &series->sweep->origin, (struct span){interval->start, interval->start + interval->ns});
    if (series->timing->row->test != TEST_LAT)
        progress_print(progress, "%s %11s %12s %14s", when.text, units_bytes(interval->bytes).text,
                       units_rate(rate).text, units_bit_rate(rate).text);
    else if (interval->p50_us > 0)
        progress_print(progress, "%s   p50 %-10s p99 %-10s max %s", when.text,
                       units_duration(1e3 * interval->p50_us).text,
                       units_duration(1e3 * interval->p99_us).text,
                       units_duration(1e3 * interval->max_us).text);
    else
        progress_print(progress, "%s   no answer", when.text);
}

static void close_interval(struct series *series, int64_t end)
{
    const struct row *row = series->timing->row;
    const double us_per_tick =
        series->sum.ns_per_tick / NS_PER_US / row_messages_per_operation(row);
    series->open.ns = end - series->open.start;
    if (series->ticks.count > 0) {
        series->open.p50_us = histogram_percentile(&series->ticks, 0.5) * us_per_tick;
        series->open.p99_us = histogram_percentile(&series->ticks, 0.99) * us_per_tick;
        series->open.max_us = (double)series->ticks.max * us_per_tick;
        histogram_reset(&series->ticks);
    }
    timeline_add_interval(&series->timing->tally->timeline, series->open);
    show_interval(series, &series->open);
    series->open = (struct interval){.start = end};
}

/* At the row's end, up to a quarter of an interval is added to the interval before it. */
static bool open_ends_by(const struct series *series, int64_t time)
{
    const int64_t interval = series->sweep->plan->interval;
    const int64_t end = series->open.start + interval;
    return end < time && end + interval / 4 < MAX(time, series->whole.end);
}

static void take_stalls(struct series *series, int64_t least)
{
    const struct sweep *sweep = series->sweep;
    FOR_EACH (stall, &series->finder.stalls) {
        if (span_length(stall->span) < least)
            continue;
        timeline_add_stall(&series->timing->tally->timeline, stall->span);
        progress_print(&sweep->coordinator->progress, "%s   stalled for %s",
                       time_origin_span(&sweep->origin, stall->span).text,
                       units_duration((double)span_length(stall->span)).text);
    }
    incidents_clear(&series->finder.stalls);
}

/* Adds the last batch to the intervals. Each of its operations counts `weight` times. */
static void spread_batch(struct series *series, double weight)
{
    const struct timing *timing = series->timing;
    const double bytes_each =
        weight * (double)row_bytes(timing->row) * row_messages_per_operation(timing->row);
    double done = 0;
    series->reached = MAX(series->reached + 1, batch_span(timing).end);
    while (open_ends_by(series, series->reached)) {
        const int64_t end = series->open.start + series->sweep->plan->interval;
        const double done_then = batch_progress_at(timing, end);
        series->open.bytes += (done_then - done) * bytes_each;
        done = done_then;
        close_interval(series, end);
    }
    series->open.bytes += (batch_progress_at(timing, NEVER) - done) * bytes_each;
}

/* From the end of the batch before the last one to the end of the last, without the stalls. */
static int64_t moving_ns(const struct series *series)
{
    const struct span span = {series->reached, batch_span(series->timing).end};
    return MAX(1,
               span_length(span) - incidents_overlap(&series->finder.stalls, INCIDENT_STALL, span));
}

static int run_timed(struct series *series, int64_t ns, struct error *err)
{
    const struct timing *timing = series->timing;
    if (run_watched_batch(series->sweep, ns, BATCH_PARTS, err) != 0)
        return -1;
    series->timed_ns = moving_ns(series);
    series->owed_ns += series->timed_ns / SOAK_TIMED_PER_CHECKED;
    sample_add(&series->sum, &timing->sample, timing->set);
    spread_batch(series, 1);
    if (timing->sample.ticks.count > 0)
        histogram_merge(&series->ticks, &timing->sample.ticks);
    return 0;
}

/*
 * Checking must not lower the figures, so the batch's time counts at the speed of the last timed
 * batch. A stall does not count so, and neither does a time far beyond the one that was aimed at.
 */
static int run_checked(struct series *series, int64_t ns, struct error *err)
{
    struct timing *timing = series->timing;
    const uint64_t *timed = timing->sample.operations;
    timing_aim_checked(timing, ns);
    if (sweep_run_batch(series->sweep, (struct batch_options){.checks_all = true}, err) != 0)
        return -1;
    const int64_t took = moving_ns(series);
    const double most_ns = (double)MAX(MOST_OVERRUN * ns, series->timed_ns);
    const double operations = (double)(timed[SIDE_LOCAL] + timed[SIDE_PEER]);
    const double credit =
        round(operations * fmin((double)took, most_ns) / (double)series->timed_ns);
    const uint64_t local = (uint64_t)round(credit * (double)timed[SIDE_LOCAL] / operations);
    const uint64_t directions = timed[SIDE_PEER] > 0 ? 2 : 1;
    series->owed_ns -= took;
    series->sum.operations[SIDE_LOCAL] += local;
    series->sum.operations[SIDE_PEER] += (uint64_t)credit - local;
    series->sum.credited +=
        (int64_t)credit - (int64_t)(directions * timing->checked.count * timing->set->runners);
    spread_batch(series, credit / operations);
    return 0;
}

/* A checked batch is due once enough time is owed for a useful one. */
static int run_batch(struct series *series, int64_t usual, struct error *err)
{
    const int64_t ns = MAX(usual / 16, MIN(usual, series->whole.end - clock_ns()));
    const int64_t least = MAX(usual / 16, timing_operation_ns(series->timing));
    if (row_has_payload(series->timing->row) && series->owed_ns >= least)
        return run_checked(series, MIN(ns, series->owed_ns), err);
    return run_timed(series, ns, err);
}

static int run_batches(struct series *series, struct error *err)
{
    const struct sweep *sweep = series->sweep;
    const int64_t usual = series->timing->row->test == TEST_LAT
                              ? MIN(sweep->plan->interval / LATENCY_BATCHES, LATENCY_BATCH_NS)
                              : MIN(sweep->plan->interval / 2, BANDWIDTH_BATCH_NS);
    do {
        if (run_batch(series, usual, err) != 0) {
            take_stalls(series, LEAST_LAST_STALL_NS);
            return -1;
        }
        take_stalls(series, 0);
        if (signals_resumed())
            report_warn(series->timing->set->report,
                        "this command was stopped for a while, which counts as a stall");
    } while (clock_ns() < series->whole.end);
    return 0;
}

/* The row's speed counts all its time, with the stalls and the rests between its batches. */
static void end_series(struct series *series)
{
    close_interval(series, series->reached);
    sample_set_length(&series->sum, series->reached - series->whole.start);
    timing_add_repeat(series->timing, &series->sum);
}

static void begin_series(struct series *series, struct sweep *sweep, size_t index)
{
    const int64_t now = clock_ns();
    struct timeline *timeline = &sweep->timings->tally->timeline;
    if (index == 0)
        sweep->origin = time_origin_now();
    const int64_t start = MAX(now, sweep->origin.ns);
    const int64_t left = sweep->origin.ns + sweep->plan->duration - start;
    *series = (struct series){
        .sweep = sweep,
        .timing = sweep->timings,
        .finder = {timing_least_stall(sweep->timings), .still_since = start},
        .whole = {start, start + left / (int64_t)(sweep->rows.count - index)},
        .reached = start,
        .sum.ticks.min = UINT64_MAX,
        .open.start = start,
        .ticks.min = UINT64_MAX,
    };
    timeline->max_intervals = MAX(2, MIN(MAX_INTERVALS, MAX_INTERVALS_IN_ALL / sweep->rows.count));
    timeline->max_stalls = MIN(MAX_STALLS, timeline->max_intervals);
    progress_print(&sweep->coordinator->progress, "%s", sweep->coordinator->activity);
}

/* The row is verified first too, and every batch is checked, so that a part of it can be kept. */
static int measure_row(struct sweep *sweep, size_t index, struct error *err)
{
    const int64_t share = sweep->plan->duration / (int64_t)sweep->rows.count;
    struct series series;
    if (sweep_begin_row(sweep, index, err) != 0 || sweep_verify(sweep, err) != 0 ||
        sweep_time_contiguous(sweep, sweep_time_repeat, err) != 0)
        return -1;
    if (sweep_begin_row(sweep, index, err) != 0 || load_begin(sweep, err) != 0 ||
        sweep_warm_up(sweep, MIN(share, NS_PER_S), err) != 0)
        return -1;
    begin_series(&series, sweep, index);
    sweep->coordinator->sets->stall_finder = &series.finder;
    const int result = run_batches(&series, err);
    sweep->coordinator->sets->stall_finder = NULL;
    stall_finder_close(&series.finder);
    if (result == 0 && load_end(sweep, err) == 0)
        sweep_verify(sweep, err);
    if (series.sum.total_ns > 0 && err->kind != ERROR_INTEGRITY)
        end_series(&series);
    return err->kind == ERROR_NONE ? 0 : -1;
}

int series_run(struct sweep *sweep, struct error *err)
{
    struct progress *progress = &sweep->coordinator->progress;
    int result = 0;
    *progress = progress_start(sweep->plan->shows_progress);
    for (size_t index = 0; index < sweep->rows.count && result == 0; index++)
        result = measure_row(sweep, index, err);
    if (result == 0)
        result = sweep_stop_runners(sweep, err);
    progress_clear(progress);
    progress->shown = false;
    return result;
}

static int64_t span_needed(const struct sweep *sweep)
{
    int64_t time = sweep->plan->time;
    FOR_EACH_LIVE_SET (set, sweep->coordinator) {
        const int64_t message_ns = timing_operation_ns(sweep_timing(sweep, set));
        time = MAX(time, LEAST_IN_SPAN * MIN(message_ns, (int64_t)MAX_SLICE_NS));
    }
    return time;
}

static struct span find_common_span(const struct sweep *sweep)
{
    struct span common = {0, NEVER};
    FOR_EACH_LIVE_SET (set, sweep->coordinator) {
        const struct span own = batch_span(sweep_timing(sweep, set));
        common = (struct span){MAX(common.start, own.start), MIN(common.end, own.end)};
    }
    return common;
}

/* From the first start of any set to the last end. */
static struct span find_whole_span(const struct sweep *sweep)
{
    struct span whole = {NEVER, 0};
    FOR_EACH_LIVE_SET (set, sweep->coordinator) {
        const struct span own = batch_span(sweep_timing(sweep, set));
        whole = (struct span){MIN(whole.start, own.start), MAX(whole.end, own.end)};
    }
    return whole;
}

/*
 * The messages that are known to have arrived by then. A put completes when it has left its buffer,
 * so only the flush at the end of its batch or its request proves anything.
 */
static double count_arrived(const struct sweep *sweep, int64_t time)
{
    const bool marks_prove = sweep->row->mode->flow != FLOW_WRITES || sweep->row->blocks > 0;
    double arrived = 0;
    FOR_EACH_LIVE_SET (set, sweep->coordinator) {
        struct marked_work works[SIDE_COUNT * MAX_RUNNERS];
        for (size_t i = list_works(sweep_timing(sweep, set), works); i-- > 0;) {
            works[i].marks = marks_prove ? works[i].marks : NULL;
            arrived += marked_work_proved_at(&works[i], time);
        }
    }
    return arrived;
}

/*
 * The messages a second of all sets together. Nothing travels before the first start, so what has
 * arrived by any moment gives a rate that the network has really carried. It is the best of those
 * from the first end to the last. Guessing at messages that are under way would overstate it.
 */
static double find_total_speed(const struct sweep *sweep, struct span common)
{
    const struct span whole = find_whole_span(sweep);
    double best = 0;
    for (int64_t step = 0; step <= END_STEPS; step++) {
        const int64_t time = whole.end - (whole.end - common.end) / END_STEPS * step;
        best = fmax(best, count_arrived(sweep, time) * NS_PER_S / (double)(time - whole.start));
    }
    return best;
}

static double messages_in(const struct timing *timing, struct span span)
{
    return fmax(batch_progress_at(timing, span.end) - batch_progress_at(timing, span.start), 1e-3);
}

/* Narrows the sample of each set's last batch to the span, which gives its share of the total. */
static void share_out(const struct sweep *sweep, struct span span)
{
    const double total_speed = find_total_speed(sweep, span);
    double all_messages = 0;
    FOR_EACH_LIVE_SET (set, sweep->coordinator)
        all_messages += messages_in(sweep_timing(sweep, set), span);
    FOR_EACH_LIVE_SET (set, sweep->coordinator) {
        struct timing *timing = sweep_timing(sweep, set);
        struct sample *sample = &timing->sample;
        struct marked_work works[SIDE_COUNT * MAX_RUNNERS];
        const double messages = messages_in(timing, span);
        sample_set_length(sample, span_length(span));
        sample->operations[SIDE_LOCAL] = (uint64_t)MAX(1, llround(messages));
        sample->rate = total_speed * messages / all_messages;
        if (timing->row->test == TEST_LAT)
            continue;
        sample->parts = (struct parts){0};
        parts_add_work(&sample->parts, (size_t)fmin(MAX_PARTS, messages), span, works,
                       list_works(timing, works));
    }
}

/* The time until the last set has started counts against the total, so it must be small. */
static bool is_good_span(const struct sweep *sweep, struct span common, int64_t wanted)
{
    const int64_t stagger = common.start - find_whole_span(sweep).start;
    return span_length(common) >= wanted / 2 && stagger <= span_length(common) / LEAST_STAGGERS;
}

/*
 * Each batch gives the rates for the next one's counts. Sets that start far apart, or whose rates
 * change, leave a short span, and then a longer batch follows.
 */
int series_time_common_span(const struct sweep *sweep, struct error *err)
{
    struct span span = {0};
    if (sweep_warm_up(sweep, sweep->plan->time, err) != 0 ||
        run_watched_batch(sweep, sweep->plan->time / 4, 0, err) != 0)
        return -1;
    const int64_t wanted = span_needed(sweep);
    for (int try = 0; try < SPAN_TRIES && (try == 0 || !is_good_span(sweep, span, wanted)); try++) {
        if (run_watched_batch(sweep, wanted << MAX(0, try - 1), SPAN_PARTS, err) != 0)
            return -1;
        span = find_common_span(sweep);
    }
    if (span_length(span) <= 0)
        return fail(
            err, ERROR_UNSETTLED,
            "the links never all ran at the same time, so they have no total; raise --time");
    share_out(sweep, span);
    return 0;
}
