/* Seeded simulations of histories with 18 rows, of which one may change. */
#include "src/compare/change_points.h"

#include <stdio.h>

#include "lib/compiler.h"
#include "src/base/json.h"
#include "tests/unit/check.h"
#include "tests/unit/random.h"

enum {
    ROWS = 18,
    MOST_RUNS = 300,
    TRIALS = 2000,
};

struct scenario {
    const char *name;
    size_t runs;
    double noise;       /* the standard deviation of a run's logarithm */
    double spikes;      /* the share of runs that take 1.5 to 5 times as long */
    double step, drift; /* in the first row */
    double least;       /* the share of histories that must come out right */
};

static const struct scenario scenarios[] = {
    {"30 runs, 2% noise, flat", 30, 0.02, .least = 0.99},
    {"30 runs, 20% noise, flat", 30, 0.2, .least = 0.98},
    {"30 runs, 2% noise, 1% spikes, flat", 30, 0.02, .spikes = 0.01, .least = 0.95},
    {"8 runs, 2% noise, flat", 8, 0.02, .least = 0.98},
    {"300 runs, 2% noise, flat", 300, 0.02, .least = 0.99},
    {"30 runs, 2% noise, a step of 8%", 30, 0.02, .step = 0.08, .least = 0.95},
    {"30 runs, 2% noise, a drift of 20%", 30, 0.02, .drift = 0.2, .least = 0.99},
    {"300 runs, 2% noise, a drift of 8%", 300, 0.02, .drift = 0.08, .least = 0.99},
};

static struct level_fit fit_row(const struct scenario *scenario, bool changes, size_t step_at,
                                uint64_t *seed)
{
    double values[MOST_RUNS];
    for (size_t run = 0; run < scenario->runs; run++) {
        values[run] = scenario->noise * normal(seed);
        if (uniform(seed) < scenario->spikes)
            values[run] += log(1.5 + 3.5 * uniform(seed));
        if (changes)
            values[run] += (run >= step_at ? log1p(scenario->step) : 0) +
                           log1p(scenario->drift * (double)run / (double)(scenario->runs - 1));
    }
    return change_points_fit(values, scenario->runs, ROWS);
}

/* Only the row that changes may regress, and a step must be dated within one run. */
static bool comes_out_right(const struct scenario *scenario, uint64_t *seed)
{
    const size_t step_at = 4 + (size_t)(uniform(seed) * (double)(scenario->runs - 7));
    bool is_right = true;
    for (size_t row = 0; row < ROWS; row++) {
        const bool changes = row == 0 && scenario->step + scenario->drift > 0;
        const struct level_fit fit = fit_row(scenario, changes, step_at, seed);
        const struct criteria criteria = {0.05, fit.comparisons, .looks = 1};
        struct judgement judgement = verdict_unknown();
        verdict_judge_difference(&judgement, fit.change, false, &criteria);
        is_right &= (judgement.verdict == VERDICT_REGRESSED) == changes;
        if (changes && scenario->step > 0)
            is_right &= fit.count == 2 && fit.levels[1].first + 1 >= step_at &&
                        fit.levels[1].first <= step_at + 1;
        free(fit.levels);
    }
    return is_right;
}

int main(void)
{
    bool all_hold = true;
    for (const struct scenario *scenario = scenarios; scenario < scenarios + COUNT_OF(scenarios);
         scenario++) {
        const size_t trials = scenario->runs == MOST_RUNS ? TRIALS / 10 : TRIALS;
        uint64_t seed = 1;
        size_t right = 0;
        for (size_t trial = 0; trial < trials; trial++)
            right += comes_out_right(scenario, &seed);
        printf("%6.2f%% of %zu are right: %s\n", 100 * (double)right / (double)trials, trials,
               scenario->name);
        all_hold &= (double)right >= scenario->least * (double)trials;
    }
    CHECK(all_hold);
    return EXIT_SUCCESS;
}
