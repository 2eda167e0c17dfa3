#include "src/compare/history.h"

#include <math.h>
#include <sys/param.h>

#include "lib/compiler.h"
#include "src/base/text.h"
#include "src/compare/conclusion.h"
#include "src/report/benchmarks.h"

/* Returns the history's only copy of a text, so equal texts have equal addresses. */
static const char *keep(struct history *history, const char *text)
{
    return text == NULL ? NULL : name_index_get(&history->texts, text).name;
}

static struct link_place link_of(struct history *history, const struct result *row)
{
    if (row->from_host == NULL || row->to_host == NULL)
        return (struct link_place){0};
    const struct phrase group = phrase_of("%s %s %.0f %.0f", or_empty(row->mode), row->test,
                                          (double)row->size_bytes, (double)row->rail);
    return (struct link_place){keep(history, group.text),
                               {keep(history, row->from_host), keep(history, row->to_host)},
                               {keep(history, row->device), keep(history, row->peer_device)}};
}

static struct history_row *find_row(struct history *history, const struct result *measured)
{
    const struct indexed_name id = name_index_get(&history->ids, measured->id);
    if (id.number == history->rows.count)
        *LIST_ADD(&history->rows) = (struct history_row){
            .id = id.name,
            .test = keep(history, measured->test),
            .unit = keep(history, measured->unit),
            .metric = result_metric(measured),
            .size = (double)measured->size_bytes,
            .is_follow_up = true,
            .link = link_of(history, measured),
        };
    history->rows.each[id.number].is_follow_up &= measured->follow_up;
    return &history->rows.each[id.number];
}

/* A report in which the row has no figure, or one of another kind, counts as lacking the row. */
static void add_point(struct history *history, const struct result *measured)
{
    struct history_row *row = find_row(history, measured);
    const double value =
        measurement_median(measured, row->metric) * benchmarks_factor(measured->unit, row->unit);
    const bool is_disturbed = measured->disturbed.count > 0;
    if (!(value > 0) && !is_disturbed)
        return;
    struct history_point *point = LIST_ADD(row);
    *point = (struct history_point){.run = history->runs.count,
                                    .value = is_disturbed ? 0 : value,
                                    .route = keep(history, result_route(measured).text)};
    if (row->metric == METRIC_LATENCY)
        point->tail = fmax(0, figure_or_nan(result_figure(measured, METRIC_P99)));
    machine_record_add(&point->machine, measured);
    history->longest = MAX(history->longest, row->count);
    result_disturbance_list_close(&row->disturbed);
    result_disturbance_list_copy(&row->disturbed, &measured->disturbed);
}

static void add_setup(struct history *history, const struct report_data *report)
{
    static const char *const events[] = {"counters", "findings", "intervals", "outages"};
    struct phrase machine = {""};
    struct phrase cpus = {""};
    cJSON *setup = cJSON_CreateObject();
    cJSON *hosts = report_host_list_to_json(&report->hosts);
    cJSON *each = NULL;
    cJSON_ArrayForEach (each, hosts)
        for (size_t i = 0; i < COUNT_OF(events); i++)
            cJSON_DeleteItemFromObjectCaseSensitive(each, events[i]);
    json_set(setup, "hosts", hosts);
    if (report->has.plan)
        json_set(setup, "plan", report_plan_to_json(&report->plan));
    FOR_EACH (host, &report->hosts) {
        if (host > report->hosts.each && text_is(host->hostname, host[-1].hostname))
            continue;
        phrase_add(&machine, "%s%s (%s)", host == report->hosts.each ? "" : " with ",
                   host->hostname, host->cpu);
        phrase_add(&cpus, "%s;", host->cpu);
    }
    char *json = cJSON_PrintUnformatted(setup);
    *LIST_ADD(&history->setups) = (struct history_setup){
        keep(history, json), keep(history, machine.text), keep(history, cpus.text)};
    free(json);
    cJSON_Delete(setup);
}

/*
 * A run that broke off, or delivered wrong data, keeps its place but gives no figures. A run that
 * only has a bad verdict of its own has good figures, and they are the ones that matter most.
 */
