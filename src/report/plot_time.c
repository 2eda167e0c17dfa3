/* The plots against time: a history of runs, the intervals of a row, and the hosts of a soak. */
#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "lib/clock.h"
#include "lib/compiler.h"
#include "src/base/text.h"
#include "src/report/document.h"
#include "src/report/plot.h"
#include "src/report/words.h"

/* The frame of a plot of one figure. */

enum {
    WIDTH = CHART_WIDTH,
    HEIGHT = 210,
    LEFT = 76,
    RIGHT = WIDTH - 56,
    TOP = 22,
    BOTTOM = HEIGHT - 26,
    DIGIT_WIDTH = 8,
    TICKS = 4, /* so many fit, evenly spread, with 16 letters each */
    TIME_TICKS = 6,
};

/* The axis spans at least this share of the values, so that a steady figure looks flat. */
#define LEAST_RANGE 0.2

struct frame {
    FILE *out;
    enum metric metric;
    double last_time; /* the axis starts at 0 */
    double low, high; /* the least and the most that is drawn */
};

struct point {
    double time, value; /* the value may be NAN */
};

struct series {
    struct point *each;
    size_t count;
};

/* Widens the frame to hold the point. */
static void add_point(struct frame *frame, struct series *series, double time, double value)
{
    *LIST_ADD(series) = (struct point){time, value};
    frame->last_time = fmax(frame->last_time, time);
    frame->low = fmin(frame->low, value);
    frame->high = fmax(frame->high, value);
}

static double x_of(const struct frame *frame, double time)
{
    return LEFT + (RIGHT - LEFT) * fmax(0, fmin(1, time / frame->last_time));
}

static double y_of(const struct frame *frame, double value)
{
    return BOTTOM -
           (BOTTOM - TOP) * fmax(0, fmin(1, (value - frame->low) / (frame->high - frame->low)));
}

/* Returns a round time, of which at most five fit in `range`. */
static double time_step_for(double range)
{
    static const double steps[] = {15, 30, 60, 120, 300, 600, 900, 1800, 3600};
    for (size_t i = 0; i < COUNT_OF(steps) && range > 50; i++)
        if (range <= 5 * steps[i])
            return steps[i];
    return range > 50 ? 3600 * ceil(plot_step(range / 3600)) : plot_step(range);
}

/* Starts the figure, and draws the axis of values. */
static void begin_frame(struct frame *frame, const char *caption)
{
    const double range = frame->high - frame->low;
    const double margin = fmax(0.06 * range, (LEAST_RANGE * frame->high - range) / 2) + 1e-30;
    frame->low = fmax(0, frame->low - margin);
    frame->high += margin;
    plot_begin(caption, WIDTH, HEIGHT, caption, frame->out);
    const double step = plot_step(frame->high - frame->low);
    for (int tick = 0; tick < 6; tick++) {
        const double value = (ceil(frame->low / step) + tick) * step;
        if (value <= frame->high)
            plot_level(LEFT, RIGHT, y_of(frame, value), figure_text(value, frame->metric),
                       frame->out);
    }
}

static void print_tick(const struct frame *frame, double time, const char *text)
{
    plot_tick(x_of(frame, time), TOP, BOTTOM + 4, BOTTOM + 19, text, frame->out);
}

/* Of several points in one pixel it keeps the extremes. */
static void print_series(const struct frame *frame, struct series series, const char *classes)
{
    const struct point *points = series.each;
    markup(frame->out, "<polyline class=\"line %s\" points=\"", classes);
    for (size_t first = 0, end = 0; first < series.count; first = end) {
        const double x = x_of(frame, points[first].time);
        double low = points[first].value;
        double high = low;
        for (end = first + 1; end < series.count && x_of(frame, points[end].time) < x + 1; end++) {
            low = fmin(low, points[end].value);
            high = fmax(high, points[end].value);
        }
        if (high > low)
            markup(frame->out, "%.1f,%.1f ", x, y_of(frame, high));
        if (!isnan(low))
            markup(frame->out, "%.1f,%.1f ", x, y_of(frame, low));
    }
    fputs("\"/>\n", frame->out);
}

/* A history. Its runs are evenly spaced, so that a busy day hides none. */

enum {
    MAX_HISTORIES = 120,
    MAX_DOTS = 120,
    MAX_CHANGES_LISTED = 12,
};

