#include "src/compare/measurements.h"

#include <math.h>
#include <sys/param.h>

#include "src/base/name_index.h"

enum {
    /* With this many reports or more, each is one repeat, so noise between runs is included. */
    ENOUGH_REPORTS = 5,
};

int measurement_check(const struct saved_report *saved, struct error *err)
{
    const struct report_data *report = &saved->data;
    if (archive_is_comparison(saved))
        return fail(err, ERROR_USAGE, "%s is itself a comparison, not a measurement",
                    saved->source);
    FOR_EACH (row, &report->results)
        if (row->has.verified && !row->verified)
            return fail(err, ERROR_CHECK, "%s has a row whose data was not verified",
                        saved->source);
    if (report->ok && !report->has.error)
        return 0;
    const struct phrase which =
        saved->number > 0 ? phrase_of("report %zu of ", saved->number) : (struct phrase){""};
    return fail(err, ERROR_CHECK, "%s%s is of a run that failed: %s", which.text, saved->source,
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
    if (result_metric(row) != metric)
        return;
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
    const struct series series = {repeats.each, repeats.count, 1};
    const double value = series.count == 0 ? 0 : average(&series);
    free(repeats.each);
    return value;
}

double measurement_median(const struct result *row, enum metric metric)
{
    return average_repeats(row, metric, verdict_median);
}

static void add_medians(struct match_side *side, enum metric metric)
{
    FOR_EACH (found, &side->found)
        add_value(&side->values, measurement_median(found->row, metric));
}

static void take_unpaired_values(struct match_side *side, enum metric metric)
{
    FOR_EACH (found, &side->found)
        machine_record_add(&side->machine, found->row);
    if (side->found.count >= ENOUGH_REPORTS) {
        add_medians(side, metric);
        return;
    }
    FOR_EACH (found, &side->found)
        add_repeats(&side->values, found->row, metric);
    side->runs = side->found.count;
}

/* Unlike two medians, two means come from the same repeats, and so from the same moments. */
static void add_round(struct match *match, const struct result *base, const struct result *new,
                      enum pairing pairing)
{
    double (*const average)(const struct series *) =
        pairing == PAIRING_REPEATS ? geometric_mean : verdict_median;
    const double of_base = average_repeats(base, match->metric, average);
    const double of_new = average_repeats(new, match->metric, average);
    if (of_base > 0 && of_new > 0) {
        add_value(&match->sides[BASE].values, of_base);
        add_value(&match->sides[NEW].values, of_new);
    }
}

static void take_paired_values(struct match *match, enum pairing pairing)
{
    struct match_side *base = &match->sides[BASE];
    struct match_side *new = &match->sides[NEW];
    size_t next = 0;
    FOR_EACH (found, &new->found) {
        while (next < base->found.count && base->found.each[next].report < found->report)
            next++;
        if (next < base->found.count && base->found.each[next].report == found->report)
            add_round(match, base->found.each[next].row, found->row, pairing);
    }
    /* A row that the new side leaves out of some rounds is missing. */
    if (base->found.count > new->found.count)
        new->values.count = 0;
    /* If no round had the row on both sides, it is missing or new. */
    if (base->values.count == 0)
        add_medians(base->found.count > 0 ? base : new, match->metric);
}

static void add_report(struct matches *matches, struct name_index *ids, enum compare_side side,
                       const struct report_data *report, size_t number)
{
    FOR_EACH (row, &report->results) {
        const size_t index = name_index_get(ids, row->id).number;
        if (index == matches->count)
            *LIST_ADD(matches) =
                (struct match){.id = row->id, .test = row->test, .metric = result_metric(row)};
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
    FOR_EACH_MUTABLE (match, &matches) {
        if (pairing != PAIRING_NONE) {
            take_paired_values(match, pairing);
            continue;
        }
        take_unpaired_values(&match->sides[BASE], match->metric);
        take_unpaired_values(&match->sides[NEW], match->metric);
    }
    return matches;
}

const struct result *match_first_row(const struct match *match, enum compare_side side)
{
    return match->sides[side].found.count == 0 ? NULL : match->sides[side].found.each[0].row;
}

static struct judgement judge(const struct match *match, struct criteria criteria)
{
    const struct result *base = match_first_row(match, BASE);
    struct judgement judgement = verdict_unknown();
    struct series series[COMPARE_SIDES];
    struct machine_record machine[COMPARE_SIDES];
    for (enum compare_side side = BASE; side < COMPARE_SIDES; side++) {
        const struct match_side *own = &match->sides[side];
        series[side] = (struct series){own->values.each, own->values.count, own->runs};
        machine[side] = own->machine;
        if (series[side].count > 0)
            judgement.typical[side] = verdict_median(&series[side]);
    }
    if (base == NULL) {
        judgement.verdict = VERDICT_NEW;
    } else if (series[BASE].count > 0 && series[NEW].count > 0) {
        criteria.machine =
            machine_effect_on((double)base->size_bytes, match->metric, judgement.typical, machine);
        judgement = verdict_judge(series, match->metric, &criteria);
    } else if (series[BASE].count > 0 || match_first_row(match, NEW) == NULL) {
        judgement.verdict = VERDICT_MISSING;
    }
    return judgement;
}

void matches_judge(struct matches *matches, double threshold, size_t looks)
{
    struct criteria criteria = {threshold, .looks = looks,
                                .paired = matches->pairing != PAIRING_NONE};
    FOR_EACH (match, matches)
        criteria.rows += match->sides[BASE].values.count > 1 && match->sides[NEW].values.count > 1;
    FOR_EACH_MUTABLE (match, matches)
        match->judgement = judge(match, criteria);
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
            free(match->sides[side].values.each);
        }
    }
    free(matches->each);
    *matches = (struct matches){0};
}
