/* The figures of many reports, by row. It keeps little else, so that thousands of reports fit. */
#ifndef SRC_COMPARE_HISTORY_H
#define SRC_COMPARE_HISTORY_H

#include "src/base/name_index.h"
#include "src/compare/host_changes.h"
#include "src/compare/levels.h"
#include "src/report/archive.h"

/* A row in one report. The texts here and below belong to the history. */
struct history_point {
    size_t run;
    double value; /* 0 if the row was disturbed */
    double tail;  /* the p99 of a row that is judged by its p50; else 0 */
    const char *route;
    struct machine_record machine;
};

struct history_row {
    struct history_point *each;
    size_t count;
    const char *id, *test, *unit;
    enum metric metric;
    double size;
    bool is_follow_up; /* in every mesh that has it, so the next one may lack it */
    struct link_place link;
    struct result_disturbance_list disturbed; /* in its last report */
};

/* What a report was measured on. */
struct history_setup {
    const char *json;    /* a report with only its hosts and its plan */
    const char *machine; /* the names and the CPUs of the hosts, for people */
    const char *cpus;
};

/* It starts zeroed. */
struct history {
    struct report_run_list runs;
    struct {
        struct history_setup *each; /* one for each run */
        size_t count;
    } setups;
    struct {
        struct history_row *each;
        size_t count;
    } rows;
    struct name_index ids, texts;
    size_t longest;            /* the most points that a row has */
    size_t failed_runs;        /* that gave no figures */
    size_t last_measured;      /* the last run that did */
    struct error last_failure; /* set if the last run failed in any way */
    struct error refusal;      /* of the first report that is no measurement */
};

void history_add(struct history *history, const struct saved_report *saved);
void history_close(struct history *history);

/* Whether the row has stayed away for longer than is usual for it. It must have a point. */
bool history_lacks(const struct history *history, const struct history_row *row);

/* The points of a row that are comparable with each other. */
struct history_series {
    const struct history_point **each;
    size_t count;
};

struct history_series_list {
    struct history_series *each;
    size_t count;
};

/*
 * Machines that take turns get a series each. A machine that replaces another continues its series.
 * Disturbed points are left out.
 */
struct history_series_list history_split(const struct history *history,
                                         const struct history_row *row);
void history_series_list_close(const struct history_series_list *list);

/* Adds what differs between the hosts and the plans of two runs. */
void history_list_differences(struct report_difference_list *list, const struct history *history,
                              size_t base, size_t new);

#endif
