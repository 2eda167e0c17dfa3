/* All arithmetic uses costs. A cost is the logarithm of a value, signed so that more is worse. */
#include "src/compare/verdict.h"

#include <math.h>
#include <sys/param.h>

#include "lib/clock.h"
#include "src/base/alloc.h"

/* The probability that a row passes although it is worse by the threshold. */
#define FALSE_NEGATIVE_RATE 0.025

/* These two let a loss of twice the threshold pass about once in 10,000, at the worst noise. */
#define MISSED_LOSS_RATE 2e-5
#define NO_LOSS_ODDS 10000.0

/* A loss that a history hides today is found by a later run, so that may be this much likelier. */
#define HISTORY_LENIENCY 100.0

#define GAIN_BOUND_FAILURE_RATE 0.05

/* The unit is the standard deviation of the repeats that are too close to be outliers. */
#define OUTLIER_DISTANCE 10

/* The probes differ by up to this much even on a machine that has not changed. */
#define PROBE_NOISE 0.1

/* The most that a machine spends on a message: a fixed time, and that of this many copies of it. */
#define MOST_FIXED_NS 20000.0
#define MOST_COPIES 40.0

/* The time to copy a byte, for a report without probes. */
#define USUAL_COPY_NS 0.1

/* A tail is gross from this factor on, in TAIL_REPEATS repeats. Fewer must have the same product.
 */
#define GROSS_TAIL 10.0

/* Totals are in doubt if they are worse by this many standard errors of the base. */
#define TOTALS_DOUBT 3.0

#define MAX_REPEATS_NEEDED 1e6

enum {
    REPEATS_PER_OUTLIER = 5,
    FIRST_LOOK = 6,
    TAIL_REPEATS = 3,
    PRIOR_ROUNDS = 2, /* a prior variance counts as much as this many rounds */
};

struct point {
    double cost;
    double distance; /* how far the cost lies outside the range of the medians */
    size_t index;    /* into the values of the series */
};

struct sample {
    struct point *points; /* sorted by distance, the largest last */
    double *costs;        /* in the same order */
    size_t count;
    double median;
};

/* If it is paired, the new side has the differences within the pairs, and the base is 0. */
struct estimate {
    bool paired;
    struct moments sides[COMPARE_SIDES];
    /* The share of this side's variance that is added because the other side has few runs. */
    double run_variance_share[COMPARE_SIDES];
};

static void add_probe(struct probe_sums *sums, double ns)
{
    if (!(ns > 0 && isfinite(ns)))
        return;
    sums->count++;
    sums->sum += log(ns);
    sums->squares += log(ns) * log(ns);
}

void machine_record_add(struct machine_record *record, const struct result *row)
{
    FOR_EACH (repeat, &row->repeats) {
        add_probe(&record->probes[PROBE_CACHE_LINE], repeat->machine.cache_line_ns);
        add_probe(&record->probes[PROBE_SYSTEM_CALL], repeat->machine.system_call_ns);
        add_probe(&record->probes[PROBE_COPY], NS_PER_S / repeat->machine.copy_bytes_per_s);
    }
}

void machine_record_merge(struct machine_record *into, const struct machine_record *from)
{
    for (size_t probe = 0; probe < PROBE_COUNT; probe++) {
        into->probes[probe].count += from->probes[probe].count;
        into->probes[probe].sum += from->probes[probe].sum;
        into->probes[probe].squares += from->probes[probe].squares;
    }
}

static double mean_of(const struct probe_sums *sums)
{
    return sums->sum / sums->count;
}

static double variance_of(const struct probe_sums *sums)
{
    return fmax(0, sums->squares / sums->count - mean_of(sums) * mean_of(sums));
}

/*
 * A row whose messages take far longer than this machine needs for them is limited by its link.
 * Returns 1 if the machine may be the limit, and falls quickly towards 0 beyond that.
 */
static double machine_share(double size, enum metric metric,
                            const double typical[static COMPARE_SIDES],
                            const struct machine_record records[static COMPARE_SIDES])
{
    double share = 0;
    for (enum compare_side side = BASE; side < COMPARE_SIDES; side++) {
        const double message_ns =
            metric_is_latency(metric) ? typical[side] * NS_PER_US : size * NS_PER_S / typical[side];
        const struct probe_sums *copies = &records[side].probes[PROBE_COPY];
        const double copy_ns = size * (copies->count > 0 ? exp(mean_of(copies)) : USUAL_COPY_NS);
        share = fmax(share, (MOST_FIXED_NS + MOST_COPIES * copy_ns) / message_ns);
    }
    return pow(fmin(share, 1), 3);
}

