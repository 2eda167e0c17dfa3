#include "src/compare/measurements.h"

#include <math.h>
#include <sys/param.h>

#include "src/base/name_index.h"
#include "src/base/text.h"
#include "src/report/benchmarks.h"

/* The mean latency is noisy, so unless it was asked for, only a change above this matters. */
#define MEAN_THRESHOLD 0.5

/* A run that had less than this share of the base's CPU time has met other processes. */
#define BUSY_SHARE 0.9

/* A part counts as at most this many times the mean of all. */
#define LARGEST_PART 20.0

enum {
    /* With this many reports or more, each is one repeat, so noise between runs is included. */
    ENOUGH_REPORTS = 5,
    LEAST_PARTS = 3,
};

int measurement_check(const struct saved_report *saved, struct error *err)
{
    const struct report_data *report = &saved->data;
    if (archive_is_comparison(saved))
        return fail(err, ERROR_USAGE, "%s is itself a comparison, not a measurement",
                    saved->source);
    if (report->results.count > 0 && text_is(report->results.each->test, "mix"))
        return fail(err, ERROR_USAGE, "%s is of a dry run, not a measurement", saved->source);
    FOR_EACH (row, &report->results)
        if (row->has.verified && !row->verified)
            return fail(err, ERROR_CHECK, "%s has a row whose data was not verified",
                        saved->source);
    if (report->ok && !report->has.error)
        return 0;
    const struct phrase which =
        saved->number > 0 ? phrase_of("report %zu of ", saved->number) : (struct phrase){""};
    const bool is_unsettled = text_is(report->error.kind, error_kind_name(ERROR_UNSETTLED));
    return fail(err, is_unsettled ? ERROR_UNSETTLED : ERROR_CHECK,
                "%s%s is of a run that failed: %s", which.text, saved->source,
                report->has.error ? report->error.message : "it gives no cause");
}

const struct report_data *measurement_first_with_rows(const struct archive *archive)
{
    static const struct report_data none;
    FOR_EACH (saved, archive)
        if (saved->data.results.count > 0)
            return &saved->data;
    return &none;
}

const cJSON *measurement_settings(const struct report_data *report)
{
    const cJSON *settings = report->hosts.count == 0 ? NULL : report->hosts.each[0].ucx_config;
    return cJSON_IsObject(settings) ? settings : NULL;
}

static void add_value(struct reals *values, double value)
{
    if (value > 0)
        *LIST_ADD(values) = value;
}

/* A row without repeats counts as one. */
static void add_repeats(struct reals *values, const struct result *row, enum metric metric)
{
    const size_t before = values->count;
    FOR_EACH (repeat, &row->repeats)
        add_value(values, result_repeat_figure(repeat, metric));
    if (values->count == before)
        add_value(values, result_figure(row, metric));
}

static double geometric_mean(const struct series *series)
{
    double sum = 0;
    for (size_t i = 0; i < series->count; i++)
        sum += log(series->values[i]);
    return exp(sum / (double)series->count);
}

static double average_repeats(const struct result *row, enum metric metric,
                              double (*average)(const struct series *))
{
    struct reals repeats = {0};
    add_repeats(&repeats, row, metric);
    const struct series series = {repeats.each, repeats.count, .runs = 1};
    const double value = series.count == 0 ? 0 : average(&series);
    free(repeats.each);
    return value;
}

double measurement_median(const struct result *row, enum metric metric)
{
    return result_metric(row) == metric ? average_repeats(row, metric, verdict_median) : 0;
}

/* In the unit of the match. It is not above 0 if the row has no such figure. */
static double median_in(const struct match *match, const struct result *row)
{
    return measurement_median(row, match->metric) * benchmarks_factor(row->unit, match->unit);
}

static bool counts(const struct match *match, const struct result *row)
{
    return row->disturbed.count == 0 && median_in(match, row) > 0;
}

static void choose_unpaired(struct match *match)
{
    for (enum compare_side side = BASE; side < COMPARE_SIDES; side++)
        FOR_EACH (found, &match->sides[side].found)
            if (counts(match, found->row))
                *LIST_ADD(&match->sides[side].used) = *found;
}

