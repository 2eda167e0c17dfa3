/* The rows of two sets of reports, matched by id. */
#ifndef SRC_COMPARE_MATCHED_ROWS_H
#define SRC_COMPARE_MATCHED_ROWS_H

#include "src/compare/verdict.h"
#include "src/report/archive.h"
#include "src/report/figure.h"

struct row_match {
    const cJSON *rows[COMPARE_SIDES]; /* the first row with this id on each side, or NULL */
    enum metric metric;
    double *values[COMPARE_SIDES];
    size_t counts[COMPARE_SIDES];
    size_t runs[COMPARE_SIDES]; /* see struct series */
    size_t position;            /* in the order in which the rows were read */
};

struct matched_rows {
    struct row_match *entries; /* the base's rows in their order, then the new rows */
    size_t count;
};

/*
 * With `paired`, report N of one side and report N of the other form a round. The archives must
 * outlive the result.
 */
struct matched_rows matched_rows_open(const struct archive sides[static COMPARE_SIDES],
                                      bool paired);

void matched_rows_close(struct matched_rows *matched);

#endif
