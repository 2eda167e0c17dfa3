/*
 * Whether the new side is better than the base. The change is the ratio of the geometric means, and
 * its interval is Welch's t interval on the logarithms, or the paired one. A rank test would assume
 * less about the noise, but with 18 rows it needs more than 5 repeats.
 *
 * The interval is not symmetric. Any row could raise a false alarm, so the bound that proves a
 * regression divides its error probability among all rows. A slow row is missed only if its own
 * values are unlucky, so the other bound has its probability for each row. Both are also divided by
 * the number of times that the rows may be judged.
 */
#ifndef SRC_COMPARE_VERDICT_H
#define SRC_COMPARE_VERDICT_H

#include <math.h>

#include "src/base/statistics.h"
#include "src/report/result.h"

/* The probability that a comparison reports any unchanged row as regressed. */
#define VERDICT_FALSE_POSITIVE_RATE 0.01

/* Percentiles have about this resolution, so equal repeats still have this much error. */
#define VERDICT_MIN_DEVIATION 0.002

/* By how much two runs of a row that the machine limits may differ, as a logarithm. */
#define VERDICT_RUN_NOISE 0.25

enum machine_probe {
    PROBE_CACHE_LINE,
    PROBE_SYSTEM_CALL,
    PROBE_COPY,
    PROBE_COUNT,
};

/* Sums over the logarithms of what the probes took, in nanoseconds. It starts zeroed. */
struct machine_record {
    struct probe_sums {
        double count, sum, squares;
    } probes[PROBE_COUNT];
};

/* Adds the probes of a row's repeats. */
void machine_record_add(struct machine_record *record, const struct result *row);
void machine_record_merge(struct machine_record *into, const struct machine_record *from);

/* How much of a change the machine itself may have caused, as logarithms. */
struct machine_effect {
    double slower, faster; /* on the new side than on the base, by the probe that says so most */
    double wander;         /* the variation within a run; two runs may differ by as much */
};

/*
 * `size` is that of the row's messages, and `typical` has its figure on each side. There is no
 * effect if a side has no probes, as in a report of release 0.1.0.
 */
struct machine_effect machine_effect_on(double size, enum metric metric,
                                        const double typical[static COMPARE_SIDES],
                                        const struct machine_record records[static COMPARE_SIDES]);

/* How far two runs of such a row may differ without their parts showing it, as a logarithm. */
double machine_run_noise(double size, enum metric metric,
                         const double typical[static COMPARE_SIDES],
                         const struct machine_record records[static COMPARE_SIDES]);

struct criteria {
    double threshold; /* a fraction, under 1 */
    size_t rows;      /* the number of rows that are judged */
    size_t looks;     /* how many times the rows may be judged as repeats are added */
    bool paired;      /* the two sides ran alternately, and have equally many values */
    bool is_history;  /* the rows are judged again with each run that is added */
    bool are_equal;   /* value for value, so the sides are one measurement and hide no loss */
    struct machine_effect machine;
    double run_noise; /* see machine_run_noise(); 0 if the values show that noise themselves */
};

/* The measurements of one row on one side. All values are positive. */
struct series {
    const double *values;
    size_t count;
    size_t runs;    /* how many runs the values come from; 0 if each value is a separate run */
    bool are_parts; /* of a single repeat, so that none is an outlier */
};

struct judgement {
    enum verdict verdict;
    double typical[COMPARE_SIDES]; /* the geometric means, without outliers */
    double change, low, high;      /* new / base - 1; the bounds are NAN with a single value */
    double margin;                 /* half of a plain 95% interval, as a logarithm */
    bool blames_machine;           /* it is inconclusive because of the machine's effect */
    bool rules_out_loss;           /* of twice the threshold; no row passes without that */
    size_t outliers;
    double repeats_needed; /* for each side, if inconclusive; NAN if unknown */
};

/* Returns 1 if a higher figure is worse, and -1 if it is better. */
static inline double verdict_cost_sign(enum metric metric)
{
    return metric_is_lower_better(metric) ? 1 : -1;
}

/* Returns the median. For an even count, that is the geometric mean of the middle two values. */
double verdict_median(const struct series *series);

/* Each side must have at least one value. */
struct judgement verdict_judge(const struct series sides[static COMPARE_SIDES], enum metric metric,
                               const struct criteria *criteria);

/* Sets the verdict, the change and the interval from a difference between logarithms. */
void verdict_judge_difference(struct judgement *judgement, struct difference difference,
                              enum metric metric, const struct criteria *criteria);

/* Whether a change, as a fraction, is for the worse by more than the threshold. */
static inline bool verdict_looks_worse(double change, enum metric metric, double threshold)
{
    return verdict_cost_sign(metric) * change > threshold;
}

/* Whether every p99 of the new side is many times that of the base. Each side must have one. */
bool verdict_is_tail_gross(const struct series tails[static COMPARE_SIDES]);

/* All that a side did in one run or round, with its stalls. Both are positive. */
struct total {
    double amount; /* bytes for a bandwidth, and operations for a latency */
    double time;   /* in the unit that gives the metric */
};

struct total_list {
    struct total *each;
    size_t count;
};

/*
 * Judges the sum of the amounts over the sum of the times, which a rare stall changes although no
 * typical value does. It is unchanged unless it is worse by the threshold, and by more than the
 * base's own noise explains. Only pairs can prove a regression. Without them, `noise` is the
 * standard error of the change, as a logarithm.
 */
struct judgement verdict_judge_totals(const struct total_list sides[static COMPARE_SIDES],
                                      enum metric metric, const struct criteria *criteria,
                                      double noise);

/* Inconclusive, with no figures. */
struct judgement verdict_unknown(void);

/* A gain in speed, as a logarithm. The true gain is beyond each bound 1 time in 20. */
struct gain {
    double mean, low, high;
    double variance; /* of the rounds */
};

#define GAIN_UNKNOWN ((struct gain){0, -HUGE_VAL, HUGE_VAL, 0})

/* Reorders `gains`, one for each round. `prior` is a variance known from elsewhere, or 0. */
struct gain verdict_gain(double *gains, size_t rounds, double prior);

/* Whether a comparison of at most `most` rounds is judged after `round` of them. */
bool verdict_is_due(size_t round, size_t most);

/* Returns the number of rounds for which verdict_is_due() is true. */
size_t verdict_looks(size_t most);

#endif
