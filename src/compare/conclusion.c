#include "src/compare/conclusion.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "src/base/text.h"
#include "src/base/units.h"
#include "src/report/checklist.h"
#include "src/report/words.h"

enum {
    MAX_WARNINGS_PASSED = 20,
    MAX_DIFFERENCES = 100,
    MAX_SETTINGS = 1000,
};

/* A row with no interval is left out, and so is one that is ignored. */
static void add_to_test(struct tally *tally, const struct judged_row *judged)
{
    size_t index = 0;
    while (index < tally->test_count && (strcmp(tally->tests[index].name, judged->test) != 0 ||
                                         tally->tests[index].metric != judged->metric))
        index++;
    if (index == TALLY_MAX_TESTS || !isfinite(judged->judgement.margin) ||
        judged->judgement.verdict == VERDICT_IGNORED)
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
    if (judged->unit != NULL)
        RECORD_SET(row, unit, judged->unit);
    if (judged->disturbance != NULL)
        result_disturbance_copy(RECORD_ADD(row, disturbed), judged->disturbance);
    RECORD_SET(row, change, judgement->change);
    RECORD_SET(row, change_low, judgement->low);
    RECORD_SET(row, change_high, judgement->high);
    RECORD_SET(row, outliers, judgement->outliers);
    RECORD_SET(row, machine_changed, judgement->blames_machine);
    if (judgement->verdict == VERDICT_INCONCLUSIVE)
        RECORD_SET(row, may_hide_loss, !judgement->rules_out_loss);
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
    add_to_test(tally, judged);
    return row;
}

