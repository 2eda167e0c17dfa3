#include "src/report/plot.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "lib/compiler.h"
#include "src/base/statistics.h"
#include "src/base/text.h"
#include "src/report/document.h"
#include "src/report/words.h"

/* The shades span at least this ratio, so that nearly equal links look the same. */
#define MIN_SHADED_RANGE 4.0

void plot_begin(const char *caption, int width, double height, const char *label, FILE *out)
{
    markup(out,
           "<figure><figcaption>%s</figcaption>\n"
           "<svg viewBox=\"0 0 %d %.0f\" role=\"img\" aria-label=\"%s\">\n",
           caption, width, height, label);
}

void plot_level(int left, int right, double y, struct figure figure, FILE *out)
{
    markup(out,
           "<path class=\"grid\" d=\"M%d %.1fH%d\"/>"
           "<text x=\"%d\" y=\"%.1f\" text-anchor=\"end\">%s</text>\n",
           left, y, right, left - 8, y + 4, figure.text);
}

void plot_tick(double x, int top, int bottom, int text_y, const char *text, FILE *out)
{
    markup(out,
           "<path class=\"grid\" d=\"M%.1f %dV%d\"/>"
           "<text x=\"%.1f\" y=\"%d\" text-anchor=\"middle\">%s</text>\n",
           x, top, bottom, x, text_y, text);
}

const char *plot_shade(double figure, struct figure_range all)
{
    static const char *const shades[] = {"h0", "h1", "h2", "h3", "h4", "h5", "h6", "h7"};
    const size_t count = COUNT_OF(shades);
    const double range = fmax(log(MIN_SHADED_RANGE), fabs(log(all.worst / all.best)));
    const double slowness = fabs(log(figure / all.best)) / range;
    return slowness >= 0 ? shades[(int)fmin((double)count - 1, (double)count * slowness)] : "hx";
}

double plot_step(double range)
{
    const double power = pow(10, floor(log10(range / 2)));
    if (range / power >= 10)
        return 5 * power;
    return range / power >= 4 ? 2 * power : power;
}

/* The names of ranks along an axis. */

enum {
    LETTER_WIDTH = 8,
    MAX_LETTERS = 32,
};

int plot_room_for_ranks(const struct standings *standings)
{
    size_t letters = 0;
    for (size_t rank = 0; rank < standings->names.count; rank++)
        letters = MAX(letters, strlen(standings_label(standings, rank).text));
    return LETTER_WIDTH * (int)(MIN(letters, MAX_LETTERS) + 1);
}

bool plot_names_rank(const struct standings *standings, size_t rank, size_t step)
{
    /* A stretch has one name, which must not touch that of a failed host just before it. */
    const bool *has_failed = standings->has_failed;
    const size_t stretch = step == 1 ? 1 : 2 * step;
    const size_t first = rank - rank % stretch;
    for (size_t other = first; other < MIN(first + stretch, standings->names.count); other++)
        if (has_failed[other])
            return other == rank;
    return rank == first &&
           (first == 0 || memchr(has_failed + first - step + 1, true, step - 1) == NULL);
}

void plot_rank(const struct standings *standings, size_t rank, double x, double y, bool is_upright,
               FILE *out)
{
    markup(out,
           "<text class=\"%s\" transform=\"translate(%.1f %.1f) rotate(%d)\" "
           "text-anchor=\"%s\">%s</text>\n",
           standings->has_failed[rank] ? "bad" : "soft", x, y, is_upright ? -90 : 0,
           is_upright ? "start" : "end", standings_label(standings, rank).text);
}

/* A chart: lines on two logarithmic axes, of a figure against the size of a message. */

enum {
    CHART_HEIGHT = 320,
    CHART_LEFT = 76,
    CHART_RIGHT = CHART_WIDTH - 26,
    CHART_TOP = 12,
    CHART_BOTTOM = CHART_HEIGHT - 40,
    MAX_TICKS = 8,
    MAX_ROUTES_NAMED = 4,
};

struct dot {
    const struct result *row;
    char *chart, *line; /* the names of the chart and the line that the dot belongs to */
    enum metric metric;
    size_t colour;
    double size, value; /* positive */
    double low, high;   /* the band around the value */
};

