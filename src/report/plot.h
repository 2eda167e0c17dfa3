/* SVG for the HTML page, whose style sheet gives the colours. Each prints nothing if it has no
 * data. */
#ifndef SRC_REPORT_PLOT_H
#define SRC_REPORT_PLOT_H

#include <stdio.h>

#include "src/report/archive.h"

/* Latency and bandwidth against size. One report's modes share a plot; several reports do instead.
 */
void plot_sweeps(const struct archive *archive, FILE *out);

/* Each row's change with its interval. */
void plot_verdicts(const cJSON *report, FILE *out);

/* Heat maps. */
void plot_mesh(const cJSON *report, FILE *out);

#endif
