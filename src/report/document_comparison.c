/* A report of `compare`: its outcome, what differs, and a line for each row. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "src/base/text.h"
#include "src/report/document.h"
#include "src/report/figure.h"
#include "src/report/verdict_names.h"

static void add_verdict_counts(struct document *document, const cJSON *comparison)
{
    char text[512] = "";
    for (enum verdict verdict = 0; verdict < VERDICT_COUNT; verdict++) {
        const uint64_t count = json_count(json_get(comparison, "verdicts"), verdict_name(verdict));
        if (count > 0)
            text_append(text, sizeof(text), "%" PRIu64 " %s, ", count, verdict_name(verdict));
    }
    text_append(text, sizeof(text), "at a threshold of %g%%",
                100 * fmax(0, json_number(comparison, "threshold")));
    if (json_count(comparison, "rounds") > 0)
        text_append(
            text, sizeof(text), ", after round %" PRIu64 " %s", json_count(comparison, "rounds"),
            json_flag(comparison, "interleaved") ? "in alternating slices" : "of whole runs");
    const int runs = cJSON_GetArraySize(json_get(comparison, "runs"));
    if (json_get(comparison, "runs") != NULL)
        text_append(text, sizeof(text), ", over %d report%s, with change points by %.20s", runs,
                    runs == 1 ? "" : "s", json_text(comparison, "method"));
    cJSON *lines = document_add(document, BLOCK_LINES);
    json_push_format(lines, "%s", text);
    if (!json_is(comparison, "whole_because", ""))
        json_push_format(lines, "there were no slices, because %s",
                         json_text(comparison, "whole_because"));
}

static void add_overall(struct document *document, const cJSON *overall)
{
    cJSON *lines = document_add(document, BLOCK_LINES);
    const cJSON *test = NULL;
    cJSON_ArrayForEach (test, overall)
        json_push_format(
            lines, "overall %s: %s %s (%s to %s) over %" PRIu64 " row%s", json_text(test, "test"),
            json_is(test, "metric", figure_metric_name(METRIC_LATENCY)) ? "latency" : "bandwidth",
            units_change(json_number(test, "change")).text,
            units_change(json_number(test, "change_low")).text,
            units_change(json_number(test, "change_high")).text, json_count(test, "rows"),
            json_count(test, "rows") == 1 ? "" : "s");
}

/* A row's note has room only for its last change. */
static void add_change_points(struct document *document, const cJSON *rows)
{
    const cJSON *row = NULL;
    const cJSON *point = NULL;
    cJSON *table = NULL;
    cJSON_ArrayForEach (row, rows) {
        cJSON_ArrayForEach (point, json_get(row, "change_points")) {
            if (table == NULL) {
                json_push_format(document_add(document, BLOCK_HEADING), "changes of level");
                table = document_add_table(document, "lrl", "row,change,first seen in");
            }
            cJSON *line = document_add_row(table);
            document_add_cell(line, json_text(row, "id"));
            document_add_cell(line, units_change(json_number(point, "change")).text);
            document_add_cell(line, figure_run(point).text);
        }
    }
}

static void add_differences(struct document *document, const cJSON *differences)
{
    const cJSON *difference = NULL;
    if (cJSON_GetArrayItem(differences, 0) == NULL)
        return;
    json_push_format(document_add(document, BLOCK_HEADING), "the two runs differ");
    cJSON *table = document_add_table(document, "llll", "in,base,new,where");
    cJSON_ArrayForEach (difference, differences) {
        cJSON *line = document_add_row(table);
        const uint64_t count = json_count(difference, "count");
        document_add_cell(line, json_text(difference, "what"));
        for (enum compare_side side = BASE; side < COMPARE_SIDES; side++)
            document_add_cell(line, json_is(difference, compare_side_names[side], "")
                                        ? "(none)"
                                        : json_text(difference, compare_side_names[side]));
        if (count == 2 && json_is(difference, "where", "client"))
            document_add_cell(line, "both ends");
        else if (count > 1)
            json_push_format(line, "%s and %" PRIu64 " more", json_text(difference, "where"),
                             count - 1);
        else
            document_add_cell(line, json_text(difference, "where"));
    }
}

cJSON *document_add_change(cJSON *table, const cJSON *row)
{
    const enum metric metric = figure_metric(row);
    cJSON *line = document_add_row(table);
    document_add_cell(line, json_text(row, "id"));
    document_add_cell(line, figure_text(json_number(json_get(row, "base"), "value"), metric).text);
    document_add_cell(line, figure_text(json_number(json_get(row, "new"), "value"), metric).text);
    document_add_cell(line, units_change(json_number(row, "change")).text);
    if (isfinite(json_number(row, "change_low")))
        json_push_format(line, "%s to %s", units_change(json_number(row, "change_low")).text,
                         units_change(json_number(row, "change_high")).text);
    else
        document_add_cell(line, "-");
    return line;
}

static void add_row(cJSON *table, const cJSON *row)
{
    cJSON *line = document_add_change(table, row);
    document_add_cell(line, json_text(row, "verdict"));
    document_add_cell(line, figure_remark(row).text);
}

void document_comparison(struct document *document, const cJSON *report)
{
    const cJSON *comparison = json_get(report, "comparison");
    const cJSON *rows = json_get(report, "results");
    const cJSON *row = NULL;
    if (rows->child == NULL)
        return;
    add_verdict_counts(document, comparison);
    add_differences(document, json_get(comparison, "differences"));
    cJSON *table =
        document_add_table(document, "lrrrrvl", "row,base,new,change,interval,verdict,note");
    cJSON_ArrayForEach (row, rows)
        add_row(table, row);
    add_change_points(document, rows);
    add_overall(document, json_get(comparison, "overall"));
    if (!json_is(comparison, "advice", ""))
        json_push_format(document_add(document, BLOCK_LINES), "%s",
                         json_text(comparison, "advice"));
}
