#include "src/compare/trend.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "src/base/name_index.h"
#include "src/base/signals.h"
#include "src/base/text.h"
#include "src/compare/change_points.h"
#include "src/compare/conclusion.h"
#include "src/report/plot.h"

#define LIKELY_STEP_CHANCE 0.01

struct history_point {
    size_t run;
    double value;
    struct machine_record machine;
};

struct history_row {
    struct history_point *each;
    size_t count;
    const char *id;
    char *test;
    enum metric metric;
    double size;
    char *routes[COMPARE_SIDES]; /* in its first run and in its last */
};

/* The figures of many reports, by row. It keeps little else, so that thousands of them fit. */
struct history {
    struct report_run_list runs;
    struct {
        struct history_row *each;
        size_t count;
    } rows;
    struct name_index ids;
    size_t longest;            /* the most points that a row has */
    size_t failed_runs;        /* that gave no figures */
    struct error last_failure; /* set if the last run failed in any way */
    struct error refusal;      /* of the first report that is no measurement */
};

/* One row of a history, while it is judged. */
struct row_trend {
    const struct history *history;
    const struct history_row *row;
    double threshold;
    struct level_fit fit; /* zeroed if there are too few points */
    struct judged_row judged;
};

static void add_point(struct history *history, const struct result *measured)
{
    const enum metric metric = result_metric(measured);
    const double value = measurement_median(measured, metric);
    if (value == 0)
        return;
    const struct indexed_name id = name_index_get(&history->ids, measured->id);
    if (id.number == history->rows.count)
        *LIST_ADD(&history->rows) = (struct history_row){
            .id = id.name,
            .test = xstrdup(measured->test),
            .metric = metric,
            .size = (double)measured->size_bytes,
            .routes[BASE] = xstrdup(result_route(measured).text),
        };
    struct history_row *row = &history->rows.each[id.number];
    if (row->metric != metric)
        return;
    struct history_point *point = LIST_ADD(row);
    *point = (struct history_point){.run = history->runs.count, .value = value};
    machine_record_add(&point->machine, measured);
    history->longest = MAX(history->longest, row->count);
    free(row->routes[NEW]);
    row->routes[NEW] = xstrdup(result_route(measured).text);
}

/*
 * A run that broke off, or delivered wrong data, keeps its place but gives no figures. A run that
 * only missed a limit has good figures, and they are the ones that matter most.
 */
static void add_run(struct history *history, const struct saved_report *saved)
{
    const struct report_data *report = &saved->data;
    struct error *failure = &history->last_failure;
    *failure = (struct error){0};
    const bool is_ok = measurement_check(saved, failure) == 0;
    const bool missed_limit =
        failure->kind == ERROR_CHECK && text_is(report->error.kind, error_kind_name(ERROR_CHECK));
    if (failure->kind == ERROR_USAGE)
        error_copy(&history->refusal, failure);
    if (is_ok || missed_limit)
        FOR_EACH (row, &report->results)
            add_point(history, row);
    else
        history->failed_runs++;

    struct report_run *run = LIST_ADD(&history->runs);
    RECORD_SET(run, index, history->runs.count - 1);
    RECORD_SET(run, label, report->label);
    RECORD_SET(run, started_at, report->started_at);
    RECORD_SET(run, ok, is_ok);
}

static void close_history(struct history *history)
{
    FOR_EACH (row, &history->rows) {
        free(row->test);
        free(row->routes[BASE]);
        free(row->routes[NEW]);
        free(row->each);
    }
    free(history->rows.each);
    name_index_close(&history->ids);
    report_run_list_close(&history->runs);
}

static struct phrase name_run(const struct report_run *run)
{
    return run_phrase(run->index, run->label, run->started_at);
}

static void fit_levels(struct row_trend *trend)
{
    const struct history_row *row = trend->row;
    double *logs = xmalloc(row->count * sizeof(*logs));
    for (size_t i = 0; i < row->count; i++)
        logs[i] = log(row->each[i].value);
    trend->fit = change_points_fit(logs, row->count, trend->history->rows.count);
    free(logs);
}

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