static void print_dates(const struct frame *frame, const struct report_run_list *runs)
{
    const size_t ticks = MIN(TICKS, runs->count);
    for (size_t tick = 0; tick < ticks; tick++) {
        const size_t run = ticks == 1 ? 0 : tick * (runs->count - 1) / (ticks - 1);
        const char *date = runs->each[run].started_at;
        struct phrase text = {""};
        if (strlen(date) >= strlen("2026-01-01T00:00"))
            phrase_add(&text, "%.10s %.5s", date, date + strlen("2026-01-01T"));
        print_tick(frame, (double)run, text.text);
    }
}

static void print_dots(const struct frame *frame, const struct report_run_list *runs,
                       struct series series)
{
    for (size_t i = 0; i < series.count && series.count <= MAX_DOTS; i++) {
        const struct point point = series.each[i];
        const struct report_run *run = &runs->each[(size_t)point.time];
        if (!isnan(point.value))
            markup(frame->out,
                   "<circle class=\"dot c0\" cx=\"%.1f\" cy=\"%.1f\" r=\"2.5\">"
                   "<title>%s: %s</title></circle>\n",
                   x_of(frame, point.time), y_of(frame, point.value),
                   run_phrase(run->index, run->label, run->started_at).text,
                   figure_text(point.value, frame->metric).text);
    }
}

static void print_levels(const struct frame *frame, const struct result *row)
{
    const char *colour = text_is(row->verdict, "improved") ? "good" : "soft";
    FOR_EACH (level, &row->levels)
        markup(frame->out, "<path class=\"line %s\" d=\"M%.1f %.1fL%.1f %.1f\"/>\n",
               verdict_is_bad(row->verdict) ? "bad" : colour,
               x_of(frame, (double)level->first - 0.5), y_of(frame, level->from),
               x_of(frame, (double)level->last + 0.5), y_of(frame, level->to));
}

/* A dashed line for each, with its number above the plot unless that would touch the one before. */
static void print_marks(const struct frame *frame, const struct result_change_point_list *points)
{
    double labelled_to = 0;
    for (size_t number = 1; number <= points->count; number++) {
        const double x = x_of(frame, (double)points->each[number - 1].index - 0.5);
        const double half_width = DIGIT_WIDTH * (2 + floor(log10((double)number))) / 2;
        markup(frame->out, "<path class=\"mark\" d=\"M%.1f %dV%d\"/>", x, TOP - 3, BOTTOM);
        if (x - half_width < labelled_to)
            continue;
        markup(frame->out, "<text x=\"%.1f\" y=\"%d\" text-anchor=\"middle\">%zu</text>\n", x,
               TOP - 8, number);
        labelled_to = x + half_width;
    }
}

/* Their names are below the plot, where they can cover nothing. */
static void print_changes(const struct result *row, FILE *out)
{
    const struct result_change_point_list *points = &row->change_points;
    for (size_t i = points->count - MIN(points->count, MAX_CHANGES_LISTED); i < points->count;
         i++) {
        const struct result_change_point *point = &points->each[i];
        markup(out, "<p><span class=\"soft\">%zu:</span> %s at %s</p>\n", i + 1,
               row_change_phrase(row, point->change).text,
               run_phrase(point->index, point->label, point->started_at).text);
    }
}

static void print_history(const struct result *row, const struct report_run_list *runs, FILE *out)
{
    struct frame frame = {out, result_metric(row), .last_time = fmax(1, (double)runs->count - 1),
                          .low = HUGE_VAL};
    struct series series = {0};
    for (size_t i = 0; i < row->values.count; i++) {
        const double run = i < row->value_runs.count ? row->value_runs.each[i] : (double)i;
        if (run >= 0 && run < (double)runs->count)
            add_point(&frame, &series, run, figure_or_nan(row->values.each[i]));
    }
    if (frame.high > 0) {
        const struct phrase caption = phrase_of(
            "%.300s%.40s: %.20s, %s%s", row_title(row).text, phrase_after(", in ", row->unit).text,
            or_empty(row->verdict), row_change_phrase(row, row->change).text,
            row->drifts ? " in a steady drift" : "");
        begin_frame(&frame, caption.text);
        print_dates(&frame, runs);
        print_series(&frame, series, "thin c0");
        print_dots(&frame, runs, series);
        print_levels(&frame, row);
        print_marks(&frame, &row->change_points);
        fputs("</svg>\n", out);
        print_changes(row, out);
        fputs("</figure>\n", out);
    }
    free(series.each);
}

static bool has_changed(const struct result *row)
{
    return !text_is(row->verdict, "unchanged") || row->change_points.count > 0;
}

