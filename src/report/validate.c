#include "src/report/validate.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "src/base/text.h"
#include "src/report/archive.h"
#include "src/report/figure.h"
#include "src/report/report.h"

bool validate_is_foreign(const cJSON *object)
{
    const bool has_rows = json_get(object, "results") != NULL;
    const bool has_command = json_get(object, "command") != NULL;
    const bool has_schema = json_get(object, "schema") != NULL;
    return has_rows + has_command + has_schema < 2 &&
           !(json_number(object, "schema") > REPORT_SCHEMA);
}

static void clean_all_text(cJSON *root)
{
    cJSON *path[ARCHIVE_MAX_DEPTH + 1] = {root->child};
    for (size_t depth = 0; depth > 0 || path[0] != NULL;) {
        cJSON *item = path[depth];
        if (item == NULL) {
            depth--;
            continue;
        }
        if (item->string != NULL)
            text_clean(item->string);
        if (cJSON_IsString(item))
            text_clean(item->valuestring);
        path[depth] = item->next;
        if (item->child != NULL && depth < ARCHIVE_MAX_DEPTH)
            path[++depth] = item->child;
    }
}

static bool has_valid_figure(const cJSON *measured, enum metric metric)
{
    const double value = figure_value(measured, metric);
    const cJSON *latency = json_get(measured, "latency_us");
    return cJSON_IsObject(measured) &&
           (latency == NULL || cJSON_IsNull(latency) || cJSON_IsObject(latency)) &&
           (figure_item(measured, metric) == NULL || !isnan(figure_or_nan(value)));
}

static int validate_row(const cJSON *row, size_t number, struct error *err)
{
    const enum metric metric = figure_metric(row);
    const cJSON *repeats = json_get(row, "repeats");
    const cJSON *repeat = NULL;
    if (json_text(row, "id")[0] == '\0')
        return fail(err, ERROR_USAGE, "has no id in row %zu", number);
    if (repeats != NULL && !cJSON_IsArray(repeats) && !cJSON_IsNull(repeats))
        return fail(err, ERROR_USAGE, "has repeats that are not a list in %.200s",
                    json_text(row, "id"));
    bool valid = has_valid_figure(row, metric);
    cJSON_ArrayForEach (repeat, repeats)
        valid &= has_valid_figure(repeat, metric);
    if (!valid)
        return fail(err, ERROR_USAGE, "has a %s that is not a positive number in %.200s",
                    metric == METRIC_LATENCY ? "p50 latency" : "bandwidth", json_text(row, "id"));
    return 0;
}

static int by_text(const void *left, const void *right)
{
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

static int validate_rows(const cJSON *rows, struct error *err)
{
    const char **ids = NULL;
    const cJSON *row = NULL;
    size_t count = 0;
    int result = 0;
    for (row = rows->child; row != NULL && result == 0; row = row->next) {
        ids = array_grow(ids, count, sizeof(*ids));
        ids[count++] = json_text(row, "id");
        result = validate_row(row, count, err);
    }
    if (count > 0)
        qsort(ids, count, sizeof(*ids), by_text);
    for (size_t i = 1; i < count && result == 0; i++)
        if (strcmp(ids[i - 1], ids[i]) == 0)
            result = fail(err, ERROR_USAGE, "has two rows with the id %.200s", ids[i]);
    free(ids);
    return result;
}

int validate_report(cJSON *report, struct error *err)
{
    const double schema = json_number(report, "schema");
    if (schema > REPORT_SCHEMA)
        return fail(err, ERROR_USAGE,
                    "has schema %g, which is newer than the %d that this ucxtool reads; upgrade it",
                    schema, REPORT_SCHEMA);
    const char *missing = schema != REPORT_SCHEMA                   ? "a \"schema\" of 1"
                          : json_text(report, "command")[0] == '\0' ? "a \"command\""
                          : !cJSON_IsBool(json_get(report, "ok"))   ? "an \"ok\" of true or false"
                          : !cJSON_IsArray(json_get(report, "results")) ? "a list of \"results\""
                                                                        : NULL;
    if (missing != NULL)
        return fail(err, ERROR_USAGE, "is not a ucxtool report: it lacks %s", missing);
    clean_all_text(report);
    return validate_rows(json_get(report, "results"), err);
}
