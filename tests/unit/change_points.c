/*
 * Seeded simulations of histories with 18 rows, of which one may change. An argument gives the
 * number of histories for each scenario.
 */
#include <stdio.h>

#include "lib/compiler.h"
#include "src/compare/levels.h"
#include "tests/unit/check.h"
#include "tests/unit/random.h"

#define THRESHOLD 0.05

enum {
    ROWS = 18,
    MOST_RUNS = 300,
    TRIALS = 400,
};

enum outcome {
    PASSES,
    IS_UNSETTLED,
    FAILS,
    OUTCOMES,
};

struct scenario {
    const char *name;
    size_t runs;
    double noise;  /* the standard deviation of a run's logarithm */
    double spikes; /* the share of runs that take 1.5 to 5 times as long */
    /* The others are the changes in the latency of the first row. */
    double step, drift;
    double gain; /* in the second quarter of the runs and the third */
    double late; /* in the last `late_runs` */
    size_t late_runs;
    double least;        /* the share of histories in which just that row regresses, if any does */
    double least_status; /* the share that has status 0 if no row changes, and otherwise has not */
};

static const struct scenario scenarios[] = {
    {"30 runs, 1% noise, flat", 30, 0.01, .least = 0.99, 0.98},
    {"10 runs, 0.5% noise, flat", 10, 0.005, .least = 0.99, 0.99},
    {"5 runs, 0.2% noise, flat", 5, 0.002, .least = 0.99, 0.95},
    {"300 runs, 1% noise, flat", 300, 0.01, .least = 0.99, 0.99},
    /* With this noise, the last run of some row is beyond the threshold in 14% of histories. */
    {"30 runs, 2% noise, flat", 30, 0.02, .least = 0.99, 0.8},
    {"30 runs, 5% noise, flat", 30, 0.05, .least = 0.99},
    {"30 runs, 20% noise, flat", 30, 0.2, .least = 0.99},
    {"30 runs, 2% noise, 1% spikes, flat", 30, 0.02, .spikes = 0.01, .least = 0.99},
    {"30 runs, 2% noise, 5% spikes, flat", 30, 0.02, .spikes = 0.05, .least = 0.99},
    {"300 runs, 2% noise, 5% spikes, flat", 300, 0.02, .spikes = 0.05, .least = 0.99},
    {"30 runs, 2% noise, 10% spikes, flat", 30, 0.02, .spikes = 0.1, .least = 0.99},
    {"10 runs, 2% noise, 10% spikes, flat", 10, 0.02, .spikes = 0.1, .least = 0.99},
    {"4 runs, 2% noise, flat", 4, 0.02, .least = 0.99},
    {"8 runs, 2% noise, flat", 8, 0.02, .least = 0.99, 0.65},
    {"8 runs, 20% noise, flat", 8, 0.2, .least = 0.99},
    {"300 runs, 20% noise, flat", 300, 0.2, .least = 0.99},
    {"30 runs, 2% noise, a step of 8%", 30, 0.02, .step = 0.08, .least = 0.95, 0.99},
    {"30 runs, 2% noise, a step of 10%", 30, 0.02, .step = 0.1, .least = 0.98, 1},
    {"30 runs, 2% noise, a drift of 20%", 30, 0.02, .drift = 0.2, .least = 0.99, 1},
    {"300 runs, 2% noise, a drift of 8%", 300, 0.02, .drift = 0.08, .least = 0.99, 0.99},
    {"30 runs, 2% noise, a gain of 10% is lost", 30, 0.02, .gain = -0.1, .least = 0.98, 1},
    {"100 runs, 2% noise, a long gain ends in a loss of 15%", 100, 0.02, .drift = -0.3,
     .late = 0.15, 5, .least = 0.95, 0.99},
    {"30 runs, 2% noise, the last is 20% worse", 30, 0.02, .late = 0.2, 1, .least_status = 1},
    {"30 runs, 1% noise, the last is 10% worse", 30, 0.01, .late = 0.1, 1, .least_status = 1},
    /* One run is found only if noise leaves it beyond the threshold. The next finds the rest. */
    {"30 runs, 2% noise, the last is 10% worse", 30, 0.02, .late = 0.1, 1, .least_status = 0.98},
    {"30 runs, 2% noise, the last 2 are 10% worse", 30, 0.02, .late = 0.1, 2, .least_status = 0.99},
    {"30 runs, 3% noise, the last 3 are 10% worse", 30, 0.03, .late = 0.1, 3, .least_status = 0.97},
    {"30 runs, 2% noise, the last 28 are 10% worse", 30, 0.02, .late = 0.1, 28, .least_status = 1},
    {"4 runs, 2% noise, the last two are 50% worse", 4, 0.02, .late = 0.5, 2, .least_status = 1},
};

