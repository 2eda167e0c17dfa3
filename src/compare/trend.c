#include "src/compare/trend.h"

#include <math.h>
#include <string.h>

#include "src/base/signals.h"
#include "src/compare/change_points.h"
#include "src/compare/conclusion.h"
#include "src/compare/overall.h"
#include "src/compare/verdict_rows.h"

#define LIKELY_STEP_CHANCE 0.01

struct trend {
    const struct history *history;
    const cJSON **runs; /* by index */
    double threshold;
    struct report *report;
    struct overall overall;
};

/* Returns the runs at the start or the end of a row: a whole level, or a quarter of a drift. */
static struct level end_of(const struct level_fit *fit, enum compare_side side)
{
    struct level level = fit->levels[side == BASE ? 0 : fit->count - 1];
    if (fit->drifts && side == BASE)
        level.end = (level.end + 3) / 4;
    else if (fit->drifts)
        level.first = level.end * 3 / 4;
    return level;
}

static struct judgement judge_fit(const struct trend *trend, const struct history_row *row,
                                  const struct level_fit *fit, struct judged_row *judged)
{
    struct criteria criteria = {trend->threshold, fit->comparisons, .looks = 1};
    struct judgement judgement = verdict_unknown();
    struct machine_record machine[COMPARE_SIDES] = {0};
    for (enum compare_side side = BASE; side < COMPARE_SIDES; side++) {
        const struct level level = end_of(fit, side);
        judgement.typical[side] = exp(side == BASE ? level.from : level.to);
        judged->repeats[side] = level.end - level.first;
        for (size_t i = level.first; i < level.end; i++)
            machine_record_merge(&machine[side], &row->points[i].machine);
    }
    /* How the machine wanders from run to run is already in the deviation. */
    criteria.machine = machine_effect_on(row->size, row->metric, judgement.typical, machine);
    criteria.machine.wander = 0;
    verdict_judge_difference(&judgement, fit->change, row->metric == METRIC_BANDWIDTH, &criteria);
    return judgement;
}

/* Whether a row got worse by more than the threshold, with at most this chance of being noise. */
static bool is_worse(const struct trend *trend, const struct history_row *row,
                     struct difference change, double chance)
{
    const double sign = row->metric == METRIC_BANDWIDTH ? -1 : 1;
    return sign * change.value > sign * log1p(sign * trend->threshold) &&
           student_tail(sign * change.value / change.error, change.freedom) < chance;
}

/* One run cannot show whether it is a level of its own or bad luck. */
static bool stands_out(const struct trend *trend, const struct history_row *row,
                       struct difference change)
{
    return is_worse(trend, row, change,
                    VERDICT_FALSE_POSITIVE_RATE / (double)trend->history->ids.count);
}

/* A step that is likely but not certain, or a better first run, leaves the row inconclusive. */
static void weigh_doubts(const struct trend *trend, const struct history_row *row,
                         const struct level_fit *fit, struct judgement *judgement)
{
    const struct criteria criteria = {trend->threshold, fit->comparisons * row->count, .looks = 1};
    const struct difference since_first = {fit->levels[fit->count - 1].to -
                                               log(row->points[0].value),
                                           fit->deviation, fit->change.freedom};
    const bool has_step = is_worse(trend, row, fit->likeliest_step, LIKELY_STEP_CHANCE);
    if (judgement->verdict != VERDICT_UNCHANGED ||
        !(has_step || stands_out(trend, row, since_first)))
        return;
    verdict_judge_difference(judgement, has_step ? fit->likeliest_step : since_first,
                             row->metric == METRIC_BANDWIDTH, &criteria);
    judgement->typical[BASE] = judgement->typical[NEW] / (1 + judgement->change);
    judgement->verdict = VERDICT_INCONCLUSIVE;
}

/* A step of under half the threshold is drawn, but not listed. */
static void add_levels(cJSON *object, const struct trend *trend, const struct history_row *row,
                       const struct level_fit *fit)
{
    cJSON *points = json_set(object, "change_points", cJSON_CreateArray());
    cJSON *levels = json_set(object, "levels", cJSON_CreateArray());
    json_set_flag(object, "drifts", fit->drifts);
    for (size_t i = 0; i < fit->count; i++) {
        const struct level *level = &fit->levels[i];
        const size_t index = row->points[level->first].run;
        const double change = i == 0 ? 0 : expm1(level->from - level[-1].to);
        cJSON *item = json_push_object(levels);
        json_set_count(item, "first", index);
        json_set_count(item, "last", row->points[level->end - 1].run);
        json_set_real(item, "from", exp(level->from));
        json_set_real(item, "to", exp(level->to));
        if (fabs(change) <= trend->threshold / 2)
            continue;
        cJSON *point = json_push_object(points);
        json_set_count(point, "index", index);
        json_set_copy(point, "label", json_get(trend->runs[index], "label"));
        json_set_copy(point, "started_at", json_get(trend->runs[index], "started_at"));
        json_set_real(point, "change", change);
    }
}

static void add_values(cJSON *object, const struct history_row *row)
{
    cJSON *values = json_set(object, "values", cJSON_CreateArray());
    size_t run = 0;
    for (const struct history_point *point = row->points; point < row->points + row->count; run++)
        cJSON_AddItemToArray(values, point->run == run ? cJSON_CreateNumber((point++)->value)
                                                       : cJSON_CreateNull());
}

