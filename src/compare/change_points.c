#include "src/compare/change_points.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "src/base/alloc.h"

/* A single value further than this many deviations from its neighbours is pulled in to there. */
#define SPIKE_DEVIATIONS 3.0

enum {
    SHORTEST_LEVEL = 2
};

/* The values without spikes, with the sums of all before each index. */
struct sums {
    size_t count;
    double origin; /* it is subtracted from all of them, which keeps the sums small */
    double *values, *totals, *squares;
    double penalty; /* the squared error that another level must save */
};

static struct sums sum_up(const double *values, size_t count)
{
    const double noise = fmax(stats_robust_deviation(values, count), VERDICT_MIN_DEVIATION);
    double *room = xmalloc(3 * (count + 1) * sizeof(*room));
    const struct sums sums = {count,
                              values[0],
                              room,
                              room + count + 1,
                              room + 2 * (count + 1),
                              3 * log((double)count) * noise * noise};
    sums.totals[0] = sums.squares[0] = 0;
    for (size_t i = 0; i < count; i++) {
        const double *three = &values[MIN(MAX(i, 1), count - 2) - 1];
        const double median =
            fmax(fmin(three[0], three[1]), fmin(fmax(three[0], three[1]), three[2]));
        const double reach = SPIKE_DEVIATIONS * noise;
        sums.values[i] = fmax(median - reach, fmin(values[i], median + reach)) - values[0];
        sums.totals[i + 1] = sums.totals[i] + sums.values[i];
        sums.squares[i + 1] = sums.squares[i] + sums.values[i] * sums.values[i];
    }
    return sums;
}

static double mean_of(const struct sums *sums, size_t first, size_t end)
{
    return (sums->totals[end] - sums->totals[first]) / (double)(end - first);
}

static double squared_error(const struct sums *sums, size_t first, size_t end)
{
    return sums->squares[end] - sums->squares[first] -
           (sums->totals[end] - sums->totals[first]) * mean_of(sums, first, end);
}

static struct level level_of(const struct sums *sums, size_t first, size_t end)
{
    return (struct level){first, end, mean_of(sums, first, end), mean_of(sums, first, end)};
}

/* A place where the last level may start. */
struct candidate {
    size_t first;
    double cost;      /* of the best split up to there, without the squares */
    double low, high; /* the means of the last level for which no later start is as good */
};

/* The cost of the best split whose last level is from the candidate to before `end`. */
static double cost_until(const struct sums *sums, const struct candidate *candidate, size_t end)
{
    const double sum = sums->totals[end] - sums->totals[candidate->first];
    return candidate->cost - sum * mean_of(sums, candidate->first, end);
}

/* Narrows the means for which a candidate beats a later one. Returns whether any are left. */
static bool narrow(struct candidate *candidate, const struct candidate *later,
                   const struct sums *sums)
{
    const double lead = later->cost - cost_until(sums, candidate, later->first);
    if (lead <= 0)
        return false;
    const double mean = mean_of(sums, candidate->first, later->first);
    const double reach = sqrt(lead / (double)(later->first - candidate->first));
    candidate->low = MAX(candidate->low, mean - reach);
    candidate->high = MIN(candidate->high, mean + reach);
    return candidate->low < candidate->high;
}

/*
 * PELT. It returns, for each end, where the last level starts in the best split up to there. It
 * drops a start that is the best for no mean, so few remain even in a long series without a change.
 */
static size_t *find_best_starts(const struct sums *sums)
{
    const size_t room = sums->count + 1;
    size_t *starts = xcalloc(room, sizeof(*starts));
    struct candidate *candidates = xmalloc(room * sizeof(*candidates));
    double *costs = xmalloc(room * sizeof(*costs));
    size_t count = 0;
    costs[0] = 0;
    costs[1] = HUGE_VAL;
    for (size_t end = SHORTEST_LEVEL; end <= sums->count; end++) {
        const size_t first = end - SHORTEST_LEVEL;
        const struct candidate newest = {first, costs[first], -HUGE_VAL, HUGE_VAL};
        size_t kept = 0;
        for (size_t i = 0; i < count; i++)
            if (narrow(&candidates[i], &newest, sums))
                candidates[kept++] = candidates[i];
        candidates[kept] = newest;
        count = kept + 1;

        double best = HUGE_VAL;
        for (size_t i = 0; i < count; i++) {
            const double cost = cost_until(sums, &candidates[i], end);
            if (cost < best) {
                best = cost;
                starts[end] = candidates[i].first;
            }
        }
        costs[end] = best + sums->penalty;
    }
    free(costs);
    free(candidates);
    return starts;
}

static void split(struct level_fit *fit, const struct sums *sums)
{
    size_t *starts = find_best_starts(sums);
    for (size_t end = sums->count; end > 0; end = starts[end])
        fit->count++;
    fit->levels = xmalloc(fit->count * sizeof(*fit->levels));
    for (size_t end = sums->count, i = fit->count; end > 0; end = starts[end])
        fit->levels[--i] = level_of(sums, starts[end], end);
    free(starts);
}

static double total_error(const struct level_fit *fit, const struct sums *sums)
{
    double error = 0;
    for (const struct level *level = fit->levels; level < fit->levels + fit->count; level++)
        error += squared_error(sums, level->first, level->end);
    return error;
}

static double deviation_of(double squared, double freedom)
{
    return fmax(sqrt(fmax(squared, 0) / freedom), VERDICT_MIN_DEVIATION);
}

struct difference change_points_step(const struct level_fit *fit, const struct level *before,
                                     const struct level *after)
{
    const double weight =
        1 / (double)(before->end - before->first) + 1 / (double)(after->end - after->first);
    return (struct difference){after->to - before->from, fit->deviation * sqrt(weight),
                               (double)(fit->levels[fit->count - 1].end - fit->count)};
}

