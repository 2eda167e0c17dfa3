#include "src/report/outline.h"

#include <math.h>
#include <stdlib.h>

#include "src/base/text.h"
#include "src/report/format.h"

cJSON *outline_add(struct outline *outline, enum block_kind kind)
{
    outline->blocks = json_grow(outline->blocks, outline->count, sizeof(struct block));
    outline->blocks[outline->count] = (struct block){.kind = kind, .lines = cJSON_CreateArray()};
    return outline->blocks[outline->count++].lines;
}

cJSON *outline_add_row(cJSON *table)
{
    cJSON *line = cJSON_CreateArray();
    cJSON_AddItemToArray(table, line);
    return line;
}

void outline_add_cell(cJSON *line, const char *text)
{
    json_push_format(line, "%s", text);
}

void outline_add_spread(cJSON *line, const cJSON *row)
{
    const double spread = json_number(row, "spread");
    if (isfinite(spread))
        json_push_format(line, "%.0f%%", 100 * spread);
    else
        outline_add_cell(line, "-");
}

cJSON *outline_add_table(struct outline *outline, const char *columns, const char *titles)
{
    cJSON *table = outline_add(outline, BLOCK_TABLE);
    cJSON *line = outline_add_row(table);
    outline->blocks[outline->count - 1].columns = columns;
    for (char title[32]; text_next_item(&titles, title, sizeof(title));)
        outline_add_cell(line, title);
    return table;
}

static void add_preface(struct outline *outline, const cJSON *report, const char *label)
{
    const char *started = json_text(report, "started_at");
    const cJSON *warning = NULL;
    json_push_format(outline_add(outline, BLOCK_TITLE), "%s%sucxtool %s%s%s", label,
                     label[0] == '\0' ? "" : ": ", json_text(report, "command"),
                     started[0] == '\0' ? "" : ", ", started);
    cJSON *alerts = outline_add(outline, BLOCK_ALERTS);
    if (!json_flag(report, "ok"))
        json_push_format(alerts, "FAILED: %s", json_text(json_get(report, "error"), "message"));
    cJSON_ArrayForEach (warning, json_get(report, "warnings"))
        json_push_format(alerts, "warning: %s", json_as_text(warning));
}

struct outline outline_open(const struct archive *archive, size_t index, bool whole)
{
    const cJSON *report = archive->documents[index].report;
    const cJSON *client = json_get(report, "client");
    struct outline outline = {0};
    if (whole)
        add_preface(&outline, report, format_label(archive, index).text);
    if (whole && json_text(client, "command")[0] != '\0')
        json_push_format(outline_add(&outline, BLOCK_LINES), "%s from %s",
                         json_text(client, "command"), json_text(client, "address"));
    if (json_is(report, "command", "info") || json_is(client, "command", "info"))
        outline_info(&outline, report);
    else if (json_is(report, "command", "compare"))
        outline_comparison(&outline, report);
    else if (json_is(report, "command", "coll"))
        outline_collectives(&outline, report);
    else if (json_is(report, "command", "mesh"))
        outline_mesh(&outline, report);
    else
        outline_rows(&outline, report);

    size_t kept = 0;
    for (size_t i = 0; i < outline.count; i++) {
        if (outline.blocks[i].lines->child == NULL)
            cJSON_Delete(outline.blocks[i].lines);
        else
            outline.blocks[kept++] = outline.blocks[i];
    }
    outline.count = kept;
    return outline;
}

void outline_close(struct outline *outline)
{
    for (size_t i = 0; i < outline->count; i++)
        cJSON_Delete(outline->blocks[i].lines);
    free(outline->blocks);
    *outline = (struct outline){0};
}
