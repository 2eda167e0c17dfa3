/* What `mesh --duration` does with each reading: the totals, the timelines and the live lines. */
#include <math.h>
#include <stdarg.h>
#include <stdio.h>

#include "src/measure/parts.h"
#include "src/mesh/fabric.h"

/* The whole readings of one link. */
struct history {
    struct result_list totals;
    struct timeline *timelines; /* by row */
    struct parts *parts;        /* by row */
};

static const struct result *last_row(const struct reading *reading)
{
    return &reading->rows.each[reading->rows.count - 1];
}

static struct interval interval_of(const struct result *row, int64_t start)
{
    struct interval interval = {start, llround(row->seconds * NS_PER_S),
                                .bytes = row->seconds * row->bandwidth_bytes_per_s};
    if (row->has.latency_us) {
        interval.p50_us = row->latency_us.p50;
        interval.p99_us = row->latency_us.p99;
        interval.max_us = row->latency_us.max;
    }
    return interval;
}

/* Moves a mean towards one more value, which has that share of the time so far. */
static void blend(double *mean, double value, double share)
{
    *mean += share * (value - *mean);
}

/* The tail of the whole run is taken to be that of its worst reading. */
static void blend_latency(struct result_latency *total, const struct result_latency *more,
                          double share)
{
    total->min = fmin(total->min, more->min);
    blend(&total->mean, more->mean, share);
    blend(&total->p50, more->p50, share);
    blend(&total->p90, more->p90, share);
    total->p99 = fmax(total->p99, more->p99);
    total->p999 = fmax(total->p999, more->p999);
    total->max = fmax(total->max, more->max);
}

static void blend_directions(struct result_direction_list *total,
                             const struct result_direction_list *more, double share)
{
    for (size_t i = 0; i < total->count && i < more->count; i++) {
        blend(&total->each[i].bandwidth_bytes_per_s, more->each[i].bandwidth_bytes_per_s, share);
        blend(&total->each[i].messages_per_s, more->each[i].messages_per_s, share);
    }
}

static void blend_repeat(struct result_repeat *total, const struct result_repeat *more,
                         double share)
{
    blend_latency(&total->latency_us, &more->latency_us, share);
    blend(&total->bandwidth_bytes_per_s, more->bandwidth_bytes_per_s, share);
    blend(&total->messages_per_s, more->messages_per_s, share);
    blend_directions(&total->directions, &more->directions, share);
}

static void add_traffic(struct result *total, const struct result *row)
{
    const cJSON *sent = NULL;
    if (total->has.device_bytes)
        cJSON_ArrayForEach (sent, row->device_bytes)
            json_set_count(total->device_bytes, sent->string,
                           json_count(total->device_bytes, sent->string) + json_as_count(sent));
    if (row->has.rails_used && row->rails_used < total->rails_used)
        total->rails_used = row->rails_used;
    if (row->cpu_wait > total->cpu_wait)
        total->cpu_wait = row->cpu_wait;
}

static void add_row(struct result *total, const struct result *row)
{
    total->seconds += row->seconds;
    total->iterations += row->iterations;
    total->checked_bytes += row->checked_bytes;
    add_traffic(total, row);
    if (row->has.retransmits)
        RECORD_SET(total, retransmits, total->retransmits + row->retransmits);
    if (total->disturbed.count == 0 && row->disturbed.count > 0)
        result_disturbance_list_copy(RECORD_PUT(total, disturbed), &row->disturbed);
    const double share = row->seconds / total->seconds;
    blend_latency(&total->latency_us, &row->latency_us, share);
    blend(&total->bandwidth_bytes_per_s, row->bandwidth_bytes_per_s, share);
    blend(&total->messages_per_s, row->messages_per_s, share);
    blend_directions(&total->directions, &row->directions, share);
    for (size_t i = 0; i < total->repeats.count && i < row->repeats.count; i++)
        blend_repeat(&total->repeats.each[i], &row->repeats.each[i], share);
    for (size_t i = 0; i < total->cpu_percent.count && i < row->cpu_percent.count; i++)
        blend(&total->cpu_percent.each[i], row->cpu_percent.each[i], share);
    FOR_EACH (transport, &row->transports)
        texts_add_unique(&total->transports, *transport);
}

static void add_to_history(struct link *link, const struct reading *reading, size_t max_intervals)
{
    const bool is_first = link->history == NULL;
    if (is_first) {
        link->history = xcalloc(1, sizeof(*link->history));
        link->history->timelines = xcalloc(reading->rows.count, sizeof(struct timeline));
        link->history->parts = xcalloc(reading->rows.count, sizeof(struct parts));
        result_list_copy(&link->history->totals, &reading->rows);
    }
    struct history *history = link->history;
    int64_t start = reading->at;
    for (size_t i = 0; i < history->totals.count && i < reading->rows.count; i++) {
        const struct interval interval = interval_of(&reading->rows.each[i], start);
        if (!is_first)
            add_row(&history->totals.each[i], &reading->rows.each[i]);
        history->timelines[i].max_intervals = max_intervals;
        timeline_add_interval(&history->timelines[i], interval);
        const struct result *row = &reading->rows.each[i];
        parts_add(&history->parts[i],
                  (struct timed_part){result_figure(row, result_metric(row)), (double)interval.ns});
        start += interval.ns;
    }
}

