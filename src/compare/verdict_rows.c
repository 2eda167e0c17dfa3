#include "src/compare/verdict_rows.h"

#include <math.h>

#include "src/compare/conclusion.h"
#include "src/compare/differences.h"
#include "src/compare/overall.h"

static struct judgement compare_row(const struct row_match *match, struct criteria criteria)
{
    const struct series sides[COMPARE_SIDES] = {
        {match->values[BASE], match->counts[BASE], match->runs[BASE]},
        {match->values[NEW], match->counts[NEW], match->runs[NEW]}};
    struct judgement judgement = verdict_unknown();
    for (enum compare_side side = BASE; side < COMPARE_SIDES; side++)
        if (sides[side].count > 0)
            judgement.typical[side] = verdict_median(&sides[side]);
    if (sides[BASE].count > 0 && sides[NEW].count > 0) {
        criteria.machine = machine_effect_on(json_number(match->rows[BASE], "size_bytes"),
                                             match->metric, judgement.typical, match->machine);
        return verdict_judge(sides, match->metric == METRIC_BANDWIDTH, &criteria);
    }
    if (match->rows[BASE] == NULL)
        judgement.verdict = VERDICT_NEW;
    else if (match->rows[NEW] == NULL || sides[BASE].count > 0)
        judgement.verdict = VERDICT_MISSING;
    return judgement;
}

cJSON *verdict_rows_add(struct report *report, const struct judged_row *judged,
                        const struct judgement *judgement)
{
    cJSON *row = json_push_object(report->results);
    json_set_text(row, "id", judged->id);
    json_set_text(row, "verdict", verdict_name(judgement->verdict));
    json_set_text(row, "test", judged->test);
    json_set_text(row, "metric", figure_metric_name(judged->metric));
    json_set_real(row, "change", judgement->change);
    json_set_real(row, "change_low", judgement->low);
    json_set_real(row, "change_high", judgement->high);
    json_set_count(row, "outliers", judgement->outliers);
    json_set_real(row, "repeats_needed", judgement->repeats_needed);
    json_set_flag(row, "machine_changed", judgement->blames_machine);
    for (enum compare_side side = BASE; side < COMPARE_SIDES; side++) {
        const bool present = judged->routes[side] != NULL;
        cJSON *part = json_set(row, compare_side_names[side],
                               present ? cJSON_CreateObject() : cJSON_CreateNull());
        if (!present)
            continue;
        json_set_real(part, "value", judgement->typical[side]);
        json_set_count(part, "repeats", judged->repeats[side]);
        json_set_text(part, "route", judged->routes[side]);
    }
    return row;
}

static void add_match(struct report *report, const struct row_match *match,
                      const struct criteria *criteria, struct overall *overall)
{
    const cJSON *measured = match->rows[match->rows[BASE] == NULL ? NEW : BASE];
    const struct judgement judgement = compare_row(match, *criteria);
    struct judged_row judged = {
        .id = json_text(measured, "id"), .test = json_text(measured, "test"), match->metric};
    struct phrase routes[COMPARE_SIDES];
    for (enum compare_side side = BASE; side < COMPARE_SIDES; side++) {
        routes[side] = figure_route(match->rows[side]);
        judged.routes[side] = match->rows[side] == NULL ? NULL : routes[side].text;
        judged.repeats[side] = match->counts[side];
    }
    verdict_rows_add(report, &judged, &judgement);
    overall_add(overall, judged.test, judged.metric, &judgement);
}

void verdict_rows_set(struct report *report, const struct archive sides[static COMPARE_SIDES],
                      enum pairing pairing, double threshold, size_t looks)
{
    cJSON *summary = json_get(report->root, "comparison");
    struct criteria criteria = {threshold, .looks = looks, .paired = pairing != PAIRING_NONE};
    struct matched_rows matched = matched_rows_open(sides, pairing);
    struct overall overall = {0};
    for (size_t i = 0; i < matched.count; i++)
        criteria.rows += matched.entries[i].counts[BASE] > 1 && matched.entries[i].counts[NEW] > 1;
    report->results = json_set(report->root, "results", cJSON_CreateArray());
    for (size_t i = 0; i < matched.count; i++)
        add_match(report, &matched.entries[i], &criteria, &overall);
    if (summary != NULL) {
        conclusion_count(report);
        json_set(summary, "overall", overall_describe(&overall));
        json_set(summary, "differences", differences_find(sides, &matched));
    }
    matched_rows_close(&matched);
}
