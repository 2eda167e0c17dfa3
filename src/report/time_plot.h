/* The frame of a plot of one figure against time: its axes, a series, and numbered marks. */
#ifndef SRC_REPORT_TIME_PLOT_H
#define SRC_REPORT_TIME_PLOT_H

#include <stdio.h>

#include "src/report/figure.h"

enum {
    TIME_PLOT_TICKS = 4
};

struct time_plot {
    FILE *out;
    enum metric metric;
    double last_time;   /* the axis starts at 0 */
    double low, high;   /* the least and the most that is drawn */
    double labelled_to; /* the x up to which the marks' numbers have used the space */
};

/* Starts the figure, and draws the axis of values. `caption` is plain text. */
void time_plot_begin(struct time_plot *plot, const char *caption);

double time_plot_x(const struct time_plot *plot, double time);
double time_plot_y(const struct time_plot *plot, double value);

/* Up to TIME_PLOT_TICKS of these fit, evenly spread, with 16 letters each. */
void time_plot_tick(const struct time_plot *plot, double time, const char *text);

/*
 * A dashed line, with its number above the plot. Call it from left to right. A number that would
 * touch the one before is left out.
 */
void time_plot_mark(struct time_plot *plot, double time, size_t number);

/* Marks a span of time as bad. */
void time_plot_band(const struct time_plot *plot, double start, double length);

/* A line through the values, which may have NANs. Of several in one pixel it keeps the extremes. */
void time_plot_line(const struct time_plot *plot, const double *times, const double *values,
                    size_t count, const char *classes);

#endif