/* The speed of a copy depends on where its pages happen to lie, so only the other probes count. */
struct machine_effect machine_effect_on(double size, enum metric metric,
                                        const double typical[static COMPARE_SIDES],
                                        const struct machine_record records[static COMPARE_SIDES])
{
    struct machine_effect effect = {0};
    for (size_t probe = 0; probe < PROBE_COPY; probe++) {
        const struct probe_sums *base = &records[BASE].probes[probe];
        const struct probe_sums *new = &records[NEW].probes[probe];
        if (base->count == 0 || new->count == 0)
            continue;
        effect.slower = fmax(effect.slower, mean_of(new) - mean_of(base));
        effect.faster = fmax(effect.faster, mean_of(base) - mean_of(new));
        effect.wander = fmax(effect.wander, sqrt((variance_of(base) + variance_of(new)) / 2));
    }
    const double share = machine_share(size, metric, typical, records);
    return (struct machine_effect){share * effect.slower, share * effect.faster,
                                   share * effect.wander};
}

double machine_run_noise(double size, enum metric metric,
                         const double typical[static COMPARE_SIDES],
                         const struct machine_record records[static COMPARE_SIDES])
{
    return VERDICT_RUN_NOISE * machine_share(size, metric, typical, records);
}

double verdict_median(const struct series *series)
{
    double *logs = xmalloc(series->count * sizeof(*logs));
    for (size_t i = 0; i < series->count; i++)
        logs[i] = log(series->values[i]);
    const double median = exp(stats_median(logs, series->count));
    free(logs);
    return median;
}

/* The sample points to the costs, and reorders them. */
static struct sample sample_of(double *costs, size_t count)
{
    struct point *points = xmalloc(count * sizeof(*points));
    for (size_t i = 0; i < count; i++)
        points[i] = (struct point){.cost = costs[i], .index = i};
    return (struct sample){points, costs, count, stats_median(costs, count)};
}

/* Returns the costs of the values, or of their ratios to `divisors` if that is not NULL. */
static struct sample take_sample(const struct series *series, const struct series *divisors,
                                 double sign)
{
    double *costs = xmalloc(series->count * sizeof(*costs));
    for (size_t i = 0; i < series->count; i++)
        costs[i] =
            sign * (log(series->values[i]) - log(divisors == NULL ? 1 : divisors->values[i]));
    return sample_of(costs, series->count);
}

static void close_sample(const struct sample *sample)
{
    free(sample->points);
    free(sample->costs);
}

static int by_distance(const void *left, const void *right)
{
    const struct point *a = left;
    const struct point *b = right;
    const int order = stats_order(a->distance, b->distance);
    return order != 0 ? order : stats_order(a->cost, b->cost);
}

static void sort_by_distance(const struct sample *sample, double low, double high)
{
    for (struct point *point = sample->points; point < sample->points + sample->count; point++)
        point->distance = fmax(point->cost - high, low - point->cost);
    qsort(sample->points, sample->count, sizeof(*sample->points), by_distance);
    for (size_t i = 0; i < sample->count; i++)
        sample->costs[i] = sample->points[i].cost;
}

static struct moments moments_of_first(const struct sample *sample, size_t count)
{
    struct moments moments = stats_moments(sample->costs, count);
    moments.variance = fmax(moments.variance, pow(VERDICT_MIN_DEVIATION, 2));
    return moments;
}

/*
 * An outlier is far from the medians of both sides. A repeat that is close to the other side is
 * kept, because it shows that noise alone can cause the difference. Returns the number dropped.
 */
static size_t drop_outliers(struct sample *samples, size_t count, double base_median)
{
    const double low = fmin(base_median, samples[count - 1].median);
    const double high = fmax(base_median, samples[count - 1].median);
    double variance = 0;
    size_t outliers = 0;
    for (struct sample *sample = samples; sample < samples + count; sample++) {
        const size_t closest = sample->count - sample->count / REPEATS_PER_OUTLIER;
        sort_by_distance(sample, low, high);
        variance += moments_of_first(sample, closest).variance / (double)count;
    }
    for (struct sample *sample = samples; sample < samples + count; sample++) {
        for (size_t spare = sample->count / REPEATS_PER_OUTLIER; spare > 0; spare--) {
            if (sample->points[sample->count - 1].distance <= OUTLIER_DISTANCE * sqrt(variance))
                break;
            sample->count--;
            outliers++;
        }
    }
    return outliers;
}

