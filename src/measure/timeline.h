/* The intervals and stalls of a row or a host, in a bounded space however long the run is. */
#ifndef SRC_MEASURE_TIMELINE_H
#define SRC_MEASURE_TIMELINE_H

#include "src/cluster/incidents.h"
#include "src/report/result.h"

/* When a run began, on clock_ns() and on the system's clock. */
struct time_origin {
    int64_t ns, real_ns;
};

struct interval {
    int64_t start; /* on clock_ns() */
    int64_t ns;    /* that were measured */
    double bytes;
    double p50_us, p99_us, max_us; /* all 0 unless it is of latency */
    /* Set by timeline_add_interval(): how many were merged into it, and their least bandwidth. */
    uint64_t parts;
    double lowest;
};

/* It starts zeroed, but for the two limits. */
struct timeline {
    size_t max_intervals, max_stalls; /* at least 2 of each */
    struct interval *intervals;
    size_t count;
    uint64_t parts_each; /* that a whole entry of `intervals` has */
    struct spans stalls;
    uint64_t stall_count; /* with those that were dropped */
};

struct time_origin time_origin_now(void);

/* Returns the seconds from the origin to `at`, which is on clock_ns(). */
double time_origin_seconds(const struct time_origin *origin, int64_t at);

/* The start of a line that is printed while the run lasts. */
struct phrase time_origin_span(const struct time_origin *origin, struct span span);

/* A moment as a report has it. */
struct moment {
    double seconds; /* since the origin, to the microsecond */
    char date[40];  /* with the time, in UTC */
};

struct moment time_origin_moment(const struct time_origin *origin, int64_t at);

/* When the timeline is full, every two neighbours become one, and so do later ones. */
void timeline_add_interval(struct timeline *timeline, struct interval interval);

/* When the timeline is full, it keeps the first stall and the longest of the rest. */
void timeline_add_stall(struct timeline *timeline, struct span stall);

/* The caller owns these lists. */
struct result_interval_list timeline_intervals(const struct timeline *timeline,
                                               const struct time_origin *origin);
struct result_stall_list timeline_stalls(const struct timeline *timeline,
                                         const struct time_origin *origin);

/* Gives a result the stalls and their count. */
void timeline_describe_stalls(const struct timeline *timeline, const struct time_origin *origin,
                              struct result *result);

void timeline_close(struct timeline *timeline);

#endif