struct dots {
    struct dot *each;
    size_t count;
};

struct canvas {
    enum metric metric;
    double min_size, max_size;   /* powers of 2 */
    double min_value, max_value; /* powers of 10 */
    FILE *out;
};

static double x_of(const struct canvas *canvas, double size)
{
    return CHART_LEFT + (CHART_RIGHT - CHART_LEFT) * (log2(size) - canvas->min_size) /
                            (canvas->max_size - canvas->min_size);
}

static double y_of(const struct canvas *canvas, double value)
{
    return CHART_BOTTOM - (CHART_BOTTOM - CHART_TOP) * (log10(value) - canvas->min_value) /
                              (canvas->max_value - canvas->min_value);
}

static struct canvas lay_out(struct dots dots, FILE *out)
{
    struct canvas canvas = {dots.each->metric, HUGE_VAL, -HUGE_VAL, HUGE_VAL, -HUGE_VAL, out};
    FOR_EACH (dot, &dots) {
        canvas.min_size = fmin(canvas.min_size, floor(log2(dot->size)));
        canvas.max_size = fmax(canvas.max_size, ceil(log2(dot->size)));
        canvas.min_value = fmin(canvas.min_value, log10(dot->low));
        canvas.max_value = fmax(canvas.max_value, log10(dot->high));
    }
    if (canvas.min_size == canvas.max_size) {
        canvas.min_size = fmax(canvas.min_size - 1, 0);
        canvas.max_size++;
    }
    const double margin = fmax(0.12, (0.8 - (canvas.max_value - canvas.min_value)) / 2);
    canvas.min_value -= margin;
    canvas.max_value += margin;
    return canvas;
}

static void print_axes(const struct canvas *canvas)
{
    static const double steps[] = {1, 2, 5};
    const double decades = canvas->max_value - canvas->min_value;
    const int stride = (int)ceil((canvas->max_size - canvas->min_size + 1) / MAX_TICKS);
    for (int power = (int)canvas->min_size; power <= (int)canvas->max_size; power += stride)
        plot_tick(x_of(canvas, exp2(power)), CHART_TOP, CHART_BOTTOM, CHART_BOTTOM + 16,
                  units_size(UINT64_C(1) << power).text, canvas->out);
    for (int power = (int)floor(canvas->min_value); power <= (int)canvas->max_value;
         power += (int)ceil(decades / MAX_TICKS)) {
        for (size_t i = 0; i < (decades < 2.7 ? 3U : 1U); i++) {
            const double value = steps[i] * pow(10, power);
            const double y = y_of(canvas, value);
            if (y >= CHART_TOP && y <= CHART_BOTTOM)
                plot_level(CHART_LEFT, CHART_RIGHT, y, figure_text(value, canvas->metric),
                           canvas->out);
        }
    }
    markup(canvas->out, "<text x=\"%d\" y=\"%d\" text-anchor=\"middle\">message size</text>\n",
           (CHART_LEFT + CHART_RIGHT) / 2, CHART_HEIGHT - 5);
}

static struct phrase route_of(const struct dot *dot)
{
    return phrase_of("%s%s", result_route(dot->row).text,
                     phrase_after(", ", dot->row->protocol).text);
}

static bool changes_route(struct dots line, const struct dot *dot)
{
    return dot > line.each && strcmp(route_of(dot - 1).text, route_of(dot).text) != 0;
}

static void print_dot(const struct canvas *canvas, const struct dot *dot, bool route_changed)
{
    const double x = x_of(canvas, dot->size);
    const double y = y_of(canvas, dot->value);
    if (route_changed)
        markup(canvas->out, "<path class=\"turn\" d=\"M%.1f %.1fl6 6l-6 6l-6-6z\">", x, y - 6);
    else
        markup(canvas->out, "<circle class=\"dot\" cx=\"%.1f\" cy=\"%.1f\" r=\"3\">", x, y);
    markup(canvas->out, "<title>%s: %s over %s</title></%s>\n", row_name(dot->row->id).text,
           figure_text(dot->value, canvas->metric).text, route_of(dot).text,
           route_changed ? "path" : "circle");
}