static bool has_change(const struct scenario *scenario)
{
    return scenario->step != 0 || scenario->drift != 0 || scenario->gain != 0 ||
           scenario->late != 0;
}

static double change_in(const struct scenario *scenario, size_t run, size_t step_at)
{
    const size_t runs = scenario->runs;
    return (run >= step_at ? 1 + scenario->step : 1) *
           (1 + scenario->drift * (double)run / (double)(runs - 1)) *
           (run >= runs / 4 && run < runs * 3 / 4 ? 1 + scenario->gain : 1) *
           (run + scenario->late_runs >= runs ? 1 + scenario->late : 1);
}

static struct levels_verdict judge_row(const struct scenario *scenario, bool changes,
                                       size_t step_at, uint64_t *seed)
{
    double values[MOST_RUNS];
    for (size_t run = 0; run < scenario->runs; run++) {
        values[run] = exp(scenario->noise * normal(seed));
        if (uniform(seed) < scenario->spikes)
            values[run] *= 1.5 + 3.5 * uniform(seed);
        if (changes)
            values[run] *= change_in(scenario, run, step_at);
    }
    return levels_judge(&(struct levels_input){values, NULL, scenario->runs, ROWS, METRIC_LATENCY,
                                               .threshold = THRESHOLD});
}

/* Only the row that changes may regress, and a step must be dated within one run. */
static bool comes_out_right(const struct scenario *scenario, uint64_t *seed, enum outcome *outcome)
{
    const size_t step_at = 4 + (size_t)(uniform(seed) * fmax((double)scenario->runs - 7, 0));
    bool is_right = true;
    *outcome = PASSES;
    for (size_t row = 0; row < (scenario->least > 0 ? ROWS : 1); row++) {
        const bool changes = row == 0 && has_change(scenario);
        const struct levels_verdict verdict = judge_row(scenario, changes, step_at, seed);
        const struct level_fit *fit = &verdict.fit;
        const bool has_regressed = verdict.judgement.verdict == VERDICT_REGRESSED;
        /* The doubts of the other rows must not cover up a loss that passes. */
        if (*outcome != FAILS && (changes || !has_change(scenario)) &&
            (!verdict.judgement.rules_out_loss ||
             levels_look_worse(&verdict.judgement, METRIC_LATENCY, THRESHOLD)))
            *outcome = has_regressed ? FAILS : IS_UNSETTLED;
        is_right &= has_regressed == changes;
        if (changes && scenario->step > 0)
            is_right &= fit->count == 2 && fit->levels[1].first + 1 >= step_at &&
                        fit->levels[1].first <= step_at + 1;
        free(fit->levels);
    }
    return is_right;
}

int main(int argc, char **argv)
{
    bool all_hold = true;
    printf("status 0       7       1   right  histories\n");
    for (const struct scenario *scenario = scenarios; scenario < scenarios + COUNT_OF(scenarios);
         scenario++) {
        const size_t usual = scenario->runs >= 100 && scenario->spikes == 0 ? TRIALS / 10 : TRIALS;
        const size_t trials = argc > 1 ? strtoul(argv[1], NULL, 10) : usual;
        double shares[OUTCOMES] = {0};
        size_t counts[OUTCOMES] = {0};
        uint64_t seed = 1;
        size_t right = 0;
        for (size_t trial = 0; trial < trials; trial++) {
            enum outcome outcome;
            right += comes_out_right(scenario, &seed, &outcome);
            counts[outcome]++;
        }
        for (enum outcome outcome = 0; outcome < OUTCOMES; outcome++) {
            shares[outcome] = (double)counts[outcome] / (double)trials;
            printf("%7.2f%%", 100 * shares[outcome]);
        }
        printf("%7.2f%%  %zu: %s\n", 100 * (double)right / (double)trials, trials, scenario->name);
        all_hold &=
            (double)right >= scenario->least * (double)trials &&
            (has_change(scenario) ? 1 - shares[PASSES] : shares[PASSES]) >= scenario->least_status;
    }
    CHECK(all_hold);
    return EXIT_SUCCESS;
}
