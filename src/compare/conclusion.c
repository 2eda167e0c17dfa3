#include "src/compare/conclusion.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "lib/compiler.h"
#include "src/base/text.h"
#include "src/base/units.h"

/* The number of repeats that a row needs is only an estimate, so the advice asks for more. */
#define ROUNDS_MARGIN 1.5

#define FIELD(member) RECORD_PATH(result, member)

enum {
    MAX_WARNINGS_PASSED = 20,
    MAX_DIFFERENCES = 100,
    MAX_SETTINGS = 1000,
    COMMAND_SIZE = 360,
};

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
    if (judged->unit != NULL)
        RECORD_SET(row, unit, judged->unit);
    if (judged->disturbance != NULL)
        result_disturbance_copy(RECORD_ADD(row, disturbed), judged->disturbance);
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
    for (size_t i = 0; i < tally->test_count; i++)
        describe_test(RECORD_ADD(summary, overall), &tally->tests[i]);
}

void conclusion_warn_of_copies(struct report *report, const struct archive *archive)
{
    char *previous = NULL;
    for (size_t i = 0; archive->count > 1 && i < archive->count; i++) {
        const struct result_list *rows = &archive->each[i].data.results;
        cJSON *json = result_list_to_json(rows);
        char *text = cJSON_PrintUnformatted(json);
        cJSON_Delete(json);
        if (rows->count > 0 && text_is(previous, text))
            report_warn(report, "%s has copies of one report, which make the intervals too narrow",
                        archive->each[i].source);
        free(previous);
        previous = text;
    }
    free(previous);
}