static struct estimate estimate_unpaired(const struct series sides[static COMPARE_SIDES],
                                         double sign, struct judgement *judgement)
{
    struct sample samples[COMPARE_SIDES] = {take_sample(&sides[BASE], NULL, sign),
                                            take_sample(&sides[NEW], NULL, sign)};
    struct estimate estimate = {0};
    if (!sides[BASE].are_parts && !sides[NEW].are_parts)
        judgement->outliers = drop_outliers(samples, COMPARE_SIDES, samples[BASE].median);
    for (size_t side = 0; side < COMPARE_SIDES; side++) {
        estimate.sides[side] = moments_of_first(&samples[side], samples[side].count);
        if (sides[side].runs == 0 && sides[1 - side].runs > 0)
            estimate.run_variance_share[side] = 1 / (double)sides[1 - side].runs;
        judgement->typical[side] = exp(sign * estimate.sides[side].mean);
        close_sample(&samples[side]);
    }
    return estimate;
}

static struct estimate estimate_paired(const struct series sides[static COMPARE_SIDES], double sign,
                                       struct judgement *judgement)
{
    struct sample ratios = take_sample(&sides[NEW], &sides[BASE], sign);
    judgement->outliers = drop_outliers(&ratios, 1, 0);
    for (size_t side = 0; side < COMPARE_SIDES; side++) {
        double sum = 0;
        for (size_t i = 0; i < ratios.count; i++)
            sum += log(sides[side].values[ratios.points[i].index]);
        judgement->typical[side] = exp(sum / (double)ratios.count);
    }
    const struct moments differences = moments_of_first(&ratios, ratios.count);
    close_sample(&ratios);
    return (struct estimate){.paired = true, .sides[NEW] = differences};
}

/* The value is a cost. */
static struct difference difference_of(struct estimate estimate)
{
    struct moments *sides = estimate.sides;
    if (estimate.paired)
        return difference_paired(sides[NEW]);
    for (size_t side = 0; side < COMPARE_SIDES; side++)
        sides[side].variance *= 1 + sides[side].count * estimate.run_variance_share[side];
    struct difference difference = difference_welch(sides[BASE], sides[NEW]);
    /* Welch's formula gives too many degrees of freedom when a few repeats agree by chance. */
    const double fewest = fmin(sides[BASE].count, sides[NEW].count);
    difference.freedom = fmin(difference.freedom, 2 * (fewest - 1));
    return difference;
}

static double false_positive_limit(const struct criteria *criteria)
{
    return VERDICT_FALSE_POSITIVE_RATE / (double)criteria->rows / (double)criteria->looks;
}

static double false_negative_limit(const struct criteria *criteria)
{
    return FALSE_NEGATIVE_RATE / (double)criteria->looks;
}

/* The part of a change in cost that the machine may have caused. */
static double explained(const struct criteria *criteria, double cost)
{
    return (cost > 0 ? criteria->machine.slower : criteria->machine.faster) +
           fmax(criteria->machine.wander, criteria->run_noise);
}

/* How large a regression the machine may be hiding. */
static double hidden(const struct criteria *criteria)
{
    return fmax(0, criteria->machine.faster - PROBE_NOISE);
}

/*
 * Whether a loss of twice the threshold is ruled out. Either noise can hardly have hidden it, or no
 * change at all explains the values far better. The second needs fewer values if they agree.
 */
static bool rules_out_loss(struct difference cost, const struct criteria *criteria)
{
    const double distance = log1p(2 * criteria->threshold) - hidden(criteria) - cost.value;
    const double looks = (double)criteria->looks / (criteria->is_history ? HISTORY_LENIENCY : 1);
    return criteria->are_equal || difference_chance(cost, distance) < MISSED_LOSS_RATE / looks ||
           (distance > 0 && difference_odds(cost, cost.value, distance) > NO_LOSS_ODDS * looks);
}

static enum verdict decide(struct difference cost, double sign, const struct criteria *criteria)
{
    const double worse = sign * log1p(sign * criteria->threshold);
    const double better = sign * log1p(-sign * criteria->threshold);
    const double chance =
        difference_chance(cost, fabs(cost.value) - explained(criteria, cost.value));
    if (cost.value > worse && chance < false_positive_limit(criteria))
        return VERDICT_REGRESSED;
    if (!rules_out_loss(cost, criteria))
        return VERDICT_INCONCLUSIVE;
    if (cost.value < better && chance < false_negative_limit(criteria))
        return VERDICT_IMPROVED;
    if (difference_chance(cost, worse - cost.value - hidden(criteria)) <
        false_negative_limit(criteria))
        return VERDICT_UNCHANGED;
    return VERDICT_INCONCLUSIVE;
}

