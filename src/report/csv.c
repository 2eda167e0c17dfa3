/* A header, and a line for each row. The columns are the same whatever was measured. */
#include <string.h>

#include "lib/compiler.h"
#include "src/report/format.h"

static const struct column {
    const char *title;
    const char *key;    /* the title, if NULL */
    const char *member; /* of the object under `key` */
    int index;          /* if that is an array of numbers or objects: which one, from 1 */
} columns[] = {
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
};

static void print_text(const char *text, FILE *out)
{
    if (strpbrk(text, ",\"\r\n") == NULL) {
        fputs(text, out);
        return;
    }
    fputc('"', out);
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

static void print(const cJSON *report, FILE *out)
{
    const size_t last = COUNT_OF(columns) - 1;
    for (size_t i = 0; i <= last; i++)
        fprintf(out, "%s%c", columns[i].title, i < last ? ',' : '\n');
    const cJSON *row = NULL;
    cJSON_ArrayForEach (row, json_get(report, "results")) {
        for (size_t i = 0; i <= last; i++) {
            print_cell(row, &columns[i], out);
            fputc(i < last ? ',' : '\n', out);
        }
    }
}

const struct format format_csv = {"csv", print};