void plot_history(const struct report_data *report, FILE *out)
{
    size_t plots = 0;
    markup(out,
           "<p class=\"soft\">Each point is a run, the oldest on the left; times are in UTC. A "
           "thick line is a level, and a dashed line a change. Rows that changed come first; at "
           "most %d are drawn.</p>\n<div class=\"plots\">\n",
           MAX_HISTORIES);
    for (int pass = 0; pass < 2; pass++)
        FOR_EACH (row, &report->results)
            if (has_changed(row) == (pass == 0) && plots++ < MAX_HISTORIES)
                print_history(row, &report->comparison.runs, out);
    fputs("</div>\n", out);
}

/* A timeline. An interval is a level line, and a stall a band. */

enum {
    MAX_TIMELINES = 32
};

static double worst_of(const struct result_interval *interval, enum metric metric)
{
    const double p99 = figure_or_nan(interval->latency_us.p99);
    return metric == METRIC_LATENCY && !isnan(p99) ? p99
                                                   : result_interval_figure(interval, metric, true);
}

static void add_step(struct frame *frame, struct series *series,
                     const struct result_interval *interval, double value)
{
    const double end = interval->start_s + interval->seconds;
    if (!isfinite(end))
        return;
    add_point(frame, series, interval->start_s, value);
    add_point(frame, series, end, value);
}

static void print_band(const struct frame *frame, const struct result_stall *stall)
{
    const double x = x_of(frame, stall->start_s);
    markup(frame->out, "<rect class=\"stall\" x=\"%.1f\" y=\"%d\" width=\"%.1f\" height=\"%d\"/>\n",
           x, TOP, fmax(1, x_of(frame, stall->start_s + stall->seconds) - x), BOTTOM - TOP);
}

static void print_timeline(const struct result *row, FILE *out)
{
    struct frame frame = {out, result_metric(row), .low = HUGE_VAL};
    struct series usual = {0};
    struct series worst = {0};
    FOR_EACH (interval, &row->intervals) {
        add_step(&frame, &usual, interval, result_interval_figure(interval, frame.metric, false));
        add_step(&frame, &worst, interval, worst_of(interval, frame.metric));
    }
    if (frame.high > 0 && frame.last_time > 0) {
        begin_frame(&frame, row_name(row->id).text);
        const double step = time_step_for(frame.last_time);
        for (int tick = 0; tick < TIME_TICKS && tick * step <= frame.last_time; tick++)
            print_tick(&frame, tick * step, figure_elapsed(tick * step).text);
        FOR_EACH (stall, &row->stalls)
            print_band(&frame, stall);
        print_series(&frame, worst, "thin c1");
        print_series(&frame, usual, "c0");
        markup(out, "</svg>\n<p class=\"soft\">%s A red band is a stall.</p></figure>\n",
               frame.metric == METRIC_LATENCY
                   ? "The thick line is the p50 of each interval, and the thin one the p99."
                   : "Where intervals were merged, a thin line shows the slowest.");
    }
    free(usual.each);
    free(worst.each);
}

void plot_timelines(const struct report_data *report, FILE *out)
{
    size_t plots = 0;
    FOR_EACH (row, &report->results) {
        if (row->intervals.count == 0 || plots == MAX_TIMELINES)
            continue;
        if (plots++ == 0)
            fputs("<div class=\"plots\">\n", out);
        print_timeline(row, out);
    }
    if (plots > 0)
        fputs("</div>\n", out);
}

/* A soak: a strip for each host, with the shades of the heat maps. */

enum {
    SOAK_WIDTH = 1160,
    SOAK_RIGHT = SOAK_WIDTH - 30,
    AXIS_HEIGHT = 24,
    MAX_SOAK_HEIGHT = 640,
    MAX_PITCH = 24,
    LABEL_HEIGHT = 14,
};

struct strips {
    FILE *out;
    const struct standings *standings;
    int left;
    enum metric metric;
    struct figure_range all;
    double last_time, pitch;
};

static void find_range(struct strips *strips, const struct report_host_list *hosts)
{
    struct reals figures = {0};
    FOR_EACH (host, hosts) {
        FOR_EACH (interval, &host->intervals) {
            *LIST_ADD(&figures) = result_interval_figure(interval, strips->metric, true);
            strips->last_time = fmax(strips->last_time, interval->start_s + interval->seconds);
        }
    }
    strips->all = figure_range_of(&figures, strips->metric);
    free(figures.each);
}

static double strip_x(const struct strips *strips, double time)
{
    return strips->left + (SOAK_RIGHT - strips->left) * fmax(0, fmin(1, time / strips->last_time));
}

