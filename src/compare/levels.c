#include "src/compare/levels.h"

#include <sys/param.h>

#include "src/base/alloc.h"

/*
 * The probabilities that noise alone makes some series look worse: by its last run, by a step, and
 * by its first run. That of a step is counted once for each place, which overstates it.
 */
#define LAST_RUN_RATE 0.02
#define STEP_RATE 0.01
#define FIRST_RUN_RATE 0.001

/* A series with a step that is this unlikely to be noise is not called unchanged. */
#define POSSIBLE_STEP_CHANCE 0.01

enum {
    LASTING_RUNS = 4, /* a shorter level sets no standard, unless the history begins with it */
    /* So few runs prove nothing by Student's test. They still raise a doubt, as this many would. */
    LEAST_FREEDOM = 8,
    RUNS_PER_SPIKE = 10, /* what is assumed of a series before its runs say more */
};

static double loss_of(const struct levels_input *input, double change)
{
    return verdict_cost_sign(input->metric) * change;
}

bool levels_look_worse(const struct judgement *judgement, enum metric metric, double threshold)
{
    return judgement->verdict == VERDICT_REGRESSED ||
           (judgement->verdict == VERDICT_INCONCLUSIVE &&
            verdict_looks_worse(judgement->change, metric, threshold));
}

/* The change is from the start of `base` to the end of `new`. */
static struct levels_verdict compare_levels(const struct levels_input *input,
                                            const struct level_fit *fit, struct level base,
                                            struct level new, struct difference change)
{
    struct levels_verdict verdict = {verdict_unknown(), *fit, .sides = {base, new}};
    struct judgement *judgement = &verdict.judgement;
    struct criteria criteria = {input->threshold, fit->comparisons, .looks = 1, .is_history = true};
    struct machine_record machine[COMPARE_SIDES] = {0};
    judgement->typical[BASE] = exp(base.from);
    judgement->typical[NEW] = exp(new.to);
    for (enum compare_side side = BASE; side < COMPARE_SIDES && input->machines != NULL; side++)
        for (size_t i = verdict.sides[side].first; i < verdict.sides[side].end; i++)
            machine_record_merge(&machine[side], &input->machines[i]);
    /* How the machine wanders from run to run is already in the deviation. */
    criteria.machine = machine_effect_on(input->size, input->metric, judgement->typical, machine);
    criteria.machine.wander = 0;
    verdict_judge_difference(judgement, change, input->metric, &criteria);
    return verdict;
}

/* The sides of a drift are its first and its last quarter. */
static struct levels_verdict judge_whole(const struct levels_input *input,
                                         const struct level_fit *fit)
{
    struct level base = fit->levels[0];
    struct level new = fit->levels[fit->count - 1];
    if (fit->drifts) {
        base.end = (base.end + 3) / 4;
        new.first = new.end * 3 / 4;
    }
    return compare_levels(input, fit, base, new, fit->change);
}

/* A proved regression counts for more than a larger loss that is not proved. */
static bool is_graver(const struct levels_input *input, const struct judgement *one,
                      const struct judgement *other)
{
    if ((one->verdict == VERDICT_REGRESSED) != (other->verdict == VERDICT_REGRESSED))
        return one->verdict == VERDICT_REGRESSED;
    return loss_of(input, one->change) > fmax(0, loss_of(input, other->change));
}

/* The runs of better levels beside it count too, so a peak that was reached in steps lasts. */
static bool has_lasted(const struct levels_input *input, const struct level_fit *fit,
                       const struct level *level)
{
    const struct level *first = level;
    const struct level *last = level;
    while (last->end - first->first < LASTING_RUNS) {
        if (first > fit->levels && loss_of(input, first[-1].to - level->to) <= 0)
            first--;
        else if (last + 1 < fit->levels + fit->count && loss_of(input, last[1].to - level->to) <= 0)
            last++;
        else
            return false;
    }
    return true;
}

/* If the last level is the best, it is compared with the first. */
static struct levels_verdict judge_lasting(const struct levels_input *input,
                                           const struct level_fit *fit)
{
    const struct level *last = &fit->levels[fit->count - 1];
    struct levels_verdict worst = judge_whole(input, fit);
    for (const struct level *level = fit->levels + 1; level < last; level++) {
        if (!has_lasted(input, fit, level))
            continue;
        const struct levels_verdict verdict =
            compare_levels(input, fit, *level, *last, change_points_step(fit, level, last));
        if (is_graver(input, &verdict.judgement, &worst.judgement))
            worst = verdict;
    }
    return worst;
}

/*
 * Returns the chance that the bad values of the new side are only spikes. Student's test knows
 * nothing of those. Their rate is not known, so each bad value makes the next one likelier.
 */
static double chance_of_spikes(const struct levels_input *input,
                               const struct levels_verdict *verdict)
{
    const double *values = input->values;
    const struct level *new = &verdict->sides[NEW];
    const double half = loss_of(input, log1p(verdict->judgement.change)) / 2;
    double spikes = 1;
    double bad = 0;
    double log_chance = 0;
    for (size_t i = 1; i + 1 < new->first; i++)
        spikes += loss_of(input, log(values[i] / values[i - 1])) > half &&
                  loss_of(input, log(values[i] / values[i + 1])) > half;
    for (size_t i = new->first; i < new->end; i++) {
        if (loss_of(input, log(values[i] / verdict->judgement.typical[BASE])) <= half)
            continue;
        const double places = ((double)(new->end - new->first) - bad) / (bad + 1);
        log_chance += log(places * (spikes + bad) / ((double)new->first + RUNS_PER_SPIKE + bad));
        bad++;
    }
    return exp(log_chance);
}