static void choose_paired(struct match *match)
{
    struct match_side *base = &match->sides[BASE];
    struct match_side *new = &match->sides[NEW];
    size_t next = 0;
    FOR_EACH (found, &new->found) {
        while (next < base->found.count && base->found.each[next].report < found->report)
            next++;
        if (next == base->found.count || base->found.each[next].report != found->report ||
            !counts(match, base->found.each[next].row) || !counts(match, found->row))
            continue;
        *LIST_ADD(&base->used) = base->found.each[next];
        *LIST_ADD(&new->used) = *found;
    }
}

/* Whether each report of a side gives one value, and not each of its repeats. */
static bool is_by_report(const struct match_side *side, enum pairing pairing)
{
    return pairing != PAIRING_NONE || side->used.count >= ENOUGH_REPORTS;
}

/* Unlike two medians, two means come from the same repeats, and so from the same moments. */
static struct reals values_of(const struct match *match, const struct match_side *side,
                              enum metric metric, enum pairing pairing)
{
    struct reals values = {0};
    FOR_EACH (used, &side->used) {
        const size_t first = values.count;
        if (is_by_report(side, pairing))
            add_value(&values, average_repeats(used->row, metric,
                                               pairing == PAIRING_REPEATS ? geometric_mean
                                                                          : verdict_median));
        else
            add_repeats(&values, used->row, metric);
        for (size_t i = first; i < values.count; i++)
            values.each[i] *= benchmarks_factor(used->row->unit, match->unit);
    }
    return values;
}

/* A row's `samples`, or else its intervals. A stall gives a part of 0. */
static struct reals parts_of(const struct result *row, enum metric metric)
{
    struct reals parts = {0};
    if (metric == METRIC_LATENCY || metric == METRIC_BANDWIDTH)
        FOR_EACH (sample, &row->samples)
            if (*sample == 0 || !isnan(figure_or_nan(*sample)))
                *LIST_ADD(&parts) = *sample;
    if (parts.count == 0)
        FOR_EACH (interval, &row->intervals)
            if (!isnan(result_interval_figure(interval, metric, false)))
                *LIST_ADD(&parts) = result_interval_figure(interval, metric, false);
    return parts;
}

/* A single value gets the noise of its parts: they become values whose geometric mean it is. */
static void split_into_parts(struct match_side *side, enum metric metric)
{
    struct reals parts = parts_of(side->used.each[0].row, metric);
    const double mean = parts.count < LEAST_PARTS ? 0 : stats_moments(parts.each, parts.count).mean;
    if (mean == 0) {
        free(parts.each);
        return;
    }
    FOR_EACH_MUTABLE (part, &parts)
        *part = fmin(*part / mean, LARGEST_PART);
    const double middle = stats_moments(parts.each, parts.count).mean;
    FOR_EACH_MUTABLE (part, &parts)
        *part = side->values.each[0] * exp(*part - middle);
    free(side->values.each);
    side->values = parts;
    side->are_parts = true;
}

static const struct result_disturbance *find_disturbance(const struct found_rows *rows)
{
    FOR_EACH (found, rows)
        if (found->row->disturbed.count > 0)
            return found->row->disturbed.each;
    return NULL;
}

static void take_values(struct match *match, enum pairing pairing)
{
    if (pairing == PAIRING_NONE)
        choose_unpaired(match);
    else
        choose_paired(match);
    for (struct match_side *side = match->sides; side < match->sides + COMPARE_SIDES; side++) {
        side->values = values_of(match, side, match->metric, pairing);
        if (side->values.count == 1 && pairing == PAIRING_NONE)
            split_into_parts(side, match->metric);
        if (side->values.count == 0 && match->disturbance == NULL)
            match->disturbance = find_disturbance(&side->found);
    }
}

static void add_report(struct matches *matches, struct name_index *ids, enum compare_side side,
                       const struct report_data *report, size_t number)
{
    FOR_EACH (row, &report->results) {
        const size_t index = name_index_get(ids, row->id).number;
        if (index == matches->count)
            *LIST_ADD(matches) =
                (struct match){row->id, row->test, row->unit, .metric = result_metric(row)};
        *LIST_ADD(&matches->each[index].sides[side].found) = (struct found_row){row, number};
    }
}

