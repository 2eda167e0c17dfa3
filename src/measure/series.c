#include "src/measure/series.h"

#include <sys/param.h>

#include "lib/clock.h"
#include "src/base/signals.h"
#include "src/base/units.h"
#include "src/measure/batch_progress.h"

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
};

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
    const double start = time_origin_seconds(&series->sweep->origin, interval->start);
    const double end = time_origin_seconds(&series->sweep->origin, interval->start + interval->ns);
    if (series->timing->row->test != TEST_LAT)
        progress_print(progress, "%8.2f -%8.2f s %11s %12s %14s", start, end,
                       units_bytes(interval->bytes).text, units_rate(rate).text,
                       units_bit_rate(rate).text);
    else if (interval->p50_us > 0)
        progress_print(progress, "%8.2f -%8.2f s   p50 %-10s p99 %-10s max %s", start, end,
                       units_duration(1e3 * interval->p50_us).text,
                       units_duration(1e3 * interval->p99_us).text,
                       units_duration(1e3 * interval->max_us).text);
    else
        progress_print(progress, "%8.2f -%8.2f s   no answer", start, end);
}

static void close_interval(struct series *series, int64_t end)
{
    struct row *row = series->timing->row;
    const double us_per_tick =
        series->sum.ns_per_tick / NS_PER_US / row_messages_per_operation(row);
    series->open.ns = end - series->open.start;
    if (series->ticks.count > 0) {
        series->open.p50_us = histogram_percentile(&series->ticks, 0.5) * us_per_tick;
        series->open.p99_us = histogram_percentile(&series->ticks, 0.99) * us_per_tick;
        series->open.max_us = (double)series->ticks.max * us_per_tick;
        histogram_reset(&series->ticks);
    }
    timeline_add_interval(&row->timeline, series->open);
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
    const struct spans *stalls = &series->finder.stalls;
    for (size_t i = 0; i < stalls->count; i++) {
        const struct span stall = stalls->each[i];
        if (span_length(stall) < least)
            continue;
        timeline_add_stall(&series->timing->row->timeline, stall);
        progress_print(&series->sweep->coordinator->progress, "%8.2f -%8.2f s   stalled for %s",
                       time_origin_seconds(&series->sweep->origin, stall.start),
                       time_origin_seconds(&series->sweep->origin, stall.end),
                       units_duration((double)span_length(stall)).text);
    }
    spans_clear(&series->finder.stalls);
}

static void take_batch(struct series *series)
{
    struct timing *timing = series->timing;
    const double bytes_each = (double)timing->row->size * row_messages_per_operation(timing->row);
    double done = 0;
    series->reached = MAX(series->reached + 1, batch_progress_span(timing).end);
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
    timing->sample = (struct sample){.ticks.min = UINT64_MAX};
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
        const struct phase phase = {PHASE_BATCH, time, .part_time = time / BATCH_PROGRESS_PARTS};
        if (sweep_run_phase(sweep, &phase, err) != 0) {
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
static int add_row(struct series *series, struct error *err)
{
    close_interval(series, series->reached);
    sample_set_length(&series->sum, series->reached - series->whole.start);
    return row_add(series->timing->row, series->timing->set, &series->sum, err);
}

static void begin_series(struct series *series, struct sweep *sweep, size_t index)
{
    const int64_t now = clock_ns();
    struct row *row = &sweep->rows[index];
    if (index == 0)
        sweep->origin = time_origin_now();
    const int64_t start = MAX(now, sweep->origin.ns);
    const int64_t left = sweep->origin.ns + sweep->plan->duration - start;
    *series = (struct series){
        .sweep = sweep,
        .timing = sweep->timings,
        .finder = {sweep_least_stall(sweep->timings, plan_least_stall(sweep->plan)),
                   .still_since = start},
        .whole = {start, start + left / (int64_t)(sweep->row_count - index)},
        .reached = start,
        .sum.ticks.min = UINT64_MAX,
        .open.start = start,
        .ticks.min = UINT64_MAX,
    };
    row->timeline.max_intervals =
        MAX(2, MIN(MAX_INTERVALS, MAX_INTERVALS_IN_ALL / sweep->row_count));
    row->timeline.max_stalls = MIN(MAX_STALLS, row->timeline.max_intervals);
    progress_print(&sweep->coordinator->progress, "%s", sweep->coordinator->activity);
}

/* The row is verified first too, and every batch is checked, so that a part of it can be kept. */
static int measure_row(struct sweep *sweep, size_t index, struct error *err)
{
    const int64_t share = sweep->plan->duration / (int64_t)sweep->row_count;
    struct series series;
    if (sweep_verify(sweep, err) != 0 || sweep_begin_row(sweep, index, err) != 0 ||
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
        add_row(&series, err);
    return err->kind == ERROR_NONE ? 0 : -1;
}

int series_run(struct sweep *sweep, struct error *err)
{
    sweep->coordinator->progress = progress_start(sweep->shows_progress);
    sweep->shows_progress = false;
    sweep->measure_row = measure_row;
    const int result = sweep_run(sweep, err);
    progress_clear(&sweep->coordinator->progress);
    sweep->coordinator->progress.shown = false;
    return result;
}