static void print_line(const struct canvas *canvas, struct dots line)
{
    FILE *out = canvas->out;
    markup(out, "<g class=\"c%zu\"><polygon class=\"band\" points=\"",
           line.each->colour % CHART_COLOURS);
    FOR_EACH (dot, &line)
        markup(out, "%.1f,%.1f ", x_of(canvas, dot->size), y_of(canvas, dot->high));
    for (size_t i = line.count; i-- > 0;)
        markup(out, "%.1f,%.1f ", x_of(canvas, line.each[i].size), y_of(canvas, line.each[i].low));
    fputs("\"/>\n<polyline class=\"line\" points=\"", out);
    FOR_EACH (dot, &line)
        markup(out, "%.1f,%.1f ", x_of(canvas, dot->size), y_of(canvas, dot->value));
    fputs("\"/>\n", out);
    FOR_EACH (dot, &line)
        print_dot(canvas, dot, changes_route(line, dot));
    fputs("</g>\n", out);
}

/* All text about a line is below the plot, where it can cover nothing. */
static void print_key(struct dots line, FILE *out)
{
    size_t named = 1;
    markup(out,
           "<span class=\"key\"><span class=\"c%zu\">&#9632;</span> %s <span class=\"soft\">%s",
           line.each->colour % CHART_COLOURS, line.each->line, route_of(line.each).text);
    FOR_EACH (dot, &line)
        if (changes_route(line, dot) && named++ < MAX_ROUTES_NAMED)
            markup(out, "; &#9671; from %s %s", units_size(dot->row->size_bytes).text,
                   route_of(dot).text);
    fputs("</span></span>\n", out);
}

/* Takes the dots of the first line off `dots`. */
static struct dots take_line(struct dots *dots)
{
    struct dots line = {dots->each, 1};
    while (line.count < dots->count && line.each[line.count].colour == line.each->colour &&
           strcmp(line.each[line.count].line, line.each->line) == 0)
        line.count++;
    dots->each += line.count;
    dots->count -= line.count;
    return line;
}

/* The dots of each line must be adjacent, and sorted by size. */
static void print_chart(struct dots dots, FILE *out)
{
    const struct canvas canvas = lay_out(dots, out);
    plot_begin(dots.each->chart, CHART_WIDTH, CHART_HEIGHT, dots.each->chart, out);
    print_axes(&canvas);
    for (struct dots rest = dots; rest.count > 0;)
        print_line(&canvas, take_line(&rest));
    fputs("</svg>\n<p>", out);
    for (struct dots rest = dots; rest.count > 0;)
        print_key(take_line(&rest), out);
    fputs("</p></figure>\n", out);
}

/* The name of each report's line in a chart of several. */

enum {
    MOST_SETTINGS_NAMED = 3,
    MOST_REPORTS_COMPARED = 32, /* the lines of more cannot be told apart by eye anyway */
};

/* The options that change settings come first, since they say it in fewer words. */
static struct texts list_settings(const struct report_data *report)
{
    struct texts list = {0};
    if (!text_is_empty(report->plan.like))
        texts_add(&list, phrase_of("like %s", report->plan.like).text);
    if (text_is(report->plan.error_handling, "peer"))
        texts_add(&list, "peer error handling");
    if (report->plan.tuned)
        texts_add(&list, "tuned");
    if (report->hosts.count == 0)
        return list;
    const struct report_host *host = report->hosts.each;
    const cJSON *setting = NULL;
    if (!text_is_empty(host->ucx))
        texts_add(&list, phrase_of("UCX %s", host->ucx).text);
    cJSON_ArrayForEach (setting, host->ucx_config)
        texts_add(&list, phrase_of("%s=%s", or_empty(setting->string), json_as_text(setting)).text);
    return list;
}

static struct phrase name_differences(const struct texts *lists, size_t count, size_t index)
{
    struct phrase name = {""};
    size_t named = 0;
    FOR_EACH (setting, &lists[index]) {
        bool is_common = true;
        for (size_t i = 0; i < count; i++)
            is_common &= texts_have(&lists[i], *setting);
        if (!is_common && named++ < MOST_SETTINGS_NAMED)
            phrase_add(&name, "%s%.60s", named == 1 ? "" : ", ", *setting);
    }
    if (named > MOST_SETTINGS_NAMED)
        phrase_add(&name, " and %zu more", named - MOST_SETTINGS_NAMED);
    return named == 0 ? phrase_of("defaults") : name;
}

