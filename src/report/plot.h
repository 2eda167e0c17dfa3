/*
 * SVG plots for the HTML page, whose style sheet sets the colours. A function prints nothing if it
 * has no data.
 */
#ifndef SRC_REPORT_PLOT_H
#define SRC_REPORT_PLOT_H

#include <stdio.h>

#include "src/report/archive.h"
#include "src/report/summary.h"

enum {
    CHART_COLOURS = 8
};

/*
 * Plots latency and bandwidth against size. With one report, each mode is a line in a shared plot.
 * With several reports, each mode has its own plot and each report is a line.
 */
void plot_sweeps(const struct archive *archive, FILE *out);

/* Each row's change with its interval. */
void plot_verdicts(const struct report_data *report, FILE *out);

/* A heat map for each matrix of a mesh. */
void plot_mesh(const struct report_data *report, FILE *out);

/* The plots against time, which plot_time.c has. */

/* Each row of `compare --trend`, with its levels and its change points. */
void plot_history(const struct report_data *report, FILE *out);

/* Each row of `bench --duration`, with its stalls. */
void plot_timelines(const struct report_data *report, FILE *out);

/* A strip for each host of a mesh's soak, shaded by its speed, with the stalls and outages. */
void plot_soak(const struct report_data *report, FILE *out);

/* What the plots share. */

/* Begins a figure and its SVG. `label` describes the picture to those who cannot see it. */
void plot_begin(const char *caption, int width, double height, const char *label, FILE *out);

/* A level line of the grid, with its figure on the left. */
void plot_level(int left, int right, double y, struct figure figure, FILE *out);

/* An upright line of the grid, with its text above or below. */
void plot_tick(double x, int top, int bottom, int text_y, const char *text, FILE *out);

/* The style for a figure: "h0" for the best, "h7" for the slowest and darkest, and "hx" for NAN. */
const char *plot_shade(double figure, struct figure_range all);

#endif