static void judge_levels(struct row_trend *trend)
{
    const struct history_row *row = trend->row;
    struct judgement *judgement = &trend->judged.judgement;
    struct criteria criteria = {trend->threshold, trend->fit.comparisons, .looks = 1};
    struct machine_record machine[COMPARE_SIDES] = {0};
    for (enum compare_side side = BASE; side < COMPARE_SIDES; side++) {
        const struct level level = end_of(&trend->fit, side);
        judgement->typical[side] = exp(side == BASE ? level.from : level.to);
        trend->judged.repeats[side] = level.end - level.first;
        for (size_t i = level.first; i < level.end; i++)
            machine_record_merge(&machine[side], &row->each[i].machine);
    }
    /* How the machine wanders from run to run is already in the deviation. */
    criteria.machine = machine_effect_on(row->size, row->metric, judgement->typical, machine);
    criteria.machine.wander = 0;
    verdict_judge_difference(judgement, trend->fit.change, row->metric, &criteria);
}

/* Whether a row got worse by more than the threshold, with at most this chance of being noise. */
static bool is_worse(const struct row_trend *trend, struct difference change, double chance)
{
    const double sign = verdict_cost_sign(trend->row->metric);
    return sign * change.value > sign * log1p(sign * trend->threshold) &&
           difference_chance(change, sign * change.value) < chance;
}

/* One run cannot show whether it is a level of its own or bad luck. */
static bool stands_out(const struct row_trend *trend, struct difference change)
{
    return is_worse(trend, change,
                    VERDICT_FALSE_POSITIVE_RATE / (double)trend->history->rows.count);
}

/* Returns by how much the end of the last level is above one run. */
static struct difference change_since(const struct row_trend *trend, size_t point)
{
    const struct level_fit *fit = &trend->fit;
    const double change = fit->levels[fit->count - 1].to - log(trend->row->each[point].value);
    return (struct difference){change, fit->deviation, fit->change.freedom};
}

/* A step that is likely but not certain, or a better first run, leaves the row inconclusive. */
static void weigh_doubts(struct row_trend *trend)
{
    const struct level_fit *fit = &trend->fit;
    const struct criteria criteria = {trend->threshold, fit->comparisons * trend->row->count,
                                      .looks = 1};
    struct judgement *judgement = &trend->judged.judgement;
    const bool has_step = is_worse(trend, fit->likeliest_step, LIKELY_STEP_CHANCE);
    const struct difference change = has_step ? fit->likeliest_step : change_since(trend, 0);
    if (judgement->verdict != VERDICT_UNCHANGED || !(has_step || stands_out(trend, change)))
        return;
    verdict_judge_difference(judgement, change, trend->row->metric, &criteria);
    judgement->typical[BASE] = judgement->typical[NEW] / (1 + judgement->change);
    judgement->verdict = VERDICT_INCONCLUSIVE;
}

/* Returns whether the last run alone is worse. */
static bool judge_row(struct row_trend *trend)
{
    const struct history_row *row = trend->row;
    struct judgement *judgement = &trend->judged.judgement;
    if (row->count < LEAST_FOR_LEVELS) {
        judgement->typical[BASE] = row->each[0].value;
        judgement->typical[NEW] = row->each[row->count - 1].value;
        judgement->change = judgement->typical[NEW] / judgement->typical[BASE] - 1;
        return false;
    }
    fit_levels(trend);
    judge_levels(trend);
    weigh_doubts(trend);
    struct difference last = change_since(trend, row->count - 1);
    last.value = -last.value;
    const bool is_last_worse = stands_out(trend, last);
    if (is_last_worse && judgement->verdict != VERDICT_REGRESSED)
        judgement->verdict = VERDICT_INCONCLUSIVE;
    return is_last_worse;
}

