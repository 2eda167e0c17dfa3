#include "src/compare/history.h"

#include <stdlib.h>
#include <sys/param.h>

#include "src/compare/matched_rows.h"
#include "src/compare/measurements.h"

static struct history_row *find_row(struct history *history, const cJSON *measured)
{
    const size_t count = history->ids.count;
    const struct indexed_name id = name_index_get(&history->ids, json_text(measured, "id"));
    if (id.number == count) {
        history->rows = array_grow(history->rows, count, sizeof(*history->rows));
        history->rows[count] = (struct history_row){
            .id = id.name,
            .test = xstrdup(json_text(measured, "test")),
            .metric = figure_metric(measured),
            .size = json_number(measured, "size_bytes"),
            .routes[BASE] = xstrdup(figure_route(measured).text),
        };
    }
    return &history->rows[id.number];
}

static void add_point(struct history *history, const cJSON *measured)
{
    const double value = matched_rows_median(measured, figure_metric(measured));
    struct history_row *row = value > 0 ? find_row(history, measured) : NULL;
    if (row == NULL || row->metric != figure_metric(measured))
        return;
    row->points = array_grow(row->points, row->count, sizeof(*row->points));
    row->points[row->count] = (struct history_point){.run = history->run_count, .value = value};
    machine_record_add(&row->points[row->count++].machine, measured);
    history->longest = MAX(history->longest, row->count);
    free(row->routes[NEW]);
    row->routes[NEW] = xstrdup(figure_route(measured).text);
}

static void add_run(struct history *history, const cJSON *report)
{
    if (history->runs == NULL)
        history->runs = cJSON_CreateArray();
    cJSON *run = json_push_object(history->runs);
    json_set_count(run, "index", history->run_count);
    json_set_text(run, "label", cJSON_GetStringValue(json_get(report, "label")));
    json_set_text(run, "started_at", json_text(report, "started_at"));
    json_set_flag(run, "ok", history->last_failure.kind == ERROR_NONE);
}

/* A run that only missed a limit has good figures, and they are the ones that matter most. */
void history_add(struct history *history, const struct saved_report *saved)
{
    const cJSON *row = NULL;
    history->last_failure = (struct error){0};
    measurement_check(saved, &history->last_failure);
    if (history->last_failure.kind == ERROR_USAGE)
        error_copy(&history->refusal, &history->last_failure);
    add_run(history, saved->report);
    if (history->last_failure.kind == ERROR_NONE ||
        (history->last_failure.kind == ERROR_CHECK &&
         json_is(json_get(saved->report, "error"), "kind", error_kind_name(ERROR_CHECK))))
        cJSON_ArrayForEach (row, json_get(saved->report, "results"))
            add_point(history, row);
    else
        history->failed_runs++;
    history->run_count++;
}

void history_close(struct history *history)
{
    for (size_t i = 0; i < history->ids.count; i++) {
        free(history->rows[i].test);
        free(history->rows[i].routes[BASE]);
        free(history->rows[i].routes[NEW]);
        free(history->rows[i].points);
    }
    free(history->rows);
    name_index_close(&history->ids);
    cJSON_Delete(history->runs);
}
