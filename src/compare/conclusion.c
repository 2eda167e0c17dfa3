#include "src/compare/conclusion.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "src/base/text.h"
#include "src/base/units.h"

static void count_verdict(struct tally *tally, const struct judged_row *judged)
{
    struct verdict_tally *same = &tally->verdicts[judged->judgement.verdict];
    const double change = json_round(judged->judgement.change);
    if (same->count == 0 || fabs(log1p(change)) > fabs(log1p(same->change)))
        *same = (struct verdict_tally){same->count, judged->id, change, judged->when};
    same->count++;
}

/* A row with no interval is left out. */
static void add_to_test(struct tally *tally, const struct judged_row *judged)
{
    size_t index = 0;
    while (index < tally->test_count && strcmp(tally->tests[index].name, judged->test) != 0)
        index++;
    if (index == TALLY_MAX_TESTS || !isfinite(judged->judgement.margin))
        return;
    struct test_tally *test = &tally->tests[index];
    if (index == tally->test_count) {
        *test = (struct test_tally){.name = judged->test, .metric = judged->metric};
        tally->test_count++;
    }
    test->rows++;
    test->log_change += log1p(judged->judgement.change);
    test->margin += judged->judgement.margin;
}

static void describe_side(struct result_side *part, const struct judged_row *judged,
                          enum compare_side side)
{
    RECORD_SET(part, value, judged->judgement.typical[side]);
    RECORD_SET(part, repeats, judged->repeats[side]);
    RECORD_SET(part, route, judged->routes[side]);
}

struct result *conclusion_add_row(struct report *report, struct tally *tally,
                                  const struct judged_row *judged)
{
    const struct judgement *judgement = &judged->judgement;
    struct result *row = RECORD_ADD(&report->data, results);
    RECORD_SET(row, id, judged->id);
    RECORD_SET(row, verdict, verdict_name(judgement->verdict));
    RECORD_SET(row, test, judged->test);
    RECORD_SET(row, metric, figure_metric_name(judged->metric));
    RECORD_SET(row, change, judgement->change);
    RECORD_SET(row, change_low, judgement->low);
    RECORD_SET(row, change_high, judgement->high);
    RECORD_SET(row, outliers, judgement->outliers);
    RECORD_SET(row, machine_changed, judgement->blames_machine);
    if (isnan(judgement->repeats_needed))
        RECORD_SET_NULL(row, repeats_needed);
    else
        RECORD_SET(row, repeats_needed, (uint64_t)judgement->repeats_needed);
    if (judged->routes[BASE] == NULL)
        RECORD_SET_NULL(row, base);
    else
        describe_side(RECORD_PUT(row, base), judged, BASE);
    if (judged->routes[NEW] == NULL)
        RECORD_SET_NULL(row, new);
    else
        describe_side(RECORD_PUT(row, new), judged, NEW);
    count_verdict(tally, judged);
    add_to_test(tally, judged);
    return row;
}

void conclusion_add_matches(struct report *report, struct tally *tally,
                            const struct matches *matches)
{
    FOR_EACH (match, matches) {
        struct judged_row judged = {match->id, match->test, match->metric,
                                    .judgement = match->judgement};
        struct phrase routes[COMPARE_SIDES];
        for (enum compare_side side = BASE; side < COMPARE_SIDES; side++) {
            const struct result *row = match_first_row(match, side);
            if (row == NULL)
                continue;
            routes[side] = result_route(row);
            judged.routes[side] = routes[side].text;
            judged.repeats[side] = match->sides[side].values.count;
        }
        conclusion_add_row(report, tally, &judged);
    }
}

