#include "src/compare/trend.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "src/base/signals.h"
#include "src/base/text.h"
#include "src/compare/conclusion.h"
#include "src/compare/history.h"
#include "src/report/checklist.h"
#include "src/report/plot.h"

enum {
    MAX_CAUSES = 20, /* the changes of level for which differences are looked up */
    MAX_MACHINES_NAMED = 4,
    /* A row's values have a null for each report that lacks it, unless that makes too many. */
    FREE_NULLS = 100,
    NULLS_PER_VALUE = 10,
};

/* A change of level, and two runs that lie on its sides even if its date is off by one. */
struct turning_point {
    size_t run;
    size_t sides[COMPARE_SIDES];
};

/* A history, while it is judged. */
struct trend {
    const struct comparison *comparison;
    const struct history *history;
    struct report *report;
    size_t judged_rows;
    struct tally tally;
    struct texts machines; /* those that take turns */
    struct turning_point turns[MAX_CAUSES];
    size_t turn_count;
};

/* One row of it. */
struct row_trend {
    const struct history_row *row;
    double threshold;
    enum metric metric;                  /* that of the row, unless its tail decides */
    const struct history_series *series; /* the one that decides; NULL if there is none */
    struct levels_verdict verdict;
};

static struct phrase name_run(const struct report_run *run)
{
    return run_phrase(run->index, run->label, run->started_at);
}

static int gravity(const struct row_trend *trend)
{
    const struct judgement *judgement = &trend->verdict.judgement;
    return levels_look_worse(judgement, trend->metric, trend->threshold) +
           (judgement->verdict == VERDICT_REGRESSED);
}

static double value_of(const struct row_trend *trend, const struct history_point *point)
{
    return trend->metric == trend->row->metric ? point->value : point->tail;
}

/* Only a gross change of the tail counts, as between two reports. */
static bool is_gross(const struct levels_verdict *verdict, const double *values)
{
    struct series tails[COMPARE_SIDES];
    for (enum compare_side side = BASE; side < COMPARE_SIDES; side++) {
        const struct level *level = &verdict->sides[side];
        tails[side] = (struct series){values + level->first, .count = level->end - level->first};
    }
    return verdict_is_tail_gross(tails);
}

/* Returns whether the verdict counts. */
static bool judge_series(struct row_trend *trend, size_t series_count)
{
    const struct history_series *series = trend->series;
    const bool is_tail = trend->metric != trend->row->metric;
    double *values = xmalloc(series->count * sizeof(*values));
    struct machine_record *machines = xmalloc(series->count * sizeof(*machines));
    bool is_complete = true;
    for (size_t i = 0; i < series->count; i++) {
        values[i] = value_of(trend, series->each[i]);
        machines[i] = series->each[i]->machine;
        is_complete &= values[i] > 0;
    }
    trend->verdict = (struct levels_verdict){0};
    if (is_complete)
        trend->verdict =
            levels_judge(&(struct levels_input){values, machines, series->count, series_count,
                                                trend->metric, trend->row->size, trend->threshold});
    const bool counts =
        !is_tail || (is_complete && gravity(trend) > 0 && is_gross(&trend->verdict, values));
    free(values);
    free(machines);
    return counts;
}

static size_t last_run_of(const struct history_series *series)
{
    return series->each[series->count - 1]->run;
}

/* The worse verdict decides. Of two equal ones, it is that of the machine with the later run. */
static void weigh_series(struct row_trend *trend, const struct history_series *series,
                         enum metric metric, size_t series_count)
{
    struct row_trend other = {trend->row, trend->threshold, metric, .series = series};
    const bool decides =
        judge_series(&other, series_count) &&
        (trend->series == NULL || gravity(&other) > gravity(trend) ||
         (gravity(&other) == gravity(trend) && last_run_of(series) > last_run_of(trend->series)));
    if (!decides) {
        free(other.verdict.fit.levels);
        return;
    }
    free(trend->verdict.fit.levels);
    trend->metric = metric;
    trend->series = series;
    trend->verdict = other.verdict;
}

/* A machine that had only a few runs, and has left, has no say. */
static void judge_machines(struct row_trend *trend, const struct history_series_list *list,
                           size_t rows)
{
    const size_t series_count = MAX(rows, 1) * list->count;
    size_t latest = 0;
    FOR_EACH (series, list)
        latest = MAX(latest, last_run_of(series));
    FOR_EACH (series, list) {
        if (series->count < LEAST_FOR_LEVELS && last_run_of(series) < latest)
            continue;
        weigh_series(trend, series, trend->row->metric, series_count);
        if (trend->row->metric == METRIC_LATENCY)
            weigh_series(trend, series, METRIC_P99, series_count);
    }
}

