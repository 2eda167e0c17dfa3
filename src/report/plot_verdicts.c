/* A line for each row of a comparison, on an axis of speed, so that worse is always to the left. */
#include <math.h>

#include "src/report/figure.h"
#include "src/report/format.h"
#include "src/report/plot.h"

enum {
    WIDTH = 900,
    LEFT = 300,
    RIGHT = WIDTH - 110,
    TOP = 24,
    PITCH = 18,
    MAX_ROWS = 300, /* with more rows than this, unchanged rows are hidden */
};

/* Returns the logarithm of the new speed divided by the base speed. */
static double speed_of(const cJSON *row, double change)
{
    return figure_metric(row) == METRIC_LATENCY ? -log1p(change) : log1p(change);
}

static double x_of(double speed, double axis_limit)
{
    return (LEFT + RIGHT) / 2.0 + (RIGHT - LEFT) / 2.0 * fmax(-1, fmin(1, speed / axis_limit));
}

static bool is_drawn(const cJSON *row, bool hide_unchanged)
{
    return isfinite(speed_of(row, json_number(row, "change"))) &&
           !(hide_unchanged && json_is(row, "verdict", "unchanged"));
}

static void print_row(const cJSON *row, double y, double axis_limit, FILE *out)
{
    const char *verdict = json_text(row, "verdict");
    const double change = json_number(row, "change");
    fprintf(out, "<g class=\"%s\"><text x=\"%d\" y=\"%.0f\" text-anchor=\"end\">",
            figure_is_bad(verdict)                    ? "bad"
            : json_is(row, "verdict", "improved")     ? "good"
            : json_is(row, "verdict", "inconclusive") ? "soft"
                                                      : "c0",
            LEFT - 10, y + 4);
    format_markup(json_text(row, "id"), out);
    fprintf(out, "</text><text class=\"note\" x=\"%d\" y=\"%.0f\">", RIGHT + 10, y + 4);
    format_markup(verdict, out);
    fputs("</text>", out);
    if (isfinite(json_number(row, "change_low")))
        fprintf(out, "<path class=\"line\" d=\"M%.1f %.0fH%.1f\"/>",
                x_of(speed_of(row, json_number(row, "change_low")), axis_limit), y,
                x_of(speed_of(row, json_number(row, "change_high")), axis_limit));
    fprintf(out, "<circle class=\"dot\" cx=\"%.1f\" cy=\"%.0f\" r=\"4\"/></g>\n",
            x_of(speed_of(row, change), axis_limit), y);
}

void plot_verdicts(const cJSON *report, FILE *out)
{
    const cJSON *rows = json_get(report, "results");
    const bool hide_unchanged = cJSON_GetArraySize(rows) > MAX_ROWS;
    const cJSON *summary =
        json_get(report, json_is(report, "command", "tune") ? "tuning" : "comparison");
    const double margin = log1p(fmax(0, fmin(1, json_number(summary, "threshold"))));
    double axis_limit = fmax(3 * margin, 0.05);
    int count = 0;
    const cJSON *row = NULL;
    cJSON_ArrayForEach (row, rows) {
        count += is_drawn(row, hide_unchanged);
        if (is_drawn(row, hide_unchanged))
            axis_limit = fmax(axis_limit, 1.5 * fabs(log1p(json_number(row, "change"))));
    }
    if (count == 0)
        return;
    const int bottom = TOP + PITCH * count;
    fprintf(
        out,
        "<figure><figcaption>New speed relative to the base, with its interval and the threshold"
        "</figcaption>\n<svg viewBox=\"0 0 %d %d\" style=\"max-width: %dpx\" role=\"img\" "
        "aria-label=\"the changes\">\n<path class=\"band soft\" d=\"M%.1f %dH%.1fV%dH%.1fz\"/>\n",
        WIDTH, bottom + 4, WIDTH, x_of(-margin, axis_limit), TOP, x_of(margin, axis_limit), bottom,
        x_of(-margin, axis_limit));
    for (int tick = -2; tick <= 2; tick++)
        fprintf(out,
                "<path class=\"grid\" d=\"M%.1f %dV%d\"/>"
                "<text x=\"%.1f\" y=\"%d\" text-anchor=\"middle\">%.3gx</text>\n",
                x_of(tick, 2), TOP, bottom, x_of(tick, 2), TOP - 8, exp(axis_limit * tick / 2));
    count = 0;
    cJSON_ArrayForEach (row, rows)
        if (is_drawn(row, hide_unchanged))
            print_row(row, TOP + PITCH * (count++ + 0.5), axis_limit, out);
    fputs("</svg></figure>\n", out);
}
