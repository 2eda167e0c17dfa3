/* Lays out the intervals and the stalls of a run over time. */
#include <inttypes.h>
#include <math.h>
#include <sys/param.h>

#include "src/report/document.h"
#include "src/report/matrix.h"
#include "src/report/stall_list.h"

enum {
    MAX_STALLS_LISTED = 20
};

static void add_range(cJSON *table, const cJSON *row)
{
    const enum metric metric = figure_metric(row);
    const cJSON *intervals = json_get(row, "intervals");
    double *figures = xmalloc(((size_t)cJSON_GetArraySize(intervals) + 1) * sizeof(double));
    const cJSON *interval = NULL;
    double worst = (double)NAN;
    double worst_at = (double)NAN;
    size_t count = 0;
    cJSON_ArrayForEach (interval, intervals) {
        const double figure = figure_of_interval(interval, metric, true);
        figures[count++] = figure_of_interval(interval, metric, false);
        if (isnan(worst) || (metric == METRIC_LATENCY ? figure > worst : figure < worst)) {
            worst = figure;
            worst_at = json_number(interval, "start_s");
        }
    }
    const struct link_summary summary = matrix_summarise(figures, count, 1, metric);
    cJSON *line = document_add_row(table);
    document_add_cell(line, json_text(row, "id"));
    json_push_format(line, "%zu", count);
    document_add_cell(line, figure_text(summary.best, metric).text);
    document_add_cell(line, figure_text(summary.median, metric).text);
    document_add_cell(line, figure_text(worst, metric).text);
    document_add_cell(line, figure_elapsed(worst_at).text);
    json_push_format(line, "%" PRIu64, json_count(row, "stall_count"));
    free(figures);
}

void document_add_intervals(struct document *document, const cJSON *report)
{
    const cJSON *row = NULL;
    cJSON *table = NULL;
    cJSON_ArrayForEach (row, json_get(report, "results")) {
        if (cJSON_GetArraySize(json_get(row, "intervals")) == 0)
            continue;
        if (table == NULL) {
            json_push_format(document_add(document, BLOCK_HEADING), "over time");
            table = document_add_table(document, "lrwwwwr",
                                       "row,intervals,best,median,worst,worst at,stalls");
        }
        add_range(table, row);
    }
}

void document_add_stalls(struct document *document, const cJSON *report)
{
    const struct stall_list list = stall_list_open(report);
    if (list.count == 0)
        return;
    const struct rank_names names = rank_names_open(report);
    const size_t shown = MIN(list.count, MAX_STALLS_LISTED);
    double longest = 0;
    for (size_t i = 0; i < list.count; i++)
        longest = fmax(longest, json_number(list.each[i].stall, "seconds"));
    cJSON *heading = document_add(document, BLOCK_HEADING);
    if (shown < list.count + list.dropped)
        json_push_format(heading, "%zu of %" PRIu64 " stalls, of which the longest lasted %s",
                         shown, list.count + list.dropped, units_duration(1e9 * longest).text);
    else
        json_push_format(heading, "stalls");
    cJSON *table = document_add_table(document, "lwwl", "started,after,length,what");
    for (size_t i = 0; i < shown; i++) {
        const struct listed_stall *each = &list.each[i];
        cJSON *line = document_add_row(table);
        document_add_cell(line, json_text(each->stall, "started_at"));
        document_add_cell(line, figure_elapsed(json_number(each->stall, "start_s")).text);
        document_add_cell(line, units_duration(1e9 * json_number(each->stall, "seconds")).text);
        document_add_cell(line, stall_list_describe(each, &names).text);
    }
    rank_names_close(&names);
    stall_list_close(&list);
}
