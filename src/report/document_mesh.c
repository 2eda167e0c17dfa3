/* Lays out the figures of a mesh: matrices for all pairs, and lists of links for other patterns. */
#include <math.h>
#include <stdlib.h>

#include "src/report/document.h"
#include "src/report/matrix.h"

enum {
    WIDEST_MATRIX = 12,
    LONGEST_LIST = 32,
    WORST_LISTED = 10, /* of more links than that */
};

static void add_matrix(struct document *document, const struct matrices *matrices,
                       const struct matrix *matrix)
{
    static const char columns[WIDEST_MATRIX + 2] = "wwwwwwwwwwwww";
    const size_t ranks = matrices->ranks;
    cJSON *table = document_add_table(document, columns + WIDEST_MATRIX - ranks, "from / to");
    for (size_t from = 0; from < ranks; from++) {
        cJSON *line = document_add_row(table);
        json_push_format(table->child, "%zu", from);
        json_push_format(line, "%s %zu", matrices->names.hostnames[from], from);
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
        document_add_cell(line, matrices->names.hostnames[rank]);
        for (size_t way = 0; way < 2; way++) {
            document_add_cell(line, figure_text(ways[way].median, matrix->metric).text);
            document_add_cell(line, figure_text(ways[way].worst, matrix->metric).text);
        }
    }
}

static void add_matrices(struct document *document, const cJSON *report)
{
    struct matrices matrices;
    matrices_open(&matrices, report);
    for (const struct matrix *matrix = matrices.each; matrix < matrices.each + matrices.count;
         matrix++) {
        json_push_format(document_add(document, BLOCK_HEADING), "%s",
                         matrix_title(matrix->first_row).text);
        (matrices.ranks <= WIDEST_MATRIX ? add_matrix : add_rank_summary)(document, &matrices,
                                                                          matrix);
    }
    matrices_close(&matrices);
}

static double speed_of(const cJSON *row)
{
    const double figure = figure_value(row, figure_metric(row));
    return !(figure > 0) ? 0 : figure_metric(row) == METRIC_LATENCY ? 1 / figure : figure;
}

static int by_speed(const void *left, const void *right)
{
    const double a = speed_of(*(const cJSON *const *)left);
    const double b = speed_of(*(const cJSON *const *)right);
    return (a > b) - (a < b);
}

static struct figure figure_of(const cJSON *row)
{
    return figure_text(figure_value(row, figure_metric(row)), figure_metric(row));
}

static void add_list(struct document *document, const cJSON *report, const cJSON **rows,
                     size_t count)
{
    const struct rank_names names = rank_names_open(report);
    const bool is_load = cJSON_IsObject(json_get(report, "load"));
    cJSON *heading = document_add(document, BLOCK_HEADING);
    json_push_format(heading, "%s", matrix_title(rows[0]).text);
    if (count > LONGEST_LIST) {
        qsort(rows, count, sizeof(cJSON *), by_speed);
        json_push_format(heading, "the worst %d of %zu links; the median is %s and the best %s",
                         WORST_LISTED, count, figure_of(rows[count / 2]).text,
                         figure_of(rows[count - 1]).text);
        count = WORST_LISTED;
    }
    cJSON *table = is_load
                       ? document_add_table(document, "llwwl", "from,to,bandwidth,share,transport")
                   : figure_metric(rows[0]) == METRIC_LATENCY
                       ? document_add_table(document, "llwl", "from,to,p50,transport")
                       : document_add_table(document, "llwl", "from,to,bandwidth,transport");
    for (const cJSON **row = rows; row < rows + count; row++) {
        cJSON *line = document_add_row(table);
        document_add_cell(line, rank_names_describe(&names, json_count(*row, "from")).text);
        document_add_cell(line, rank_names_describe(&names, json_count(*row, "to")).text);
        document_add_cell(line, figure_of(*row).text);
        if (is_load && isfinite(json_number(*row, "share")))
            json_push_format(line, "%.3g%%", 100 * json_number(*row, "share"));
        else if (is_load)
            document_add_cell(line, "alone");
        document_add_cell(line, figure_route(*row).text);
    }
    rank_names_close(&names);
}

static void add_lists(struct document *document, const cJSON *report)
{
    const cJSON *results = json_get(report, "results");
    const size_t size = ((size_t)cJSON_GetArraySize(results) + 1) * sizeof(cJSON *);
    const cJSON **left = xmalloc(size);
    const cJSON **taken = xmalloc(size);
    const cJSON *row = NULL;
    size_t count = 0;
    cJSON_ArrayForEach (row, results)
        left[count++] = row;
    for (size_t lists = 0; count > 0 && lists < MATRIX_MAX_COUNT; lists++) {
        size_t kept = 0;
        size_t listed = 1;
        taken[0] = left[0];
        for (size_t i = 1; i < count; i++)
            *(matrix_holds_both(taken[0], left[i]) ? &taken[listed++] : &left[kept++]) = left[i];
        add_list(document, report, taken, listed);
        count = kept;
    }
    free(taken);
    free(left);
}

void document_mesh(struct document *document, const cJSON *report)
{
    const cJSON *load = json_get(report, "load");
    const double total = json_number(load, "bandwidth_bytes_per_s");
    document_add_ranks(document, report);
    document_add_verdicts(document, report);
    if (isfinite(total))
        json_push_format(document_add(document, BLOCK_LINES), "%s: %s (%s) in all",
                         json_text(load, "pattern"), units_rate(total).text,
                         units_bit_rate(total).text);
    document_add_stalls(document, report);
    (matrix_suits(report) ? add_matrices : add_lists)(document, report);
}
