#include "src/compare/compare.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "src/compare/command_run.h"
#include "src/compare/differences.h"
#include "src/compare/matched_rows.h"
#include "src/report/progress.h"

struct compare_state {
    const struct comparison *comparison;
    struct archive sides[COMPARE_SIDES];
    struct report *report;
    cJSON *summary; /* points into the report */
    size_t verdict_counts[VERDICT_COUNT];
};

static struct judgement compare_row(const struct row_match *match, const struct criteria *criteria)
{
    const struct series sides[COMPARE_SIDES] = {
        {match->values[BASE], match->counts[BASE], match->runs[BASE]},
        {match->values[NEW], match->counts[NEW], match->runs[NEW]}};
    if (sides[BASE].count > 0 && sides[NEW].count > 0)
        return verdict_judge(sides, match->metric == METRIC_BANDWIDTH, criteria);
    const double none = (double)NAN;
    struct judgement judgement = {VERDICT_INCONCLUSIVE, {none, none}, none, none, none, 0, none};
    for (enum compare_side side = BASE; side < COMPARE_SIDES; side++)
        if (sides[side].count > 0)
            judgement.typical[side] = verdict_median(&sides[side]);
    if (match->rows[BASE] == NULL)
        judgement.verdict = VERDICT_NEW;
    else if (match->rows[NEW] == NULL || sides[BASE].count > 0)
        judgement.verdict = VERDICT_MISSING;
    return judgement;
}

static void describe(cJSON *row, const struct row_match *match, const struct judgement *judgement)
{
    const cJSON *measured = match->rows[match->rows[BASE] == NULL ? NEW : BASE];
    json_set_text(row, "id", json_text(measured, "id"));
    json_set_text(row, "verdict", verdict_name(judgement->verdict));
    json_set_text(row, "test", json_text(measured, "test"));
    json_set_text(row, "metric", figure_metric_name(match->metric));
    json_set_real(row, "change", judgement->change);
    json_set_real(row, "change_low", judgement->low);
    json_set_real(row, "change_high", judgement->high);
    json_set_count(row, "outliers", judgement->outliers);
    json_set_real(row, "repeats_needed", judgement->repeats_needed);
    for (enum compare_side side = BASE; side < COMPARE_SIDES; side++) {
        const bool present = match->rows[side] != NULL;
        cJSON *part = json_set(row, compare_side_names[side],
                               present ? cJSON_CreateObject() : cJSON_CreateNull());
        if (!present)
            continue;
        json_set_real(part, "value", judgement->typical[side]);
        json_set_count(part, "repeats", match->counts[side]);
        json_set_text(part, "route", figure_route(match->rows[side]).text);
    }
}

/* Replaces the report's rows with the verdicts for all the runs so far. */
static void compare_all_rows(struct compare_state *state)
{
    const struct comparison *comparison = state->comparison;
    struct report *report = state->report;
    struct matched_rows matched = matched_rows_open(state->sides, comparison->runs);
    struct criteria criteria = {
        .threshold = comparison->threshold,
        .looks = comparison->runs ? verdict_looks(comparison->rounds) : 1,
        .paired = comparison->runs,
    };
    for (size_t i = 0; i < matched.count; i++)
        criteria.rows += matched.entries[i].counts[BASE] > 1 && matched.entries[i].counts[NEW] > 1;

    report->results = json_set(report->root, "results", cJSON_CreateArray());
    memset(state->verdict_counts, 0, sizeof(state->verdict_counts));
    for (size_t i = 0; i < matched.count; i++) {
        const struct judgement judgement = compare_row(&matched.entries[i], &criteria);
        describe(json_push_object(report->results), &matched.entries[i], &judgement);
        state->verdict_counts[judgement.verdict]++;
    }
    cJSON *verdicts = json_set(state->summary, "verdicts", cJSON_CreateObject());
    for (enum verdict verdict = 0; verdict < VERDICT_COUNT; verdict++)
        json_set_count(verdicts, verdict_name(verdict), state->verdict_counts[verdict]);
    json_set(state->summary, "differences", differences_find(state->sides, &matched));
    matched_rows_close(&matched);
}

