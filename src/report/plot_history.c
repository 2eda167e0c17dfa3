/* A plot for each row of a history. Its runs are evenly spaced, so that a busy day hides none. */
#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "src/base/text.h"
#include "src/report/format.h"
#include "src/report/plot.h"
#include "src/report/time_plot.h"

enum {
    MAX_PLOTS = 120,
    MAX_DOTS = 120,
    MAX_CHANGES_LISTED = 12,
};

struct runs {
    const cJSON **each;
    double *indexes, *values; /* the latter of the row that is being drawn */
    size_t count;
};

static void print_dates(const struct time_plot *plot, const struct runs *runs)
{
    const size_t ticks = MIN(TIME_PLOT_TICKS, runs->count);
    for (size_t tick = 0; tick < ticks; tick++) {
        const size_t run = ticks == 1 ? 0 : tick * (runs->count - 1) / (ticks - 1);
        const char *date = json_text(runs->each[run], "started_at");
        char text[32] = "";
        if (strlen(date) >= strlen("2026-01-01T00:00"))
            text_append(text, sizeof(text), "%.10s %.5s", date, date + strlen("2026-01-01T"));
        text_clean(text);
        time_plot_tick(plot, (double)run, text);
    }
}

static void print_dots(const struct time_plot *plot, const struct runs *runs)
{
    for (size_t run = 0; run < runs->count && runs->count <= MAX_DOTS; run++) {
        if (isnan(runs->values[run]))
            continue;
        fprintf(plot->out, "<circle class=\"dot c0\" cx=\"%.1f\" cy=\"%.1f\" r=\"2.5\"><title>",
                time_plot_x(plot, (double)run), time_plot_y(plot, runs->values[run]));
        format_markup(figure_run(runs->each[run]).text, plot->out);
        fprintf(plot->out, ": %s</title></circle>\n",
                figure_text(runs->values[run], plot->metric).text);
    }
}

static void print_levels(const struct time_plot *plot, const cJSON *row)
{
    const char *colour = figure_is_bad(json_text(row, "verdict")) ? "bad"
                         : json_is(row, "verdict", "improved")    ? "good"
                                                                  : "soft";
    const cJSON *level = NULL;
    cJSON_ArrayForEach (level, json_get(row, "levels"))
        fprintf(plot->out, "<path class=\"line %s\" d=\"M%.1f %.1fL%.1f %.1f\"/>\n", colour,
                time_plot_x(plot, json_number(level, "first") - 0.5),
                time_plot_y(plot, json_number(level, "from")),
                time_plot_x(plot, json_number(level, "last") + 0.5),
                time_plot_y(plot, json_number(level, "to")));
}

/* Their names are below the plot, where they can cover nothing. */
static void print_changes(struct time_plot *plot, const cJSON *points)
{
    const size_t count = (size_t)cJSON_GetArraySize(points);
    const cJSON *point = NULL;
    size_t number = 0;
    cJSON_ArrayForEach (point, points)
        time_plot_mark(plot, json_number(point, "index") - 0.5, ++number);
    fputs("</svg>\n", plot->out);
    number = 0;
    cJSON_ArrayForEach (point, points) {
        if (++number + MAX_CHANGES_LISTED <= count)
            continue;
        fprintf(plot->out, "<p><span class=\"soft\">%zu:</span> %s at ", number,
                units_change(json_number(point, "change")).text);
        format_markup(figure_run(point).text, plot->out);
        fputs("</p>\n", plot->out);
    }
}

static void print_row(const cJSON *row, const struct runs *runs, FILE *out)
{
    struct time_plot plot = {out, figure_metric(row), fmax(1, (double)runs->count - 1), HUGE_VAL,
                             .high = 0};
    const cJSON *value = cJSON_GetArrayItem(json_get(row, "values"), 0);
    struct phrase caption = {""};
    for (size_t run = 0; run < runs->count; run++, value = value == NULL ? NULL : value->next) {
        runs->values[run] = figure_or_nan(cJSON_GetNumberValue(value));
        plot.low = fmin(plot.low, runs->values[run]);
        plot.high = fmax(plot.high, runs->values[run]);
    }
    if (plot.high == 0)
        return;
    text_append(caption.text, sizeof(caption), "%.300s: %.20s, %s%s", json_text(row, "id"),
                json_text(row, "verdict"), units_change(json_number(row, "change")).text,
                json_flag(row, "drifts") ? " in a steady drift" : "");
    text_clean(caption.text);
    time_plot_begin(&plot, caption.text);
    print_dates(&plot, runs);
    time_plot_line(&plot, runs->indexes, runs->values, runs->count, "thin c0");
    print_dots(&plot, runs);
    print_levels(&plot, row);
    print_changes(&plot, json_get(row, "change_points"));
    fputs("</figure>\n", out);
}

static bool has_changed(const cJSON *row)
{
    return !json_is(row, "verdict", "unchanged") ||
           cJSON_GetArrayItem(json_get(row, "change_points"), 0) != NULL;
}

void plot_history(const cJSON *report, FILE *out)
{
    const cJSON *list = json_get(json_get(report, "comparison"), "runs");
    const size_t count = (size_t)cJSON_GetArraySize(list);
    const struct runs runs = {xmalloc((count + 1) * sizeof(cJSON *)),
                              xmalloc((count + 1) * sizeof(double)),
                              xmalloc((count + 1) * sizeof(double)), count};
    const cJSON *item = list->child;
    size_t plots = 0;
    for (size_t run = 0; run < count; run++, item = item->next) {
        runs.each[run] = item;
        runs.indexes[run] = (double)run;
    }
    fprintf(
        out,
        "<p class=\"soft\">Each point is a run, the oldest on the left; times are in UTC. A thick "
        "line is a level, and a dashed line a change. Rows that changed come first; at most %d "
        "are drawn.</p>\n<div class=\"plots\">\n",
        MAX_PLOTS);
    for (int pass = 0; pass < 2; pass++)
        cJSON_ArrayForEach (item, json_get(report, "results"))
            if (has_changed(item) == (pass == 0) && plots++ < MAX_PLOTS)
                print_row(item, &runs, out);
    fputs("</div>\n", out);
    free(runs.values);
    free(runs.indexes);
    free(runs.each);
}
