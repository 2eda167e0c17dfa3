/* Lays out a report of `coll`, with a table for each operation. */
#include <inttypes.h>
#include <math.h>

#include "src/base/text.h"
#include "src/report/document.h"
#include "src/report/figure.h"

static cJSON *add_operation(struct document *document, const cJSON *row)
{
    const int repeats = cJSON_GetArraySize(json_get(row, "repeats"));
    char detail[128] = "";
    if (!json_is(row, "reduce", ""))
        text_append(detail, sizeof(detail), " (%s)", json_text(row, "reduce"));
    if (isfinite(json_number(row, "root")))
        text_append(detail, sizeof(detail), " from rank %" PRIu64, json_count(row, "root"));
    if (json_count(row, "window") > 1)
        text_append(detail, sizeof(detail), ", window %" PRIu64 ",", json_count(row, "window"));
    json_push_format(document_add(document, BLOCK_HEADING),
                     "%s%s of %s in %s memory, engine %s, %d repeat%s", json_text(row, "op"),
                     detail, json_text(row, "dtype"), json_text(row, "mem"),
                     json_text(row, "engine"), repeats, repeats == 1 ? "" : "s");
    return document_add_table(document, "wwwwwwrrl",
                              "size,p50,mean,p99,algbw,busbw,slowest,spread,transport");
}

void document_collectives(struct document *document, const cJSON *report)
{
    const cJSON *previous = NULL;
    const cJSON *row = NULL;
    cJSON *table = NULL;
    document_add_ranks(document, report);
    cJSON_ArrayForEach (row, json_get(report, "results")) {
        const cJSON *latency = json_get(row, "latency_us");
        if (table == NULL || !json_is(row, "op", json_text(previous, "op")))
            table = add_operation(document, row);
        cJSON *line = document_add_row(table);
        document_add_cell(line, units_size(json_count(row, "size_bytes")).text);
        document_add_cell(line, figure_text(json_number(latency, "p50"), METRIC_LATENCY).text);
        document_add_cell(line, figure_text(json_number(latency, "mean"), METRIC_LATENCY).text);
        document_add_cell(line, figure_text(json_number(latency, "p99"), METRIC_LATENCY).text);
        document_add_cell(line, units_rate(json_number(row, "algbw_bytes_per_s")).text);
        document_add_cell(line, units_rate(json_number(row, "busbw_bytes_per_s")).text);
        json_push_format(line, "%" PRIu64, json_count(row, "slowest_rank"));
        document_add_spread(line, row);
        document_add_cell(line, figure_route(row).text);
        previous = row;
    }
}
