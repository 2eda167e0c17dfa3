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
        text_append(text, sizeof(text), ", after round %" PRIu64, json_count(comparison, "rounds"));
    json_push_format(document_add(document, BLOCK_LINES), "%s", text);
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

static void add_row(cJSON *table, const cJSON *row)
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
}