void history_add(struct history *history, const struct saved_report *saved)
{
    const struct report_data *report = &saved->data;
    struct error *failure = &history->last_failure;
    *failure = (struct error){0};
    const bool is_ok = measurement_check(saved, failure) == 0;
    const bool has_verdict = failure->kind == ERROR_UNSETTLED ||
                             text_is(report->error.kind, error_kind_name(ERROR_CHECK));
    if (failure->kind == ERROR_USAGE) {
        error_copy(&history->refusal, failure);
    } else if (is_ok || has_verdict) {
        FOR_EACH (row, &report->results)
            add_point(history, row);
        history->last_measured = history->runs.count;
    } else {
        history->failed_runs++;
    }

    add_setup(history, report);
    struct report_run *run = LIST_ADD(&history->runs);
    RECORD_SET(run, index, history->runs.count - 1);
    RECORD_SET(run, label, report->label);
    RECORD_SET(run, started_at, report->started_at);
    RECORD_SET(run, ok, is_ok && report->ok);
}

void history_close(struct history *history)
{
    FOR_EACH_MUTABLE (row, &history->rows) {
        result_disturbance_list_close(&row->disturbed);
        free(row->each);
    }
    free(history->rows.each);
    free(history->setups.each);
    name_index_close(&history->ids);
    name_index_close(&history->texts);
    report_run_list_close(&history->runs);
    *history = (struct history){0};
}

/* A history may get reports with different rows in turn, so each row has a usual gap of its own. */
bool history_lacks(const struct history *history, const struct history_row *row)
{
    const size_t absence = history->last_measured - row->each[row->count - 1].run;
    size_t longer_gaps = 0;
    for (size_t i = 1; i < row->count; i++)
        longer_gaps += row->each[i].run - row->each[i - 1].run > absence;
    return absence > 0 && 2 * longer_gaps <= row->count - 1;
}

/*
 * Numbers the machine of each point. A host name that occurs only once, as that of a CI job's
 * container, says nothing, so such a machine goes by its CPU. The id of a link names its hosts.
 */
static size_t *number_machines(const struct history *history, const struct history_row *row)
{
    size_t *numbers = xcalloc(row->count + 1, sizeof(*numbers));
    if (row->link.group != NULL)
        return numbers;
    size_t *uses = xcalloc(row->count + 1, sizeof(*uses));
    struct name_index names = {0};
    struct name_index machines = {0};
    for (size_t i = 0; i < row->count; i++) {
        numbers[i] = name_index_get(&names, history->setups.each[row->each[i].run].machine).number;
        uses[numbers[i]]++;
    }
    for (size_t i = 0; i < row->count; i++) {
        const struct history_setup *setup = &history->setups.each[row->each[i].run];
        numbers[i] =
            name_index_get(&machines, uses[numbers[i]] > 1 ? setup->machine : setup->cpus).number;
    }
    name_index_close(&names);
    name_index_close(&machines);
    free(uses);
    return numbers;
}

struct history_series_list history_split(const struct history *history,
                                         const struct history_row *row)
{
    struct history_series_list list = {0};
    size_t *numbers = number_machines(history, row);
    size_t *last_points = xcalloc(row->count + 1, sizeof(*last_points)); /* of each machine */
    size_t *series_of = xcalloc(row->count + 1, sizeof(*series_of));     /* the same, from 1 */
    size_t vacant = 0; /* the series, from 1, whose machine has left most recently */
    for (size_t i = 0; i < row->count; i++)
        if (row->each[i].value > 0)
            last_points[numbers[i]] = i;
    for (size_t i = 0; i < row->count; i++) {
        size_t *series = &series_of[numbers[i]];
        if (row->each[i].value == 0)
            continue;
        if (*series == 0) {
            if (vacant == 0)
                *LIST_ADD(&list) = (struct history_series){0};
            *series = vacant == 0 ? list.count : vacant;
            vacant = 0;
        }
        struct history_series *own = &list.each[*series - 1];
        *LIST_ADD(own) = &row->each[i];
        if (last_points[numbers[i]] == i)
            vacant = *series;
    }
    free(numbers);
    free(last_points);
    free(series_of);
    return list;
}

void history_series_list_close(const struct history_series_list *list)
{
    FOR_EACH (series, list)
        free(series->each);
    free(list->each);
}

void history_list_differences(struct report_difference_list *list, const struct history *history,
                              size_t base, size_t new)
{
    const char *const texts[COMPARE_SIDES] = {history->setups.each[base].json,
                                              history->setups.each[new].json};
    struct report_data sides[COMPARE_SIDES];
    if (texts[BASE] == texts[NEW])
        return;
    for (enum compare_side side = BASE; side < COMPARE_SIDES; side++) {
        cJSON *json = cJSON_Parse(texts[side]);
        report_data_from_json(&sides[side], json);
        cJSON_Delete(json);
    }
    conclusion_compare_setups(list, &sides[BASE], &sides[NEW]);
    report_data_close(&sides[BASE]);
    report_data_close(&sides[NEW]);
}
