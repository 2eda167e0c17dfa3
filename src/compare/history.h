/* The figures of many reports, by row. It keeps little else, so that thousands of them fit. */
#ifndef SRC_COMPARE_HISTORY_H
#define SRC_COMPARE_HISTORY_H

#include "src/base/name_index.h"
#include "src/compare/machine_effect.h"
#include "src/report/archive.h"

struct history_point {
    size_t run;
    double value;
    struct machine_record machine;
};

struct history_row {
    const char *id;
    char *test;
    enum metric metric;
    double size;
    char *routes[COMPARE_SIDES]; /* in its first run and in its last */
    struct history_point *points;
    size_t count;
};

/* It starts zeroed. */
struct history {
    cJSON *runs; /* the "index", "label" and "started_at" of each report */
    size_t run_count;
    struct history_row *rows;
    struct name_index ids;     /* its count is that of the rows */
    size_t longest;            /* the most points that a row has */
    size_t failed_runs;        /* that gave no figures */
    struct error last_failure; /* set if the last run failed in any way */
    struct error refusal;      /* of the first report that is no measurement */
};

/* A run that broke off, or delivered wrong data, keeps its place but gives no figures. */
void history_add(struct history *history, const struct saved_report *saved);

void history_close(struct history *history);

#endif
