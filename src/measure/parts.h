/* The consecutive parts of a repeat, which become the "samples" of a row that has only one. */
#ifndef SRC_MEASURE_PARTS_H
#define SRC_MEASURE_PARTS_H

#include "src/cluster/incidents.h"
#include "src/report/result.h"

enum {
    MAX_PARTS = 16
};

/* It starts zeroed. When it is full, every two neighbours become one, and so do later ones. */
struct parts {
    size_t count;
    double least_ns; /* that the last one must have before another begins */
    struct timed_part {
        double figure, ns;
    } each[MAX_PARTS];
};

void parts_add(struct parts *parts, struct timed_part part);

/* Gives the row each figure times `scale`, unless there is only one. */
void parts_describe(const struct parts *parts, double scale, struct result *row);

/* How far some work had come, by the marks of the runner that timed it. */
struct marked_work {
    const cJSON *marks; /* two numbers each: the work done, and the nanoseconds since the start */
    double total;
    struct span span;
};

/* Between two marks, work is taken to be steady, but to rest in the stalls, which may be NULL. */
double marked_work_at(const struct marked_work *work, const struct incidents *stalls, int64_t time);

/* Only the work that a mark, or the end, shows to have been done by then. */
double marked_work_proved_at(const struct marked_work *work, int64_t time);

/* Adds the span as `count` equal parts, each with the work a second of all of `works` together. */
void parts_add_work(struct parts *parts, size_t count, struct span span,
                    const struct marked_work *works, size_t work_count);

#endif