/* Copies the words that have no digit. Figures and the ids of rows have one. */
static void drop_numbers(const char *text, char *words, size_t size)
{
    size_t used = 0;
    for (size_t length = 0; *text != '\0'; text += length + strspn(text + length, " ")) {
        length = strcspn(text, " ");
        if (strcspn(text, "0123456789") < length || used + length >= size)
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

/* Returns a text or a number of a row, or "" if the row lacks it. */
static struct phrase field_text(const struct result *row, const char *path)
{
    const struct record_value value = record_find(result_type(), row, path);
    if (value.member == NULL)
        return (struct phrase){""};
    return value.kind == RECORD_TEXT ? phrase_of("%s", *(char *const *)value.member)
                                     : phrase_of("%.0f", record_number(value));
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

static void compare_rows(struct place place, const struct result *base, const struct result *new)
{
    compare_texts(place, "transport", result_route(base).text, result_route(new).text);
    /* The id of a transfer includes neither its size nor its number of pairs. */
    if (base->size_bytes != new->size_bytes)
        compare_texts(place, "size_bytes", field_text(base, FIELD(size_bytes)).text,
                      field_text(new, FIELD(size_bytes)).text);
    if (base->pairs != new->pairs)
        compare_texts(place, "pairs", field_text(base, FIELD(pairs)).text,
                      field_text(new, FIELD(pairs)).text);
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

void conclusion_list_differences(struct report_difference_list *list,
                                 const struct archive sides[static COMPARE_SIDES],
                                 const struct matches *matches)
{
    const struct report_data *base = measurement_first_with_rows(&sides[BASE]);
    const struct report_data *new = measurement_first_with_rows(&sides[NEW]);
    FOR_EACH (match, matches)
        if (match_first_row(match, BASE) != NULL && match_first_row(match, NEW) != NULL)
            compare_rows((struct place){list, match->id}, match_first_row(match, BASE),
                         match_first_row(match, NEW));
    for (size_t i = 0; i < MIN(base->hosts.count, new->hosts.count); i++)
        compare_hosts((struct place){list, base->hosts.each[i].role}, &base->hosts.each[i],
                      &new->hosts.each[i]);
    if (base->has.plan && new->has.plan)
        compare_plans((struct place){list, "plan"}, &base->plan, &new->plan);
    compare_members((struct place){list, "environment"}, base->plan.environment,
                    new->plan.environment);
}

static void add_criteria(struct advice *advice, const struct comparison *comparison)
{
    const struct phrase threshold = phrase_of("%g%%", 100 * comparison->rules.threshold);
    text_append(advice->text, sizeof(*advice), "ucxtool compare --run%s%s",
                comparison->runs_whole ? " --whole" : "", comparison->strict ? " --strict" : "");
    if (strcmp(threshold.text, DEFAULT_THRESHOLD) != 0)
        text_append(advice->text, sizeof(*advice), " --threshold %s", threshold.text);
}

/* A command that is too long to show whole, or has a key in it, is not shown. */
static void add_command(struct advice *advice, const char *command, const char *placeholder)
{
    char quoted[COMMAND_SIZE + 40] = "";
    text_append_quoted(quoted, sizeof(quoted), command);
    const bool fits = strlen(quoted) + 1 < sizeof(quoted) && strchr(command, '\n') == NULL;
    text_append(advice->text, sizeof(*advice), " %s",
                fits && !secrets_are_in(command) ? quoted : placeholder);
}

struct advice conclusion_advise_rounds(const struct comparison *comparison,
                                       const struct matches *matches, size_t rounds, double seconds)
{
    struct advice advice;
    double needed = 2 * (double)rounds;
    FOR_EACH (match, matches)
        needed = fmax(needed, ROUNDS_MARGIN * match->judgement.repeats_needed);
    needed = fmin(fmax(needed, 8), MAX_ROUNDS);
    snprintf(advice.text, sizeof(advice), "raise --threshold, or allow about %.0f min with: ",
             ceil(seconds * needed / (double)rounds / 60));
    add_criteria(&advice, comparison);
    text_append(advice.text, sizeof(advice), " --rounds %.0f", needed);
    add_command(&advice, comparison->sources[BASE], "COMMAND_A");
    add_command(&advice, comparison->sources[NEW], "COMMAND_B");
    return advice;
}

/* The rows that are to be measured again: all of bench, or all of coll. */
struct row_choice {
    const struct result **each;
    size_t count;
};

static bool is_coll(const struct result *row)
{
    return text_is(row->test, "coll");
}

/* Lists the values that the rows have for a field. The window of a latency row is no choice. */
static void list_values(char list[static COMMAND_SIZE], const struct row_choice *choice,
                        const char *path)
{
    struct texts values = {0};
    for (size_t i = 0; i < choice->count && values.count < COMMAND_SIZE; i++)
        if (!text_is(path, FIELD(window)) || !text_is(choice->each[i]->test, "lat"))
            texts_add_unique(&values, field_text(choice->each[i], path).text);
    texts_join(&values, ",", list, COMMAND_SIZE);
    texts_close(&values);
}

static void add_option(char *command, const char *option, const char *value)
{
    text_append(command, COMMAND_SIZE, "%s%s ", option[0] == '\0' ? "" : " ", option);
    text_append_shell_word(command, COMMAND_SIZE, value);
}

/* An option is left out if its value is the usual one. */
static void add_row_options(char *command, const struct row_choice *choice)
{
    const struct result *first = choice->each[0];
    const struct {
        const char *name, *path, *usual;
    } options[] = {
        {"--ranks", FIELD(ranks), ""},      {"--op", FIELD(op), ""},
        {"--engine", FIELD(engine), "ucx"}, {"--dtype", FIELD(dtype), "float32"},
        {"-m", FIELD(mode), "tag"},         {"-t", FIELD(test), is_coll(first) ? "coll" : "lat,bw"},
        {"-P", FIELD(pairs), "1"},          {"--peer-mem", FIELD(peer_mem), or_empty(first->mem)},
        {"-s", FIELD(size_bytes), ""},      {"-w", FIELD(window), is_coll(first) ? "1" : "32"},
        {"--mem", FIELD(mem), "host"},
    };
    for (size_t i = 0; i < COUNT_OF(options); i++) {
        char list[COMMAND_SIZE];
        list_values(list, choice, options[i].path);
        if (list[0] != '\0' && strcmp(list, options[i].usual) != 0)
            add_option(command, options[i].name, list);
    }
}

/* A report has the settings that ucxtool chose too, so this takes only those that differ. */
static void add_settings(char *command, const struct report_data *own,
                         const struct report_data *other)
{
    const cJSON *setting = NULL;
    const cJSON *settings = measurement_settings(own);
    cJSON_ArrayForEach (setting, settings) {
        const char *value = json_as_text(setting);
        char assignment[COMMAND_SIZE];
        snprintf(assignment, sizeof(assignment), "%s=%s", setting->string, value);
        if (strcmp(setting->string, "UCX_TLS") == 0)
            add_option(command, "--tls", value);
        else if (!own->plan.tuned && !json_is(measurement_settings(other), setting->string, value))
            add_option(command, "--ucx", assignment);
    }
    text_append(command, COMMAND_SIZE, "%s%s", own->plan.tuned ? " --tuned" : "",
                text_is(own->plan.wait, "sleep") ? " --wait sleep" : "");
}

static void add_remeasurement(struct advice *advice, const struct row_choice *choice,
                              const struct report_data *own, const struct report_data *other)
{
    const char *server = own->hosts.count > 1 ? own->hosts.each[1].hostname : "";
    char command[COMMAND_SIZE];
    snprintf(command, sizeof(command), "ucxtool %s", is_coll(choice->each[0]) ? "coll" : "bench");
    if (!is_coll(choice->each[0]) && server[0] != '\0' && server[0] != '-' &&
        !text_is(own->hosts.each[0].hostname, server))
        add_option(command, "", server);
    add_row_options(command, choice);
    add_settings(command, own, other);
    if (strlen(command) + 1 < sizeof(command))
        add_command(advice, command, "COMMAND");
    else
        text_append(advice->text, sizeof(*advice), " COMMAND");
}

struct advice conclusion_advise_run(const struct comparison *comparison,
                                    const struct matches *matches,
                                    const struct archive sides[static COMPARE_SIDES])
{
    const struct report_data *base = measurement_first_with_rows(&sides[BASE]);
    const struct report_data *new = measurement_first_with_rows(&sides[NEW]);
    struct advice advice = {"to decide, run the base's build and the new one in turns: "};
    struct row_choice choice = {0};
    /* The rows of that report are the first matches. Only those of bench and coll take turns. */
    for (size_t i = 0; i < base->results.count; i++) {
        const struct result *row = &base->results.each[i];
        if (matches->each[i].judgement.verdict == VERDICT_INCONCLUSIVE &&
            !text_is(row->test, "transfer") && !row->has.from &&
            (choice.count == 0 || is_coll(row) == is_coll(choice.each[0])))
            *LIST_ADD(&choice) = row;
    }
    add_criteria(&advice, comparison);
    if (choice.count == 0) {
        text_append(advice.text, sizeof(advice), " BASE_COMMAND NEW_COMMAND");
    } else {
        add_remeasurement(&advice, &choice, base, new);
        add_remeasurement(&advice, &choice, new, base);
    }
    free(choice.each);
    return advice;
}

/* In a history, it says where the level changed most in the direction of the row's whole change. */
static struct phrase date_change(const struct result *row)
{
    const double sign = copysign(1, row->change);
    const struct result_change_point *largest = NULL;
    FOR_EACH (point, &row->change_points)
        if (sign * point->change > (largest == NULL ? 0 : sign * largest->change))
            largest = point;
    if (largest == NULL)
        return phrase_of("%s", row->drifts ? " in a slow drift" : "");
    return phrase_of(" since %s",
                     run_phrase(largest->index, largest->label, largest->started_at).text);
}

static double size_of_change(const struct result *row)
{
    return fabs(log1p(json_round(row->change)));
}

/* Fails if any row has this verdict, and names the one that has changed most. */
static void fail_on_verdict(const struct report *report, enum verdict verdict, struct error *err)
{
    const uint64_t count = count_rows(report, verdict);
    const char *verb = count == 1 ? "is " : "are ";
    const struct result *worst = NULL;
    FOR_EACH (row, &report->data.results)
        if (text_is(row->verdict, verdict_name(verdict)) &&
            (worst == NULL || size_of_change(row) > size_of_change(worst)))
            worst = row;
    if (worst == NULL)
        return;
    error_add_miss(err, "%s %s%s: %.200s", phrase_count(count, "row").text,
                   verdict == VERDICT_REGRESSED ? "" : verb, verdict_name(verdict), worst->id);
    if (verdict == VERDICT_REGRESSED)
        error_append(err, " by %s%s", units_change(json_round(worst->change)).text,
                     date_change(worst).text);
    if (count > 1)
        error_append(err, " and %" PRIu64 " more", count - 1);
}

int conclusion_draw(struct report *report, const struct comparison *comparison, const char *advice,
                    struct error *err)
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
    fail_on_verdict(report, VERDICT_REGRESSED, err);
    fail_on_verdict(report, VERDICT_MISSING, err);
    if (comparison->strict)
        fail_on_verdict(report, VERDICT_INCONCLUSIVE, err);
    return err->kind == ERROR_NONE ? 0 : -1;
}
