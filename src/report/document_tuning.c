/* A report of `tune`: the gain of each row, what was set aside, and the settings to export. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "src/base/text.h"
#include "src/report/document.h"
#include "src/report/figure.h"

static void add_rows(struct document *document, const cJSON *rows)
{
    cJSON *table = document_add_table(document, "lrrrr", "row,before,tuned,change,interval");
    const cJSON *row = NULL;
    cJSON_ArrayForEach (row, rows)
        document_add_change(table, row);
}

static void add_set_aside(struct document *document, const cJSON *entries)
{
    cJSON *lines = document_add(document, BLOCK_LINES);
    const cJSON *entry = NULL;
    const cJSON *setting = NULL;
    cJSON_ArrayForEach (entry, entries) {
        char text[512] = "";
        cJSON_ArrayForEach (setting, json_get(entry, "settings"))
            text_append(text, sizeof(text), " %s=%s", or_empty(setting->string),
                        json_as_text(setting));
        json_push_format(lines, "set aside%s: %s", text, json_text(entry, "reason"));
    }
}

static void add_exports(struct document *document, const cJSON *settings)
{
    cJSON *lines = document_add(document, BLOCK_VERBATIM);
    const cJSON *setting = NULL;
    cJSON_ArrayForEach (setting, settings) {
        char assignment[480];
        char quoted[4 * sizeof(assignment)] = "";
        snprintf(assignment, sizeof(assignment), "%s=%s", or_empty(setting->string),
                 json_as_text(setting));
        text_append_shell_word(quoted, sizeof(quoted), assignment);
        json_push_format(lines, "export %s", quoted);
    }
}

void document_tuning(struct document *document, const cJSON *report)
{
    const cJSON *tuning = json_get(report, "tuning");
    const cJSON *settings = json_get(tuning, "settings");
    const uint64_t tried = json_count(tuning, "candidates");
    add_set_aside(document, json_get(tuning, "set_aside"));
    if (cJSON_GetArraySize(settings) > 0) {
        add_rows(document, json_get(report, "results"));
        json_push_format(
            document_add(document, BLOCK_LINES),
            "The best of %" PRIu64 " candidate%s changes the speed by %s (%s to %s):", tried,
            tried == 1 ? "" : "s", units_change(json_number(tuning, "change")).text,
            units_change(json_number(tuning, "change_low")).text,
            units_change(json_number(tuning, "change_high")).text);
        add_exports(document, settings);
        json_push_format(document_add(document, BLOCK_LINES),
                         "Give these to both ends. Ends with different segment sizes can crash.");
    } else if (json_flag(report, "ok")) {
        json_push_format(document_add(document, BLOCK_LINES),
                         "The defaults are best: %" PRIu64 " candidate%s gave no confirmed gain.",
                         tried, tried == 1 ? "" : "s");
    }
}