static struct judged_row describe_sides(const struct row_trend *trend)
{
    const struct history_row *row = trend->row;
    struct judged_row judged = {row->id, row->test, trend->metric, trend->verdict.judgement,
                                .unit = row->unit};
    for (enum compare_side side = BASE; side < COMPARE_SIDES; side++) {
        const struct level *level = &trend->verdict.sides[side];
        judged.repeats[side] = level->end - level->first;
        if (level->end > level->first)
            judged.routes[side] = trend->series->each[level->end - 1]->route;
    }
    return judged;
}

/* The verdict of the figures holds only if the row is still measured, and undisturbed. */
static struct judged_row conclude_row(const struct trend *whole, const struct row_trend *trend)
{
    const struct history_row *row = trend->row;
    struct judged_row judged = describe_sides(trend);
    if (row->count > 0 && history_lacks(whole->history, row)) {
        judged.judgement = verdict_unknown();
        judged.judgement.verdict = row->is_follow_up ? VERDICT_IGNORED : VERDICT_MISSING;
        judged.judgement.typical[BASE] = trend->verdict.judgement.typical[NEW];
        judged.repeats[BASE] = judged.repeats[NEW];
        judged.routes[BASE] = judged.routes[NEW];
        judged.routes[NEW] = NULL;
    } else if (row->disturbed.count > 0 && judged.judgement.verdict != VERDICT_REGRESSED) {
        judged.judgement.verdict = VERDICT_INCONCLUSIVE;
        judged.disturbance = row->disturbed.each;
    }
    if (rules_ignore(&whole->comparison->rules, row->id))
        judged.judgement.verdict = VERDICT_IGNORED;
    return judged;
}

/* A step of under half the threshold is drawn, but not listed. */
static bool is_listed(const struct row_trend *trend, const struct level *level)
{
    return fabs(expm1(level->from - level[-1].to)) > trend->threshold / 2;
}

static void describe_levels(struct result *result, const struct history *history,
                            const struct row_trend *trend)
{
    const struct level_fit *fit = &trend->verdict.fit;
    struct result_change_point_list *points = RECORD_PUT(result, change_points);
    struct result_level_list *levels = RECORD_PUT(result, levels);
    RECORD_SET(result, drifts, fit->drifts);
    RECORD_SET(result, last_run_stands_out, trend->verdict.last_stands_out);
    for (size_t i = 0; i < fit->count; i++) {
        const struct level *level = &fit->levels[i];
        const struct report_run *run = &history->runs.each[trend->series->each[level->first]->run];
        *LIST_ADD(levels) = (struct result_level){.first = run->index,
                                                  .last = trend->series->each[level->end - 1]->run,
                                                  .from = exp(level->from),
                                                  .to = exp(level->to)};
        if (i == 0 || !is_listed(trend, level))
            continue;
        struct result_change_point *point = LIST_ADD(points);
        RECORD_SET(point, index, run->index);
        RECORD_SET(point, label, run->label);
        RECORD_SET(point, started_at, run->started_at);
        RECORD_SET(point, change, expm1(level->from - level[-1].to));
    }
}

static void describe_values(struct result *result, const struct row_trend *trend)
{
    const struct history_row *row = trend->row;
    struct reals *values = RECORD_PUT(result, values);
    const bool is_sparse =
        row->count > 0 && row->each[row->count - 1].run > FREE_NULLS + NULLS_PER_VALUE * row->count;
    FOR_EACH (point, row) {
        if (point->value == 0 || value_of(trend, point) == 0)
            continue;
        while (!is_sparse && values->count < point->run)
            *LIST_ADD(values) = (double)NAN;
        *LIST_ADD(values) = value_of(trend, point);
        if (is_sparse)
            *RECORD_ADD(result, value_runs) = (double)point->run;
    }
}

/* `at` is the first point after the change, and the others are to be compared. */
static void note_turn(struct trend *whole, const struct history_series *series, size_t before,
                      size_t at, size_t after)
{
    const struct turning_point turn = {series->each[at]->run,
                                       {series->each[before]->run, series->each[after]->run}};
    const struct history_setup *setups = whole->history->setups.each;
    if (whole->turn_count == MAX_CAUSES ||
        setups[turn.sides[BASE]].json == setups[turn.sides[NEW]].json)
        return;
    for (size_t i = 0; i < whole->turn_count; i++)
        if (whole->turns[i].sides[BASE] < turn.run && turn.run <= whole->turns[i].sides[NEW])
            return;
    whole->turns[whole->turn_count++] = turn;
}

