/* The timeline of a mesh: a strip for each host, with the shades of the heat maps. */
#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

#include "src/report/format.h"
#include "src/report/matrix.h"
#include "src/report/plot.h"
#include "src/report/stall_list.h"

enum {
    WIDTH = 1160,
    LEFT = 130,
    RIGHT = WIDTH - 30,
    AXIS_HEIGHT = 24,
    MAX_HEIGHT = 640,
    MAX_PITCH = 24,
    LABEL_HEIGHT = 14,
    TICKS = 6,
};

struct strips {
    FILE *out;
    struct rank_names names;
    enum metric metric;
    struct link_summary all;
    double last_time, pitch;
};

static void find_range(struct strips *strips, const cJSON *hosts)
{
    const cJSON *host = NULL;
    const cJSON *interval = NULL;
    double *figures = NULL;
    size_t count = 0;
    cJSON_ArrayForEach (host, hosts) {
        cJSON_ArrayForEach (interval, json_get(host, "intervals")) {
            figures = array_grow(figures, count, sizeof(*figures));
            figures[count++] = figure_of_interval(interval, strips->metric, true);
            strips->last_time = fmax(strips->last_time, json_number(interval, "start_s") +
                                                            json_number(interval, "seconds"));
        }
    }
    strips->all = matrix_summarise(figures, count, 1, strips->metric);
    free(figures);
}

static double x_of(const struct strips *strips, double time)
{
    return LEFT + (RIGHT - LEFT) * fmax(0, fmin(1, time / strips->last_time));
}

/* Leaves the element open for a title. `height` is a share of the strip's. */
static void open_box(const struct strips *strips, const char *class, uint64_t rank, double start,
                     double end, double height)
{
    fprintf(strips->out, "<rect class=\"%s\" x=\"%.1f\" y=\"%.2f\" width=\"%.1f\" height=\"%.2f\">",
            class, x_of(strips, start), strips->pitch * ((double)rank + 0.45 * (1 - height)),
            fmax(1.5, x_of(strips, end) - x_of(strips, start)), 0.9 * height * strips->pitch);
}

static int shade_of(const struct strips *strips, const cJSON *interval)
{
    const double figure = figure_of_interval(interval, strips->metric, true);
    return figure > 0 ? matrix_shade(figure, strips->all) : -1;
}

/* An interval is drawn up to the next, and neighbours of one shade are one box. */
static void print_strip(const struct strips *strips, const cJSON *host)
{
    const cJSON *interval = cJSON_GetArrayItem(json_get(host, "intervals"), 0);
    while (interval != NULL) {
        const int shade = shade_of(strips, interval);
        const double start = json_number(interval, "start_s");
        const char class[] = {'h', (char)(shade < 0 ? 'x' : '0' + shade), '\0'};
        double end = start;
        for (; interval != NULL && shade_of(strips, interval) == shade; interval = interval->next)
            end = interval->next != NULL
                      ? json_number(interval->next, "start_s")
                      : json_number(interval, "start_s") + json_number(interval, "seconds");
        open_box(strips, class, json_count(host, "rank"), start, end, 1);
        fputs("</rect>\n", strips->out);
    }
}

static void print_stall(const struct strips *strips, const struct listed_stall *each,
                        const char *rank_key)
{
    const double start = json_number(each->stall, "start_s");
    const double seconds = json_number(each->stall, "seconds");
    open_box(strips, "cut", json_count(each->owner, rank_key), start, start + seconds,
             each->is_outage ? 1 : 0.4);
    fputs("<title>", strips->out);
    format_markup(stall_list_describe(each, &strips->names).text, strips->out);
    fprintf(strips->out, " for %s at ", units_duration(1e9 * seconds).text);
    format_markup(json_text(each->stall, "started_at"), strips->out);
    fputs("</title></rect>\n", strips->out);
}

static void print_axes(const struct strips *strips, double height)
{
    const size_t step = (size_t)ceil(LABEL_HEIGHT / strips->pitch);
    for (size_t rank = 0; rank < strips->names.count; rank += step) {
        fprintf(strips->out, "<text x=\"%d\" y=\"%.1f\" text-anchor=\"end\">", LEFT - 6,
                fmax(10, strips->pitch * ((double)rank + 0.45) + 4));
        format_markup(strips->names.hostnames[rank], strips->out);
        fprintf(strips->out, " %zu</text>\n", rank);
    }
    for (int tick = 0; tick < TICKS; tick++) {
        const double time = strips->last_time * tick / (TICKS - 1);
        fprintf(strips->out, "<text x=\"%.1f\" y=\"%.1f\" text-anchor=\"middle\">%s</text>\n",
                x_of(strips, time), height + AXIS_HEIGHT - 8, figure_elapsed(time).text);
    }
}

static void print_figure(const struct strips *strips, const cJSON *report)
{
    const double height = strips->pitch * (double)strips->names.count;
    const struct stall_list stalls = stall_list_open(report);
    const cJSON *host = NULL;
    fprintf(strips->out,
            "<figure><figcaption>each host over time</figcaption>\n"
            "<svg viewBox=\"0 0 %d %.0f\" role=\"img\" aria-label=\"a timeline\">\n",
            WIDTH, height + AXIS_HEIGHT);
    print_axes(strips, height);
    cJSON_ArrayForEach (host, json_get(report, "hosts"))
        print_strip(strips, host);
    for (size_t i = 0; i < stalls.count; i++) {
        const struct listed_stall *each = &stalls.each[i];
        print_stall(strips, each, each->is_outage ? "rank" : "from");
        if (!each->is_outage)
            print_stall(strips, each, "to");
    }
    fprintf(strips->out,
            "</svg>\n<p class=\"soft\">The link that the host was on at the time. The best is %s; "
            "darker is slower, down to %s; grey moved nothing. A thin blue bar is a stall of that "
            "link, and a thick one a time when the host was cut off.</p></figure>\n",
            figure_text(strips->all.best, strips->metric).text,
            figure_text(strips->all.worst, strips->metric).text);
    stall_list_close(&stalls);
}

void plot_soak(const cJSON *report, FILE *out)
{
    const cJSON *rows = json_get(report, "results");
    struct strips strips = {
        out, rank_names_open(report),
        .metric = figure_metric(cJSON_GetArrayItem(rows, cJSON_GetArraySize(rows) - 1))};
    find_range(&strips, json_get(report, "hosts"));
    strips.pitch = fmin(MAX_PITCH, MAX_HEIGHT / (double)MAX(strips.names.count, 1));
    if (strips.last_time > 0 && isfinite(strips.last_time))
        print_figure(&strips, report);
    rank_names_close(&strips.names);
}