static bool is_conclusive_with(double repeats, struct estimate estimate, double sign,
                               const struct criteria *criteria)
{
    estimate.sides[BASE].count = estimate.sides[NEW].count = repeats;
    estimate.run_variance_share[BASE] = estimate.run_variance_share[NEW] = 0;
    return decide(difference_of(estimate), sign, criteria) != VERDICT_INCONCLUSIVE;
}

/* Returns the fewest repeats above `few` that give a verdict, for the same change and noise. */
static double repeats_to_conclude(double few, const struct estimate *estimate, double sign,
                                  const struct criteria *criteria)
{
    double enough = few + 1;
    while (!is_conclusive_with(enough, *estimate, sign, criteria)) {
        if (enough >= MAX_REPEATS_NEEDED)
            return (double)NAN;
        few = enough;
        enough *= 2;
    }
    while (enough - few > 1) {
        const double middle = floor((few + enough) / 2);
        if (is_conclusive_with(middle, *estimate, sign, criteria))
            enough = middle;
        else
            few = middle;
    }
    return enough;
}

struct judgement verdict_unknown(void)
{
    const double none = (double)NAN;
    return (struct judgement){.verdict = VERDICT_INCONCLUSIVE,
                              .typical = {none, none},
                              .change = none,
                              .low = none,
                              .high = none,
                              .margin = none,
                              .repeats_needed = none};
}

void verdict_judge_difference(struct judgement *judgement, struct difference difference,
                              enum metric metric, const struct criteria *criteria)
{
    const double sign = verdict_cost_sign(metric);
    const struct difference cost = {sign * difference.value, difference.error, difference.freedom};
    const double best = cost.value - explained(criteria, cost.value) -
                        difference_margin(cost, false_positive_limit(criteria));
    const double worst =
        cost.value + hidden(criteria) + difference_margin(cost, false_negative_limit(criteria));
    judgement->change = difference.value == 0 ? 0 : expm1(difference.value);
    /* The limit of 700 keeps the upper bound finite, even with two very noisy repeats. */
    judgement->low = expm1(fmin(sign * best, sign * worst));
    judgement->high = expm1(fmin(fmax(sign * best, sign * worst), 700));
    judgement->margin = explained(criteria, cost.value) + difference_margin(cost, 0.025);
    judgement->verdict = decide(cost, sign, criteria);
    judgement->rules_out_loss = rules_out_loss(cost, criteria);

    struct criteria without_machine = *criteria;
    without_machine.machine = (struct machine_effect){0};
    judgement->blames_machine = judgement->verdict == VERDICT_INCONCLUSIVE &&
                                decide(cost, sign, &without_machine) != VERDICT_INCONCLUSIVE;
}

struct judgement verdict_judge(const struct series sides[static COMPARE_SIDES], enum metric metric,
                               const struct criteria *criteria)
{
    const double sign = verdict_cost_sign(metric);
    const size_t fewest = MIN(sides[BASE].count, sides[NEW].count);
    struct judgement judgement = verdict_unknown();
    const struct estimate estimate = criteria->paired ? estimate_paired(sides, sign, &judgement)
                                                      : estimate_unpaired(sides, sign, &judgement);
    const double worse_by = estimate.sides[NEW].mean - estimate.sides[BASE].mean;
    judgement.change = worse_by == 0 ? 0 : expm1(sign * worse_by);
    /* A single value shows no noise, so only the estimate can speak against it. */
    judgement.rules_out_loss = true;
    if (fewest < 2)
        return judgement;

    struct difference difference = difference_of(estimate);
    difference.value *= sign;
    verdict_judge_difference(&judgement, difference, metric, criteria);
    if (judgement.verdict != VERDICT_INCONCLUSIVE || judgement.blames_machine ||
        sides[BASE].are_parts || sides[NEW].are_parts)
        return judgement;
    judgement.repeats_needed = repeats_to_conclude((double)fewest, &estimate, sign, criteria);
    judgement.blames_machine =
        isnan(judgement.repeats_needed) && explained(criteria, worse_by) > fabs(worse_by);
    return judgement;
}

bool verdict_is_tail_gross(const struct series tails[static COMPARE_SIDES])
{
    const struct series *new = &tails[NEW];
    const double repeats = (double)MIN(new->count, TAIL_REPEATS);
    const double bound = verdict_median(&tails[BASE]) * pow(GROSS_TAIL, TAIL_REPEATS / repeats);
    for (size_t i = 0; i < new->count; i++)
        if (new->values[i] < bound)
            return false;
    return true;
}