const struct result_list *soak_rows(const struct link *link)
{
    return link->history != NULL ? &link->history->totals : &link->reading.rows;
}

struct result_list soak_take_rows(struct link *link, const struct time_origin *origin)
{
    const struct result_list rows = link->history->totals;
    struct timeline *timeline = link->history->timelines;
    const struct parts *parts = link->history->parts;
    FOR_EACH_MUTABLE (row, &rows) {
        FOR_EACH_MUTABLE (percent, &row->cpu_percent)
            *percent = json_round(*percent);
        *RECORD_PUT(row, intervals) = timeline_intervals(timeline, origin);
        timeline_close(timeline++);
        /* The samples of the first reading give way to those of the whole run. */
        if (parts->count > 1) {
            row->samples.count = 0;
            parts_describe(parts, 1, row);
        }
        parts++;
    }
    free(link->history->timelines);
    free(link->history->parts);
    free(link->history);
    link->history = NULL;
    return rows;
}

/* The links of a load share its bandwidth as they will, so none of them is slow. */
static bool misses_baseline(const struct fabric *fabric, const struct link *link,
                            const struct reading *reading)
{
    return !pattern_is_load(fabric->options->pattern) && !reading_is_disturbed(reading) &&
           fabric_judge(fabric, link, reading).baseline != NULL;
}

void soak_date_fault(const struct fabric *fabric, struct link *link, const struct reading *reading)
{
    if (!reading_has_failed(reading) && !misses_baseline(fabric, link, reading))
        link->bad_since = 0;
    else if (link->bad_since == 0)
        link->bad_since = reading_bad_since(reading);
}

/* A host's timeline has the last row of whichever link it was on, and nothing for a failure. */
static struct interval host_interval(const struct reading *reading)
{
    if (reading_has_failed(reading))
        return (struct interval){reading->at, .ns = clock_ns() - reading->at};
    return interval_of(last_row(reading), reading->at);
}

void soak_print(const struct fabric *fabric, struct span span, const char *format, ...)
{
    char text[2048];
    va_list args;
    if (!fabric_is_soak(fabric))
        return;
    va_start(args, format);
    vsnprintf(text, sizeof(text), format, args);
    va_end(args);
    progress_print(&fabric->progress, "%s   %s", time_origin_span(&fabric->origin, span).text,
                   text);
}

static void show_step(const struct fabric *fabric, const struct probes *probes)
{
    const int64_t now = clock_ns();
    const struct probe *worst = NULL;
    enum metric metric = METRIC_BANDWIDTH;
    double worst_figure = 0;
    double sum = 0;
    size_t measured = 0;
    FOR_EACH (probe, probes) {
        const struct reading *reading = &probe->reading;
        if (reading_has_failed(reading))
            soak_print(fabric, (struct span){reading->at, now}, "%s to %s failed: %s",
                       fabric_name(fabric, probe->link->from), fabric_name(fabric, probe->link->to),
                       reading->fault.message);
        if (!reading_is_whole(reading))
            continue;
        metric = result_metric(last_row(reading));
        const double figure = result_figure(last_row(reading), metric);
        if (worst == NULL || (metric == METRIC_LATENCY) == (figure > worst_figure)) {
            worst = probe;
            worst_figure = figure;
        }
        sum += figure;
        measured++;
    }
    if (worst != NULL)
        soak_print(fabric, (struct span){worst->reading.at, now},
                   "%zu link%s, mean %s, worst %s from %s to %s", measured,
                   measured == 1 ? "" : "s", figure_text(sum / (double)measured, metric).text,
                   figure_text(worst_figure, metric).text, fabric_name(fabric, worst->link->from),
                   fabric_name(fabric, worst->link->to));
}

void soak_note(struct fabric *fabric, const struct probes *probes)
{
    struct interval of_root = {0};
    FOR_EACH (probe, probes) {
        if (reading_is_empty(&probe->reading))
            continue;
        soak_date_fault(fabric, probe->link, &probe->reading);
        if (reading_is_whole(&probe->reading))
            add_to_history(probe->link, &probe->reading, fabric->intervals_of_row);
        const struct interval interval = host_interval(&probe->reading);
        const uint32_t ends[] = {probe->link->from, probe->link->to};
        for (size_t i = 0; i < COUNT_OF(ends); i++) {
            if (probes_share_rank(probes) && ends[i] == fabric->options->root)
                of_root = (struct interval){interval.start, interval.ns,
                                            .bytes = of_root.bytes + interval.bytes};
            else
                timeline_add_interval(&fabric->hosts[ends[i]].timeline, interval);
        }
    }
    slumps_note(fabric, probes);
    if (of_root.ns > 0)
        timeline_add_interval(&fabric->hosts[fabric->options->root].timeline, of_root);
    show_step(fabric, probes);
}

void soak_end_pass(struct fabric *fabric)
{
    const bool is_first = fabric->baselines.count == 0;
    baselines_set(&fabric->baselines, &fabric->plan, fabric->options->tolerance, &fabric->links);
    if (!is_first)
        return;
    /* In the first pass there was nothing to compare with yet. */
    FOR_EACH_LINK (link, &fabric->links)
        if (link->bad_since == 0 && misses_baseline(fabric, link, &link->reading))
            link->bad_since = link->reading.at;
}
