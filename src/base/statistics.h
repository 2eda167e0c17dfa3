/* The estimators and tests that all commands share. No value may be NAN. */
#ifndef SRC_BASE_STATISTICS_H
#define SRC_BASE_STATISTICS_H

#include <stddef.h>

/* Returns -1, 0 or 1, for a function that compares items for qsort(). */
static inline int stats_order(double left, double right)
{
    return (left > right) - (left < right);
}

/* Puts the smallest value first. */
void stats_sort(double *values, size_t count);

/* Interpolates between the two nearest values. `fraction` is from 0 to 1. No values give NAN. */
double stats_quantile(const double *sorted, size_t count, double fraction);

/* Sorts the values, and returns the middle one or the mean of the middle two, or NAN for none. */
double stats_median(double *values, size_t count);

/*
 * Returns the standard deviation of the noise in a series of at least 3 values. It goes by the
 * steps between neighbours, so a few spikes or changes of level do not raise it.
 */
double stats_robust_deviation(const double *values, size_t count);

struct moments {
    double count, mean;
    double variance; /* of the sample, with count - 1 degrees of freedom; 0 for a single value */
};

/* There must be a value. */
struct moments stats_moments(const double *values, size_t count);

/* Returns the probability of a value above `t`. `freedom` need not be whole, and is at least 1. */
double student_tail(double t, double freedom);

/* Returns the value that is exceeded with probability `tail`, which must be under 0.5. */
double student_critical(double tail, double freedom);

/* An estimate of new minus base, with its standard error and the degrees of freedom of that. */
struct difference {
    double value, error, freedom;
};

/* Student's test of pairs, from the moments of the differences within them. It needs 2 pairs. */
struct difference difference_paired(struct moments differences);

/* Welch's test of two independent samples. Each needs 2 values, and one a variance above 0. */
struct difference difference_welch(struct moments base, struct moments new);

/* The true difference exceeds the value by more than this with probability `tail`. */
double difference_margin(struct difference difference, double tail);

/* The probability that noise alone raises the value by `distance` or more. */
double difference_chance(struct difference difference, double distance);

/* How many times likelier it is that noise moves the value by `near` than by `far`. */
double difference_odds(struct difference difference, double near, double far);

#endif
