/* All arithmetic uses costs. A cost is the logarithm of a value, signed so that more is worse. */
#include "src/compare/verdict.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "src/base/json.h"

/* The probability that a row passes although it is worse by the threshold. */
#define FALSE_NEGATIVE_RATE 0.025

/* The unit is the standard deviation of the repeats that are too close to be outliers. */
#define OUTLIER_DISTANCE 10

/* The probes differ by up to this much even on a machine that has not changed. */
#define PROBE_NOISE 0.1

#define MAX_REPEATS_NEEDED 1e6

enum {
    REPEATS_PER_OUTLIER = 5,
    FIRST_LOOK = 6,
};

struct point {
    double cost;
    double distance; /* how far the cost lies outside the range of the medians */
    size_t index;    /* into the values of the series */
};

struct sample {
    struct point *points; /* sorted by distance, the largest last */
    size_t count;
    double median, mean, variance;
};

/* The difference in cost, and the terms of its error. If paired, the base variance is 0. */
struct estimate {
    double worse_by;
    double variance[COMPARE_SIDES], count[COMPARE_SIDES];
    /* The share of this side's variance that is added because the other side has few runs. */
    double run_variance_share[COMPARE_SIDES];
};

static int order(double a, double b)
{
    return (a > b) - (a < b);
}

static int by_cost(const void *left, const void *right)
{
    return order(((const struct point *)left)->cost, ((const struct point *)right)->cost);
}

static int by_distance(const void *left, const void *right)
{
    return order(((const struct point *)left)->distance, ((const struct point *)right)->distance);
}

/* Returns the costs of the values, or of their ratios to `divisors` if that is not NULL. */
static struct sample take_sample(const struct series *series, const struct series *divisors,
                                 double sign)
{
    const size_t count = series->count;
    struct point *points = xmalloc(count * sizeof(*points));
    for (size_t i = 0; i < count; i++) {
        const double cost =
            log(series->values[i]) - (divisors == NULL ? 0 : log(divisors->values[i]));
        points[i] = (struct point){.cost = sign * cost, .index = i};
    }
    qsort(points, count, sizeof(*points), by_cost);
    return (struct sample){
        .points = points,
        .count = count,
        .median = (points[(count - 1) / 2].cost + points[count / 2].cost) / 2,
    };
}

double verdict_median(const struct series *series)
{
    const struct sample sample = take_sample(series, NULL, 1);
    free(sample.points);
    return exp(sample.median);
}

/* Sets the sample's mean and variance from its first `count` points. */
static void summarise(struct sample *sample, size_t count)
{
    double sum = 0;
    double squares = 0;
    for (size_t i = 0; i < count; i++)
        sum += sample->points[i].cost;
    sample->mean = sum / (double)count;
    for (size_t i = 0; i < count; i++)
        squares += pow(sample->points[i].cost - sample->mean, 2);
    sample->variance =
        fmax(count > 1 ? squares / (double)(count - 1) : 0, pow(VERDICT_MIN_DEVIATION, 2));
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
        for (struct point *point = sample->points; point < sample->points + sample->count; point++)
            point->distance = fmax(point->cost - high, low - point->cost);
        qsort(sample->points, sample->count, sizeof(*sample->points), by_distance);
        summarise(sample, sample->count - sample->count / REPEATS_PER_OUTLIER);
        variance += sample->variance / (double)count;
    }
    for (struct sample *sample = samples; sample < samples + count; sample++) {
        for (size_t spare = sample->count / REPEATS_PER_OUTLIER; spare > 0; spare--) {
            if (sample->points[sample->count - 1].distance <= OUTLIER_DISTANCE * sqrt(variance))
                break;
            sample->count--;
            outliers++;
        }
        summarise(sample, sample->count);
    }
    return outliers;
}

