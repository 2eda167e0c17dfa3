/* Sorts the rows of reports into charts and lines. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "src/base/text.h"
#include "src/report/chart.h"
#include "src/report/format.h"
#include "src/report/line_name.h"
#include "src/report/plot.h"

/* What the rows of a line have in common, other than their test. */
static struct phrase variant_of(const cJSON *row)
{
    struct phrase variant = {""};
    char *text = variant.text;
    if (json_is(row, "test", "coll")) {
        /* The engine is left out, so that reports from different engines share a chart. */
        text_append(text, sizeof(variant), "%s, %" PRIu64 " ranks", json_text(row, "op"),
                    json_count(row, "ranks"));
        return variant;
    }
    text_append(text, sizeof(variant), "%s", json_text(row, "mode"));
    if (!json_is(row, "mem", "host") || !json_is(row, "peer_mem", "host"))
        text_append(text, sizeof(variant), ", %s-%s", json_text(row, "mem"),
                    json_text(row, "peer_mem"));
    if (json_count(row, "pairs") > 1)
        text_append(text, sizeof(variant), ", %" PRIu64 " pairs", json_count(row, "pairs"));
    if (strstr(json_text(row, "id"), "/w") != NULL)
        text_append(text, sizeof(variant), ", window %" PRIu64, json_count(row, "window"));
    return variant;
}

static char *name(const char *first, const char *second)
{
    const size_t size = strlen(first) + strlen(second) + 3;
    char *text = xmalloc(size);
    snprintf(text, size, "%s%s%s", first, second[0] == '\0' ? "" : ": ", second);
    text_clean(text);
    return text;
}

static double value_of(const cJSON *measured, enum metric metric)
{
    const double bus = json_number(measured, "busbw_bytes_per_s");
    const bool is_bus = metric == METRIC_BANDWIDTH && !isnan(bus);
    return figure_or_nan(is_bus ? bus : figure_value(measured, metric));
}

static struct dot make_dot(const cJSON *row, enum metric metric, const char *label, size_t report)
{
    const char *test = metric == METRIC_LATENCY       ? "Latency"
                       : json_is(row, "test", "coll") ? "Bus bandwidth"
                       : json_is(row, "test", "bibw") ? "Bandwidth both ways"
                                                      : "Bandwidth";
    const double value = value_of(row, metric);
    const double p99 = json_number(json_get(row, "latency_us"), "p99");
    struct dot dot = {
        .row = row,
        .chart = name(test, label[0] == '\0' ? "" : variant_of(row).text),
        .line = name(label[0] == '\0' ? variant_of(row).text : label, ""),
        .metric = metric,
        .colour = report,
        .size = (double)json_count(row, "size_bytes"),
        .value = value,
        .low = value,
        .high = metric == METRIC_LATENCY && p99 > value && p99 < 1e9 * value ? p99 : value,
    };
    const cJSON *repeat = NULL;
    cJSON_ArrayForEach (repeat, (metric == METRIC_BANDWIDTH ? json_get(row, "repeats") : NULL)) {
        dot.low = fmin(dot.low, value_of(repeat, metric));
        dot.high = fmax(dot.high, value_of(repeat, metric));
    }
    return dot;
}

static int by_chart_line_and_size(const void *left, const void *right)
{
    const struct dot *a = left;
    const struct dot *b = right;
    int order = (int)a->metric - (int)b->metric;
    if (order == 0)
        order = strcmp(a->chart, b->chart);
    if (order == 0)
        order = (a->colour > b->colour) - (a->colour < b->colour);
    if (order == 0)
        order = strcmp(a->line, b->line);
    return order != 0 ? order : (a->size > b->size) - (a->size < b->size);
}

static bool is_plotted(const cJSON *row, enum metric metric)
{
    const bool has_both =
        json_is(row, "test", "coll") && json_get(row, "busbw_bytes_per_s") != NULL;
    return !json_is(row, "test", "transfer") && json_get(row, "from") == NULL &&
           json_count(row, "size_bytes") > 0 && (metric == figure_metric(row) || has_both) &&
           !isnan(value_of(row, metric));
}

void plot_sweeps(const struct archive *archive, FILE *out)
{
    struct dot *dots = NULL;
    size_t count = 0;
    for (size_t i = 0; i < archive->count; i++) {
        const struct label label = line_name(archive, i);
        const cJSON *row = NULL;
        cJSON_ArrayForEach (row, json_get(archive->reports[i].report, "results")) {
            for (enum metric metric = METRIC_LATENCY; metric <= METRIC_BANDWIDTH; metric++) {
                if (!is_plotted(row, metric))
                    continue;
                dots = array_grow(dots, count, sizeof(*dots));
                dots[count++] = make_dot(row, metric, label.text, i);
            }
        }
    }
    if (count == 0)
        return;
    qsort(dots, count, sizeof(*dots), by_chart_line_and_size);

    fputs("<p class=\"soft\">Latency is the p50, shaded up to the p99. Bandwidth is shaded "
          "over its repeats. &#9671; marks a change of transport or protocol.</p>\n<div "
          "class=\"plots\">\n",
          out);
    for (size_t first = 0, end = 0; first < count; first = end) {
        for (end = first + 1; end < count && strcmp(dots[end].chart, dots[first].chart) == 0; end++)
            if (archive->count == 1)
                dots[end].colour =
                    dots[end - 1].colour + (strcmp(dots[end].line, dots[end - 1].line) != 0);
        chart_print(dots + first, end - first, out);
    }
    fputs("</div>\n", out);
    for (size_t i = 0; i < count; i++) {
        free(dots[i].chart);
        free(dots[i].line);
    }
    free(dots);
}
