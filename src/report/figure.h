/* The one figure by which a row is compared and plotted. */
#ifndef SRC_REPORT_FIGURE_H
#define SRC_REPORT_FIGURE_H

#include "src/report/result.h"

/* Whether `row` comes from `compare`. */
bool figure_is_verdict(const cJSON *row);

/* Whether a verdict always fails a comparison. */
bool figure_is_bad(const char *verdict);

enum metric figure_metric(const cJSON *row);

/* Returns the figure of a row or of one of its repeats, or NULL if there is none. */
const cJSON *figure_item(const cJSON *measured, enum metric metric);

/* Returns the same figure as a number, or NAN. */
double figure_value(const cJSON *measured, enum metric metric);

/* The figure of an interval, or NAN. With `worst`, that of the slowest one merged into it. */
double figure_of_interval(const cJSON *interval, enum metric metric, bool worst);

/* Sorts in ascending order. No value may be NAN. */
void figure_sort(double *values, size_t count);

/* The item of an array of stalls that has the most "seconds", or NULL if it is empty. */
const cJSON *figure_longest(const cJSON *stalls);

/* Describes the transports of a row, and the path that GPU data took. */
struct phrase figure_route(const cJSON *row);

/* Names a run of a history, or a change point, by its label or its number, and its date. */
struct phrase figure_run(const cJSON *run);

/* Returns a note to print after a row's verdict, or "". */
struct phrase figure_remark(const cJSON *row);

#endif