static struct estimate estimate_unpaired(const struct series sides[static COMPARE_SIDES],
                                         double sign, struct judgement *judgement)
{
    struct sample samples[COMPARE_SIDES] = {take_sample(&sides[BASE], NULL, sign),
                                            take_sample(&sides[NEW], NULL, sign)};
    judgement->outliers = drop_outliers(samples, COMPARE_SIDES, samples[BASE].median);
    struct estimate estimate = {.worse_by = samples[NEW].mean - samples[BASE].mean};
    for (size_t side = 0; side < COMPARE_SIDES; side++) {
        estimate.variance[side] = samples[side].variance;
        estimate.count[side] = (double)samples[side].count;
        if (sides[side].runs == 0 && sides[1 - side].runs > 0)
            estimate.run_variance_share[side] = 1 / (double)sides[1 - side].runs;
        judgement->typical[side] = exp(sign * samples[side].mean);
        free(samples[side].points);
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
    free(ratios.points);
    return (struct estimate){
        .worse_by = ratios.mean,
        .variance = {0, ratios.variance},
        .count = {(double)ratios.count, (double)ratios.count},
    };
}

/* Welch's standard error, and its degrees of freedom. The value is a cost. */
static struct difference difference_of(const struct estimate *estimate)
{
    double sum = 0;
    double weights = 0;
    for (size_t side = 0; side < COMPARE_SIDES; side++) {
        const double part = estimate->variance[side] *
                            (1 / estimate->count[side] + estimate->run_variance_share[side]);
        sum += part;
        weights += part * part / (estimate->count[side] - 1);
    }
    /* Welch's formula gives too many degrees of freedom when a few repeats agree by chance. */
    const double fewest = fmin(estimate->count[BASE], estimate->count[NEW]);
    return (struct difference){estimate->worse_by, sqrt(sum),
                               fmin(sum * sum / weights, 2 * (fewest - 1))};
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
           criteria->machine.wander;
}

/* How large a regression the machine may be hiding. */
static double hidden(const struct criteria *criteria)
{
    return fmax(0, criteria->machine.faster - PROBE_NOISE);
}

static enum verdict decide(struct difference cost, double sign, const struct criteria *criteria)
{
    const double worse = sign * log1p(sign * criteria->threshold);
    const double better = sign * log1p(-sign * criteria->threshold);
    const double chance = student_tail(
        (fabs(cost.value) - explained(criteria, cost.value)) / cost.error, cost.freedom);
    if (cost.value > worse && chance < false_positive_limit(criteria))
        return VERDICT_REGRESSED;
    if (cost.value < better && chance < false_negative_limit(criteria))
        return VERDICT_IMPROVED;
    if (student_tail((worse - cost.value - hidden(criteria)) / cost.error, cost.freedom) <
        false_negative_limit(criteria))
        return VERDICT_UNCHANGED;
    return VERDICT_INCONCLUSIVE;
}

static bool is_conclusive_with(double repeats, struct estimate estimate, double sign,
                               const struct criteria *criteria)
{
    estimate.count[BASE] = estimate.count[NEW] = repeats;
    estimate.run_variance_share[BASE] = estimate.run_variance_share[NEW] = 0;
    return decide(difference_of(&estimate), sign, criteria) != VERDICT_INCONCLUSIVE;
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
        *(is_conclusive_with(middle, *estimate, sign, criteria) ? &enough : &few) = middle;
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
                              bool more_is_better, const struct criteria *criteria)
{
    const double sign = more_is_better ? -1 : 1;
    const struct difference cost = {sign * difference.value, difference.error, difference.freedom};
    const double best = cost.value - explained(criteria, cost.value) -
                        cost.error * student_critical(false_positive_limit(criteria), cost.freedom);
    const double worst =
        cost.value + hidden(criteria) +
        cost.error * student_critical(false_negative_limit(criteria), cost.freedom);
    judgement->change = difference.value == 0 ? 0 : expm1(difference.value);
    /* The limit of 700 keeps the upper bound finite, even with two very noisy repeats. */
    judgement->low = expm1(fmin(sign * best, sign * worst));
    judgement->high = expm1(fmin(fmax(sign * best, sign * worst), 700));
    judgement->margin =
        explained(criteria, cost.value) + cost.error * student_critical(0.025, cost.freedom);
    judgement->verdict = decide(cost, sign, criteria);

    struct criteria without_machine = *criteria;
    without_machine.machine = (struct machine_effect){0};
    judgement->blames_machine = judgement->verdict == VERDICT_INCONCLUSIVE &&
                                decide(cost, sign, &without_machine) != VERDICT_INCONCLUSIVE;
}

struct judgement verdict_judge(const struct series sides[static COMPARE_SIDES], bool more_is_better,
                               const struct criteria *criteria)
{
    const double sign = more_is_better ? -1 : 1;
    const size_t fewest = MIN(sides[BASE].count, sides[NEW].count);
    struct judgement judgement = verdict_unknown();
    const struct estimate estimate = criteria->paired ? estimate_paired(sides, sign, &judgement)
                                                      : estimate_unpaired(sides, sign, &judgement);
    judgement.change = estimate.worse_by == 0 ? 0 : expm1(sign * estimate.worse_by);
    if (fewest < 2)
        return judgement;

    struct difference difference = difference_of(&estimate);
    difference.value *= sign;
    verdict_judge_difference(&judgement, difference, more_is_better, criteria);
    if (judgement.verdict != VERDICT_INCONCLUSIVE || judgement.blames_machine)
        return judgement;
    judgement.repeats_needed = repeats_to_conclude((double)fewest, &estimate, sign, criteria);
    judgement.blames_machine = isnan(judgement.repeats_needed) &&
                               explained(criteria, estimate.worse_by) > fabs(estimate.worse_by);
    return judgement;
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
