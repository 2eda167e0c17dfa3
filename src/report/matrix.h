/* The rows of a mesh, as a matrix for each rail, mode, test and size. */
#ifndef SRC_REPORT_MATRIX_H
#define SRC_REPORT_MATRIX_H

#include "src/report/rank_names.h"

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
    struct rank_names names;
    struct matrix each[MATRIX_MAX_COUNT];
};

void matrices_open(struct matrices *matrices, const cJSON *report);
void matrices_close(struct matrices *matrices);

/* Whether the mesh measured every pair. The other patterns would leave a matrix nearly empty. */
bool matrix_suits(const cJSON *report);

/* Whether two rows are of the same rail, mode, test and size. */
bool matrix_holds_both(const cJSON *row, const cJSON *other);

/* Names the matrix that the row belongs to. */
struct phrase matrix_title(const cJSON *row);

/* A summary of `count` figures that are `stride` apart. All fields are NAN if there are none. */
struct link_summary {
    double best, median, worst;
};

struct link_summary matrix_summarise(const double *figures, size_t count, size_t stride,
                                     enum metric metric);

enum {
    MATRIX_SHADES = 8
};

/* From 0 for the best figure to MATRIX_SHADES - 1, which the page draws darkest; -1 for NAN. */
int matrix_shade(double figure, struct link_summary all);

#endif