static struct total sum_of(const struct total_list *totals)
{
    struct total sum = {0};
    FOR_EACH (total, totals) {
        sum.amount += total->amount;
        sum.time += total->time;
    }
    return sum;
}

/* How much longer one of the totals took than its amount does on average, as a share of all. */
static double excess_of(struct total one, struct total sum)
{
    return one.time / sum.time - one.amount / sum.amount;
}

/*
 * The value is the share of its time that the new side would save at the base's pace. If K stalls
 * cause that, it is the square root of K times its error, however long they are. `base_noise` is
 * the error that it would have if the new side were as steady as the base.
 */
static struct difference paired_loss(const struct total_list sides[static COMPARE_SIDES],
                                     double loss, double *base_noise)
{
    const struct total sums[COMPARE_SIDES] = {sum_of(&sides[BASE]), sum_of(&sides[NEW])};
    const double count = (double)sides[BASE].count;
    double of_base = 0;
    double of_pairs = 0;
    for (size_t i = 0; i < sides[BASE].count; i++) {
        const double excess = excess_of(sides[BASE].each[i], sums[BASE]);
        of_base += excess * excess;
        of_pairs += pow(excess_of(sides[NEW].each[i], sums[NEW]) - excess, 2);
    }
    *base_noise = sqrt(fmin(2 * of_base, of_pairs) * count / (count - 1));
    const double variance = of_pairs * count / (count - 1);
    return (struct difference){loss, sqrt(fmax(variance, pow(VERDICT_MIN_DEVIATION, 2) / count)),
                               count - 1};
}

struct judgement verdict_judge_totals(const struct total_list sides[static COMPARE_SIDES],
                                      enum metric metric, const struct criteria *criteria,
                                      double noise)
{
    const double sign = verdict_cost_sign(metric);
    struct judgement judgement = verdict_unknown();
    for (enum compare_side side = BASE; side < COMPARE_SIDES; side++) {
        const struct total sum = sum_of(&sides[side]);
        judgement.typical[side] = pow(sum.time / sum.amount, sign);
    }
    const double cost = sign * log(judgement.typical[NEW] / judgement.typical[BASE]);
    judgement.change = expm1(sign * cost);
    if (criteria->paired && sides[BASE].count > 1 && cost > 0) {
        const struct difference loss = paired_loss(sides, -expm1(-cost), &noise);
        const struct difference change = {sign * cost, loss.error * cost / loss.value,
                                          loss.freedom};
        verdict_judge_difference(&judgement, change, metric, criteria);
    }
    if (judgement.verdict == VERDICT_REGRESSED)
        return judgement;
    const bool is_in_doubt = verdict_looks_worse(judgement.change, metric, criteria->threshold) &&
                             cost > TOTALS_DOUBT * noise + explained(criteria, cost);
    judgement.verdict = is_in_doubt ? VERDICT_INCONCLUSIVE : VERDICT_UNCHANGED;
    return judgement;
}

/* This is the test of pairs, with a prior for a search, which must decide after very few rounds. */
struct gain verdict_gain(double *gains, size_t rounds, double prior)
{
    if (rounds == 0)
        return GAIN_UNKNOWN;
    struct sample sample = sample_of(gains, rounds);
    drop_outliers(&sample, 1, 0);
    struct moments moments = stats_moments(gains, sample.count);
    free(sample.points);
    const double freedom = moments.count - 1 + (prior > 0 ? PRIOR_ROUNDS : 0);
    const double mean = moments.mean;
    if (freedom < 1)
        return (struct gain){mean, -HUGE_VAL, HUGE_VAL, 0};
    const double squares = (moments.count - 1) * moments.variance + PRIOR_ROUNDS * prior;
    moments.variance = fmax(squares / freedom, pow(VERDICT_MIN_DEVIATION, 2));
    struct difference difference = difference_paired(moments);
    difference.freedom = freedom;
    const double margin = difference_margin(difference, GAIN_BOUND_FAILURE_RATE);
    return (struct gain){mean, mean - margin, mean + margin, moments.variance};
}

/* Rounds 6, 8, 12, 16, 24, 32 and so on are even, so each side has run first equally often. */
bool verdict_is_due(size_t round, size_t most)
{
    if (round == most || round < FIRST_LOOK)
        return round == most;
    while (round % 2 == 0)
        round /= 2;
    return round <= 3;
}

size_t verdict_looks(size_t most)
{
    size_t looks = 0;
    for (size_t round = 1; round <= most; round++)
        looks += verdict_is_due(round, most);
    return looks;
}