struct matches matches_open(const struct archive sides[static COMPARE_SIDES], enum pairing pairing)
{
    struct matches matches = {.pairing = pairing};
    struct name_index ids = {0};
    for (enum compare_side side = BASE; side < COMPARE_SIDES; side++)
        for (size_t i = 0; i < sides[side].count; i++)
            add_report(&matches, &ids, side, &sides[side].each[i].data, i);
    name_index_close(&ids);
    FOR_EACH_MUTABLE (match, &matches)
        take_values(match, pairing);
    return matches;
}

const struct result *match_first_row(const struct match *match, enum compare_side side)
{
    return match->sides[side].found.count == 0 ? NULL : match->sides[side].found.each[0].row;
}

const struct result *match_typical_row(const struct match *match, enum compare_side side)
{
    const struct found_rows *used = &match->sides[side].used;
    const struct result *typical = match_first_row(match, side);
    struct reals figures = {0};
    FOR_EACH (each, used)
        *LIST_ADD(&figures) = median_in(match, each->row);
    if (figures.count > 0)
        stats_sort(figures.each, figures.count);
    for (size_t i = 0; i < figures.count; i++)
        if (median_in(match, used->each[i].row) == figures.each[figures.count / 2])
            typical = used->each[i].row;
    free(figures.each);
    return typical;
}

int matches_check_units(const struct matches *matches, const struct rules *rules, struct error *err)
{
    FOR_EACH (match, matches)
        for (enum compare_side side = BASE; side < COMPARE_SIDES; side++)
            FOR_EACH (found, &match->sides[side].found)
                if (isnan(benchmarks_factor(found->row->unit, match->unit)) &&
                    !rules_ignore(rules, match->id))
                    return fail(
                        err, ERROR_USAGE,
                        "%.200s has the units '%.40s' and '%.40s', which cannot be compared",
                        match->id, or_empty(match->unit), or_empty(found->row->unit));
    return 0;
}

static struct series series_of(const struct match_side *side, const struct reals *values,
                               enum pairing pairing)
{
    return (struct series){values->each, values->count,
                           is_by_report(side, pairing) ? 0 : side->used.count,
                           .are_parts = side->are_parts && values == &side->values};
}

static bool has_figure(const struct match *match, enum compare_side side)
{
    FOR_EACH (found, &match->sides[side].found)
        if (median_in(match, found->row) > 0)
            return true;
    return false;
}

/* A row that the new side leaves out of some rounds is missing too. */
static bool is_missing(const struct match *match, enum pairing pairing)
{
    const size_t found = match->sides[NEW].found.count;
    return found == 0 || (pairing != PAIRING_NONE && found < match->sides[BASE].found.count) ||
           (has_figure(match, BASE) && !has_figure(match, NEW));
}

/* The figures of a row that cannot be judged are still shown. */
static struct judgement describe(const struct match *match, enum verdict verdict)
{
    struct judgement judgement = verdict_unknown();
    judgement.verdict = verdict;
    for (enum compare_side side = BASE; side < COMPARE_SIDES; side++) {
        const struct result *row = match_typical_row(match, side);
        if (row != NULL && median_in(match, row) > 0)
            judgement.typical[side] = median_in(match, row);
    }
    if (verdict == VERDICT_INCONCLUSIVE)
        judgement.change = judgement.typical[NEW] / judgement.typical[BASE] - 1;
    return judgement;
}

/* Two runs that did not take turns may have met machines of different speed. */
static void allow_for_machine(const struct match *match,
                              const struct series series[static COMPARE_SIDES],
                              struct criteria *criteria)
{
    const struct result *first = match->sides[BASE].used.each[0].row;
    const double size = (double)first->size_bytes;
    struct machine_record machine[COMPARE_SIDES] = {0};
    double typical[COMPARE_SIDES];
    for (enum compare_side side = BASE; side < COMPARE_SIDES; side++) {
        typical[side] = verdict_median(&series[side]);
        FOR_EACH (used, &match->sides[side].used)
            machine_record_add(&machine[side], used->row);
    }
    criteria->machine = machine_effect_on(size, match->metric, typical, machine);
    if ((series[BASE].are_parts && series[NEW].runs > 0) ||
        (series[NEW].are_parts && series[BASE].runs > 0))
        /* No probe shows the disks on which a transfer depends. */
        criteria->run_noise = text_is(match->test, "transfer")
                                  ? VERDICT_RUN_NOISE
                                  : machine_run_noise(size, match->metric, typical, machine);
}

