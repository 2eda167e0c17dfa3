/* Lays out reports of `coll` (a table for each operation) and `mesh` (suspects and matrices). */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "src/base/text.h"
#include "src/report/document.h"
#include "src/report/matrix.h"

enum {
    MAX_HOSTS_NAMED = 8,
    WIDEST_MATRIX = 12,
};

static void add_ranks(struct document *document, const cJSON *report)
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
    add_ranks(document, report);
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

static struct phrase name_rank(const struct matrices *matrices, uint64_t rank)
{
    const char *hostname = rank < matrices->ranks ? matrices->hostnames[rank] : "";
    struct phrase name = {""};
    text_append(name.text, sizeof(name), "rank %" PRIu64 " (%s)", rank,
                hostname[0] == '\0' ? "host unknown" : hostname);
    return name;
}

static void add_suspects(struct document *document, const cJSON *report,
                         const struct matrices *matrices)
{
    cJSON *lines = document_add(document, BLOCK_ALERTS);
    const cJSON *suspect = NULL;
    cJSON_ArrayForEach (suspect, json_get(report, "suspects")) {
        const char *device = json_text(suspect, "device");
        const char *over = device[0] == '\0' ? "" : " over ";
        const char *reason = json_text(suspect, "reason");
        if (json_is(suspect, "kind", "link"))
            json_push_format(lines, "suspect link: from %s to %s%s%s, %s",
                             name_rank(matrices, json_count(suspect, "from")).text,
                             name_rank(matrices, json_count(suspect, "to")).text, over, device,
                             reason);
        else if (text_starts(reason, "rank "))
            json_push_format(lines, "suspect host: %s", reason);
        else
            json_push_format(lines, "suspect host: %s%s%s, %s",
                             name_rank(matrices, json_count(suspect, "rank")).text, over, device,
                             reason);
    }
    if (lines->child == NULL && json_flag(report, "ok"))
        json_push_format(document_add(document, BLOCK_LINES), "no suspects");
}

static void add_matrix(struct document *document, const struct matrices *matrices,
                       const struct matrix *matrix)
{
    static const char columns[WIDEST_MATRIX + 2] = "wwwwwwwwwwwww";
    const size_t ranks = matrices->ranks;
    cJSON *table = document_add_table(document, columns + WIDEST_MATRIX - ranks, "from / to");
    for (size_t from = 0; from < ranks; from++) {
        cJSON *line = document_add_row(table);
        json_push_format(table->child, "%zu", from);
        json_push_format(line, "%s %zu", matrices->hostnames[from], from);
        for (size_t to = 0; to < ranks; to++) {
            const double figure = matrix->figures[from * ranks + to];
            document_add_cell(line, from == to ? "." : figure_text(figure, matrix->metric).text);
        }
    }
}

static void add_rank_summary(struct document *document, const struct matrices *matrices,
                             const struct matrix *matrix)
{
    const size_t ranks = matrices->ranks;
    cJSON *table =
        document_add_table(document, "rlwwww", "rank,host,median out,worst out,median in,worst in");
    for (size_t rank = 0; rank < ranks; rank++) {
        const struct link_summary ways[] = {
            matrix_summarise(matrix->figures + rank * ranks, ranks, 1, matrix->metric),
            matrix_summarise(matrix->figures + rank, ranks, ranks, matrix->metric),
        };
        cJSON *line = document_add_row(table);
        json_push_format(line, "%zu", rank);
        document_add_cell(line, matrices->hostnames[rank]);
        for (size_t way = 0; way < 2; way++) {
            document_add_cell(line, figure_text(ways[way].median, matrix->metric).text);
            document_add_cell(line, figure_text(ways[way].worst, matrix->metric).text);
        }
    }
}

void document_mesh(struct document *document, const cJSON *report)
{
    struct matrices matrices;
    matrices_open(&matrices, report);
    add_ranks(document, report);
    add_suspects(document, report, &matrices);
    for (const struct matrix *matrix = matrices.each; matrix < matrices.each + matrices.count;
         matrix++) {
        json_push_format(document_add(document, BLOCK_HEADING), "%s", matrix_title(matrix).text);
        (matrices.ranks <= WIDEST_MATRIX ? add_matrix : add_rank_summary)(document, &matrices,
                                                                          matrix);
    }
    matrices_close(&matrices);
}