static bool is_certain(struct difference difference, size_t comparisons)
{
    return 2 * difference_chance(difference, fabs(difference.value)) <
           VERDICT_FALSE_POSITIVE_RATE / (double)comparisons;
}

/* Joins the two levels with the least certain step between them, until every step is certain. */
static void join_doubtful(struct level_fit *fit, const struct sums *sums)
{
    for (;;) {
        struct level *weakest = NULL;
        double least = HUGE_VAL;
        fit->deviation = deviation_of(total_error(fit, sums), (double)(sums->count - fit->count));
        for (struct level *level = fit->levels; level + 1 < fit->levels + fit->count; level++) {
            const struct difference step = change_points_step(fit, level, level + 1);
            if (fabs(step.value) / step.error < least) {
                least = fabs(step.value) / step.error;
                weakest = level;
            }
        }
        if (weakest == NULL ||
            is_certain(change_points_step(fit, weakest, weakest + 1), fit->comparisons))
            return;
        weakest[1] = level_of(sums, weakest->first, weakest[1].end);
        fit->count--;
        memmove(weakest, weakest + 1,
                (size_t)(fit->levels + fit->count - weakest) * sizeof(*weakest));
    }
}

/* `error` is the squared error that the whole fit would have with the split. */
static struct split split_of(const struct level_fit *fit, const struct sums *sums,
                             struct level before, struct level after, double error)
{
    const double freedom = (double)(sums->count - fit->count - 1);
    struct level_fit finer = *fit;
    finer.deviation = deviation_of(error, freedom);
    struct split split = {before, after, change_points_step(&finer, &before, &after)};
    split.step.freedom = freedom;
    split.before.from = split.before.to += sums->origin;
    split.after.from = split.after.to += sums->origin;
    return split;
}

/* Returns the squared error that is saved if a level is cut before `at`. */
static double saving(const struct sums *sums, const struct level *level, size_t at)
{
    return squared_error(sums, level->first, level->end) - squared_error(sums, level->first, at) -
           squared_error(sums, at, level->end);
}

/* The first and the last value are taken as they are, although they may be spikes. */
static void find_splits(struct level_fit *fit, const struct sums *sums, const double *values)
{
    const struct level *last = &fit->levels[fit->count - 1];
    const size_t newest = sums->count - 1;
    const double error = total_error(fit, sums);
    const double lone = values[newest] - sums->origin;
    double most[2] = {0};
    fit->first_run = split_of(fit, sums, (struct level){0, 1, 0, 0},
                              level_of(sums, MAX(last->first, 1), last->end),
                              error - saving(sums, fit->levels, 1));
    fit->last_run = split_of(fit, sums, level_of(sums, last->first, newest),
                             (struct level){newest, sums->count, lone, lone},
                             error - saving(sums, last, newest));
    fit->likeliest[0] = fit->likeliest[1] = split_of(fit, sums, *last, *last, error);
    for (size_t at = last->first + SHORTEST_LEVEL; at + SHORTEST_LEVEL <= last->end; at++) {
        const struct level before = level_of(sums, last->first, at);
        const struct level after = level_of(sums, at, last->end);
        const bool rises = after.to > before.to;
        if (saving(sums, last, at) <= most[rises])
            continue;
        most[rises] = saving(sums, last, at);
        fit->likeliest[rises] = split_of(fit, sums, before, after, error - most[rises]);
    }
}

/* A line would hide a step that goes against it. */
static bool turns_back(const struct level_fit *fit, double slope)
{
    for (size_t i = 1; i < fit->count; i++)
        if ((fit->levels[i].from - fit->levels[i - 1].to) * slope < 0)
            return true;
    return false;
}

/* Takes a straight line in place of the levels, if it surely slopes and fits at least as well. */
static void try_drift(struct level_fit *fit, const struct sums *sums, size_t series_count)
{
    const double count = (double)sums->count;
    const double spread = count * (count * count - 1) / 12;
    const double mean = mean_of(sums, 0, sums->count);
    double slope = 0;
    for (size_t i = 0; i < sums->count; i++)
        slope += ((double)i - (count - 1) / 2) * sums->values[i] / spread;
    const double error = squared_error(sums, 0, sums->count) - slope * slope * spread;
    const double deviation = deviation_of(error, count - 2);
    const struct difference change = {slope * (count - 1), deviation * (count - 1) / sqrt(spread),
                                      count - 2};
    const double more_levels = fmax((double)fit->count - 2, 0);
    if (!is_certain(change, 2 * series_count) || turns_back(fit, slope) ||
        error > total_error(fit, sums) + more_levels * sums->penalty)
        return;
    fit->levels[0] =
        (struct level){0, sums->count, mean - change.value / 2, mean + change.value / 2};
    fit->count = 1;
    fit->drifts = true;
    fit->deviation = deviation;
    fit->change = change;
    fit->comparisons = series_count;
}

struct level_fit change_points_fit(const double *values, size_t count, size_t series_count)
{
    const struct sums sums = sum_up(values, count);
    struct level_fit fit = {.comparisons = series_count * count};
    split(&fit, &sums);
    join_doubtful(&fit, &sums);
    fit.change = change_points_step(&fit, fit.levels, &fit.levels[fit.count - 1]);
    find_splits(&fit, &sums, values);
    if (fit.count == 1) {
        /* No change was found. The error is that of one between the two halves. */
        fit.change.error = 2 * fit.deviation / sqrt((double)count);
        fit.comparisons = series_count;
    }
    try_drift(&fit, &sums, series_count);
    for (struct level *level = fit.levels; level < fit.levels + fit.count; level++) {
        level->from += values[0];
        level->to += values[0];
    }
    free(sums.values);
    return fit;
}