/* The mean CPU use of the ends of a side's runs, or NAN. */
static double cpu_use(const struct match_side *side)
{
    double sum = 0;
    size_t count = 0;
    FOR_EACH (used, &side->used) {
        FOR_EACH (percent, &used->row->cpu_percent)
            sum += *percent;
        count += used->row->cpu_percent.count;
    }
    return count == 0 ? (double)NAN : sum / (double)count;
}

/* Other processes cause such a tail too, which matters unless both sides have met them. */
static void judge_tail(struct match *match, enum pairing pairing, const struct criteria *criteria)
{
    struct reals values[COMPARE_SIDES];
    struct series tails[COMPARE_SIDES];
    bool is_complete = true;
    for (enum compare_side side = BASE; side < COMPARE_SIDES; side++) {
        values[side] = values_of(match, &match->sides[side], METRIC_P99, pairing);
        tails[side] = series_of(&match->sides[side], &values[side], pairing);
        is_complete &= values[side].count >= match->sides[side].used.count;
    }
    if (is_complete && verdict_is_tail_gross(tails)) {
        match->judgement = verdict_judge(tails, METRIC_P99, criteria);
        const bool was_busy = !criteria->paired && cpu_use(&match->sides[NEW]) <
                                                       BUSY_SHARE * cpu_use(&match->sides[BASE]);
        match->judgement.verdict = was_busy ? VERDICT_INCONCLUSIVE : VERDICT_REGRESSED;
        match->judgement.blames_machine = was_busy;
        match->judgement.repeats_needed = (double)NAN;
        match->judged_metric = METRIC_P99;
        match->basis = BASIS_TAIL;
    }
    free(values[BASE].each);
    free(values[NEW].each);
}

/* The figure of a transfer is a total already, and its operations differ in size. */
static struct total total_of(const struct result *row, enum metric metric)
{
    const double operations = (double)row->iterations;
    if (metric_is_latency(metric))
        return (struct total){operations, operations * result_figure(row, METRIC_MEAN)};
    if (text_is(row->test, "transfer"))
        return (struct total){row->seconds * result_figure(row, metric), row->seconds};
    return (struct total){operations * (double)row->size_bytes, row->seconds};
}

/* The standard error of a change, if the new side were as steady as the base. */
static double steady_noise(const struct match *match)
{
    const struct reals *base = &match->sides[BASE].values;
    const struct moments moments = stats_moments(base->each, base->count);
    return sqrt(moments.variance *
                (1 / moments.count + 1 / (double)match->sides[NEW].values.count)) /
           moments.mean;
}

static void judge_totals(struct match *match, struct criteria criteria)
{
    const enum metric metric = metric_is_latency(match->metric) ? METRIC_MEAN : match->metric;
    struct total_list totals[COMPARE_SIDES] = {0};
    bool is_complete = true;
    for (enum compare_side side = BASE; side < COMPARE_SIDES; side++) {
        FOR_EACH (used, &match->sides[side].used) {
            const struct total total = total_of(used->row, metric);
            is_complete &= !isnan(figure_or_nan(total.amount) + figure_or_nan(total.time));
            *LIST_ADD(&totals[side]) = total;
        }
    }
    const bool looks_worse =
        match->judgement.verdict == VERDICT_INCONCLUSIVE &&
        verdict_looks_worse(match->judgement.change, match->metric, criteria.threshold);
    if (metric != match->metric)
        criteria.threshold = fmax(criteria.threshold, MEAN_THRESHOLD);
    const struct judgement whole =
        is_complete ? verdict_judge_totals(totals, metric, &criteria, steady_noise(match))
                    : (struct judgement){.verdict = VERDICT_UNCHANGED};
    match->may_stall = whole.verdict == VERDICT_INCONCLUSIVE ||
                       verdict_looks_worse(whole.change, metric, 2 * criteria.threshold);
    if (whole.verdict == VERDICT_REGRESSED ||
        (whole.verdict == VERDICT_INCONCLUSIVE && !looks_worse)) {
        match->judgement = whole;
        match->judged_metric = metric;
        match->basis = BASIS_TOTAL;
    }
    free(totals[BASE].each);
    free(totals[NEW].each);
}