struct report_comparison *conclusion_begin(struct report *report,
                                           const struct comparison *comparison)
{
    struct report_comparison *summary = RECORD_PUT(&report->data, comparison);
    char *shown[COMPARE_SIDES];
    for (enum compare_side side = BASE; side < COMPARE_SIDES; side++) {
        shown[side] = xstrdup(comparison->sources[side]);
        if (comparison->runs)
            secrets_hide(shown[side], comparison->sources[side]);
    }
    RECORD_SET(summary, base, shown[BASE]);
    RECORD_SET(summary, new, shown[NEW]);
    free(shown[BASE]);
    free(shown[NEW]);
    RECORD_SET(summary, threshold, comparison->threshold);
    RECORD_SET(summary, strict, comparison->strict);
    RECORD_SET(summary, interleaved, false);
    RECORD_SET_NULL(summary, whole_because);
    RECORD_SET_NULL(summary, advice);
    *RECORD_PUT(summary, overall) = (struct report_overall_list){0};
    return summary;
}

/*
 * The change of a test is the geometric mean over its rows. The rows of a run share their noise, so
 * the interval is the mean of theirs. That holds however closely they move together.
 */
static void describe_test(struct report_overall *overall, const struct test_tally *test)
{
    const double rows = (double)test->rows;
    RECORD_SET(overall, test, test->name);
    RECORD_SET(overall, metric, figure_metric_name(test->metric));
    RECORD_SET(overall, rows, test->rows);
    RECORD_SET(overall, change, expm1(test->log_change / rows));
    RECORD_SET(overall, change_low, expm1((test->log_change - test->margin) / rows));
    RECORD_SET(overall, change_high, expm1((test->log_change + test->margin) / rows));
}

void conclusion_sum_up(struct report_comparison *summary, const struct tally *tally)
{
    *RECORD_PUT(summary, verdicts) = (struct report_verdicts){
        .regressed = tally->verdicts[VERDICT_REGRESSED].count,
        .missing = tally->verdicts[VERDICT_MISSING].count,
        .inconclusive = tally->verdicts[VERDICT_INCONCLUSIVE].count,
        .improved = tally->verdicts[VERDICT_IMPROVED].count,
        .unchanged = tally->verdicts[VERDICT_UNCHANGED].count,
        .new = tally->verdicts[VERDICT_NEW].count,
    };
    for (size_t i = 0; i < tally->test_count; i++)
        describe_test(RECORD_ADD(summary, overall), &tally->tests[i]);
}

/* Fails if any row has this verdict, and names the worst such row. */
static void fail_on_verdict(const struct tally *tally, enum verdict verdict, struct error *err)
{
    const struct verdict_tally *rows = &tally->verdicts[verdict];
    const char *verb = rows->count == 1 ? "is " : "are ";
    if (rows->count == 0)
        return;
    error_add_miss(err, "%" PRIu64 " %s %s%s: %.200s", rows->count,
                   rows->count == 1 ? "row" : "rows", verdict == VERDICT_REGRESSED ? "" : verb,
                   verdict_name(verdict), rows->id);
    if (verdict == VERDICT_REGRESSED)
        error_append(err, " by %s%s", units_change(rows->change).text, rows->when.text);
    if (rows->count > 1)
        error_append(err, " and %" PRIu64 " more", rows->count - 1);
}

int conclusion_draw(struct report *report, const struct comparison *comparison,
                    const struct tally *tally, const char *advice, struct error *err)
{
    const uint64_t open = tally->verdicts[VERDICT_INCONCLUSIVE].count;
    const uint64_t decided = tally->verdicts[VERDICT_REGRESSED].count +
                             tally->verdicts[VERDICT_IMPROVED].count +
                             tally->verdicts[VERDICT_UNCHANGED].count;
    if (open > 0)
        RECORD_SET(&report->data.comparison, advice, advice);
    if (decided == 0)
        report_warn(report,
                    "NOTHING WAS DECIDED: no row could be judged, so a regression is not ruled "
                    "out; %s",
                    open > 0 ? advice : "the two sides have no row in common");
    else if (open > 0)
        report_warn(report, "a regression is not ruled out in %" PRIu64 " of %" PRIu64 " rows; %s",
                    open, decided + open, advice);
    fail_on_verdict(tally, VERDICT_REGRESSED, err);
    fail_on_verdict(tally, VERDICT_MISSING, err);
    if (comparison->strict)
        fail_on_verdict(tally, VERDICT_INCONCLUSIVE, err);
    return err->kind == ERROR_NONE ? 0 : -1;
}