/*
 * Returns the report's label. Without one, it returns the settings in which the reports differ, or
 * else where the report came from. For a single report it returns "".
 */
static struct phrase line_name(const struct archive *archive, size_t index)
{
    const char *given = archive->each[index].data.label;
    struct phrase origin = archive_label(archive, index);
    if (archive->count > 1 && !text_is_empty(given))
        return phrase_of("%.255s", given);
    if (archive->count == 1 || archive->count > MOST_REPORTS_COMPARED)
        return origin;

    struct texts lists[MOST_REPORTS_COMPARED] = {0};
    for (size_t i = 0; i < archive->count; i++)
        lists[i] = list_settings(&archive->each[i].data);
    const struct phrase differences = name_differences(lists, archive->count, index);
    size_t alike = 0;
    for (size_t i = 0; i < archive->count; i++)
        alike += strcmp(name_differences(lists, archive->count, i).text, differences.text) == 0;
    for (size_t i = 0; i < archive->count; i++)
        texts_close(&lists[i]);
    if (alike > 1 && alike < archive->count)
        phrase_add(&origin, ": %s", differences.text);
    return alike == 1 ? differences : origin;
}

/* Sweeps: the rows of reports, sorted into charts and lines. */

/* What the rows of a line have in common, other than their test. */
static struct phrase variant_of(const struct result *row)
{
    /* The engine is left out, so that reports from different engines share a chart. */
    if (row->has.group)
        return phrase_of("%s, ranks %s", or_empty(row->op), result_group(row).text);
    if (row->has.calls)
        return phrase_of("%s%s of %s, %" PRIu64 " ranks %" PRIu64 " apart", or_empty(row->op),
                         phrase_after(" ", row->reduce).text, or_empty(row->dtype), row->ranks,
                         row->has.stride ? row->stride : 1);
    if (text_is(row->test, "coll"))
        return phrase_of("%s, %" PRIu64 " ranks", or_empty(row->op), row->ranks);
    struct phrase variant = phrase_of("%s", or_empty(row->mode));
    if (!text_is(row->mem, "host") || !text_is(row->peer_mem, "host"))
        phrase_add(&variant, ", %s-%s", or_empty(row->mem), or_empty(row->peer_mem));
    phrase_add(&variant, "%s", result_parallelism(row).text);
    if (row->has.load)
        phrase_add(&variant, ", load %s", or_empty(row->load));
    if (row->has.batch)
        phrase_add(&variant, ", %s", result_blocks(row).text);
    else if (strstr(row->id, "/w") != NULL)
        phrase_add(&variant, ", window %" PRIu64, row->window);
    return variant;
}

/* A collective's bandwidth is drawn as its bus bandwidth. */
static double plotted_value(enum metric metric, double figure, double bus_bandwidth)
{
    const bool is_bus = metric == METRIC_BANDWIDTH && !isnan(bus_bandwidth);
    return figure_or_nan(is_bus ? bus_bandwidth : figure);
}

static const char *chart_name(const struct result *row, enum metric metric)
{
    if (metric == METRIC_LATENCY)
        return "Latency";
    if (text_is(row->test, "coll"))
        return "Bus bandwidth";
    return text_is(row->test, "bibw") ? "Bandwidth both ways" : "Bandwidth";
}

static bool is_plotted(const struct result *row, enum metric metric)
{
    const bool has_both =
        row->has.batch || (text_is(row->test, "coll") && row->has.busbw_bytes_per_s);
    return !text_is(row->test, "transfer") && !row->has.from && row->size_bytes > 0 &&
           (metric == result_metric(row) || has_both);
}

