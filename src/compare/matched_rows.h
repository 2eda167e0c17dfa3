/* The rows of two sets of reports, matched by id. */
#ifndef SRC_COMPARE_MATCHED_ROWS_H
#define SRC_COMPARE_MATCHED_ROWS_H

#include "src/compare/machine_effect.h"
#include "src/report/archive.h"
#include "src/report/figure.h"

struct row_match {
    const cJSON *rows[COMPARE_SIDES]; /* the first row with this id on each side, or NULL */
    enum metric metric;
    double *values[COMPARE_SIDES];
    size_t counts[COMPARE_SIDES];
    size_t runs[COMPARE_SIDES];                   /* see struct series */
    struct machine_record machine[COMPARE_SIDES]; /* empty if the runs were paired */
    size_t position;                              /* in the order in which the rows were read */
};

struct matched_rows {
    struct row_match *entries; /* the base's rows in their order, then the new rows */
    size_t count;
};

enum pairing {
    PAIRING_NONE,
    PAIRING_RUNS,    /* report N of one side and report N of the other form a round */
    PAIRING_REPEATS, /* their repeats have also been measured together */
};

/* The archives must outlive the result. */
struct matched_rows matched_rows_open(const struct archive sides[static COMPARE_SIDES],
                                      enum pairing pairing);

/* Returns the median of a row's repeats, or 0 if it has none. */
double matched_rows_median(const cJSON *row, enum metric metric);

void matched_rows_close(struct matched_rows *matched);

#endif