/* Leaves the element open for a title. `height` is a share of the strip's. */
static void open_box(const struct strips *strips, const char *class, uint64_t rank, double start,
                     double end, double height)
{
    markup(strips->out, "<rect class=\"%s\" x=\"%.1f\" y=\"%.2f\" width=\"%.1f\" height=\"%.2f\">",
           class, strip_x(strips, start), strips->pitch * ((double)rank + 0.45 * (1 - height)),
           fmax(1.5, strip_x(strips, end) - strip_x(strips, start)), 0.9 * height * strips->pitch);
}

static const char *shade_of(const struct strips *strips, const struct result_interval *interval)
{
    const double figure = result_interval_figure(interval, strips->metric, true);
    return plot_shade(figure > 0 ? figure : (double)NAN, strips->all);
}

/* An interval is drawn up to the next, and neighbours of one shade are one box. */
static void print_strip(const struct strips *strips, const struct report_host *host)
{
    const struct result_interval *intervals = host->intervals.each;
    const size_t count = host->intervals.count;
    for (size_t first = 0, next = 0; first < count; first = next) {
        const char *shade = shade_of(strips, &intervals[first]);
        while (next < count && text_is(shade_of(strips, &intervals[next]), shade))
            next++;
        const double end = next < count ? intervals[next].start_s
                                        : intervals[next - 1].start_s + intervals[next - 1].seconds;
        open_box(strips, shade, host->rank, intervals[first].start_s, end, 1);
        fputs("</rect>\n", strips->out);
    }
}

static void print_stall(const struct strips *strips, const struct listed_stall *listed,
                        uint64_t rank, double height)
{
    const struct result_stall *stall = listed->stall;
    open_box(strips, "cut", rank, stall->start_s, stall->start_s + stall->seconds, height);
    markup(strips->out, "<title>%s for %s at %s</title></rect>\n",
           stall_list_describe(listed, &strips->standings->names).text,
           units_duration(NS_PER_S * stall->seconds).text, stall->started_at);
}

static void print_strip_axes(const struct strips *strips, double height)
{
    const size_t step = (size_t)ceil(LABEL_HEIGHT / strips->pitch);
    const double time_step = time_step_for(strips->last_time);
    for (size_t rank = 0; rank < strips->standings->names.count; rank++)
        if (plot_names_rank(strips->standings, rank, step))
            plot_rank(strips->standings, rank, strips->left - 6,
                      fmax(10, strips->pitch * ((double)rank + 0.45) + 4), false, strips->out);
    for (int tick = 0; tick < TIME_TICKS && tick * time_step <= strips->last_time; tick++) {
        const double time = tick * time_step;
        markup(strips->out, "<text x=\"%.1f\" y=\"%.1f\" text-anchor=\"middle\">%s</text>\n",
               strip_x(strips, time), height + AXIS_HEIGHT - 8, figure_elapsed(time).text);
    }
}

static void print_strips(const struct strips *strips, const struct report_data *report)
{
    const double height = strips->pitch * (double)strips->standings->names.count;
    const struct stall_list stalls = stall_list_open(report);
    plot_begin("each host over time", SOAK_WIDTH, height + AXIS_HEIGHT, "a timeline", strips->out);
    print_strip_axes(strips, height);
    FOR_EACH (host, &report->hosts)
        print_strip(strips, host);
    FOR_EACH (listed, &stalls) {
        if (listed->host != NULL) {
            print_stall(strips, listed, listed->host->rank, 1);
        } else {
            print_stall(strips, listed, listed->row->from, 0.4);
            print_stall(strips, listed, listed->row->to, 0.4);
        }
    }
    markup(strips->out,
           "</svg>\n<p class=\"soft\">The link that the host was on at the time. The best is %s; "
           "darker is slower, down to %s; grey moved nothing. A thin blue bar is a stall of that "
           "link, and a thick one a time when the host was cut off.</p></figure>\n",
           link_figure_text(strips->all.best, strips->metric).text,
           link_figure_text(strips->all.worst, strips->metric).text);
    stall_list_close(&stalls);
}

void plot_soak(const struct standings *standings, FILE *out)
{
    const struct report_data *report = standings->report;
    const struct result_list *rows = &report->results;
    struct strips strips = {out, standings, plot_room_for_ranks(standings),
                            .metric = METRIC_BANDWIDTH};
    if (rows->count > 0)
        strips.metric = result_metric(&rows->each[rows->count - 1]);
    find_range(&strips, &report->hosts);
    strips.pitch = fmin(MAX_PITCH, MAX_SOAK_HEIGHT / (double)MAX(standings->names.count, 1));
    if (strips.last_time > 0 && isfinite(strips.last_time))
        print_strips(&strips, report);
}
