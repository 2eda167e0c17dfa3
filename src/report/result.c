#include "src/report/result.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "src/base/text.h"

RECORD_DEFINE(result_latency, RESULT_LATENCY_FIELDS);
RECORD_DEFINE(result_direction, RESULT_DIRECTION_FIELDS);
RECORD_DEFINE(result_machine, RESULT_MACHINE_FIELDS);
RECORD_DEFINE(result_repeat, RESULT_REPEAT_FIELDS);
RECORD_DEFINE(result_interval_latency, RESULT_INTERVAL_LATENCY_FIELDS);
RECORD_DEFINE(result_interval, RESULT_INTERVAL_FIELDS);
RECORD_DEFINE(result_stall, RESULT_STALL_FIELDS);
RECORD_DEFINE(result_limit, RESULT_LIMIT_FIELDS);
RECORD_DEFINE(result_disturbance, RESULT_DISTURBANCE_FIELDS);
RECORD_DEFINE(result_change, RESULT_CHANGE_FIELDS);
RECORD_DEFINE(result_connection, RESULT_CONNECTION_FIELDS);
RECORD_DEFINE(result_side, RESULT_SIDE_FIELDS);
RECORD_DEFINE(result_change_point, RESULT_CHANGE_POINT_FIELDS);
RECORD_DEFINE(result_level, RESULT_LEVEL_FIELDS);
RECORD_DEFINE(result, RESULT_FIELDS);

const char *verdict_name(enum verdict verdict)
{
    static const char *const names[VERDICT_COUNT] = {
        "regressed", "missing", "inconclusive", "improved", "unchanged", "new", "ignored",
    };
    return names[verdict];
}

bool verdict_is_bad(const char *verdict)
{
    return text_is(verdict, verdict_name(VERDICT_REGRESSED)) ||
           text_is(verdict, verdict_name(VERDICT_MISSING));
}

const char *figure_metric_name(enum metric metric)
{
    static const char *const names[METRIC_COUNT] = {
        "latency_p50_us", "bandwidth_bytes_per_s", "latency_mean_us",
        "latency_p99_us", "lower_is_better",       "higher_is_better",
    };
    return names[metric];
}

enum metric metric_named(const char *name)
{
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++)
        if (text_is(name, figure_metric_name(metric)))
            return metric;
    return METRIC_BANDWIDTH;
}

bool result_is_verdict(const struct result *row)
{
    return row->has.verdict && row->has.metric;
}

enum metric result_metric(const struct result *row)
{
    if (row->has.metric)
        return metric_named(row->metric);
    /* A transfer's latency only shows how long its chunks were queued, so use its bandwidth. */
    if (text_is(row->test, "transfer") || text_is(row->test, "bw") || text_is(row->test, "bibw"))
        return METRIC_BANDWIDTH;
    return text_is(row->test, "lat") || row->has.latency_us ? METRIC_LATENCY : METRIC_BANDWIDTH;
}

static double latency_figure(const struct result_latency *latency, enum metric metric)
{
    if (metric == METRIC_LATENCY)
        return latency->p50;
    return metric == METRIC_MEAN ? latency->mean : latency->p99;
}

double result_figure(const struct result *row, enum metric metric)
{
    if (metric_is_latency(metric))
        return row->has.latency_us ? latency_figure(&row->latency_us, metric) : (double)NAN;
    if (metric != METRIC_BANDWIDTH)
        return row->values.count == 1 ? row->values.each[0] : (double)NAN;
    return row->has.bandwidth_bytes_per_s ? row->bandwidth_bytes_per_s : (double)NAN;
}

double result_repeat_figure(const struct result_repeat *repeat, enum metric metric)
{
    if (metric_is_latency(metric))
        return repeat->has.latency_us ? latency_figure(&repeat->latency_us, metric) : (double)NAN;
    return repeat->has.bandwidth_bytes_per_s ? repeat->bandwidth_bytes_per_s : (double)NAN;
}

double result_interval_figure(const struct result_interval *interval, enum metric metric,
                              bool worst)
{
    double figure = interval->bandwidth_bytes_per_s;
    if (metric == METRIC_LATENCY)
        figure = interval->has.latency_us ? interval->latency_us.p50 : (double)NAN;
    else if (metric == METRIC_P99)
        figure = interval->has.latency_us ? interval->latency_us.p99 : (double)NAN;
    else if (metric != METRIC_BANDWIDTH)
        figure = (double)NAN;
    else if (worst && interval->has.lowest_bytes_per_s)
        figure = interval->lowest_bytes_per_s;
    return figure == 0 ? 0 : figure_or_nan(figure);
}

double figure_or_nan(double value)
{
    return value >= MIN_FIGURE && value <= MAX_FIGURE ? value : (double)NAN;
}

struct figure figure_text(double value, enum metric metric)
{
    struct figure figure = {"-"};
    if (metric_is_latency(metric))
        return units_duration(1e3 * value);
    if (metric == METRIC_BANDWIDTH)
        return units_rate(value);
    if (!isnan(value))
        snprintf(figure.text, sizeof(figure), value >= 1e3 && value < 1e12 ? "%.0f" : "%.4g",
                 value < 2 * MIN_FIGURE ? 0 : value);
    return figure;
}

