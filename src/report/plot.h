/*
 * SVG plots for the HTML page, whose style sheet sets the colours. A function prints nothing if it
 * has no data.
 */
#ifndef SRC_REPORT_PLOT_H
#define SRC_REPORT_PLOT_H

#include <stdio.h>

#include "src/report/archive.h"

/*
 * Plots latency and bandwidth against size. With one report, each mode is a line in a shared plot.
 * With several reports, each mode has its own plot and each report is a line.
 */
void plot_sweeps(const struct archive *archive, FILE *out);

/* Each row's change with its interval. */
void plot_verdicts(const cJSON *report, FILE *out);

/* Each row of `compare --trend` against time, with its levels and its change points. */
void plot_history(const cJSON *report, FILE *out);

/* Each row of `bench --duration` against time, with its stalls. */
void plot_timelines(const cJSON *report, FILE *out);

/* A strip for each host of a mesh's soak, shaded by its speed, with the stalls and outages. */
void plot_soak(const cJSON *report, FILE *out);

/* Heat maps. */
void plot_mesh(const cJSON *report, FILE *out);

#endif
