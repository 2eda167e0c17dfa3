/* A plot for each row that has intervals. An interval is a level line, and a stall a band. */
#include <math.h>

#include "src/report/format.h"
#include "src/report/plot.h"
#include "src/report/time_plot.h"

enum {
    MAX_PLOTS = 32
};

/* Two points for each interval. */
struct steps {
    double *times, *usual, *worst;
    size_t count;
};

static struct steps read_steps(const cJSON *intervals, struct time_plot *plot)
{
    const size_t room = 2 * (size_t)cJSON_GetArraySize(intervals);
    struct steps steps = {.times = xmalloc(3 * room * sizeof(double))};
    const cJSON *interval = NULL;
    steps.usual = steps.times + room;
    steps.worst = steps.usual + room;
    cJSON_ArrayForEach (interval, intervals) {
        const double start = json_number(interval, "start_s");
        const double p99 = figure_or_nan(json_number(json_get(interval, "latency_us"), "p99"));
        const double ends[] = {start, start + json_number(interval, "seconds")};
        for (size_t i = 0; i < 2 && isfinite(ends[1]); i++, steps.count++) {
            const double usual = figure_of_interval(interval, plot->metric, false);
            const double worst = plot->metric == METRIC_LATENCY && !isnan(p99)
                                     ? p99
                                     : figure_of_interval(interval, plot->metric, true);
            steps.times[steps.count] = ends[i];
            steps.usual[steps.count] = usual;
            steps.worst[steps.count] = worst;
            plot->last_time = fmax(plot->last_time, ends[i]);
            plot->low = fmin(plot->low, fmin(usual, worst));
            plot->high = fmax(plot->high, fmax(usual, worst));
        }
    }
    return steps;
}

static void print_row(const cJSON *row, FILE *out)
{
    struct time_plot plot = {out, figure_metric(row), .low = HUGE_VAL};
    const struct steps steps = read_steps(json_get(row, "intervals"), &plot);
    const cJSON *stall = NULL;
    if (plot.high > 0 && plot.last_time > 0) {
        time_plot_begin(&plot, json_text(row, "id"));
        for (int tick = 0; tick < TIME_PLOT_TICKS; tick++) {
            const double time = plot.last_time * tick / (TIME_PLOT_TICKS - 1);
            time_plot_tick(&plot, time, figure_elapsed(time).text);
        }
        cJSON_ArrayForEach (stall, json_get(row, "stalls"))
            time_plot_band(&plot, json_number(stall, "start_s"), json_number(stall, "seconds"));
        time_plot_line(&plot, steps.times, steps.worst, steps.count, "thin c1");
        time_plot_line(&plot, steps.times, steps.usual, steps.count, "c0");
        fprintf(out, "</svg>\n<p class=\"soft\">%s A red band is a stall.</p></figure>\n",
                plot.metric == METRIC_LATENCY
                    ? "The thick line is the p50 of each interval, and the thin one the p99."
                    : "Where intervals were merged, a thin line shows the slowest.");
    }
    free(steps.times);
}

void plot_timelines(const cJSON *report, FILE *out)
{
    const cJSON *row = NULL;
    size_t plots = 0;
    cJSON_ArrayForEach (row, json_get(report, "results")) {
        if (cJSON_GetArraySize(json_get(row, "intervals")) == 0 || plots == MAX_PLOTS)
            continue;
        if (plots++ == 0)
            fputs("<div class=\"plots\">\n", out);
        print_row(row, out);
    }
    if (plots > 0)
        fputs("</div>\n", out);
}