static void add_dot(struct dots *dots, const struct result *row, enum metric metric,
                    const char *label, size_t report)
{
    const double value = plotted_value(metric, result_figure(row, metric), row->busbw_bytes_per_s);
    if (!is_plotted(row, metric) || isnan(value))
        return;
    const struct phrase variant = variant_of(row);
    struct dot *dot = LIST_ADD(dots);
    *dot = (struct dot){
        .row = row,
        .chart = xasprintf("%s%s", chart_name(row, metric),
                           label[0] == '\0' ? "" : phrase_after(": ", variant.text).text),
        .line = xstrdup(label[0] == '\0' ? variant.text : label),
        .metric = metric,
        .colour = report,
        .size = (double)row->size_bytes,
        .value = value,
        .low = value,
        .high = value,
    };
    if (metric == METRIC_LATENCY) {
        if (row->latency_us.p99 > value && row->latency_us.p99 < 1e9 * value)
            dot->high = row->latency_us.p99;
        return;
    }
    FOR_EACH (repeat, &row->repeats) {
        const double other =
            plotted_value(metric, repeat->bandwidth_bytes_per_s, repeat->busbw_bytes_per_s);
        dot->low = fmin(dot->low, other);
        dot->high = fmax(dot->high, other);
    }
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
    return order != 0 ? order : stats_order(a->size, b->size);
}

void plot_sweeps(const struct archive *archive, FILE *out)
{
    struct dots all = {0};
    for (size_t i = 0; i < archive->count; i++) {
        const struct phrase label = line_name(archive, i);
        FOR_EACH (row, &archive->each[i].data.results) {
            add_dot(&all, row, METRIC_LATENCY, label.text, i);
            add_dot(&all, row, METRIC_BANDWIDTH, label.text, i);
        }
    }
    if (all.count == 0)
        return;
    struct dot *dots = all.each;
    qsort(dots, all.count, sizeof(*dots), by_chart_line_and_size);

    fputs(
        "<p class=\"soft\">Latency is the p50, shaded up to the p99. Bandwidth is shaded over its "
        "repeats. &#9671; marks a change of transport or protocol.</p>\n<div class=\"plots\">\n",
        out);
    for (size_t first = 0, end = 0; first < all.count; first = end) {
        for (end = first + 1; end < all.count && text_is(dots[end].chart, dots[first].chart); end++)
            if (archive->count == 1)
                dots[end].colour =
                    dots[end - 1].colour + !text_is(dots[end].line, dots[end - 1].line);
        print_chart((struct dots){dots + first, end - first}, out);
    }
    fputs("</div>\n", out);
    FOR_EACH (dot, &all) {
        free(dot->chart);
        free(dot->line);
    }
    free(dots);
}

/* Verdicts: a line for each row, on an axis of speed, so that worse is always to the left. */

enum {
    VERDICTS_WIDTH = 900,
    VERDICTS_LEFT = 300,
    VERDICTS_RIGHT = VERDICTS_WIDTH - 110,
    VERDICTS_TOP = 24,
    VERDICTS_PITCH = 18,
    MAX_VERDICTS = 300, /* with more rows than this, unchanged rows are hidden */
};

/* Returns the logarithm of the new speed divided by the base speed. */
static double speed_of(const struct result *row, double change)
{
    return metric_is_lower_better(result_metric(row)) ? -log1p(change) : log1p(change);
}

static double x_of_speed(double speed, double axis_limit)
{
    return (VERDICTS_LEFT + VERDICTS_RIGHT) / 2.0 +
           (VERDICTS_RIGHT - VERDICTS_LEFT) / 2.0 * fmax(-1, fmin(1, speed / axis_limit));
}

static bool is_drawn(const struct result_list *rows, const struct result *row)
{
    const bool is_hidden = rows->count > MAX_VERDICTS && text_is(row->verdict, "unchanged");
    return isfinite(speed_of(row, row->change)) && !is_hidden;
}

static const char *colour_of(const char *verdict)
{
    if (verdict_is_bad(verdict))
        return "bad";
    if (text_is(verdict, "improved"))
        return "good";
    if (text_is(verdict, "inconclusive"))
        return "doubt";
    return text_is(verdict, "ignored") ? "soft" : "c0";
}

/* The band of the changes that are within the row's threshold. */
static void print_threshold(const struct result *row, double threshold, double y, double axis_limit,
                            FILE *out)
{
    const double margin = log1p(fmax(0, row->has.threshold ? row->threshold : threshold));
    const double left = x_of_speed(-margin, axis_limit);
    markup(out, "<path class=\"band soft\" d=\"M%.1f %.0fH%.1fv%dH%.1fz\"/>", left,
           y - VERDICTS_PITCH / 2.0, x_of_speed(margin, axis_limit), VERDICTS_PITCH, left);
}