/*
 * Typical values are steady because they leave out what is rare, so the tail and the totals are
 * judged too. The mean latency of two separate runs says more of their machines than of the builds.
 */
static void judge_values(struct match *match, enum pairing pairing, const struct rules *rules,
                         struct criteria criteria)
{
    const bool is_usual_latency = match->metric == METRIC_LATENCY && !rules->has_metric;
    struct series series[COMPARE_SIDES];
    for (enum compare_side side = BASE; side < COMPARE_SIDES; side++) {
        series[side] = series_of(&match->sides[side], &match->sides[side].values, pairing);
        if (series[side].are_parts)
            match->basis = BASIS_PARTS;
    }
    criteria.are_equal = series[BASE].count == series[NEW].count;
    for (size_t i = 0; criteria.are_equal && i < series[BASE].count; i++)
        criteria.are_equal = series[BASE].values[i] == series[NEW].values[i];
    if (!criteria.paired)
        allow_for_machine(match, series, &criteria);
    match->judgement = verdict_judge(series, match->metric, &criteria);
    if (match->judgement.verdict != VERDICT_REGRESSED && is_usual_latency)
        judge_tail(match, pairing, &criteria);
    if (match->judgement.verdict != VERDICT_REGRESSED && series[BASE].count > 1 &&
        (match->metric == METRIC_BANDWIDTH || match->metric == METRIC_MEAN ||
         (is_usual_latency && criteria.paired)))
        judge_totals(match, criteria);
}

void matches_judge(struct matches *matches, const struct rules *rules, size_t looks)
{
    struct criteria criteria = {.looks = looks, .paired = matches->pairing != PAIRING_NONE};
    FOR_EACH (match, matches)
        criteria.rows += match->sides[BASE].values.count > 1 &&
                         match->sides[NEW].values.count > 1 && !rules_ignore(rules, match->id);
    criteria.rows = MAX(criteria.rows, 1);
    FOR_EACH_MUTABLE (match, matches) {
        criteria.threshold = rules_threshold(rules, match->id);
        match->judged_metric = match->metric;
        match->basis = BASIS_REPEATS;
        match->may_stall = false;
        if (match_first_row(match, BASE) == NULL)
            match->judgement = describe(match, VERDICT_NEW);
        else if (is_missing(match, matches->pairing))
            match->judgement = describe(
                match, match_first_row(match, BASE)->follow_up ? VERDICT_IGNORED : VERDICT_MISSING);
        else if (match->sides[BASE].values.count == 0 || match->sides[NEW].values.count == 0)
            match->judgement = describe(match, VERDICT_INCONCLUSIVE);
        else
            judge_values(match, matches->pairing, rules, criteria);
        if (rules_ignore(rules, match->id))
            match->judgement.verdict = VERDICT_IGNORED;
    }
}

struct gain matches_gain(const struct match *rows, size_t count, size_t rounds, double prior)
{
    double *gains = xcalloc(rounds + 1, sizeof(*gains));
    for (size_t i = 0; i < count; i++) {
        const struct reals *base = &rows[i].sides[BASE].values;
        const struct reals *new = &rows[i].sides[NEW].values;
        for (size_t round = 0; round < MIN(base->count, new->count); round++)
            gains[round] -= verdict_cost_sign(rows[i].metric) *
                            log(new->each[round] / base->each[round]) / (double)count;
    }
    const struct gain gain = verdict_gain(gains, rounds, prior);
    free(gains);
    return gain;
}

void matches_close(struct matches *matches)
{
    FOR_EACH (match, matches) {
        for (enum compare_side side = BASE; side < COMPARE_SIDES; side++) {
            free(match->sides[side].found.each);
            free(match->sides[side].used.each);
            free(match->sides[side].values.each);
        }
    }
    free(matches->each);
    *matches = (struct matches){0};
}