/* The newest come first, since they matter most. */
static void note_turns(struct trend *whole, const struct row_trend *trend)
{
    const struct level_fit *fit = &trend->verdict.fit;
    const struct level *sides = trend->verdict.sides;
    if (gravity(trend) > 0 && fit->drifts && !trend->verdict.last_stands_out)
        note_turn(whole, trend->series, 0, sides[NEW].end - 1, sides[NEW].end - 1);
    else if (gravity(trend) > 0 && trend->verdict.judgement.verdict == VERDICT_INCONCLUSIVE)
        note_turn(whole, trend->series, sides[NEW].first - MIN(sides[NEW].first, 1),
                  sides[NEW].first, sides[NEW].first);
    for (size_t i = fit->count; i > 1; i--) {
        const struct level *level = &fit->levels[i - 1];
        if (is_listed(trend, level))
            note_turn(whole, trend->series, level->first - 2, level->first, level->first + 1);
    }
}

static enum link_course course_of(const struct row_trend *trend, const struct judged_row *judged)
{
    const enum verdict verdict = judged->judgement.verdict;
    if (verdict == VERDICT_MISSING)
        return COURSE_MISSING;
    if (verdict == VERDICT_IGNORED || judged->disturbance != NULL ||
        isnan(judged->judgement.change))
        return COURSE_UNKNOWN;
    if (gravity(trend) > 0)
        return COURSE_SLOWER;
    return verdict == VERDICT_IMPROVED ? COURSE_FASTER : COURSE_STEADY;
}

static void note_machines(struct trend *whole, const struct history_series_list *list)
{
    for (size_t i = 0; list->count > 1 && i < MIN(list->count, MAX_MACHINES_NAMED); i++)
        if (whole->machines.count < MAX_MACHINES_NAMED)
            texts_add_unique(&whole->machines,
                             whole->history->setups.each[last_run_of(&list->each[i])].machine);
}

static struct judged_link add_row(struct trend *whole, const struct history_row *row)
{
    const struct history_series_list list = history_split(whole->history, row);
    struct row_trend trend = {row, rules_threshold(&whole->comparison->rules, row->id), row->metric,
                              .verdict.judgement = verdict_unknown()};
    judge_machines(&trend, &list, whole->judged_rows);
    const struct judged_row judged = conclude_row(whole, &trend);
    struct result *result = conclusion_add_row(whole->report, &whole->tally, &judged);
    describe_levels(result, whole->history, &trend);
    describe_values(result, &trend);
    if (judged.judgement.verdict != VERDICT_IGNORED)
        note_turns(whole, &trend);
    note_machines(whole, &list);
    const struct judged_link link = {row->link, course_of(&trend, &judged)};
    free(trend.verdict.fit.levels);
    history_series_list_close(&list);
    return link;
}

static void add_rows(struct trend *trend, struct error *err)
{
    const struct history *history = trend->history;
    struct judged_link *links = xcalloc(history->rows.count + 1, sizeof(*links));
    FOR_EACH (row, &history->rows)
        trend->judged_rows += !rules_ignore(&trend->comparison->rules, row->id);
    for (size_t i = 0; i < history->rows.count && signals_check(err) == 0; i++)
        links[i] = add_row(trend, &history->rows.each[i]);
    host_changes_find(trend->report, links);
    free(links);
}

/* The warning is for the formats that have no place for differences. */
static void name_causes(const struct trend *trend, const struct turning_point *turn)
{
    const struct report_run *run = &trend->history->runs.each[turn->run];
    struct report_difference_list found = {0};
    struct texts names = {0};
    struct phrase joined;
    history_list_differences(&found, trend->history, turn->sides[BASE], turn->sides[NEW]);
    FOR_EACH_MUTABLE (difference, &found) {
        report_run_copy(RECORD_PUT(difference, run), run);
        report_difference_copy(RECORD_ADD(&trend->report->data.comparison, differences),
                               difference);
        texts_add_unique(&names, phrase_of("%s (now %s)", difference->what,
                                           difference->new != NULL ? difference->new : "none")
                                     .text);
    }
    if (names.count > 0)
        report_warn(trend->report, "the figures changed at %s, and so did: %s", name_run(run).text,
                    texts_join(&names, ", ", joined.text, sizeof(joined)));
    texts_close(&names);
    report_difference_list_close(&found);
}