void conclusion_add_matches(struct report *report, struct tally *tally,
                            const struct matches *matches)
{
    static const char *const basis_names[] = {
        [BASIS_PARTS] = "parts", [BASIS_TAIL] = "tail", [BASIS_TOTAL] = "total"};
    FOR_EACH (match, matches) {
        struct judged_row judged = {
            match->id,        match->test,         match->judged_metric,
            match->judgement, .unit = match->unit, .disturbance = match->disturbance};
        struct phrase routes[COMPARE_SIDES];
        for (enum compare_side side = BASE; side < COMPARE_SIDES; side++) {
            const struct result *row = match_first_row(match, side);
            if (row == NULL)
                continue;
            routes[side] = result_route(row);
            judged.routes[side] = routes[side].text;
            judged.repeats[side] = match->sides[side].values.count;
        }
        struct result *row = conclusion_add_row(report, tally, &judged);
        if (match->basis != BASIS_REPEATS)
            RECORD_SET(row, basis, basis_names[match->basis]);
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
    RECORD_SET(summary, threshold, comparison->rules.threshold);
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

static uint64_t count_rows(const struct report *report, enum verdict verdict)
{
    uint64_t count = 0;
    FOR_EACH (row, &report->data.results)
        count += text_is(row->verdict, verdict_name(verdict));
    return count;
}

void conclusion_sum_up(struct report *report, const struct tally *tally)
{
    struct report_comparison *summary = &report->data.comparison;
    *RECORD_PUT(summary, verdicts) = (struct report_verdicts){
        .regressed = count_rows(report, VERDICT_REGRESSED),
        .missing = count_rows(report, VERDICT_MISSING),
        .inconclusive = count_rows(report, VERDICT_INCONCLUSIVE),
        .improved = count_rows(report, VERDICT_IMPROVED),
        .unchanged = count_rows(report, VERDICT_UNCHANGED),
        .new = count_rows(report, VERDICT_NEW),
    };
    if (count_rows(report, VERDICT_IGNORED) > 0)
        RECORD_SET(&summary->verdicts, ignored, count_rows(report, VERDICT_IGNORED));
    for (size_t i = 0; i < tally->test_count; i++)
        describe_test(RECORD_ADD(summary, overall), &tally->tests[i]);
}

void conclusion_warn_of_copies(struct report *report, const struct archive *archive)
{
    char *previous = NULL;
    /* Another benchmark may well give the same number each time, as when it counts something. */
    for (size_t i = 0; archive->count > 1 && i < archive->count; i++) {
        const struct result_list *rows = &archive->each[i].data.results;
        cJSON *json = result_list_to_json(rows);
        char *text = cJSON_PrintUnformatted(json);
        cJSON_Delete(json);
        if (rows->count > 0 && rows->each[0].unit == NULL && text_is(previous, text))
            report_warn(report, "%s has copies of one report, which make the intervals too narrow",
                        archive->each[i].source);
        free(previous);
        previous = text;
    }
    free(previous);
}

/* Leaves out figures and the names of rows: each word with a digit, and the unit after it. */
static void drop_numbers(const char *text, char *words, size_t size)
{
    size_t used = 0;
    bool has_digit = false;
    for (size_t length = 0; *text != '\0'; text += length + strspn(text + length, " ")) {
        length = strcspn(text, " ");
        const bool is_unit = has_digit;
        has_digit = strcspn(text, "0123456789") < length;
        if (has_digit || is_unit || used + length >= size)
            continue;
        memcpy(words + used, text, length);
        used += length;
    }
    words[used] = '\0';
}

void conclusion_pass_warnings(struct report *report, const struct archive *archive,
                              const char *name)
{
    struct texts seen = {0};
    for (size_t i = 0; i < archive->count; i++) {
        FOR_EACH (warning, &archive->each[i].data.warnings) {
            char words[1024];
            drop_numbers(*warning, words, sizeof(words));
            if ((i > 0 && texts_have(&seen, words)) || seen.count == MAX_WARNINGS_PASSED)
                continue;
            texts_add(&seen, words);
            report_warn(report, "%s warns: %s", name, *warning);
        }
    }
    texts_close(&seen);
}

/* Where differences are noted, and the row, host or part of the report that they are in. */
struct place {
    struct report_difference_list *list;
    const char *where;
};

/* A difference that several rows or hosts share is listed once, and `count` says how many. */
static void compare_texts(struct place place, const char *what, const char *base, const char *new)
{
    if (strcmp(base, new) == 0)
        return;
    FOR_EACH_MUTABLE (known, place.list) {
        if (text_is(known->what, what) && text_is(or_empty(known->base), base) &&
            text_is(or_empty(known->new), new)) {
            known->count++;
            return;
        }
    }
    if (place.list->count == MAX_DIFFERENCES)
        return;
    struct report_difference *difference = LIST_ADD(place.list);
    RECORD_SET(difference, what, what);
    RECORD_SET(difference, where, place.where);
    RECORD_SET(difference, base, base[0] == '\0' ? NULL : base);
    RECORD_SET(difference, new, new[0] == '\0' ? NULL : new);
    difference->count = 1;
}

static struct phrase member_text(const cJSON *object, const char *key)
{
    const cJSON *item = json_get(object, key);
    if (cJSON_IsNumber(item))
        return phrase_of("%.15g", item->valuedouble);
    if (cJSON_IsBool(item))
        return phrase_of("%s", cJSON_IsTrue(item) ? "true" : "false");
    return phrase_of("%s", json_as_text(item));
}

static void compare_members(struct place place, const cJSON *base, const cJSON *new)
{
    const cJSON *const objects[COMPARE_SIDES] = {base, new};
    for (enum compare_side side = BASE; side < COMPARE_SIDES; side++) {
        const cJSON *member = cJSON_IsObject(objects[side]) ? objects[side]->child : NULL;
        for (size_t i = 0; member != NULL && i < MAX_SETTINGS; member = member->next, i++) {
            const char *key = member->string;
            if (side == BASE || json_get(base, key) == NULL)
                compare_texts(place, key, member_text(base, key).text, member_text(new, key).text);
        }
    }
}

static void compare_counts(struct place place, const char *what, uint64_t base, uint64_t new)
{
    compare_texts(place, what, phrase_of("%" PRIu64, base).text, phrase_of("%" PRIu64, new).text);
}

static void compare_rows(struct place place, const struct result *base, const struct result *new)
{
    compare_texts(place, "transport", result_route(base).text, result_route(new).text);
    /* The id of a transfer includes neither its size nor its number of pairs. */
    compare_counts(place, "size_bytes", base->size_bytes, new->size_bytes);
    compare_counts(place, "pairs", base->pairs, new->pairs);
}

static void compare_hosts(struct place place, const struct report_host *base,
                          const struct report_host *new)
{
    struct phrase files[COMPARE_SIDES];
    compare_texts(place, "UCX version", base->ucx, new->ucx);
    compare_texts(place, "ucxtool version", base->ucxtool, new->ucxtool);
    compare_texts(place, "host name", base->hostname, new->hostname);
    compare_texts(place, "CPU", base->cpu, new->cpu);
    compare_texts(place, "CPU affinity", base->affinity, new->affinity);
    compare_texts(place, "kernel", base->kernel, new->kernel);
    compare_texts(place, "GPU", base->gpu.name, new->gpu.name);
    compare_texts(place, "GPU driver", base->gpu.driver, new->gpu.driver);
    compare_texts(place, "UCX configuration files",
                  texts_join(&base->ucx_config_files, ", ", files[BASE].text, sizeof(*files)),
                  texts_join(&new->ucx_config_files, ", ", files[NEW].text, sizeof(*files)));
    compare_members(place, base->ucx_config, new->ucx_config);
}

/* The plans are compared key by key, so that a new member of a plan needs no code here. */
static void compare_plans(struct place place, const struct report_plan *base,
                          const struct report_plan *new)
{
    cJSON *const plans[COMPARE_SIDES] = {report_plan_to_json(base), report_plan_to_json(new)};
    compare_members(place, plans[BASE], plans[NEW]);
    cJSON_Delete(plans[BASE]);
    cJSON_Delete(plans[NEW]);
}

void conclusion_compare_setups(struct report_difference_list *list, const struct report_data *base,
                               const struct report_data *new)
{
    for (size_t i = 0; i < MIN(base->hosts.count, new->hosts.count); i++) {
        const struct report_host *host = &base->hosts.each[i];
        compare_hosts((struct place){list, host->has.rank ? host->hostname : host->role}, host,
                      &new->hosts.each[i]);
    }
    if (base->has.plan && new->has.plan)
        compare_plans((struct place){list, "plan"}, &base->plan, &new->plan);
    compare_members((struct place){list, "environment"}, base->plan.environment,
                    new->plan.environment);
}

void conclusion_list_differences(struct report_difference_list *list,
                                 const struct archive sides[static COMPARE_SIDES],
                                 const struct matches *matches)
{
    FOR_EACH (match, matches)
        if (match_first_row(match, BASE) != NULL && match_first_row(match, NEW) != NULL)
            compare_rows((struct place){list, match->id}, match_first_row(match, BASE),
                         match_first_row(match, NEW));
    conclusion_compare_setups(list, measurement_first_with_rows(&sides[BASE]),
                              measurement_first_with_rows(&sides[NEW]));
}

struct phrase conclusion_date_change(const struct result *row)
{
    uint64_t base_run = 0;
    if (row->last_run_stands_out && !text_is(row->verdict, verdict_name(VERDICT_REGRESSED)))
        return phrase_of(" in the last run");
    FOR_EACH (level, &row->levels)
        if (json_round(level->from) == json_round(row->base.value))
            base_run = level->first;
    const double sign = copysign(1, row->change);
    const struct result_change_point *largest = NULL;
    FOR_EACH (point, &row->change_points)
        if (point->index > base_run &&
            sign * point->change > (largest == NULL ? 0 : sign * largest->change))
            largest = point;
    if (largest == NULL)
        return phrase_of("%s", row->drifts ? " in a slow drift" : "");
    return phrase_of(" since %s",
                     run_phrase(largest->index, largest->label, largest->started_at).text);
}

/* How a row stands on the checklist. The report lists its rows in this order. */
enum standing {
    STANDING_REGRESSED,
    STANDING_MISSING,
    STANDING_UNDECIDED, /* and that does not pass */
    STANDING_UNPROVED,  /* it does not look worse, but may hide a loss */
    STANDING_NO_FIGURE,
    STANDING_DISTURBED,
    STANDING_PASSED,
};

static bool has_verdict(const struct result *row, enum verdict verdict)
{
    return text_is(row->verdict, verdict_name(verdict));
}

static enum standing standing_of(const struct result *row, const struct comparison *comparison)
{
    if (has_verdict(row, VERDICT_REGRESSED))
        return STANDING_REGRESSED;
    if (has_verdict(row, VERDICT_MISSING))
        return STANDING_MISSING;
    if (!has_verdict(row, VERDICT_INCONCLUSIVE))
        return STANDING_PASSED;
    if (row->disturbed.count > 0)
        return STANDING_DISTURBED;
    if (comparison->strict)
        return STANDING_UNDECIDED;
    if (isnan(row->change))
        return STANDING_NO_FIGURE;
    if (comparison->allows_inconclusive)
        return STANDING_PASSED;
    if (verdict_looks_worse(json_round(row->change), result_metric(row), row->threshold))
        return STANDING_UNDECIDED;
    return row->may_hide_loss ? STANDING_UNPROVED : STANDING_PASSED;
}

struct ranked_row {
    enum standing standing;
    double cost; /* how much worse it is; 0 if that does not matter for its place */
    size_t index;
};

static int by_rank(const void *left, const void *right)
{
    const struct ranked_row *a = left;
    const struct ranked_row *b = right;
    if (a->standing != b->standing)
        return a->standing < b->standing ? -1 : 1;
    return a->cost != b->cost ? stats_order(b->cost, a->cost)
                              : stats_order((double)a->index, (double)b->index);
}

/* The worst rows come first, and those that pass keep their order. */
static void sort_rows(struct result_list *rows, const struct comparison *comparison)
{
    struct ranked_row *ranks = xcalloc(rows->count, sizeof(*ranks));
    for (size_t i = 0; i < rows->count; i++) {
        const struct result *row = &rows->each[i];
        ranks[i] = (struct ranked_row){standing_of(row, comparison), .index = i};
        if (ranks[i].standing != STANDING_PASSED && !isnan(row->change))
            ranks[i].cost = verdict_cost_sign(result_metric(row)) * log1p(json_round(row->change));
    }
    qsort(ranks, rows->count, sizeof(*ranks), by_rank);
    /* The rows are large, so they move in place, along the cycles of the new order. */
    for (size_t start = 0; start < rows->count; start++) {
        const struct result first = rows->each[start];
        for (size_t to = start; ranks[to].index != to;) {
            const size_t from = ranks[to].index;
            rows->each[to] = from == start ? first : rows->each[from];
            ranks[to].index = to;
            to = from;
        }
    }
    free(ranks);
}

static struct phrase describe_change(const struct result *row)
{
    const char *figure = result_metric(row) == METRIC_P99    ? " in its p99"
                         : result_metric(row) == METRIC_MEAN ? " in its mean"
                         : text_is(row->basis, "total")      ? " in total bytes over total time"
                                                             : "";
    return phrase_of(" by %s%s%s", units_change(json_round(row->change)).text, figure,
                     conclusion_date_change(row).text);
}

/* Rows that stand alike share one reason, which names the worst of them. */
static struct phrase reason_for(const struct result *worst, size_t count, enum standing standing,
                                bool is_strict)
{
    const bool is_one = count == 1;
    struct phrase reason = phrase_count(count, "row");
    if (standing == STANDING_REGRESSED)
        phrase_add(&reason, " regressed");
    else if (standing == STANDING_DISTURBED)
        phrase_add(&reason, " %s disturbed", is_one ? "was" : "were");
    else if (standing == STANDING_UNPROVED)
        phrase_add(&reason, " may hide a loss of twice the threshold");
    else if (standing == STANDING_NO_FIGURE)
        phrase_add(&reason, " %s no figure", is_one ? "has" : "have");
    else if (standing == STANDING_MISSING || is_strict)
        phrase_add(&reason, " %s %s", is_one ? "is" : "are", worst->verdict);
    else
        phrase_add(&reason, " %s not decided",
                   is_one ? "looks worse, but is" : "look worse, but are");
    phrase_add(&reason, ": %.200s", worst->has.unit ? worst->id : row_name(worst->id).text);
    if (standing == STANDING_REGRESSED || (standing == STANDING_UNDECIDED && !is_strict))
        phrase_add(&reason, "%s", describe_change(worst).text);
    if (standing == STANDING_DISTURBED)
        phrase_add(&reason, " (%.200s)", worst->disturbed.each[0].message);
    if (!is_one)
        phrase_add(&reason, " and %zu more", count - 1);
    return reason;
}

/* Puts rows that stand alike on the checklist. One that is new or ignored was not asked about. */
static void check_rows(struct report *report, const struct result *rows, size_t count,
                       const struct comparison *comparison)
{
    const enum standing standing = standing_of(rows, comparison);
    const struct phrase shared = reason_for(rows, count, standing, comparison->strict);
    for (const struct result *row = rows; row < rows + count; row++) {
        if (has_verdict(row, VERDICT_NEW) || has_verdict(row, VERDICT_IGNORED))
            continue;
        const size_t item = checklist_add(report, "row", row->id);
        const char *reason = row->has.explanation ? row->explanation : shared.text;
        if (standing == STANDING_PASSED)
            checklist_pass(report, item);
        else if (standing < STANDING_UNDECIDED ||
                 (standing == STANDING_UNDECIDED && comparison->strict))
            checklist_fail(report, item, "%s", reason);
        else
            checklist_doubt(report, item, "%s", reason);
    }
}

static void warn_of_open_rows(struct report *report, const char *advice)
{
    const struct report_verdicts *verdicts = &report->data.comparison.verdicts;
    const uint64_t open = verdicts->inconclusive;
    const uint64_t decided = verdicts->regressed + verdicts->improved + verdicts->unchanged;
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
}

int conclusion_draw(struct report *report, const struct comparison *comparison, const char *advice,
                    struct error *err)
{
    struct result_list *rows = &report->data.results;
    if (rules_check(&comparison->rules, report, err) != 0)
        return -1;
    if (count_rows(report, VERDICT_IGNORED) + count_rows(report, VERDICT_NEW) == rows->count)
        return fail(err, ERROR_USAGE, "--only and --ignore leave no row to compare");
    FOR_EACH_MUTABLE (row, rows)
        RECORD_SET(row, threshold, rules_threshold(&comparison->rules, row->id));
    sort_rows(rows, comparison);
    for (size_t first = 0, end = 0; first < rows->count; first = end) {
        while (end < rows->count && standing_of(&rows->each[end], comparison) ==
                                        standing_of(&rows->each[first], comparison))
            end++;
        check_rows(report, &rows->each[first], end - first, comparison);
    }
    warn_of_open_rows(report, advice);
    checklist_conclude(report, err);
    return err->kind == ERROR_NONE ? 0 : -1;
}