static struct level_fit fit_row(const struct history_row *row, size_t row_count)
{
    double *logs = xmalloc(row->count * sizeof(*logs));
    for (size_t i = 0; i < row->count; i++)
        logs[i] = log(row->points[i].value);
    const struct level_fit fit = change_points_fit(logs, row->count, row_count);
    free(logs);
    return fit;
}

static void add_row(struct trend *trend, const struct history_row *row)
{
    struct judged_row judged = {
        row->id, row->test, row->metric, {row->routes[BASE], row->routes[NEW]}, {1, 1}};
    struct judgement judgement = verdict_unknown();
    struct level_fit fit = {0};
    bool is_last_worse = false;
    if (row->count >= LEAST_FOR_LEVELS) {
        fit = fit_row(row, trend->history->ids.count);
        judgement = judge_fit(trend, row, &fit, &judged);
        weigh_doubts(trend, row, &fit, &judgement);
        const double last = log(row->points[row->count - 1].value) - fit.levels[fit.count - 1].to;
        is_last_worse =
            stands_out(trend, row, (struct difference){last, fit.deviation, fit.change.freedom});
    } else {
        judgement.typical[BASE] = row->points[0].value;
        judgement.typical[NEW] = row->points[row->count - 1].value;
        judgement.change = judgement.typical[NEW] / judgement.typical[BASE] - 1;
    }
    if (is_last_worse && judgement.verdict != VERDICT_REGRESSED)
        judgement.verdict = VERDICT_INCONCLUSIVE;
    cJSON *object = verdict_rows_add(trend->report, &judged, &judgement);
    json_set_flag(object, "last_run_stands_out", is_last_worse);
    add_levels(object, trend, row, &fit);
    add_values(object, row);
    overall_add(&trend->overall, row->test, row->metric, &judgement);
    free(fit.levels);
}

static void warn_of_gaps(const struct trend *trend)
{
    const struct history *history = trend->history;
    size_t ended = 0;
    for (size_t run = 1; run < history->run_count; run++) {
        if (strcmp(json_text(trend->runs[run], "started_at"),
                   json_text(trend->runs[run - 1], "started_at")) >= 0)
            continue;
        report_warn(trend->report,
                    "the reports are not in the order of their dates: %s comes after %s; they are "
                    "judged as given, so list them oldest first",
                    figure_run(trend->runs[run]).text, figure_run(trend->runs[run - 1]).text);
        break;
    }
    if (history->failed_runs > 0)
        report_warn(trend->report, "%zu of %zu runs failed, and their figures are left out",
                    history->failed_runs, history->run_count);
    for (size_t i = 0; i < history->ids.count; i++) {
        const struct history_row *row = &history->rows[i];
        ended += row->points[row->count - 1].run + 1 < history->run_count;
    }
    if (ended > 0 && history->last_failure.kind == ERROR_NONE)
        report_warn(trend->report,
                    "the last report lacks %zu of %zu rows, which are judged as they last stood",
                    ended, history->ids.count);
}

int trend_judge(const struct comparison *comparison, struct history *history, struct report *report,
                struct error *err)
{
    cJSON *summary = conclusion_begin(report, comparison);
    if (history->refusal.kind != ERROR_NONE)
        return error_copy(err, &history->refusal);
    if (history->ids.count == 0 && history->last_failure.kind == ERROR_NONE)
        return fail(err, ERROR_USAGE, "none of the reports has a row to compare");

    struct trend trend = {history, xmalloc(history->run_count * sizeof(cJSON *)),
                          comparison->threshold, .report = report};
    const cJSON *run = history->runs->child;
    for (size_t i = 0; i < history->run_count; i++, run = run->next)
        trend.runs[i] = run;
    for (size_t i = 0; i < history->ids.count && signals_check(err) == 0; i++)
        add_row(&trend, &history->rows[i]);
    warn_of_gaps(&trend);
    free(trend.runs);
    json_set_text(summary, "method", "PELT");
    json_set(summary, "runs", history->runs);
    history->runs = NULL;
    json_set(summary, "overall", overall_describe(&trend.overall));
    conclusion_count(report);
    if (conclusion_count_of(report, VERDICT_INCONCLUSIVE) > 0)
        json_set_text(
            summary, "advice",
            "add more runs, or run the first build and the last in turns: ucxtool compare "
            "--run FIRST_COMMAND LAST_COMMAND");
    if (err->kind == ERROR_NONE && history->ids.count > 0)
        conclusion_draw(report, err);
    if (history->last_failure.kind != ERROR_NONE)
        error_add_miss(err, "%s", history->last_failure.message);
    return err->kind == ERROR_NONE ? 0 : -1;
}

static bool add_to_history(void *history, const struct saved_report *saved)
{
    history_add(history, saved);
    return false;
}

int trend_run(const struct comparison *comparison, char *const *files, size_t file_count,
              struct report *report, struct error *err)
{
    struct history history = {0};
    struct archive archive = {.keeps = add_to_history, .context = &history};
    for (size_t i = 0; i < file_count && err->kind == ERROR_NONE; i++)
        archive_read(&archive, files[i], err);
    if (err->kind == ERROR_NONE)
        trend_judge(comparison, &history, report, err);
    history_close(&history);
    return err->kind == ERROR_NONE ? 0 : -1;
}