/* A step of under half the threshold is drawn, but not listed. */
static struct result_change_point_list list_change_points(const struct row_trend *trend)
{
    struct result_change_point_list points = {0};
    for (size_t i = 1; i < trend->fit.count; i++) {
        const struct level *level = &trend->fit.levels[i];
        const struct report_run *run =
            &trend->history->runs.each[trend->row->each[level->first].run];
        const double change = expm1(level->from - level[-1].to);
        if (fabs(change) <= trend->threshold / 2)
            continue;
        struct result_change_point *point = LIST_ADD(&points);
        RECORD_SET(point, index, run->index);
        RECORD_SET(point, label, run->label);
        RECORD_SET(point, started_at, run->started_at);
        RECORD_SET(point, change, change);
    }
    return points;
}

static void describe_series(struct result *result, const struct row_trend *trend)
{
    const struct history_row *row = trend->row;
    struct result_level_list *levels = RECORD_PUT(result, levels);
    struct reals *values = RECORD_PUT(result, values);
    RECORD_SET(result, drifts, trend->fit.drifts);
    for (size_t i = 0; i < trend->fit.count; i++) {
        const struct level *level = &trend->fit.levels[i];
        *LIST_ADD(levels) = (struct result_level){.first = row->each[level->first].run,
                                                  .last = row->each[level->end - 1].run,
                                                  .from = exp(level->from),
                                                  .to = exp(level->to)};
    }
    FOR_EACH (point, row) {
        while (values->count < point->run)
            *LIST_ADD(values) = (double)NAN;
        *LIST_ADD(values) = point->value;
    }
}

static void add_row(struct report *report, struct tally *tally, const struct history *history,
                    const struct history_row *row, double threshold)
{
    struct row_trend trend = {history, row, threshold,
                              .judged = {row->id, row->test, row->metric, verdict_unknown(),
                                         .routes = {row->routes[BASE], row->routes[NEW]},
                                         .repeats = {1, 1}}};
    const bool is_last_worse = judge_row(&trend);
    struct result *result = conclusion_add_row(report, tally, &trend.judged);
    RECORD_SET(result, last_run_stands_out, is_last_worse);
    *RECORD_PUT(result, change_points) = list_change_points(&trend);
    describe_series(result, &trend);
    free(trend.fit.levels);
}

static void warn_of_gaps(struct report *report, const struct history *history)
{
    const struct report_run *runs = history->runs.each;
    size_t ended = 0;
    for (size_t i = 1; i < history->runs.count; i++) {
        if (strcmp(runs[i].started_at, runs[i - 1].started_at) >= 0)
            continue;
        report_warn(report,
                    "the reports are not in the order of their dates: %s comes after %s; they are "
                    "judged as given, so list them oldest first",
                    name_run(&runs[i]).text, name_run(&runs[i - 1]).text);
        break;
    }
    if (history->failed_runs > 0)
        report_warn(report, "%zu of %zu runs failed, and their figures are left out",
                    history->failed_runs, history->runs.count);
    FOR_EACH (row, &history->rows)
        ended += row->each[row->count - 1].run + 1 < history->runs.count;
    if (ended > 0 && history->last_failure.kind == ERROR_NONE)
        report_warn(report,
                    "the last report lacks %zu of %zu rows, which are judged as they last stood",
                    ended, history->rows.count);
}

/* The report takes the history's runs over. */
static int judge_history(const struct comparison *comparison, struct history *history,
                         struct report *report, struct error *err)
{
    struct report_comparison *summary = conclusion_begin(report, comparison);
    struct tally tally = {0};
    if (history->refusal.kind != ERROR_NONE)
        return error_copy(err, &history->refusal);
    if (history->rows.count == 0 && history->last_failure.kind == ERROR_NONE)
        return fail(err, ERROR_USAGE, "none of the reports has a row to compare");

