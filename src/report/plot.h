/*
 * SVG plots for the HTML page, whose style sheet sets the colours. A function prints nothing if it
 * has no data.
 */
#ifndef SRC_REPORT_PLOT_H
#define SRC_REPORT_PLOT_H

#include <stdio.h>

#include "src/report/archive.h"
#include "src/report/standings.h"

enum {
    CHART_COLOURS = 8,
    CHART_WIDTH = 560,
};

/*
 * Plots latency and bandwidth against size. With one report, each mode is a line in a shared plot.
 * With several reports, each mode has its own plot and each report is a line.
 */
void plot_sweeps(const struct archive *archive, FILE *out);

/* Each row's change with its interval. */
void plot_verdicts(const struct report_data *report, FILE *out);

/* A heat map for each matrix of a mesh. plot_mesh.c has it. */
void plot_mesh(const struct standings *standings, FILE *out);

/* The plots against time, which plot_time.c has. */

/* Each row of `compare --trend`, with its levels and its change points. */
void plot_history(const struct report_data *report, FILE *out);

/* Each row of `bench --duration`, with its stalls. */
void plot_timelines(const struct report_data *report, FILE *out);

/* A strip for each host of a mesh's soak, shaded by its speed, with the stalls and outages. */
void plot_soak(const struct standings *standings, FILE *out);

/* What the plots share. */

/* Begins a figure and its SVG. `label` describes the picture to those who cannot see it. */
void plot_begin(const char *caption, int width, double height, const char *label, FILE *out);

/* A level line of the grid, with its figure on the left. */
void plot_level(int left, int right, double y, struct figure figure, FILE *out);

/* An upright line of the grid, with its text above or below. */
void plot_tick(double x, int top, int bottom, int text_y, const char *text, FILE *out);

/* Returns 1, 2 or 5 times a power of ten, such that two to five steps fit in the range. */
double plot_step(double range);

/* The width that the names of the ranks need. */
int plot_room_for_ranks(const struct standings *standings);

/* Whether an axis names the rank, if a name takes the room of `step` ranks. Failed ones go first.
 */
bool plot_names_rank(const struct standings *standings, size_t rank, size_t step);

/* The name of a rank, which ends at the point, or else stands upright on it. */
void plot_rank(const struct standings *standings, size_t rank, double x, double y, bool is_upright,
               FILE *out);

/* The style for a figure: "h0" for the best, "h7" for the slowest and darkest, and "hx" for NAN. */
const char *plot_shade(double figure, struct figure_range all);

#endif
