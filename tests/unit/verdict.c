/* Seeded simulations of whole comparisons. */
#include "src/compare/verdict.h"

#include <math.h>
#include <stdint.h>

#include "lib/compiler.h"
#include "tests/unit/check.h"
#include "tests/unit/random.h"

enum {
    ROWS = 18,
    ROUNDS = 24,
    TRIALS = 4000,
};

struct scenario {
    const char *name;
    size_t repeats[COMPARE_SIDES]; /* 0 means alternating runs, as with --run */
    double noise;                  /* the standard deviation of a repeat's logarithm */
    double outliers;               /* the share of repeats that take 1.5 to 5 times as long */
    double second_state;           /* the share that take twice as long */
    double drift;                  /* by how much the machine slows from each run to the next */
    double slower;                 /* by how much one row is slower */
    double least, most;            /* the bounds on the share of comparisons that fail */
};

static const struct scenario scenarios[] = {
    {"3% noise", {5, 5}, .noise = 0.03, .most = 0.02},
    {"30% noise", {5, 5}, .noise = 0.3, .most = 0.02},
    {"3% noise, 5% outliers", {5, 5}, .noise = 0.03, .outliers = 0.05, .most = 0.02},
    {"3% noise, 20% outliers", {5, 5}, .noise = 0.03, .outliers = 0.2, .most = 0.02},
    {"30% noise, 5% outliers", {5, 5}, .noise = 0.3, .outliers = 0.05, .most = 0.02},
    {"30% noise, 20% outliers", {5, 5}, .noise = 0.3, .outliers = 0.2, .most = 0.02},
    {"3% noise, two speeds", {5, 5}, .noise = 0.03, .second_state = 0.5, .most = 0.02},
    {"30% noise, 3 repeats and 20", {3, 20}, .noise = 0.3, .most = 0.02},
    {"3% noise, a row 20% slower", {5, 5}, .noise = 0.03, .slower = 0.2, .least = 0.95, .most = 1},
    {"the same, 5% outliers",
     {5, 5},
     .noise = 0.03,
     .outliers = 0.05,
     .slower = 0.2,
     .least = 0.85,
     .most = 1},
    {"in turns, 3% noise, drift", .noise = 0.03, .drift = 0.05, .most = 0.02},
    {"in turns, 30% noise", .noise = 0.3, .most = 0.02},
    {"in turns, 30% noise, 5% outliers", .noise = 0.3, .outliers = 0.05, .most = 0.02},
    {"in turns, 10% noise, a row 30% slower", .noise = 0.1, .slower = 0.3, .least = 0.95,
     .most = 1},
};

static double draw_time(const struct scenario *scenario, uint64_t *seed)
{
    double time = exp(scenario->noise * normal(seed));
    if (uniform(seed) < scenario->outliers)
        time *= 1.5 + 3.5 * uniform(seed);
    return uniform(seed) < scenario->second_state ? 2 * time : time;
}

/* Odd rows are bandwidths. */
static void draw_row(double values[static COMPARE_SIDES][ROUNDS], const struct scenario *scenario,
                     size_t row, bool is_slower, uint64_t *seed)
{
    for (size_t side = 0; side < COMPARE_SIDES; side++) {
        for (size_t i = 0; i < ROUNDS; i++) {
            const size_t run = 2 * i + (i + side) % 2;
            const double time = draw_time(scenario, seed) * pow(1 + scenario->drift, (double)run) *
                                (side == NEW && is_slower ? 1 + scenario->slower : 1);
            values[side][i] = row % 2 == 0 ? time : 1 / time;
        }
    }
}

static bool comparison_fails(const struct scenario *scenario, size_t slower_row, uint64_t *seed)
{
    const bool paired = scenario->repeats[BASE] == 0;
    const struct criteria criteria = {0.05, ROWS, paired ? verdict_looks(ROUNDS) : 1,
                                      .paired = paired};
    double values[ROWS][COMPARE_SIDES][ROUNDS];
    for (size_t row = 0; row < ROWS; row++)
        draw_row(values[row], scenario, row, row == slower_row, seed);

    for (size_t round = paired ? 1 : ROUNDS;; round++) {
        size_t counts[VERDICT_COUNT] = {0};
        if (!verdict_is_due(round, ROUNDS))
            continue;
        for (size_t row = 0; row < ROWS; row++) {
            const struct series sides[COMPARE_SIDES] = {
                {values[row][BASE], paired ? round : scenario->repeats[BASE], .runs = 1},
                {values[row][NEW], paired ? round : scenario->repeats[NEW], .runs = 1},
            };
            const enum metric metric = row % 2 == 1 ? METRIC_BANDWIDTH : METRIC_LATENCY;
            const enum verdict verdict = verdict_judge(sides, metric, &criteria).verdict;
            if (scenario->slower == 0 || row == slower_row || verdict != VERDICT_REGRESSED)
                counts[verdict]++;
        }
        if (counts[VERDICT_INCONCLUSIVE] == 0 || round == ROUNDS)
            return counts[VERDICT_REGRESSED] > 0;
    }
}

/* A search leaves out the same round as a comparison does, and so finds the same change. */
static void check_gain(void)
{
    const double base[] = {1, 1, 1, 1, 1};
    const double new[] = {1.10, 1.12, 0.3, 1.11, 1.16};
    const struct series sides[COMPARE_SIDES] = {{base, COUNT_OF(base), .runs = 1},
                                                {new, COUNT_OF(new), .runs = 1}};
    const struct criteria criteria = {0.05, .rows = 1, .looks = 1, .paired = true};
    const struct judgement judgement = verdict_judge(sides, METRIC_BANDWIDTH, &criteria);
    double gains[COUNT_OF(new)];
    for (size_t i = 0; i < COUNT_OF(new); i++)
        gains[i] = log(new[i]);
    const struct gain gain = verdict_gain(gains, COUNT_OF(gains), 0);
    CHECK(judgement.outliers == 1 && fabs(expm1(gain.mean) - judgement.change) < 1e-12);
    CHECK(gain.low > log(1.08) && gain.high < log(1.16));
}

int main(void)
{
    bool all_hold = true;
    check_gain();
    for (const struct scenario *scenario = scenarios; scenario < scenarios + COUNT_OF(scenarios);
         scenario++) {
        const size_t trials = scenario->repeats[BASE] == 0 ? TRIALS / 8 : TRIALS;
        uint64_t seed = 1;
        size_t failures = 0;
        for (size_t trial = 0; trial < trials; trial++)
            failures += comparison_fails(scenario, trial % ROWS, &seed);
        const double share = (double)failures / (double)trials;
        printf("%6.2f%% of %zu fail: %s\n", 100 * share, trials, scenario->name);
        all_hold &= share >= scenario->least && share <= scenario->most;
    }
    CHECK(all_hold);
    return EXIT_SUCCESS;
}
