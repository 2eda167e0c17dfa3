/* Lines on two logarithmic axes: a figure against the size of a message. */
#ifndef SRC_REPORT_CHART_H
#define SRC_REPORT_CHART_H

#include <stdio.h>

#include "src/report/figure.h"

struct dot {
    const cJSON *row;
    char *chart, *line; /* their names */
    enum metric metric;
    size_t colour;
    double size, value; /* positive */
    double low, high;   /* the band around the value */
};

/* The dots of a line are together, by size. */
void chart_print(const struct dot *dots, size_t count, FILE *out);

#endif