    for (size_t i = 0; i < history->rows.count && signals_check(err) == 0; i++)
        add_row(report, &tally, history, &history->rows.each[i], comparison->rules.threshold);
    warn_of_gaps(report, history);
    RECORD_SET(summary, method, "PELT");
    *RECORD_PUT(summary, runs) = history->runs;
    history->runs = (struct report_run_list){0};
    conclusion_sum_up(report, &tally);
    if (err->kind == ERROR_NONE && history->rows.count > 0)
        conclusion_draw(report, comparison,
                        "add more runs, or run the first build and the last in turns: ucxtool "
                        "compare --run FIRST_COMMAND LAST_COMMAND",
                        err);
    if (history->last_failure.kind != ERROR_NONE)
        error_add_miss(err, "%s", history->last_failure.message);
    return err->kind == ERROR_NONE ? 0 : -1;
}

static bool add_to_history(void *history, const struct saved_report *saved)
{
    add_run(history, saved);
    return false;
}

int trend_run(const struct comparison *comparison, char *const *files, size_t file_count,
              struct report *report, struct error *err)
{
    struct history history = {0};
    struct archive archive = {.keeps = add_to_history, .context = &history};
    int result = archive_read(&archive, files, file_count, err);
    if (result == 0)
        result = judge_history(comparison, &history, report, err);
    close_history(&history);
    return result;
}

/* The reports of bench and coll among those for a page of plots. */
struct sweeps {
    struct history history;
    struct name_index setups; /* each different set of hosts and settings, until is_history */
    bool is_history;
};

static bool is_sweep(const struct saved_report *saved)
{
    return text_is(saved->data.command, "bench") || text_is(saved->data.command, "coll");
}

static void add_setup(struct name_index *setups, const struct report_host_list *hosts)
{
    char *setup = xstrdup("");
    FOR_EACH (host, hosts) {
        char *settings = cJSON_PrintUnformatted(host->ucx_config);
        char *longer = xasprintf("%s%s\n%s\n", setup, host->hostname, or_empty(settings));
        free(settings);
        free(setup);
        setup = longer;
    }
    name_index_get(setups, setup);
    free(setup);
}

/*
 * More sweeps than a plot has colours for are drawn as a history, if they have a row in common and
 * most of them repeat the hosts and settings of another.
 */
static bool add_sweep(void *context, const struct saved_report *saved)
{
    struct sweeps *sweeps = context;
    if (!is_sweep(saved))
        return true;
    add_run(&sweeps->history, saved);
    if (!sweeps->is_history) {
        add_setup(&sweeps->setups, &saved->data.hosts);
        sweeps->is_history = sweeps->history.longest > MAX(CHART_COLOURS, 2 * sweeps->setups.count);
    }
    return !sweeps->is_history;
}

/* Replaces the sweeps with the report that `compare --trend` gives for them. */
static void replace_sweeps(struct archive *archive, struct history *history, char *first,
                           char *last)
{
    struct comparison comparison = {.sources = {first, last}};
    struct report trend;
    struct error outcome = {0};
    size_t kept = 0;
    units_parse_percent(DEFAULT_THRESHOLD, &comparison.rules.threshold, &outcome);
    report_open(&trend, "compare");
    judge_history(&comparison, history, &trend, &outcome);
    report_conclude(&trend, &outcome);
    FOR_EACH_MUTABLE (saved, archive) {
        if (is_sweep(saved))
            saved_report_close(saved);
        else
            archive->each[kept++] = *saved;
    }
    archive->count = kept;
    struct saved_report *added = LIST_ADD(archive);
    added->source = "the history";
    report_data_from_json(&added->data, trend.root);
    report_close(&trend);
}

int sweep_history_read(struct archive *archive, char *const *files, size_t count, struct error *err)
{
    struct sweeps sweeps = {0};
    archive->keeps = add_sweep;
    archive->context = &sweeps;
    const int result = archive_read(archive, files, count, err);
    if (result == 0 && sweeps.is_history)
        replace_sweeps(archive, &sweeps.history, files[0], files[count - 1]);
    archive->keeps = NULL;
    archive->context = NULL;
    close_history(&sweeps.history);
    name_index_close(&sweeps.setups);
    return result;
}
