/* Lines on two logarithmic axes: a figure against the size of a message. */
#ifndef SRC_REPORT_CHART_H
#define SRC_REPORT_CHART_H

#include <stdio.h>

#include "src/report/figure.h"

enum {
    CHART_COLOURS = 8
};

struct dot {
    const cJSON *row;
    char *chart, *line; /* the names of the chart and the line that the dot belongs to */
    enum metric metric;
    size_t colour;
    double size, value; /* positive */
    double low, high;   /* the band around the value */
};

/* The dots of each line must be adjacent in `dots`, and sorted by size. */
void chart_print(const struct dot *dots, size_t count, FILE *out);

#endif
