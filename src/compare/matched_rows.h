/* The rows of two sets of reports, matched by id. */
#ifndef SRC_COMPARE_MATCHED_ROWS_H
#define SRC_COMPARE_MATCHED_ROWS_H

#include "src/compare/verdict.h"
#include "src/report/archive.h"
#include "src/report/figure.h"

struct row_match {
    const cJSON *rows[VERSIONS]; /* the first with this id on each side, or NULL */
    enum metric metric;
    double *values[VERSIONS];
    size_t counts[VERSIONS];
    size_t runs[VERSIONS]; /* as in a series */
    size_t position;       /* among the rows as they were read */
};

struct matched_rows {
    struct row_match *entries; /* in the base's order, and then the new ones */
    size_t count;
};

/* With `paired`, the reports of equal number are a round. The archives must outlive the matched
 * rows. */
struct matched_rows matched_rows_open(const struct archive sides[static VERSIONS], bool paired);

void matched_rows_close(struct matched_rows *matched);

#endif
