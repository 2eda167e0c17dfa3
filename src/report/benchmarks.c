#include "src/report/benchmarks.h"

#include <math.h>
#include <string.h>
#include <strings.h>
#include <time.h>

#include "lib/compiler.h"
#include "src/base/name_index.h"
#include "src/base/text.h"

#define BENCHMARK "benchmark"
#define DATE_FORMAT "%Y-%m-%dT%H:%M:%SZ"

static const struct {
    const char *names;
    double seconds;
} time_units[] = {
    {"ps,picosecond,picoseconds", 1e-12},
    {"ns,nsec,nanosecond,nanoseconds", 1e-9},
    {"us,\u00b5s,\u03bcs,usec,microsecond,microseconds", 1e-6},
    {"ms,msec,millisecond,milliseconds", 1e-3},
    {"s,sec,secs,second,seconds", 1},
    {"min,mins,minute,minutes", 60},
    {"h,hour,hours", 3600},
};

static bool is_same_word(const char *word, const char *item)
{
    return strcasecmp(word, item) == 0;
}

/* Returns the seconds in the unit that `text` has before any slash, or NAN if that is no time. */
static double seconds_in(const char *text)
{
    struct phrase word = phrase_of("%.*s", (int)strcspn(text, "/"), text);
    const char *trimmed = text_trim(word.text);
    for (size_t i = 0; i < COUNT_OF(time_units); i++)
        if (text_list_matches(time_units[i].names, trimmed, is_same_word))
            return time_units[i].seconds;
    return (double)NAN;
}

double benchmarks_factor(const char *from, const char *to)
{
    if (from == NULL || to == NULL)
        return from == to ? 1 : (double)NAN;
    if (strcmp(from, to) == 0)
        return 1;
    return strcmp(strchrnul(from, '/'), strchrnul(to, '/')) == 0 ? seconds_in(from) / seconds_in(to)
                                                                 : (double)NAN;
}

/* A time, such as "ms" or "ns/op", is a cost. A rate, such as "MB/s" or "iter/sec", is a score. */
static void set_metric(struct result *row)
{
    const char *slash = strrchr(row->unit, '/');
    const bool is_time = !isnan(seconds_in(row->unit));
    const bool is_rate = slash != NULL && !isnan(seconds_in(slash + 1));
    if (is_time != is_rate)
        RECORD_SET(row, metric, figure_metric_name(is_time ? METRIC_COST : METRIC_SCORE));
}

/* A script that builds its JSON from another program's output often leaves a number in quotes. */
static double number_of(const cJSON *value)
{
    if (!cJSON_IsString(value))
        return cJSON_GetNumberValue(value);
    cJSON *inner = cJSON_ParseWithOpts(value->valuestring, NULL, true);
    const double number = cJSON_GetNumberValue(inner);
    cJSON_Delete(inner);
    return number;
}

static int read_row(struct result *row, size_t number, const cJSON *item, struct error *err)
{
    const double value = number_of(json_get(item, "value"));
    RECORD_SET(row, id, json_text(item, "name"));
    RECORD_SET(row, test, BENCHMARK);
    RECORD_SET(row, unit, json_text(item, "unit"));
    if (text_is_empty(row->id))
        return fail(err, ERROR_USAGE, "has no \"name\" in entry %zu", number);
    if (value != 0 && isnan(figure_or_nan(value)))
        return fail(err, ERROR_USAGE, "has no \"value\" that is a number from 0 up in %.200s",
                    row->id);
    *RECORD_ADD(row, values) = fmax(value, MIN_FIGURE);
    set_metric(row);
    return 0;
}

const cJSON *benchmarks_list(const cJSON *json)
{
    const cJSON *list = cJSON_IsArray(json) ? json : json_get(json, "benches");
    return cJSON_IsArray(list) ? list : NULL;
}

/* A stored run has its commit, and its date in milliseconds. */
static void read_origin(struct report_data *report, const cJSON *json)
{
    const char *commit = json_text(json_get(json, "commit"), "id");
    const double date = json_number(json, "date");
    const time_t seconds = date > 0 && date < 1e14 ? (time_t)(date / 1000) : 0;
    char text[32] = "";
    struct tm parts;
    if (seconds > 0)
        strftime(text, sizeof(text), DATE_FORMAT, gmtime_r(&seconds, &parts));
    RECORD_SET(report, started_at, text);
    RECORD_SET(report, label, commit[0] == '\0' ? NULL : commit);
}

int benchmarks_read(struct report_data *report, const cJSON *json, struct error *err)
{
    struct result_list *rows = RECORD_PUT(report, results);
    struct name_index names = {0};
    int result = 0;
    RECORD_SET(report, command, BENCHMARK);
    RECORD_SET(report, ok, true);
    read_origin(report, json);
    for (const cJSON *item = benchmarks_list(json)->child; item != NULL && result == 0;
         item = item->next) {
        struct result *row = LIST_ADD(rows);
        result = read_row(row, rows->count, item, err);
        if (result == 0 && name_index_get(&names, row->id).number + 1 != rows->count)
            result = fail(err, ERROR_USAGE, "has the name %.200s twice; give each run its own list",
                          row->id);
    }
    name_index_close(&names);
    return result;
}

bool benchmarks_are(const struct report_data *report)
{
    return text_is(report->command, BENCHMARK);
}

cJSON *benchmarks_to_json(const struct report_data *report)
{
    cJSON *run = cJSON_CreateObject();
    struct tm parts = {0};
    if (report->has.label)
        json_set_text(cJSON_AddObjectToObject(run, "commit"), "id", report->label);
    if (strptime(report->started_at, DATE_FORMAT, &parts) != NULL)
        cJSON_AddNumberToObject(run, "date", 1000 * (double)timegm(&parts));
    cJSON *list = cJSON_AddArrayToObject(run, "benches");
    FOR_EACH (row, &report->results) {
        const double value = result_figure(row, METRIC_COST);
        cJSON *item = json_push_object(list);
        json_set_text(item, "name", row->id);
        json_set_text(item, "unit", row->unit);
        cJSON_AddNumberToObject(item, "value", value > MIN_FIGURE ? value : 0);
    }
    return run;
}
