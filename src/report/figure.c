#include "src/report/figure.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "src/base/text.h"
#include "src/report/verdict_names.h"

bool figure_is_verdict(const cJSON *row)
{
    return json_get(row, "verdict") != NULL && json_get(row, "metric") != NULL;
}

bool figure_is_bad(const char *verdict)
{
    return strcmp(verdict, verdict_name(VERDICT_REGRESSED)) == 0 ||
           strcmp(verdict, verdict_name(VERDICT_MISSING)) == 0;
}

enum metric figure_metric(const cJSON *row)
{
    if (figure_is_verdict(row))
        return json_is(row, "metric", figure_metric_name(METRIC_LATENCY)) ? METRIC_LATENCY
                                                                          : METRIC_BANDWIDTH;
    /* A transfer's latency only shows how long its chunks were queued, so use its bandwidth. */
    if (json_is(row, "test", "transfer") || json_is(row, "test", "bw") ||
        json_is(row, "test", "bibw"))
        return METRIC_BANDWIDTH;
    return json_is(row, "test", "lat") || cJSON_IsObject(json_get(row, "latency_us"))
               ? METRIC_LATENCY
               : METRIC_BANDWIDTH;
}

const cJSON *figure_item(const cJSON *measured, enum metric metric)
{
    const cJSON *item = metric == METRIC_LATENCY ? json_get(json_get(measured, "latency_us"), "p50")
                                                 : json_get(measured, "bandwidth_bytes_per_s");
    return cJSON_IsNull(item) ? NULL : item;
}

double figure_value(const cJSON *measured, enum metric metric)
{
    const cJSON *item = figure_item(measured, metric);
    return cJSON_IsNumber(item) ? item->valuedouble : (double)NAN;
}

double figure_of_interval(const cJSON *interval, enum metric metric, bool worst)
{
    const double lowest = json_number(interval, "lowest_bytes_per_s");
    const double figure = worst && metric == METRIC_BANDWIDTH && !isnan(lowest)
                              ? lowest
                              : figure_value(interval, metric);
    return figure == 0 ? 0 : figure_or_nan(figure);
}

static int by_value(const void *left, const void *right)
{
    const double a = *(const double *)left;
    const double b = *(const double *)right;
    return (a > b) - (a < b);
}

void figure_sort(double *values, size_t count)
{
    qsort(values, count, sizeof(*values), by_value);
}

const cJSON *figure_longest(const cJSON *stalls)
{
    const cJSON *longest = NULL;
    const cJSON *stall = NULL;
    cJSON_ArrayForEach (stall, stalls)
        if (longest == NULL || json_number(stall, "seconds") > json_number(longest, "seconds"))
            longest = stall;
    return longest;
}

struct phrase figure_route(const cJSON *row)
{
    struct phrase route;
    const cJSON *direct = json_get(row, "gpu_direct");
    if (json_join(json_get(row, "transports"), " + ", route.text, sizeof(route.text) - 32)[0] == 0)
        text_append(route.text, sizeof(route.text), "unknown");
    if (json_flag(row, "staged"))
        text_append(route.text, sizeof(route.text), ", staged");
    else if (cJSON_IsBool(direct))
        text_append(route.text, sizeof(route.text), ", %s",
                    cJSON_IsTrue(direct) ? "direct" : "through the host");
    return route;
}

struct phrase figure_run(const cJSON *run)
{
    struct phrase name = {""};
    if (json_is(run, "label", ""))
        text_append(name.text, sizeof(name), "report %" PRIu64, json_count(run, "index") + 1);
    else
        text_append(name.text, sizeof(name), "%.200s", json_text(run, "label"));
    if (!json_is(run, "started_at", ""))
        text_append(name.text, sizeof(name), " (%.30s)", json_text(run, "started_at"));
    text_clean(name.text);
    return name;
}

static void add_history(char *text, size_t size, const cJSON *row)
{
    const cJSON *points = json_get(row, "change_points");
    const int count = cJSON_GetArraySize(points);
    const cJSON *last = cJSON_GetArrayItem(points, count - 1);
    if (json_flag(row, "drifts"))
        text_append(text, size, "drifts steadily; ");
    if (last != NULL)
        text_append(text, size, "%s at %s; ", units_change(json_number(last, "change")).text,
                    figure_run(last).text);
    if (count > 1)
        text_append(text, size, "%d earlier change%s; ", count - 1, count == 2 ? "" : "s");
    if (json_flag(row, "last_run_stands_out"))
        text_append(text, size, "the last run alone is worse; ");
}

static const char *reason_for_doubt(const cJSON *row)
{
    if (json_flag(row, "machine_changed"))
        return "the machine's own speed changed";
    if (!isfinite(json_number(row, "change")))
        return "has no figure";
    if (json_get(row, "change_points") != NULL)
        return "needs more runs";
    return isfinite(json_number(row, "change_low")) ? "needs over a million repeats"
                                                    : "has a single measurement";
}

struct phrase figure_remark(const cJSON *row)
{
    const cJSON *base = json_get(row, "base");
    const cJSON *new = json_get(row, "new");
    struct phrase remark = {""};
    char *text = remark.text;
    add_history(text, sizeof(remark), row);
    if (json_count(row, "repeats_needed") > 0)
        text_append(text, sizeof(remark), "needs %" PRIu64 " repeats; ",
                    json_count(row, "repeats_needed"));
    else if (json_is(row, "verdict", "inconclusive"))
        text_append(text, sizeof(remark), "%s; ", reason_for_doubt(row));
    if (json_count(row, "outliers") > 0)
        text_append(text, sizeof(remark), "%" PRIu64 " set aside as outlying; ",
                    json_count(row, "outliers"));
    if (cJSON_IsObject(base) && cJSON_IsObject(new) &&
        !json_is(new, "route", json_text(base, "route")))
        text_append(text, sizeof(remark), "now over %s; ", json_text(new, "route"));
    if (text[0] != '\0')
        text[strlen(text) - strlen("; ")] = '\0';
    text_clean(text);
    return remark;
}
