/* The custom JSON of github-action-benchmark. One file holds latencies or bandwidths, not both. */
#include <math.h>

#include "src/base/text.h"
#include "src/report/figure.h"
#include "src/report/format.h"

/* For a comparison, uses the new side. The unit is fixed, as the action compares bare numbers. */
static double value_of(const cJSON *row)
{
    const enum metric metric = figure_metric(row);
    const double value = figure_is_verdict(row) ? json_number(json_get(row, "new"), "value")
                                                : figure_value(row, metric);
    return metric == METRIC_LATENCY ? value : value / 1e6;
}

static int check(const struct archive *archive, struct error *err)
{
    bool has[2] = {false};
    for (size_t i = 0; i < archive->count; i++) {
        const struct saved_report *saved = &archive->reports[i];
        const cJSON *row = NULL;
        if (!json_flag(saved->report, "ok") &&
            !json_is(json_get(saved->report, "error"), "kind", error_kind_name(ERROR_CHECK)))
            return fail(err, ERROR_USAGE,
                        "%s has a run that broke off, which the gha format cannot show",
                        saved->source);
        cJSON_ArrayForEach (row, json_get(saved->report, "results"))
            has[figure_metric(row)] |= isfinite(value_of(row));
    }
    if (has[METRIC_LATENCY] && has[METRIC_BANDWIDTH])
        return fail(err, ERROR_USAGE,
                    "gha cannot hold both latencies and bandwidths; give --test lat for the tool "
                    "customSmallerIsBetter, or --test bw for customBiggerIsBetter");
    if (!has[METRIC_LATENCY] && !has[METRIC_BANDWIDTH])
        return fail(err, ERROR_USAGE, "there is no measured row to print as gha");
    return 0;
}

static void add_entry(cJSON *entries, const cJSON *row, const char *label)
{
    const double value = value_of(row);
    const double spread = json_number(row, "spread");
    cJSON *entry = json_push_object(entries);
    char text[1024] = "";
    text_append(text, sizeof(text), "%s%s%s", label, label[0] == '\0' ? "" : ": ",
                json_text(row, "id"));
    json_set_text(entry, "name", text);
    json_set_text(entry, "unit", figure_metric(row) == METRIC_LATENCY ? "us" : "MB/s");
    json_set_real(entry, "value", value);
    if (isfinite(spread)) {
        snprintf(text, sizeof(text), "\u00b1 %.4g", value * spread / 2);
        json_set_text(entry, "range", text);
    }
    json_set_text(entry, "extra",
                  figure_is_verdict(row) ? json_text(row, "verdict") : figure_route(row).text);
}

static void print(const struct archive *archive, FILE *out)
{
    cJSON *entries = cJSON_CreateArray();
    for (size_t i = 0; i < archive->count; i++) {
        const cJSON *row = NULL;
        cJSON_ArrayForEach (row, json_get(archive->reports[i].report, "results"))
            if (isfinite(value_of(row)))
                add_entry(entries, row, format_label(archive, i).text);
    }
    format_print_own(&format_json, entries, out);
    cJSON_Delete(entries);
}

const struct format format_gha = {.name = "gha", .print = print, .check = check};
