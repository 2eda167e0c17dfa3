#include "src/compare/conclusion.h"

#include <inttypes.h>
#include <math.h>

#include "src/base/secrets.h"
#include "src/report/figure.h"

cJSON *conclusion_begin(struct report *report, const struct comparison *comparison)
{
    cJSON *summary = json_set(report->root, "comparison", cJSON_CreateObject());
    for (enum compare_side side = BASE; side < COMPARE_SIDES; side++) {
        const char *source = comparison->sources[side];
        char *shown = source == NULL ? NULL : xstrdup(source);
        if (shown != NULL && comparison->runs)
            secrets_hide(shown, source);
        json_set_text(summary, compare_side_names[side], shown);
        free(shown);
    }
    json_set_real(summary, "threshold", comparison->threshold);
    json_set_flag(summary, "strict", comparison->strict);
    json_set_real(summary, "rounds", comparison->runs ? 0 : (double)NAN);
    json_set_flag(summary, "interleaved", false);
    json_set_text(summary, "whole_because", NULL);
    json_set_copy(summary, "verdicts", NULL);
    json_set(summary, "overall", cJSON_CreateArray());
    json_set(summary, "differences", cJSON_CreateArray());
    json_set_text(summary, "advice", NULL);
    return summary;
}

void conclusion_count(struct report *report)
{
    cJSON *counts =
        json_set(json_get(report->root, "comparison"), "verdicts", cJSON_CreateObject());
    for (enum verdict verdict = 0; verdict < VERDICT_COUNT; verdict++) {
        const cJSON *row = NULL;
        uint64_t count = 0;
        cJSON_ArrayForEach (row, report->results)
            count += json_is(row, "verdict", verdict_name(verdict));
        json_set_count(counts, verdict_name(verdict), count);
    }
}

uint64_t conclusion_count_of(const struct report *report, enum verdict verdict)
{
    return json_count(json_get(json_get(report->root, "comparison"), "verdicts"),
                      verdict_name(verdict));
}

/* Says where the level of a row of a history changed most in the direction of its verdict. */
static void add_date(const cJSON *row, struct error *err)
{
    const double sign = copysign(1, json_number(row, "change"));
    const cJSON *largest = NULL;
    const cJSON *point = NULL;
    cJSON_ArrayForEach (point, json_get(row, "change_points"))
        if (sign * json_number(point, "change") >
            (largest == NULL ? 0 : sign * json_number(largest, "change")))
            largest = point;
    if (largest != NULL)
        error_append(err, " since %s", figure_run(largest).text);
    else if (json_flag(row, "drifts"))
        error_append(err, " in a slow drift");
}

/* Fails if any row has this verdict, and names the worst such row. */
static void fail_on_verdict(const struct report *report, enum verdict verdict, struct error *err)
{
    const uint64_t count = conclusion_count_of(report, verdict);
    const char *verb = count == 1 ? "is " : "are ";
    const cJSON *worst = NULL;
    const cJSON *row = NULL;
    cJSON_ArrayForEach (row, report->results)
        if (json_is(row, "verdict", verdict_name(verdict)) &&
            (worst == NULL ||
             fabs(log1p(json_number(row, "change"))) > fabs(log1p(json_number(worst, "change")))))
            worst = row;
    if (worst == NULL)
        return;
    error_add_miss(err, "%" PRIu64 " %s %s%s: %.200s", count, count == 1 ? "row" : "rows",
                   verdict == VERDICT_REGRESSED ? "" : verb, verdict_name(verdict),
                   json_text(worst, "id"));
    if (verdict == VERDICT_REGRESSED) {
        error_append(err, " by %s", units_change(json_number(worst, "change")).text);
        add_date(worst, err);
    }
    if (count > 1)
        error_append(err, " and %" PRIu64 " more", count - 1);
}

void conclusion_draw(struct report *report, struct error *err)
{
    const cJSON *summary = json_get(report->root, "comparison");
    const uint64_t open = conclusion_count_of(report, VERDICT_INCONCLUSIVE);
    const uint64_t decided = conclusion_count_of(report, VERDICT_REGRESSED) +
                             conclusion_count_of(report, VERDICT_IMPROVED) +
                             conclusion_count_of(report, VERDICT_UNCHANGED);
    if (decided == 0)
        report_warn(report,
                    "NOTHING WAS DECIDED: no row could be judged, so a regression is not ruled "
                    "out; %s",
                    open > 0 ? json_text(summary, "advice")
                             : "the two sides have no row in common");
    else if (open > 0)
        report_warn(report, "a regression is not ruled out in %" PRIu64 " of %" PRIu64 " rows; %s",
                    open, decided + open, json_text(summary, "advice"));
    fail_on_verdict(report, VERDICT_REGRESSED, err);
    fail_on_verdict(report, VERDICT_MISSING, err);
    if (json_flag(summary, "strict"))
        fail_on_verdict(report, VERDICT_INCONCLUSIVE, err);
}