struct figure result_value_text(const struct result *row, double value)
{
    struct figure figure = figure_text(value, result_metric(row));
    if (!isnan(value) && !text_is_empty(row->unit))
        text_append(figure.text, sizeof(figure), " %s", row->unit);
    text_clean(figure.text);
    return figure;
}

struct figure result_figure_text(const struct result *row)
{
    return figure_text(result_figure(row, result_metric(row)), result_metric(row));
}

struct figure figure_elapsed(double seconds)
{
    struct figure figure = {"-"};
    if (seconds >= 0 && seconds < 600)
        snprintf(figure.text, sizeof(figure), "%.4g s", round(100 * seconds) / 100);
    else if (seconds >= 0 && seconds < 1e9)
        snprintf(figure.text, sizeof(figure), "%d:%02d:%02d", (int)seconds / 3600,
                 (int)seconds / 60 % 60, (int)seconds % 60);
    return figure;
}

const struct result_stall *result_longest_stall(const struct result_stall_list *stalls)
{
    const struct result_stall *longest = NULL;
    FOR_EACH (stall, stalls)
        if (longest == NULL || stall->seconds > longest->seconds)
            longest = stall;
    return longest;
}

__attribute__((format(printf, 2, 0))) static void append(struct phrase *phrase, const char *format,
                                                         va_list args)
{
    const size_t used = strlen(phrase->text);
    vsnprintf(phrase->text + used, sizeof(phrase->text) - used, format, args);
    text_clean(phrase->text + used);
}

struct phrase phrase_of(const char *format, ...)
{
    struct phrase phrase = {""};
    va_list args;
    va_start(args, format);
    append(&phrase, format, args);
    va_end(args);
    return phrase;
}

void phrase_add(struct phrase *phrase, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    append(phrase, format, args);
    va_end(args);
}

struct phrase phrase_after(const char *prefix, const char *text)
{
    return text_is_empty(text) ? (struct phrase){""} : phrase_of("%s%s", prefix, text);
}

struct phrase phrase_count(uint64_t count, const char *noun)
{
    return phrase_of("%" PRIu64 " %s%s", count, noun, count == 1 ? "" : "s");
}

struct phrase interval_phrase(double low, double high)
{
    return phrase_of("%s to %s", units_change(low).text, units_change(high).text);
}

struct phrase route_phrase(const struct texts *transports, bool staged, const bool *direct)
{
    struct phrase route;
    if (texts_join(transports, " + ", route.text, sizeof(route) - 32)[0] == '\0')
        phrase_add(&route, "unknown");
    if (staged)
        phrase_add(&route, ", staged");
    else if (direct != NULL)
        phrase_add(&route, ", %s", *direct ? "direct" : "through the host");
    return route;
}

struct phrase result_route(const struct result *row)
{
    return route_phrase(&row->transports, row->staged,
                        row->has.gpu_direct ? &row->gpu_direct : NULL);
}

struct phrase result_blocks(const struct result *row)
{
    struct phrase blocks = phrase_of("%" PRIu64 "%s block%s", row->batch,
                                     row->scatter ? " scattered" : "", row->batch == 1 ? "" : "s");
    if (row->pool_bytes > row->batch * row->size_bytes)
        phrase_add(&blocks, " out of %s", units_size(row->pool_bytes).text);
    if (row->window < row->batch)
        phrase_add(&blocks, ", window %" PRIu64, row->window);
    return blocks;
}

struct phrase result_parallelism(const struct result *row)
{
    struct phrase text = {""};
    if (row->pairs > 1)
        phrase_add(&text, ", %" PRIu64 " pairs", row->pairs);
    if (row->has.threads)
        phrase_add(&text, ", %" PRIu64 " thread%s%s", row->threads, row->threads == 1 ? "" : "s",
                   row->shared_worker ? " on a shared worker" : "");
    if (row->reverse)
        phrase_add(&text, ", reversed");
    if (row->has.rate_bytes_per_s)
        phrase_add(&text, ", held to %s", units_rate(row->rate_bytes_per_s).text);
    return text;
}

struct phrase result_group(const struct result *row)
{
    const double *ranks = row->group.each;
    const size_t count = row->group.count;
    if (count < 2)
        return count == 0 ? phrase_of("-") : phrase_of("%.0f", ranks[0]);
    if (row->stride == 1 || count == 2)
        return phrase_of("%.0f%s%.0f", ranks[0], row->stride == 1 ? "-" : ",", ranks[count - 1]);
    return phrase_of("%.0f,%.0f%s%.0f", ranks[0], ranks[1], count == 3 ? "," : "..",
                     ranks[count - 1]);
}

struct phrase run_phrase(uint64_t index, const char *label, const char *started_at)
{
    struct phrase name =
        text_is_empty(label) ? phrase_of("report %" PRIu64, index + 1) : phrase_of("%.200s", label);
    if (!text_is_empty(started_at))
        phrase_add(&name, " (%.30s)", started_at);
    return name;
}
