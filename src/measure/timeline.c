#include "src/measure/timeline.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "lib/clock.h"
#include "src/base/text.h"

struct time_origin time_origin_now(void)
{
    return (struct time_origin){clock_ns(), clock_read_ns(CLOCK_REALTIME)};
}

double time_origin_seconds(const struct time_origin *origin, int64_t at)
{
    return (double)(at - origin->ns) / NS_PER_S;
}

struct phrase time_origin_span(const struct time_origin *origin, struct span span)
{
    return phrase_of("%8.2f -%8.2f s", time_origin_seconds(origin, span.start),
                     time_origin_seconds(origin, span.end));
}

/* The usual rounding to seven digits would lose the milliseconds after three hours. */
static double exact_seconds(int64_t ns)
{
    return round((double)ns / NS_PER_US) / 1e6;
}

struct moment time_origin_moment(const struct time_origin *origin, int64_t at)
{
    const int64_t real_ns = origin->real_ns + (at - origin->ns);
    const time_t seconds = (time_t)(real_ns / NS_PER_S);
    struct moment moment = {.seconds = exact_seconds(at - origin->ns)};
    struct tm utc;
    strftime(moment.date, sizeof(moment.date), "%Y-%m-%dT%H:%M:%S", gmtime_r(&seconds, &utc));
    text_append(moment.date, sizeof(moment.date), ".%03dZ", (int)(real_ns % NS_PER_S / NS_PER_MS));
    return moment;
}

static void merge(struct interval *into, const struct interval *later)
{
    const double weight = (double)later->ns / (double)(into->ns + later->ns);
    /* An interval in which no operation ended has no latency. */
    if (later->p50_us > 0)
        into->p50_us += (later->p50_us - into->p50_us) * (into->p50_us > 0 ? weight : 1);
    into->p99_us = fmax(into->p99_us, later->p99_us);
    into->max_us = fmax(into->max_us, later->max_us);
    into->lowest = fmin(into->lowest, later->lowest);
    into->ns += later->ns;
    into->bytes += later->bytes;
    into->parts += later->parts;
}

static void halve(struct timeline *timeline)
{
    for (size_t i = 0; i < timeline->count; i++) {
        if (i % 2 == 0)
            timeline->intervals[i / 2] = timeline->intervals[i];
        else
            merge(&timeline->intervals[i / 2], &timeline->intervals[i]);
    }
    timeline->count = (timeline->count + 1) / 2;
    timeline->parts_each *= 2;
}

static bool last_has_room(const struct timeline *timeline)
{
    return timeline->count > 0 &&
           timeline->intervals[timeline->count - 1].parts < timeline->parts_each;
}

void timeline_add_interval(struct timeline *timeline, struct interval interval)
{
    interval.ns = MAX(interval.ns, 1);
    interval.parts = 1;
    interval.lowest = interval.bytes * NS_PER_S / (double)interval.ns;
    timeline->parts_each = MAX(timeline->parts_each, 1);
    if (!last_has_room(timeline) && timeline->count == timeline->max_intervals)
        halve(timeline);
    if (last_has_room(timeline)) {
        merge(&timeline->intervals[timeline->count - 1], &interval);
        return;
    }
    timeline->intervals = array_grow(timeline->intervals, timeline->count, sizeof(interval));
    timeline->intervals[timeline->count++] = interval;
}

void timeline_add_stall(struct timeline *timeline, struct span stall)
{
    struct spans *stalls = &timeline->stalls;
    timeline->stall_count++;
    spans_append(stalls, stall);
    if (stalls->count <= timeline->max_stalls)
        return;
    size_t shortest = 1;
    for (size_t i = 2; i < stalls->count; i++)
        if (span_length(stalls->each[i]) <= span_length(stalls->each[shortest]))
            shortest = i;
    stalls->count--;
    memmove(&stalls->each[shortest], &stalls->each[shortest + 1],
            (stalls->count - shortest) * sizeof(stall));
}

struct result_interval_list timeline_intervals(const struct timeline *timeline,
                                               const struct time_origin *origin)
{
    struct result_interval_list list = {0};
    for (size_t i = 0; i < timeline->count; i++) {
        const struct interval *interval = &timeline->intervals[i];
        struct result_interval *item = LIST_ADD(&list);
        RECORD_SET(item, start_s, exact_seconds(interval->start - origin->ns));
        RECORD_SET(item, seconds, exact_seconds(interval->ns));
        RECORD_SET(item, bandwidth_bytes_per_s, interval->bytes * NS_PER_S / (double)interval->ns);
        if (interval->parts > 1)
            RECORD_SET(item, lowest_bytes_per_s, interval->lowest);
        if (interval->p50_us > 0)
            *RECORD_PUT(item, latency_us) = (struct result_interval_latency){
                .p50 = interval->p50_us, .p99 = interval->p99_us, .max = interval->max_us};
    }
    return list;
}

struct result_stall_list timeline_stalls(const struct timeline *timeline,
                                         const struct time_origin *origin)
{
    struct result_stall_list list = {0};
    FOR_EACH (stall, &timeline->stalls) {
        const struct moment start = time_origin_moment(origin, stall->start);
        struct result_stall *item = LIST_ADD(&list);
        RECORD_SET(item, started_at, start.date);
        RECORD_SET(item, start_s, start.seconds);
        RECORD_SET(item, seconds, exact_seconds(span_length(*stall)));
    }
    return list;
}

void timeline_describe_stalls(const struct timeline *timeline, const struct time_origin *origin,
                              struct result *result)
{
    *RECORD_PUT(result, stalls) = timeline_stalls(timeline, origin);
    RECORD_SET(result, stall_count, timeline->stall_count);
}

void timeline_close(struct timeline *timeline)
{
    free(timeline->intervals);
    spans_clear(&timeline->stalls);
    timeline->intervals = NULL;
    timeline->count = 0;
}