static bool has_unverified_row(const cJSON *report)
{
    const cJSON *row = NULL;
    cJSON_ArrayForEach (row, json_get(report, "results"))
        if (cJSON_IsFalse(json_get(row, "verified")))
            return true;
    return false;
}

/* Copies of one report would look like separate runs that agree perfectly. */
static void warn_of_copies(struct report *report, const struct archive *archive)
{
    char *previous = NULL;
    for (size_t i = 0; archive->count > 1 && i < archive->count; i++) {
        const cJSON *rows = json_get(archive->reports[i].report, "results");
        char *text = cJSON_PrintUnformatted(rows);
        if (previous != NULL && rows->child != NULL && strcmp(previous, text) == 0)
            report_warn(report, "%s has copies of one report, which make the intervals too narrow",
                        archive->reports[i].source);
        cJSON_free(previous);
        previous = text;
    }
    cJSON_free(previous);
}

static int check_reports(const struct archive *archive, size_t from, struct error *err)
{
    for (const struct saved_report *saved = archive->reports + from;
         saved < archive->reports + archive->count; saved++) {
        const cJSON *error = json_get(saved->report, "error");
        if (json_is(saved->report, "command", "compare"))
            return fail(err, ERROR_USAGE, "%s is itself a comparison, not a measurement",
                        saved->source);
        if (has_unverified_row(saved->report))
            return fail(err, ERROR_CHECK, "%s has a row whose data was not verified",
                        saved->source);
        if (json_flag(saved->report, "ok") && !cJSON_IsObject(error))
            continue;
        char which[48] = "";
        if (saved->number > 0)
            snprintf(which, sizeof(which), "report %zu of ", saved->number);
        return fail(err, ERROR_CHECK, "%s%s is of a run that failed: %s", which, saved->source,
                    cJSON_IsObject(error) ? json_text(error, "message") : "it gives no cause");
    }
    return 0;
}

static int check_base_has_rows(const struct archive *base, struct error *err)
{
    if (archive_first_with_rows(base) != NULL)
        return 0;
    return fail(err, ERROR_USAGE, "%s has no rows to compare with", base->reports[0].source);
}

/* The rows of a failed run are still compared, to help the user find the cause. */
static int compare_files(struct compare_state *state, struct error *err)
{
    for (enum compare_side side = BASE; side < COMPARE_SIDES; side++)
        if (archive_read(&state->sides[side], state->comparison->sources[side], err) != 0)
            return -1;
    for (enum compare_side side = BASE; side < COMPARE_SIDES; side++)
        warn_of_copies(state->report, &state->sides[side]);
    if (check_reports(&state->sides[BASE], 0, err) == 0 &&
        check_reports(&state->sides[NEW], 0, err) == 0)
        check_base_has_rows(&state->sides[BASE], err);
    if (err->kind != ERROR_USAGE)
        compare_all_rows(state);
    return err->kind == ERROR_NONE ? 0 : -1;
}

static int run_round(struct compare_state *state, const struct progress *progress, uint64_t round,
                     struct error *err)
{
    static const char *const labels[COMPARE_SIDES] = {"the output of command A",
                                                      "the output of command B"};
    const struct comparison *comparison = state->comparison;
    for (uint64_t turn = 0; turn < COMPARE_SIDES; turn++) {
        const enum compare_side side = (round + turn) % 2 == 1 ? BASE : NEW;
        struct archive *archive = &state->sides[side];
        char activity[128];
        snprintf(activity, sizeof(activity), "round %" PRIu64 " of at most %" PRIu64 ", command %c",
                 round, comparison->rounds, side == BASE ? 'A' : 'B');
        progress_show(progress, (double)NAN, activity);
        if (command_run(archive, comparison->sources[side], labels[side], comparison->timeout,
                        err) != 0 ||
            check_reports(archive, archive->count - 1, err) != 0) {
            error_append(err, " (in %s)", activity);
            return -1;
        }
    }
    json_set_count(state->summary, "rounds", round);
    return check_base_has_rows(&state->sides[BASE], err);
}