/* Returns the chance that noise alone makes a step so much worse. */
static double chance_of(const struct levels_input *input, const struct split *split)
{
    struct difference step = split->step;
    step.freedom = fmax(step.freedom, LEAST_FREEDOM);
    return difference_chance(step, loss_of(input, step.value));
}

/*
 * Returns the verdict for the case that the split is real. Its earlier part is the base, unless the
 * base so far is better.
 */
static struct levels_verdict suppose(const struct levels_input *input,
                                     const struct levels_verdict *verdict,
                                     const struct split *split)
{
    struct level base = verdict->sides[BASE];
    if (loss_of(input, base.from - split->before.from) > 0)
        base = split->before;
    const struct difference change = {split->after.to - base.from, split->step.error,
                                      split->step.freedom};
    struct levels_verdict supposed =
        compare_levels(input, &verdict->fit, base, split->after, change);
    supposed.judgement.verdict = VERDICT_INCONCLUSIVE;
    return supposed;
}

/*
 * Takes the split for real if the series then looks worse, and noise hardly explains it. Returns
 * whether that is so.
 */
static bool take_if_likely(const struct levels_input *input, struct levels_verdict *verdict,
                           const struct split *split, double rate)
{
    const struct levels_verdict supposed = suppose(input, verdict, split);
    if (chance_of(input, split) >= rate / (double)input->series_count ||
        !levels_look_worse(&supposed.judgement, input->metric, input->threshold))
        return false;
    if (!levels_look_worse(&verdict->judgement, input->metric, input->threshold))
        *verdict = supposed;
    return true;
}

/* The estimate stays, but the interval no longer rules the supposed change out. */
static void leave_open(struct judgement *judgement, const struct judgement *supposed)
{
    judgement->verdict = VERDICT_INCONCLUSIVE;
    judgement->low = fmin(judgement->low, supposed->low);
    judgement->high = fmax(judgement->high, supposed->high);
    judgement->rules_out_loss &= supposed->rules_out_loss;
}

static void weigh_doubts(const struct levels_input *input, struct levels_verdict *verdict)
{
    const struct level_fit fit = verdict->fit;
    const struct split *step = &fit.likeliest[verdict_cost_sign(input->metric) > 0];
    struct judgement *judgement = &verdict->judgement;
    if (judgement->verdict == VERDICT_REGRESSED &&
        chance_of_spikes(input, verdict) >=
            VERDICT_FALSE_POSITIVE_RATE / (double)input->series_count)
        judgement->verdict = VERDICT_INCONCLUSIVE;
    take_if_likely(input, verdict, step, STEP_RATE / (double)input->count);
    verdict->last_stands_out = take_if_likely(input, verdict, &fit.last_run, LAST_RUN_RATE);
    take_if_likely(input, verdict, &fit.first_run, FIRST_RUN_RATE);
    if (levels_look_worse(judgement, input->metric, input->threshold))
        return;
    /* The last run is the one under test. That noise might explain its loss does not clear it. */
    verdict->last_stands_out = take_if_likely(input, verdict, &fit.last_run, HUGE_VAL);
    if (verdict->last_stands_out)
        return;
    const struct judgement within = suppose(input, verdict, step).judgement;
    if (chance_of(input, step) < POSSIBLE_STEP_CHANCE &&
        levels_look_worse(&within, input->metric, input->threshold))
        leave_open(judgement, &within);
}

/* The noise is not known, so the last value is only set against the best before it. */
static struct levels_verdict judge_few(const struct levels_input *input)
{
    const size_t last = input->count - 1;
    size_t best = 0;
    for (size_t i = 1; i < last; i++)
        if (loss_of(input, input->values[i] - input->values[best]) < 0)
            best = i;
    struct levels_verdict verdict = {verdict_unknown(),
                                     .sides = {{best, .end = best + 1}, {last, .end = last + 1}}};
    verdict.judgement.typical[NEW] = input->values[last];
    if (last == 0) {
        verdict.judgement.verdict = VERDICT_NEW;
        verdict.sides[BASE].end = 0;
        return verdict;
    }
    verdict.judgement.typical[BASE] = input->values[best];
    verdict.judgement.change = input->values[last] / input->values[best] - 1;
    verdict.judgement.rules_out_loss = true;
    return verdict;
}

struct levels_verdict levels_judge(const struct levels_input *input)
{
    if (input->count < LEAST_FOR_LEVELS)
        return judge_few(input);
    double *logs = xmalloc(input->count * sizeof(*logs));
    for (size_t i = 0; i < input->count; i++)
        logs[i] = log(input->values[i]);
    const struct level_fit fit = change_points_fit(logs, input->count, input->series_count);
    free(logs);
    struct levels_verdict verdict = judge_lasting(input, &fit);
    weigh_doubts(input, &verdict);
    return verdict;
}
