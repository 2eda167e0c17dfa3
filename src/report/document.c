#include "src/report/document.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "src/base/text.h"
#include "src/report/format.h"

enum {
    MAX_HOSTS_NAMED = 8
};

cJSON *document_add(struct document *document, enum block_kind kind)
{
    document->blocks = array_grow(document->blocks, document->count, sizeof(struct block));
    document->blocks[document->count] = (struct block){.kind = kind, .lines = cJSON_CreateArray()};
    return document->blocks[document->count++].lines;
}

cJSON *document_add_row(cJSON *table)
{
    cJSON *line = cJSON_CreateArray();
    cJSON_AddItemToArray(table, line);
    return line;
}

void document_add_cell(cJSON *line, const char *text)
{
    json_push_format(line, "%s", text);
}

void document_add_spread(cJSON *line, const cJSON *row)
{
    const double spread = json_number(row, "spread");
    if (isfinite(spread))
        json_push_format(line, "%.0f%%", 100 * spread);
    else
        document_add_cell(line, "-");
}

cJSON *document_add_table(struct document *document, const char *columns, const char *titles)
{
    cJSON *table = document_add(document, BLOCK_TABLE);
    cJSON *line = document_add_row(table);
    document->blocks[document->count - 1].columns = columns;
    for (char title[32]; text_next_item(&titles, title, sizeof(title));)
        document_add_cell(line, title);
    return table;
}

void document_add_ranks(struct document *document, const cJSON *report)
{
    const cJSON *hosts = json_get(report, "hosts");
    const char *engine = json_text(json_get(report, "plan"), "engine_version");
    const cJSON *host = NULL;
    cJSON *names = cJSON_CreateArray();
    char text[1024];
    cJSON_ArrayForEach (host, hosts)
        if (cJSON_GetArraySize(names) <= MAX_HOSTS_NAMED)
            json_push_unique(names, json_text(host, "hostname"));
    if (cJSON_GetArraySize(names) > MAX_HOSTS_NAMED)
        cJSON_ReplaceItemInArray(names, MAX_HOSTS_NAMED, cJSON_CreateString("..."));
    if (names->child != NULL)
        json_push_format(document_add(document, BLOCK_LINES),
                         "%" PRIu64 " rank%s on %s; UCX %s%s%s", json_count(report, "ranks"),
                         json_count(report, "ranks") == 1 ? "" : "s",
                         json_join(names, ", ", text, sizeof(text)), json_text(hosts->child, "ucx"),
                         engine[0] == '\0' ? "" : ", ", engine);
    cJSON_Delete(names);
}

static void add_preface(struct document *document, const cJSON *report, const char *label)
{
    const char *started = json_text(report, "started_at");
    const cJSON *warning = NULL;
    json_push_format(document_add(document, BLOCK_TITLE), "%s%sucxtool %s%s%s%s%s", label,
                     label[0] == '\0' ? "" : ": ", json_text(report, "command"),
                     json_is(report, "label", "") ? "" : ", ", json_text(report, "label"),
                     started[0] == '\0' ? "" : ", ", started);
    cJSON *alerts = document_add(document, BLOCK_ALERTS);
    if (!json_flag(report, "ok"))
        json_push_format(alerts, "FAILED: %s", json_text(json_get(report, "error"), "message"));
    cJSON_ArrayForEach (warning, json_get(report, "warnings"))
        json_push_format(alerts, "warning: %s", json_as_text(warning));
}

struct document document_open(const struct archive *archive, size_t index, bool whole)
{
    const cJSON *report = archive->reports[index].report;
    const cJSON *client = json_get(report, "client");
    struct document document = {0};
    if (whole)
        add_preface(&document, report, format_label(archive, index).text);
    if (whole && json_text(client, "command")[0] != '\0')
        json_push_format(document_add(&document, BLOCK_LINES), "%s from %s",
                         json_text(client, "command"), json_text(client, "address"));
    if (json_is(report, "command", "info") || json_is(client, "command", "info"))
        document_info(&document, report);
    else if (json_is(report, "command", "compare"))
        document_comparison(&document, report);
    else if (json_is(report, "command", "tune"))
        document_tuning(&document, report);
    else if (json_is(report, "command", "cat"))
        document_connection(&document, report);
    else if (json_is(report, "command", "coll"))
        document_collectives(&document, report);
    else if (json_is(report, "command", "mesh"))
        document_mesh(&document, report);
    else
        document_rows(&document, report);

    size_t kept = 0;
    for (size_t i = 0; i < document.count; i++) {
        if (document.blocks[i].lines->child == NULL)
            cJSON_Delete(document.blocks[i].lines);
        else
            document.blocks[kept++] = document.blocks[i];
    }
    document.count = kept;
    return document;
}

void document_close(struct document *document)
{
    for (size_t i = 0; i < document->count; i++)
        cJSON_Delete(document->blocks[i].lines);
    free(document->blocks);
    *document = (struct document){0};
}
