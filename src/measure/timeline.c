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

/* The usual rounding to seven digits would lose the milliseconds after three hours. */
static cJSON *describe_seconds(int64_t ns)
{
    return cJSON_CreateNumber(round((double)ns / NS_PER_US) / 1e6);
}

void time_origin_describe(const struct time_origin *origin, int64_t at, cJSON *object,
                          const char *seconds_key, const char *date_key)
{
    const int64_t real_ns = origin->real_ns + (at - origin->ns);
    const time_t seconds = (time_t)(real_ns / NS_PER_S);
    struct tm utc;
    char date[40];
    strftime(date, sizeof(date), "%Y-%m-%dT%H:%M:%S", gmtime_r(&seconds, &utc));
    text_append(date, sizeof(date), ".%03dZ", (int)(real_ns % NS_PER_S / NS_PER_MS));
    json_set_text(object, date_key, date);
    json_set(object, seconds_key, describe_seconds(at - origin->ns));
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

cJSON *timeline_describe_intervals(const struct timeline *timeline,
                                   const struct time_origin *origin)
{
    cJSON *array = cJSON_CreateArray();
    for (size_t i = 0; i < timeline->count; i++) {
        const struct interval *interval = &timeline->intervals[i];
        cJSON *item = json_push_object(array);
        json_set(item, "start_s", describe_seconds(interval->start - origin->ns));
        json_set(item, "seconds", describe_seconds(interval->ns));
        json_set_real(item, "bandwidth_bytes_per_s",
                      interval->bytes * NS_PER_S / (double)interval->ns);
        if (interval->parts > 1)
            json_set_real(item, "lowest_bytes_per_s", interval->lowest);
        cJSON *latency = json_set(item, "latency_us",
                                  interval->p50_us > 0 ? cJSON_CreateObject() : cJSON_CreateNull());
        if (cJSON_IsNull(latency))
            continue;
        json_set_real(latency, "p50", interval->p50_us);
        json_set_real(latency, "p99", interval->p99_us);
        json_set_real(latency, "max", interval->max_us);
    }
    return array;
}

cJSON *timeline_describe_stalls(const struct timeline *timeline, const struct time_origin *origin)
{
    cJSON *array = cJSON_CreateArray();
    for (size_t i = 0; i < timeline->stalls.count; i++) {
        cJSON *item = json_push_object(array);
        time_origin_describe(origin, timeline->stalls.each[i].start, item, "start_s", "started_at");
        json_set(item, "seconds", describe_seconds(span_length(timeline->stalls.each[i])));
    }
    return array;
}

void timeline_describe(const struct timeline *timeline, const struct time_origin *origin,
                       cJSON *row)
{
    json_set(row, "intervals", timeline_describe_intervals(timeline, origin));
    json_set(row, "stalls", timeline_describe_stalls(timeline, origin));
    json_set_count(row, "stall_count", timeline->stall_count);
}

void timeline_close(struct timeline *timeline)
{
    free(timeline->intervals);
    spans_clear(&timeline->stalls);
    timeline->intervals = NULL;
    timeline->count = 0;
}
