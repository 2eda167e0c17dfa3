#include "src/compare/rules.h"

#include <fnmatch.h>
#include <string.h>
#include <strings.h>

#include "src/base/text.h"
#include "src/report/benchmarks.h"
#include "src/report/words.h"

static const char *const option_names[] = {
    [RULE_ONLY] = "--only",
    [RULE_IGNORE] = "--ignore",
    [RULE_THRESHOLD] = "--threshold",
    [RULE_BETTER] = "--better",
};

static const char *const latency_names[METRIC_COUNT] = {
    [METRIC_LATENCY] = "p50",
    [METRIC_MEAN] = "mean",
    [METRIC_P99] = "p99",
};

/* Parses VALUE[@GLOB]. */
static int parse_value(struct row_rule *rule, const char *text, struct error *err)
{
    const char *at = strchrnul(text, '@');
    const struct phrase value = phrase_of("%.*s", (int)(at - text), text);
    rule->glob = *at == '\0' ? NULL : at + 1;
    if (rule->kind == RULE_THRESHOLD)
        return units_parse_percent(value.text, &rule->threshold, err);
    rule->is_lower_better = strcasecmp(value.text, "lower") == 0;
    if (!rule->is_lower_better && strcasecmp(value.text, "higher") != 0)
        return fail(err, ERROR_USAGE, "'%s' is neither higher nor lower", value.text);
    return 0;
}

int rules_add(struct rules *rules, enum rule_kind kind, const char *text, struct error *err)
{
    struct row_rule rule = {kind, .glob = text};
    if ((kind == RULE_THRESHOLD || kind == RULE_BETTER) && parse_value(&rule, text, err) != 0)
        return -1;
    if (rule.glob != NULL && rule.glob[0] == '\0')
        return fail(err, ERROR_USAGE, "the pattern is empty; give one such as 'tag/lat/*'");
    if (kind == RULE_THRESHOLD && rule.glob == NULL)
        rules->threshold = rule.threshold;
    else
        *LIST_ADD(rules) = rule;
    return 0;
}

int rules_set_metric(struct rules *rules, const char *text, struct error *err)
{
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
        if (latency_names[metric] != NULL && strcasecmp(text, latency_names[metric]) == 0) {
            rules->latency = metric;
            rules->has_metric = true;
            return 0;
        }
    }
    return fail(err, ERROR_USAGE,
                "'%s' is not p50, mean or p99; to write a file for Prometheus, give --metrics",
                text);
}

/*
 * An id matches itself, even if it has brackets, as the names of many benchmarks do. The name by
 * which a table shows the row counts too.
 */
static bool matches(const struct row_rule *rule, const char *id)
{
    if (rule->glob == NULL || id == NULL)
        return rule->glob == id;
    return strcmp(rule->glob, id) == 0 || fnmatch(rule->glob, id, 0) == 0 ||
           fnmatch(rule->glob, row_name(id).text, 0) == 0;
}

/* An id of NULL finds a rule without a pattern. Returns NULL if there is no such rule. */
static const struct row_rule *find_rule(const struct rules *rules, enum rule_kind kind,
                                        const char *id)
{
    const struct row_rule *last = NULL;
    FOR_EACH (rule, rules)
        if (rule->kind == kind && matches(rule, id))
            last = rule;
    return last;
}

double rules_threshold(const struct rules *rules, const char *id)
{
    const struct row_rule *rule = find_rule(rules, RULE_THRESHOLD, id);
    return rule == NULL ? rules->threshold : rule->threshold;
}

bool rules_ignore(const struct rules *rules, const char *id)
{
    bool has_only = false;
    FOR_EACH (rule, rules)
        has_only |= rule->kind == RULE_ONLY;
    return find_rule(rules, RULE_IGNORE, id) != NULL ||
           (has_only && find_rule(rules, RULE_ONLY, id) == NULL);
}

/* A plain --better is for the units that do not say it. If all of them do, it overrides them. */
static int choose_directions(const struct rules *rules, struct saved_report *saved,
                             struct error *err)
{
    const struct row_rule *plain = find_rule(rules, RULE_BETTER, NULL);
    bool all_units_tell = true;
    FOR_EACH (row, &saved->data.results)
        all_units_tell &= row->has.metric;
    FOR_EACH_MUTABLE (row, &saved->data.results) {
        const struct row_rule *rule = find_rule(rules, RULE_BETTER, row->id);
        if (rule == NULL && (all_units_tell || !row->has.metric))
            rule = plain;
        if (rule == NULL && !row->has.metric && !rules_ignore(rules, row->id))
            return fail(err, ERROR_USAGE,
                        "%s: the unit '%.40s' of %.200s does not say which way is better; give "
                        "--better higher or --better lower",
                        saved->source, row->unit, row->id);
        if (rule != NULL || !row->has.metric)
            RECORD_SET(row, metric,
                       figure_metric_name(rule == NULL || rule->is_lower_better ? METRIC_COST
                                                                                : METRIC_SCORE));
    }
    return 0;
}

static int choose_metrics(const void *context, struct saved_report *saved, struct error *err)
{
    const struct rules *rules = context;
    if (benchmarks_are(&saved->data))
        return choose_directions(rules, saved, err);
    FOR_EACH_MUTABLE (row, &saved->data.results)
        if (rules->latency != METRIC_LATENCY && result_metric(row) == METRIC_LATENCY)
            RECORD_SET(row, metric, figure_metric_name(rules->latency));
    return 0;
}

struct archive rules_archive(const struct rules *rules)
{
    return (struct archive){.choose_metrics = choose_metrics, .rules = rules};
}

static bool matches_any(const struct row_rule *rule, const struct result_list *rows)
{
    FOR_EACH (row, rows)
        if (matches(rule, row->id))
            return true;
    return false;
}

int rules_check(const struct rules *rules, struct report *report, struct error *err)
{
    const struct result_list *rows = &report->data.results;
    FOR_EACH (rule, rules) {
        if (rule->glob == NULL || rows->count == 0 || matches_any(rule, rows))
            continue;
        const struct phrase problem = phrase_of(
            "%s: '%.200s' matches no row; a pattern must match a whole id, such as %.200s",
            option_names[rule->kind], rule->glob, rows->each[0].id);
        if (rule->kind != RULE_IGNORE)
            return fail(err, ERROR_USAGE, "%s", problem.text);
        report_warn(report, "%s", problem.text);
    }
    return 0;
}

void rules_describe(const struct rules *rules, char *text, size_t size)
{
    const struct phrase threshold = phrase_of("%g%%", 100 * rules->threshold);
    if (strcmp(threshold.text, DEFAULT_THRESHOLD) != 0)
        text_append(text, size, " --threshold %s", threshold.text);
    if (rules->has_metric)
        text_append(text, size, " --metric %s", latency_names[rules->latency]);
    FOR_EACH (rule, rules) {
        struct phrase value = {""};
        if (rule->kind == RULE_THRESHOLD)
            phrase_add(&value, "%g%%", 100 * rule->threshold);
        if (rule->kind == RULE_BETTER)
            phrase_add(&value, rule->is_lower_better ? "lower" : "higher");
        phrase_add(&value, "%s", phrase_after(value.text[0] == '\0' ? "" : "@", rule->glob).text);
        text_append(text, size, " %s ", option_names[rule->kind]);
        text_append_shell_word(text, size, value.text);
    }
}

void rules_close(struct rules *rules)
{
    free(rules->each);
    *rules = (struct rules){0};
}
