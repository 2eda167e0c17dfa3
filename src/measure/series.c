#include "src/measure/series.h"

#include <math.h>
#include <sys/param.h>

#include "lib/clock.h"
#include "src/base/signals.h"
#include "src/base/units.h"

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
    BATCH_PARTS = 48,     /* the marks of a bandwidth batch, which are its resolution */
    /* Only whole messages are seen to arrive, so a common span must hold many of each link's. */
    LEAST_IN_SPAN = 12,
    SPAN_TRIES = 4,
};

/* Gives each set the sample of one batch of about `ns`. Its data is checked, and a pause counts. */
static int run_watched_batch(const struct sweep *sweep, int64_t ns, struct error *err)
{
    const struct batch_options batch = {.is_timed = true, .checks = true, .parts = BATCH_PARTS};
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

/* The share of a part's work that was done at `time`, which is within the part. */
static double share_done(struct span part, const struct incidents *stalls, int64_t time)
{
    const struct span before = {part.start, time};
    const int64_t moving = span_length(part) - incidents_overlap(stalls, INCIDENT_STALL, part);
    const int64_t moved = span_length(before) - incidents_overlap(stalls, INCIDENT_STALL, before);
    return moving <= 0 ? 0 : (double)moved / (double)moving;
}

static double runner_progress_at(const struct timing *timing, enum side side, size_t runner,
                                 int64_t time)
{
    const struct span whole = runner_span(timing, side, runner);
    const cJSON *marks = timing_node(timing, side)->replies[runner].ran.marks;
    struct span part = whole;
    double before = 0;
    double after = (double)timing->count[side];
    if (time <= whole.start || time >= whole.end)
        return time >= whole.end ? after : 0;
    for (const cJSON *mark = cJSON_GetArrayItem(marks, 0); mark != NULL && mark->next != NULL;
         mark = mark->next->next) {
        const double ns = fmax(0, fmin(mark->next->valuedouble, (double)span_length(whole)));
        const double done = fmax(before, fmin(mark->valuedouble, after));
        if (whole.start + (int64_t)ns > time) {
            part.end = whole.start + (int64_t)ns;
            after = done;
            break;
        }
        part.start = whole.start + (int64_t)ns;
        before = done;
    }
    return before + (after - before) * share_done(part, &timing->set->stall_finder->stalls, time);
}

/*
 * How many operations of all runners and both directions were done at `time`. It assumes a
 * constant rate between two marks, and no progress during the set's stalls.
 */
static double batch_progress_at(const struct timing *timing, int64_t time)
{
    double done = 0;
    for (enum side side = SIDE_LOCAL; side < SIDE_COUNT && timing->count[side] > 0; side++)
        for (size_t runner = 0; runner < timing->set->runners; runner++)
            done += runner_progress_at(timing, side, runner, time);
    return done;
}

/* The row that is being measured. */
struct series {
    const struct sweep *sweep;
    struct timing *timing;
    struct stall_finder finder;
    struct span whole; /* from its first batch, until it should end */
    int64_t reached;   /* the end of its last batch */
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

static void take_batch(struct series *series)
{
    const struct timing *timing = series->timing;
    const double bytes_each = (double)timing->row->size * row_messages_per_operation(timing->row);
    double done = 0;
    series->reached = MAX(series->reached + 1, batch_span(timing).end);
    sample_add(&series->sum, &timing->sample, timing->set);
    while (open_ends_by(series, series->reached)) {
        const int64_t end = series->open.start + series->sweep->plan->interval;
        const double done_then = batch_progress_at(timing, end);
        series->open.bytes += (done_then - done) * bytes_each;
        done = done_then;
        close_interval(series, end);
    }
    series->open.bytes += (batch_progress_at(timing, NEVER) - done) * bytes_each;
    if (timing->sample.ticks.count > 0)
        histogram_merge(&series->ticks, &timing->sample.ticks);
    take_stalls(series, 0);
}

static int run_batches(struct series *series, struct error *err)
{
    const struct sweep *sweep = series->sweep;
    const int64_t usual = series->timing->row->test == TEST_LAT
                              ? MIN(sweep->plan->interval / LATENCY_BATCHES, LATENCY_BATCH_NS)
                              : MIN(sweep->plan->interval / 2, BANDWIDTH_BATCH_NS);
    do {
        const int64_t time = MAX(usual / 16, MIN(usual, series->whole.end - clock_ns()));
        if (run_watched_batch(sweep, time, err) != 0) {
            take_stalls(series, LEAST_LAST_STALL_NS);
            return -1;
        }
        take_batch(series);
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
    if (sweep_begin_row(sweep, index, err) != 0 || sweep_verify(sweep, err) != 0)
        return -1;
    if (sweep_begin_row(sweep, index, err) != 0 ||
        sweep_warm_up(sweep, MIN(share, NS_PER_S), err) != 0)
        return -1;
    begin_series(&series, sweep, index);
    sweep->coordinator->sets->stall_finder = &series.finder;
    const int result = run_batches(&series, err);
    sweep->coordinator->sets->stall_finder = NULL;
    stall_finder_close(&series.finder);
    if (result == 0)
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

/* Narrows the sample of a set's last batch to the span. */
static void restrict_to_span(struct timing *timing, struct span span)
{
    struct sample *sample = &timing->sample;
    const double messages =
        batch_progress_at(timing, span.end) - batch_progress_at(timing, span.start);
    sample_set_length(sample, span_length(span));
    sample->operations[SIDE_LOCAL] = (uint64_t)MAX(1, llround(messages));
    sample->speed = fmax(messages, 1e-3) * NS_PER_S / (double)sample->total_ns;
}

/*
 * Each batch gives the rates for the next one's counts. Sets that start far apart, or whose rates
 * change, leave a short span, and then a longer batch follows.
 */
int series_time_common_span(const struct sweep *sweep, struct error *err)
{
    struct span span = {0};
    if (sweep_warm_up(sweep, sweep->plan->time, err) != 0 ||
        run_watched_batch(sweep, sweep->plan->time / 4, err) != 0)
        return -1;
    const int64_t wanted = span_needed(sweep);
    for (int try = 0; try < SPAN_TRIES && span_length(span) < wanted / 2; try++) {
        if (run_watched_batch(sweep, wanted << MAX(0, try - 1), err) != 0)
            return -1;
        span = find_common_span(sweep);
    }
    if (span_length(span) <= 0)
        return fail(
            err, ERROR_CHECK,
            "the links never all ran at the same time, so they have no total; raise --time");
    FOR_EACH_LIVE_SET (set, sweep->coordinator)
        restrict_to_span(sweep_timing(sweep, set), span);
    return 0;
}
