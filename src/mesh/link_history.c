#include "src/mesh/link_history.h"

#include <math.h>
#include <string.h>

#include "lib/clock.h"
#include "lib/compiler.h"
#include "src/base/text.h"
#include "src/report/figure.h"

enum {
    SLUMP_READINGS = 3 /* in a row */
};

struct link_history {
    cJSON *rows; /* the totals so far */
    struct timeline *timelines;
    double usual_speed; /* the mean of the readings outside slumps */
    uint64_t usual_readings, slow_readings;
    int64_t slow_since;
    /* For a link that has been slower than the others from its first reading on. */
    int64_t began_at;
    bool has_been_healthy;
    uint64_t recovered_readings;
};

struct interval link_history_interval(const cJSON *row, int64_t start)
{
    const cJSON *latency = json_get(row, "latency_us");
    const double seconds = json_number(row, "seconds");
    struct interval interval = {start, llround(seconds * NS_PER_S),
                                .bytes = seconds * json_number(row, "bandwidth_bytes_per_s")};
    if (cJSON_IsObject(latency)) {
        interval.p50_us = json_number(latency, "p50");
        interval.p99_us = json_number(latency, "p99");
        interval.max_us = json_number(latency, "max");
    }
    return interval;
}

/* Moves every number in `total` towards the one in the same place of `more`, or else rounds it. */
/* NOLINTNEXTLINE(misc-no-recursion): the figures of a row are nested three deep at most. */
static void blend(cJSON *total, const cJSON *more, double weight)
{
    const char *name = total->string == NULL ? "" : total->string;
    const cJSON *other = more == NULL ? NULL : more->child;
    for (cJSON *item = total->child; item != NULL; item = item->next) {
        blend(item, other, weight);
        other = other == NULL ? NULL : other->next;
    }
    if (!cJSON_IsNumber(total))
        return;
    const double value = total->valuedouble;
    cJSON_SetNumberHelper(total, more == NULL               ? json_round(value)
                                 : strcmp(name, "min") == 0 ? fmin(value, more->valuedouble)
                                 : strcmp(name, "max") == 0 || text_starts(name, "p99")
                                     ? fmax(value, more->valuedouble)
                                     : value + weight * (more->valuedouble - value));
}

/* `row` is NULL to round the figures at the end. */
static void blend_row(cJSON *total, const cJSON *row, double weight)
{
    static const char *const keys[] = {"cpu_percent",    "latency_us", "bandwidth_bytes_per_s",
                                       "messages_per_s", "directions", "repeats"};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (json_get(total, keys[i]) != NULL)
            blend(json_get(total, keys[i]), json_get(row, keys[i]), weight);
}

static void add_row(cJSON *total, const cJSON *row)
{
    const double seconds = json_number(total, "seconds") + json_number(row, "seconds");
    const cJSON *transport = NULL;
    blend_row(total, row, json_number(row, "seconds") / seconds);
    json_set(total, "seconds", cJSON_CreateNumber(seconds));
    json_set_count(total, "iterations",
                   json_count(total, "iterations") + json_count(row, "iterations"));
    cJSON_ArrayForEach (transport, json_get(row, "transports"))
        json_push_unique(json_get(total, "transports"), json_as_text(transport));
}

void link_history_add(struct link *link, const struct reading *reading, size_t max_intervals)
{
    const bool is_first = link->history == NULL;
    if (is_first) {
        link->history = xmalloc(sizeof(*link->history));
        *link->history =
            (struct link_history){cJSON_Duplicate(reading->rows, true),
                                  .timelines = xcalloc((size_t)cJSON_GetArraySize(reading->rows),
                                                       sizeof(struct timeline))};
    }
    struct timeline *timeline = link->history->timelines;
    const cJSON *row = reading->rows->child;
    int64_t start = reading->at;
    for (cJSON *total = link->history->rows->child; total != NULL && row != NULL;
         total = total->next, row = row->next, timeline++) {
        const struct interval interval = link_history_interval(row, start);
        if (!is_first)
            add_row(total, row);
        timeline->max_intervals = max_intervals;
        timeline_add_interval(timeline, interval);
        start += interval.ns;
    }
}

int64_t link_history_find_slump(struct link *link, const struct reading *reading, bool is_slow)
{
    struct link_history *history = link->history;
    const cJSON *row = reading_last_row(reading);
    const double figure = figure_value(row, figure_metric(row));
    const double speed = figure_metric(row) == METRIC_LATENCY ? 1 / figure : figure;
    if (is_slow && speed < history->usual_speed / 2) {
        if (history->slow_readings++ == 0)
            history->slow_since = reading->at;
        return history->slow_readings == SLUMP_READINGS ? history->slow_since : 0;
    }
    history->slow_readings = 0;
    if (history->usual_readings == 0)
        history->began_at = reading->at;
    if (!history->has_been_healthy && !is_slow && history->usual_readings >= SLUMP_READINGS &&
        speed > 2 * history->usual_speed) {
        if (++history->recovered_readings < SLUMP_READINGS)
            return 0;
        history->has_been_healthy = true;
        history->usual_speed = speed;
        return history->began_at;
    }
    history->recovered_readings = 0;
    /* The first pass has nothing to compare with. */
    history->has_been_healthy |= !is_slow && history->usual_readings > 0;
    history->usual_speed += (speed - history->usual_speed) / (double)++history->usual_readings;
    return 0;
}

cJSON *link_history_finish(struct link *link, const struct time_origin *origin)
{
    if (link->history == NULL)
        return NULL;
    cJSON *rows = link->history->rows;
    struct timeline *timeline = link->history->timelines;
    for (cJSON *row = rows->child; row != NULL; row = row->next, timeline++) {
        blend_row(row, NULL, 0);
        json_set_real(row, "seconds", json_number(row, "seconds"));
        json_set(row, "intervals", timeline_describe_intervals(timeline, origin));
        timeline_close(timeline);
    }
    free(link->history->timelines);
    free(link->history);
    link->history = NULL;
    return rows;
}
