#include "src/report/time_plot.h"

#include <math.h>

#include "src/report/format.h"

enum {
    WIDTH = 560,
    HEIGHT = 210,
    LEFT = 76,
    RIGHT = WIDTH - 56,
    TOP = 22,
    BOTTOM = HEIGHT - 26,
    DIGIT_WIDTH = 8,
};

/* The axis spans at least this share of the values, so that a steady figure looks flat. */
#define LEAST_RANGE 0.2

double time_plot_x(const struct time_plot *plot, double time)
{
    return LEFT + (RIGHT - LEFT) * fmax(0, fmin(1, time / plot->last_time));
}

double time_plot_y(const struct time_plot *plot, double value)
{
    return BOTTOM -
           (BOTTOM - TOP) * fmax(0, fmin(1, (value - plot->low) / (plot->high - plot->low)));
}

/* Returns 1, 2 or 5 times a power of ten, such that two to five steps fit in the range. */
static double step_for(double range)
{
    const double power = pow(10, floor(log10(range / 2)));
    return range / power >= 10 ? 5 * power : range / power >= 4 ? 2 * power : power;
}

void time_plot_begin(struct time_plot *plot, const char *caption)
{
    const double range = plot->high - plot->low;
    const double margin = fmax(0.06 * range, (LEAST_RANGE * plot->high - range) / 2) + 1e-30;
    plot->low = fmax(0, plot->low - margin);
    plot->high += margin;
    fputs("<figure><figcaption>", plot->out);
    format_markup(caption, plot->out);
    fprintf(plot->out, "</figcaption>\n<svg viewBox=\"0 0 %d %d\" role=\"img\" aria-label=\"",
            WIDTH, HEIGHT);
    format_markup(caption, plot->out);
    fputs("\">\n", plot->out);
    const double step = step_for(plot->high - plot->low);
    for (int tick = 0; tick < 6; tick++) {
        const double value = (ceil(plot->low / step) + tick) * step;
        if (value <= plot->high)
            fprintf(plot->out,
                    "<path class=\"grid\" d=\"M%d %.1fH%d\"/>"
                    "<text x=\"%d\" y=\"%.1f\" text-anchor=\"end\">%s</text>\n",
                    LEFT, time_plot_y(plot, value), RIGHT, LEFT - 8, time_plot_y(plot, value) + 4,
                    figure_text(value, plot->metric).text);
    }
}

void time_plot_tick(const struct time_plot *plot, double time, const char *text)
{
    const double x = time_plot_x(plot, time);
    fprintf(
        plot->out,
        "<path class=\"grid\" d=\"M%.1f %dV%d\"/><text x=\"%.1f\" y=\"%d\" text-anchor=\"middle\">",
        x, TOP, BOTTOM + 4, x, BOTTOM + 19);
    format_markup(text, plot->out);
    fputs("</text>\n", plot->out);
}

void time_plot_mark(struct time_plot *plot, double time, size_t number)
{
    const double x = time_plot_x(plot, time);
    const double half_width = DIGIT_WIDTH * (2 + floor(log10((double)number))) / 2;
    fprintf(plot->out, "<path class=\"mark\" d=\"M%.1f %dV%d\"/>", x, TOP - 3, BOTTOM);
    if (x - half_width < plot->labelled_to)
        return;
    fprintf(plot->out, "<text x=\"%.1f\" y=\"%d\" text-anchor=\"middle\">%zu</text>\n", x, TOP - 8,
            number);
    plot->labelled_to = x + half_width;
}

void time_plot_band(const struct time_plot *plot, double start, double length)
{
    const double x = time_plot_x(plot, start);
    fprintf(plot->out, "<rect class=\"stall\" x=\"%.1f\" y=\"%d\" width=\"%.1f\" height=\"%d\"/>\n",
            x, TOP, fmax(1, time_plot_x(plot, start + length) - x), BOTTOM - TOP);
}

void time_plot_line(const struct time_plot *plot, const double *times, const double *values,
                    size_t count, const char *classes)
{
    fprintf(plot->out, "<polyline class=\"line %s\" points=\"", classes);
    for (size_t first = 0, end = 0; first < count; first = end) {
        const double x = time_plot_x(plot, times[first]);
        double low = values[first];
        double high = values[first];
        for (end = first + 1; end < count && time_plot_x(plot, times[end]) < x + 1; end++) {
            low = fmin(low, values[end]);
            high = fmax(high, values[end]);
        }
        if (high > low)
            fprintf(plot->out, "%.1f,%.1f ", x, time_plot_y(plot, high));
        if (!isnan(low))
            fprintf(plot->out, "%.1f,%.1f ", x, time_plot_y(plot, low));
    }
    fputs("\"/>\n", plot->out);
}
