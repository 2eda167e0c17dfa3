#include "src/report/figure.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "src/base/text.h"

bool figure_is_verdict(const cJSON *row)
{
    return json_get(row, "verdict") != NULL && json_get(row, "metric") != NULL;
}

bool figure_is_bad(const char *verdict)
{
    return strcmp(verdict, "regressed") == 0 || strcmp(verdict, "missing") == 0;
}

const char *figure_metric_name(enum metric metric)
{
    return metric == METRIC_LATENCY ? "latency_p50_us" : "bandwidth_bytes_per_s";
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

struct figure figure_text(double value, enum metric metric)
{
    return metric == METRIC_LATENCY ? units_duration(1e3 * value) : units_rate(value);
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

struct phrase figure_remark(const cJSON *row)
{
    const cJSON *base = json_get(row, "base");
    const cJSON *new = json_get(row, "new");
    struct phrase remark = {""};
    char *text = remark.text;
    if (json_count(row, "repeats_needed") > 0)
        text_append(text, sizeof(remark), "needs %" PRIu64 " repeats",
                    json_count(row, "repeats_needed"));
    else if (json_is(row, "verdict", "inconclusive"))
        text_append(text, sizeof(remark), "%s",
                    !isfinite(json_number(row, "change"))      ? "has no figure"
                    : isfinite(json_number(row, "change_low")) ? "needs over a million repeats"
                                                               : "has a single measurement");
    if (json_count(row, "outliers") > 0)
        text_append(text, sizeof(remark), "%s%" PRIu64 " set aside as outlying",
                    text[0] == '\0' ? "" : "; ", json_count(row, "outliers"));
    if (cJSON_IsObject(base) && cJSON_IsObject(new) &&
        !json_is(new, "route", json_text(base, "route")))
        text_append(text, sizeof(remark), "%snow over %s", text[0] == '\0' ? "" : "; ",
                    json_text(new, "route"));
    text_clean(text);
    return remark;
}