static void print_verdict(const struct result *row, double y, double axis_limit, FILE *out)
{
    markup(out,
           "<g class=\"%s\"><text x=\"%d\" y=\"%.0f\" text-anchor=\"end\">%s</text>"
           "<text class=\"note\" x=\"%d\" y=\"%.0f\">%s</text>",
           colour_of(row->verdict), VERDICTS_LEFT - 10, y + 4, row_title(row).text,
           VERDICTS_RIGHT + 10, y + 4, or_empty(row->verdict));
    if (isfinite(row->change_low))
        markup(out, "<path class=\"line\" d=\"M%.1f %.0fH%.1f\"/>",
               x_of_speed(speed_of(row, row->change_low), axis_limit), y,
               x_of_speed(speed_of(row, row->change_high), axis_limit));
    markup(out, "<circle class=\"dot\" cx=\"%.1f\" cy=\"%.0f\" r=\"4\"/></g>\n",
           x_of_speed(speed_of(row, row->change), axis_limit), y);
}

static void print_ratio(double ratio, double axis_limit, int bottom, FILE *out)
{
    if (fabs(log(ratio)) <= axis_limit)
        plot_tick(x_of_speed(log(ratio), axis_limit), VERDICTS_TOP, bottom, VERDICTS_TOP - 8,
                  phrase_of("%gx", ratio).text, out);
}

/* The ticks are round numbers: even steps near 1, and further out factors of 2, 5 and 10. */
static void print_ratios(double axis_limit, int bottom, FILE *out)
{
    static const double factors[] = {2, 5, 10};
    const double decades = axis_limit / log(10);
    print_ratio(1, axis_limit, bottom, out);
    for (int tick = 1; tick <= 3; tick++) {
        double ratios[2] = {pow(10, tick * ceil(decades / 3))};
        if (decades < 1.3)
            ratios[0] = factors[tick - 1];
        ratios[1] = 1 / ratios[0];
        if (axis_limit < log(2)) {
            const double step = plot_step(1.5 * axis_limit);
            ratios[0] = 1 + tick * step;
            ratios[1] = 1 - tick * step;
        }
        print_ratio(ratios[0], axis_limit, bottom, out);
        print_ratio(ratios[1], axis_limit, bottom, out);
    }
    markup(out,
           "<text x=\"%d\" y=\"%d\">&#8592; worse</text>"
           "<text x=\"%d\" y=\"%d\" text-anchor=\"end\">better &#8594;</text>\n",
           VERDICTS_LEFT, bottom + 16, VERDICTS_RIGHT, bottom + 16);
}

void plot_verdicts(const struct report_data *report, FILE *out)
{
    const struct result_list *rows = &report->results;
    const double threshold =
        text_is(report->command, "tune") ? report->tuning.threshold : report->comparison.threshold;
    const double margin = log1p(fmax(0, fmin(1, threshold)));
    double axis_limit = fmax(3 * margin, 0.05);
    int count = 0;
    FOR_EACH (row, rows) {
        if (!is_drawn(rows, row))
            continue;
        axis_limit = fmax(axis_limit, 1.5 * fabs(log1p(row->change)));
        count++;
    }
    if (count == 0)
        return;
    const int bottom = VERDICTS_TOP + VERDICTS_PITCH * count;
    markup(out,
           "<figure><figcaption>New speed relative to the base, with its interval and the threshold"
           "</figcaption>\n<svg viewBox=\"0 0 %d %d\" style=\"max-width: %dpx\" role=\"img\" "
           "aria-label=\"the changes\">\n",
           VERDICTS_WIDTH, bottom + 22, VERDICTS_WIDTH);
    print_ratios(axis_limit, bottom, out);
    count = 0;
    FOR_EACH (row, rows) {
        if (!is_drawn(rows, row))
            continue;
        const double y = VERDICTS_TOP + VERDICTS_PITCH * (count++ + 0.5);
        print_threshold(row, threshold, y, axis_limit, out);
        print_verdict(row, y, axis_limit, out);
    }
    fputs("</svg></figure>\n", out);
}