static void warn_of_machines(const struct trend *trend)
{
    struct phrase joined;
    if (trend->machines.count > 0)
        report_warn(trend->report,
                    "the history mixes different machines, so each is judged by its own runs: %s",
                    texts_join(&trend->machines, "; ", joined.text, sizeof(joined)));
}

static void warn_of_gaps(struct report *report, const struct history *history)
{
    const struct report_run *runs = history->runs.each;
    for (size_t i = 1; i < history->runs.count; i++) {
        if (text_is_empty(runs[i].started_at) ||
            strcmp(runs[i].started_at, runs[i - 1].started_at) >= 0)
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
}

static void blame_last_run(struct report *report, const struct history *history)
{
    const struct error *failure = &history->last_failure;
    const size_t item = checklist_add(report, "row", "the last report");
    if (failure->kind == ERROR_UNSETTLED)
        checklist_doubt(report, item, "%s", failure->message);
    else
        checklist_fail(report, item, "%s", failure->message);
}

static void doubt_first_run(struct report *report, const struct comparison *comparison)
{
    static const char reason[] =
        "no row has been measured twice, so there is nothing to compare; add more runs";
    if (comparison->allows_inconclusive) {
        report_warn(report, "%s", reason);
        return;
    }
    const size_t item = checklist_add(report, "row", "the history");
    if (comparison->strict)
        checklist_fail(report, item, "%s", reason);
    else
        checklist_doubt(report, item, "%s", reason);
}

/* The report takes the history's runs over. */
static int judge_history(const struct comparison *comparison, struct history *history,
                         struct report *report, struct error *err)
{
    struct report_comparison *summary = conclusion_begin(report, comparison);
    struct trend trend = {comparison, history, .report = report};
    if (history->refusal.kind != ERROR_NONE)
        return error_copy(err, &history->refusal);
    if (history->rows.count == 0 && history->last_failure.kind == ERROR_NONE)
        return fail(err, ERROR_USAGE, "none of the reports has a row to compare");

    if (history->last_failure.kind != ERROR_NONE)
        blame_last_run(report, history);
    add_rows(&trend, err);
    for (size_t i = 0; i < trend.turn_count; i++)
        name_causes(&trend, &trend.turns[i]);
    warn_of_machines(&trend);
    warn_of_gaps(report, history);
    texts_close(&trend.machines);
    RECORD_SET(summary, method, "PELT");
    *RECORD_PUT(summary, runs) = history->runs;
    history->runs = (struct report_run_list){0};
    conclusion_sum_up(report, &trend.tally);
    if (summary->verdicts.new > 0 &&
        summary->verdicts.new + summary->verdicts.ignored == history->rows.count)
        doubt_first_run(report, comparison);
    else if (err->kind == ERROR_NONE && history->rows.count > 0)
        conclusion_draw(report, comparison,
                        "add more runs, or run the first build and the last in turns: ucxtool "
                        "compare --run FIRST_COMMAND LAST_COMMAND",
                        err);
    checklist_conclude(report, err);
    return err->kind == ERROR_NONE ? 0 : -1;
}

struct reading {
    struct history history;
    const char *awaited; /* the label at which the history begins, until a report has it */
};

static bool add_to_history(void *context, const struct saved_report *saved)
{
    struct reading *reading = context;
    if (reading->awaited != NULL && text_is(saved->data.label, reading->awaited))
        reading->awaited = NULL;
    if (reading->awaited == NULL)
        history_add(&reading->history, saved);
    return false;
}

int trend_run(const struct comparison *comparison, char *const *files, size_t file_count,
              struct report *report, struct error *err)
{
    struct reading reading = {.awaited = comparison->since};
    struct archive archive = rules_archive(&comparison->rules);
    archive.keeps = add_to_history;
    archive.context = &reading;
    int result = archive_read(&archive, files, file_count, err);
    if (result == 0 && reading.awaited != NULL)
        result = fail(err, ERROR_USAGE, "--since: no report has the label '%s'", reading.awaited);
    if (result == 0)
        result = judge_history(comparison, &reading.history, report, err);
    archive_close(&archive);
    history_close(&reading.history);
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
    history_add(&sweeps->history, saved);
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
    history_close(&sweeps.history);
    name_index_close(&sweeps.setups);
    return result;
}