static int compare_runs(struct compare_state *state, struct error *err)
{
    const uint64_t most = state->comparison->rounds;
    const struct progress progress = progress_start(state->comparison->shows_progress);
    int result = 0;
    for (uint64_t round = 1; round <= most; round++) {
        result = run_round(state, &progress, round, err);
        if (result == 0 && !verdict_is_due(round, most))
            continue;
        if (result == 0 || round > 1)
            compare_all_rows(state);
        if (result != 0 || state->verdict_counts[VERDICT_INCONCLUSIVE] == 0)
            break;
    }
    progress_clear(&progress);
    return result;
}

/* Fails if any row has this verdict, and names the worst such row. */
static void fail_on_verdict(const struct compare_state *state, enum verdict verdict,
                            struct error *err)
{
    const cJSON *worst = NULL;
    const cJSON *row = NULL;
    cJSON_ArrayForEach (row, state->report->results)
        if (json_is(row, "verdict", verdict_name(verdict)) &&
            (worst == NULL ||
             fabs(log1p(json_number(row, "change"))) > fabs(log1p(json_number(worst, "change")))))
            worst = row;
    if (worst == NULL)
        return;
    const size_t count = state->verdict_counts[verdict];
    error_add_miss(err, "%zu %s %s%s: %.200s", count, count == 1 ? "row" : "rows",
                   verdict == VERDICT_REGRESSED ? ""
                   : count == 1                 ? "is "
                                                : "are ",
                   verdict_name(verdict), json_text(worst, "id"));
    if (verdict == VERDICT_REGRESSED)
        error_append(err, " by %s", units_change(json_number(worst, "change")).text);
    if (count > 1)
        error_append(err, " and %zu more", count - 1);
}

static void conclude(struct compare_state *state, struct error *err)
{
    const size_t *verdict_counts = state->verdict_counts;
    const size_t decided = verdict_counts[VERDICT_REGRESSED] + verdict_counts[VERDICT_IMPROVED] +
                           verdict_counts[VERDICT_UNCHANGED];
    const char *remedy = state->comparison->runs
                             ? "raise --rounds or --threshold"
                             : "measure more repeats, use --run, or raise --threshold";
    if (decided == 0)
        report_warn(state->report,
                    "NOTHING WAS DECIDED: no row could be judged, so a regression is not ruled "
                    "out; %s",
                    verdict_counts[VERDICT_INCONCLUSIVE] > 0
                        ? remedy
                        : "the two sides have no row in common");
    else if (verdict_counts[VERDICT_INCONCLUSIVE] > 0)
        report_warn(state->report, "a regression is not ruled out in %zu of %zu rows; %s",
                    verdict_counts[VERDICT_INCONCLUSIVE],
                    decided + verdict_counts[VERDICT_INCONCLUSIVE], remedy);
    fail_on_verdict(state, VERDICT_REGRESSED, err);
    fail_on_verdict(state, VERDICT_MISSING, err);
    if (state->comparison->strict)
        fail_on_verdict(state, VERDICT_INCONCLUSIVE, err);
}

int compare_run(const struct comparison *comparison, struct report *report, struct error *err)
{
    struct compare_state state = {.comparison = comparison, .report = report};
    state.summary = json_set(report->root, "comparison", cJSON_CreateObject());
    for (enum compare_side side = BASE; side < COMPARE_SIDES; side++)
        json_set_text(state.summary, compare_side_names[side], comparison->sources[side]);
    json_set_real(state.summary, "threshold", comparison->threshold);
    json_set_flag(state.summary, "strict", comparison->strict);
    json_set(state.summary, "rounds",
             comparison->runs ? cJSON_CreateNumber(0) : cJSON_CreateNull());
    json_set_copy(state.summary, "verdicts", NULL);
    json_set(state.summary, "differences", cJSON_CreateArray());

    if ((comparison->runs ? compare_runs(&state, err) : compare_files(&state, err)) == 0)
        conclude(&state, err);
    for (enum compare_side side = BASE; side < COMPARE_SIDES; side++)
        archive_close(&state.sides[side]);
    return err->kind == ERROR_NONE ? 0 : -1;
}
