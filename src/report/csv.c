/* A header, and a line for each row. Measurements have one set of columns, and verdicts another. */
#include <string.h>

#include "lib/compiler.h"
#include "src/report/format.h"

struct column {
    const char *title;
    const char *key;    /* if NULL, the title is the key */
    const char *member; /* a member of the object under `key`, or NULL */
    int index;          /* if `key` holds an array: which element, from 1 */
};

static const struct column measurement_columns[] = {
    {.title = "id"},
    {.title = "mode"},
    {.title = "test"},
    {.title = "size_bytes"},
    {.title = "mem"},
    {.title = "peer_mem"},
    {.title = "window"},
    {.title = "pairs"},
    {.title = "iterations"},
    {.title = "seconds"},
    {.title = "transports"},
    {.title = "verified"},
    {"latency_min_us", "latency_us", "min", 0},
    {"latency_mean_us", "latency_us", "mean", 0},
    {"latency_p50_us", "latency_us", "p50", 0},
    {"latency_p90_us", "latency_us", "p90", 0},
    {"latency_p99_us", "latency_us", "p99", 0},
    {"latency_p999_us", "latency_us", "p999", 0},
    {"latency_max_us", "latency_us", "max", 0},
    {.title = "bandwidth_bytes_per_s"},
    {.title = "messages_per_s"},
    {"to_peer_bytes_per_s", "directions", "bandwidth_bytes_per_s", 1},
    {"from_peer_bytes_per_s", "directions", "bandwidth_bytes_per_s", 2},
    {.title = "spread"},
    {"cpu_percent", "cpu_percent", NULL, 1},
    {"peer_cpu_percent", "cpu_percent", NULL, 2},
    {.title = "checksum"},
    {.title = "files"},
    {.title = "resumed_bytes"},
    {.title = "staged"},
    {.title = "gpu_direct"},
    {.title = "op"},
    {.title = "engine"},
    {.title = "ranks"},
    {.title = "dtype"},
    {.title = "reduce"},
    {.title = "algbw_bytes_per_s"},
    {.title = "busbw_bytes_per_s"},
    {.title = "slowest_rank"},
    {.title = "from"},
    {.title = "to"},
    {.title = "device"},
    {.title = "peer_device"},
};

static const struct column comparison_columns[] = {
    {.title = "id"},
    {.title = "verdict"},
    {.title = "test"},
    {.title = "metric"},
    {"base", "base", "value", 0},
    {"new", "new", "value", 0},
    {.title = "change"},
    {.title = "change_low"},
    {.title = "change_high"},
    {"base_repeats", "base", "repeats", 0},
    {"new_repeats", "new", "repeats", 0},
    {.title = "outliers"},
    {.title = "repeats_needed"},
    {"base_route", "base", "route", 0},
    {"new_route", "new", "route", 0},
};

/* A spreadsheet runs text that starts like a formula, and may split cells at a semicolon. */
static void print_text(const char *text, FILE *out)
{
    const char first = text[strspn(text, " ")];
    const char *guard = first != '\0' && strchr("=+-@", first) != NULL ? "'" : "";
    if (strpbrk(text, ",;\"\r\n") == NULL) {
        fprintf(out, "%s%s", guard, text);
        return;
    }
    fprintf(out, "\"%s", guard);
    for (; *text != '\0'; text++) {
        if (*text == '"')
            fputc('"', out);
        fputc(*text, out);
    }
    fputc('"', out);
}

static void print_cell(const cJSON *row, const struct column *column, FILE *out)
{
    char joined[1024];
    const cJSON *value = json_get(row, column->key == NULL ? column->title : column->key);
    if (column->index > 0)
        value = cJSON_GetArrayItem(value, column->index - 1);
    if (column->member != NULL)
        value = json_get(value, column->member);

    if (cJSON_IsNumber(value))
        fprintf(out, "%.15g", value->valuedouble);
    else if (cJSON_IsBool(value))
        fputs(cJSON_IsTrue(value) ? "true" : "false", out);
    else if (cJSON_IsArray(value))
        print_text(json_join(value, "+", joined, sizeof(joined)), out);
    else
        print_text(json_as_text(value), out);
}

static int check(const struct archive *archive, struct error *err)
{
    for (size_t i = 1; i < archive->count; i++)
        if (archive_is_comparison(&archive->reports[i]) != archive_is_comparison(archive->reports))
            return fail(err, ERROR_USAGE,
                        "comparisons and measurements have different columns in csv; convert them "
                        "separately");
    return 0;
}

static void print(const struct archive *archive, FILE *out)
{
    const bool has_verdicts = archive_is_comparison(archive->reports);
    const struct column *columns = has_verdicts ? comparison_columns : measurement_columns;
    const size_t count =
        has_verdicts ? COUNT_OF(comparison_columns) : COUNT_OF(measurement_columns);
    for (size_t i = 0; i < count; i++)
        fprintf(out, "%s,", columns[i].title);
    /* A new column goes at the end, since scripts pick columns by number. */
    fputs(has_verdicts ? "started_at,report,label\n" : "started_at,report,label,protocol\n", out);
    for (size_t index = 0; index < archive->count; index++) {
        const cJSON *report = archive->reports[index].report;
        const char *started = json_text(report, "started_at");
        const cJSON *row = NULL;
        cJSON_ArrayForEach (row, json_get(report, "results")) {
            for (size_t i = 0; i < count; i++) {
                print_cell(row, &columns[i], out);
                fputc(',', out);
            }
            print_text(started, out);
            fputc(',', out);
            print_text(format_label(archive, index).text, out);
            fputc(',', out);
            print_text(json_text(report, "label"), out);
            if (!has_verdicts) {
                fputc(',', out);
                print_text(json_text(row, "protocol"), out);
            }
            fputc('\n', out);
        }
    }
}

const struct format format_csv = {.name = "csv", .print = print, .check = check};
