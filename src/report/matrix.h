/* The rows of a mesh, as a matrix for each rail, mode, test and size. */
#ifndef SRC_REPORT_MATRIX_H
#define SRC_REPORT_MATRIX_H

#include "src/report/figure.h"

enum {
    MATRIX_MAX_RANKS = 256,
    MATRIX_MAX_COUNT = 256,
};

struct matrix {
    const cJSON *first_row;
    enum metric metric;
    double *figures; /* at from * ranks + to; NAN where there is none */
};

struct matrices {
    size_t ranks, count;
    const char *hostnames[MATRIX_MAX_RANKS];
    struct matrix each[MATRIX_MAX_COUNT];
};

void matrices_open(struct matrices *matrices, const cJSON *report);
void matrices_close(struct matrices *matrices);

struct phrase matrix_title(const struct matrix *matrix);

/* A summary of `count` figures that are `stride` apart. All fields are NAN if there are none. */
struct link_summary {
    double best, median, worst;
};

struct link_summary matrix_summarise(const double *figures, size_t count, size_t stride,
                                     enum metric metric);

#endif
