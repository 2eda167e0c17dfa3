#include "src/report/chart.h"

#include <math.h>
#include <string.h>

#include "src/base/text.h"
#include "src/report/format.h"

enum {
    WIDTH = 560,
    HEIGHT = 320,
    LEFT = 76,
    RIGHT = WIDTH - 26,
    TOP = 12,
    BOTTOM = HEIGHT - 40,
    MAX_TICKS = 8,
    MAX_ROUTES_NAMED = 4,
};

struct canvas {
    enum metric metric;
    double min_size, max_size;   /* powers of 2 */
    double min_value, max_value; /* powers of 10 */
    FILE *out;
};

static double x_of(const struct canvas *canvas, double size)
{
    return LEFT +
           (RIGHT - LEFT) * (log2(size) - canvas->min_size) / (canvas->max_size - canvas->min_size);
}

static double y_of(const struct canvas *canvas, double value)
{
    return BOTTOM - (BOTTOM - TOP) * (log10(value) - canvas->min_value) /
                        (canvas->max_value - canvas->min_value);
}

static struct canvas lay_out(const struct dot *dots, size_t count, FILE *out)
{
    struct canvas canvas = {
        .metric = dots->metric,
        .min_size = HUGE_VAL,
        .max_size = -HUGE_VAL,
        .min_value = HUGE_VAL,
        .max_value = -HUGE_VAL,
        .out = out,
    };
    for (const struct dot *dot = dots; dot < dots + count; dot++) {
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
    for (int power = (int)canvas->min_size; power <= (int)canvas->max_size; power += stride) {
        const double x = x_of(canvas, exp2(power));
        fprintf(canvas->out,
                "<path class=\"grid\" d=\"M%.1f %dV%d\"/>"
                "<text x=\"%.1f\" y=\"%d\" text-anchor=\"middle\">%s</text>\n",
                x, TOP, BOTTOM, x, BOTTOM + 16, units_size(UINT64_C(1) << power).text);
    }
    for (int power = (int)floor(canvas->min_value); power <= (int)canvas->max_value;
         power += (int)ceil(decades / MAX_TICKS)) {
        for (size_t i = 0; i < (decades < 2.7 ? 3U : 1U); i++) {
            const double value = steps[i] * pow(10, power);
            const double y = y_of(canvas, value);
            if (y >= TOP && y <= BOTTOM)
                fprintf(canvas->out,
                        "<path class=\"grid\" d=\"M%d %.1fH%d\"/>"
                        "<text x=\"%d\" y=\"%.1f\" text-anchor=\"end\">%s</text>\n",
                        LEFT, y, RIGHT, LEFT - 8, y + 4, figure_text(value, canvas->metric).text);
        }
    }
    fprintf(canvas->out, "<text x=\"%d\" y=\"%d\" text-anchor=\"middle\">message size</text>\n",
            (LEFT + RIGHT) / 2, HEIGHT - 5);
}

static struct phrase route_of(const struct dot *dot)
{
    struct phrase route = figure_route(dot->row);
    if (!json_is(dot->row, "protocol", ""))
        text_append(route.text, sizeof(route.text), ", %s", json_text(dot->row, "protocol"));
    return route;
}

static bool changes_route(const struct dot *dots, size_t index)
{
    return index > 0 && strcmp(route_of(&dots[index - 1]).text, route_of(&dots[index]).text) != 0;
}

static void print_dot(const struct canvas *canvas, const struct dot *dot, bool route_changed)
{
    const double x = x_of(canvas, dot->size);
    const double y = y_of(canvas, dot->value);
    const struct phrase route = route_of(dot);
    if (route_changed)
        fprintf(canvas->out, "<path class=\"turn\" d=\"M%.1f %.1fl6 6l-6 6l-6-6z\">", x, y - 6);
    else
        fprintf(canvas->out, "<circle class=\"dot\" cx=\"%.1f\" cy=\"%.1f\" r=\"3\">", x, y);
    fputs("<title>", canvas->out);
    format_markup(json_text(dot->row, "id"), canvas->out);
    fprintf(canvas->out, ": %s over ", figure_text(dot->value, canvas->metric).text);
    format_markup(route.text, canvas->out);
    fprintf(canvas->out, "</title></%s>\n", route_changed ? "path" : "circle");
}

static void print_line(const struct canvas *canvas, const struct dot *dots, size_t count)
{
    FILE *out = canvas->out;
    fprintf(out, "<g class=\"c%zu\"><polygon class=\"band\" points=\"",
            dots->colour % CHART_COLOURS);
    for (size_t i = 0; i < 2 * count; i++) {
        const struct dot *dot = &dots[i < count ? i : 2 * count - 1 - i];
        fprintf(out, "%.1f,%.1f ", x_of(canvas, dot->size),
                y_of(canvas, i < count ? dot->high : dot->low));
    }
    fputs("\"/>\n<polyline class=\"line\" points=\"", out);
    for (size_t i = 0; i < count; i++)
        fprintf(out, "%.1f,%.1f ", x_of(canvas, dots[i].size), y_of(canvas, dots[i].value));
    fputs("\"/>\n", out);
    for (size_t i = 0; i < count; i++)
        print_dot(canvas, &dots[i], changes_route(dots, i));
    fputs("</g>\n", out);
}

static size_t line_length(const struct dot *dots, size_t count)
{
    size_t length = 1;
    while (length < count && dots[length].colour == dots->colour &&
           strcmp(dots[length].line, dots->line) == 0)
        length++;
    return length;
}

/* All text about a line is below the plot, where it can cover nothing. */
static void print_key(const struct dot *dots, size_t count, FILE *out)
{
    fprintf(out, "<span class=\"key\"><span class=\"c%zu\">&#9632;</span> ",
            dots->colour % CHART_COLOURS);
    format_markup(dots->line, out);
    fputs(" <span class=\"soft\">", out);
    format_markup(route_of(dots).text, out);
    for (size_t i = 0, named = 1; i < count && named < MAX_ROUTES_NAMED; i++) {
        if (!changes_route(dots, i))
            continue;
        fprintf(out, "; &#9671; from %s ", units_size((uint64_t)dots[i].size).text);
        format_markup(route_of(&dots[i]).text, out);
        named++;
    }
    fputs("</span></span>\n", out);
}

void chart_print(const struct dot *dots, size_t count, FILE *out)
{
    const struct canvas canvas = lay_out(dots, count, out);
    fputs("<figure><figcaption>", out);
    format_markup(dots->chart, out);
    fprintf(out, "</figcaption>\n<svg viewBox=\"0 0 %d %d\" role=\"img\" aria-label=\"", WIDTH,
            HEIGHT);
    format_markup(dots->chart, out);
    fputs("\">\n", out);
    print_axes(&canvas);
    for (size_t first = 0; first < count; first += line_length(dots + first, count - first))
        print_line(&canvas, dots + first, line_length(dots + first, count - first));
    fputs("</svg>\n<p>", out);
    for (size_t first = 0; first < count; first += line_length(dots + first, count - first))
        print_key(dots + first, line_length(dots + first, count - first), out);
    fputs("</p></figure>\n", out);
}
