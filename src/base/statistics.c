#include "src/base/statistics.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>

#include "src/base/alloc.h"

enum {
    MAX_TERMS = 5000,
    MAX_STEPS = 60,
};

#define PRECISION 1e-10

/* With more degrees of freedom, the distribution equals the normal one to five digits. */
#define MAX_FREEDOM 1e6

/* The root mean square of a normal variable without its largest tenth, in deviations. */
#define TRIMMED_RMS 0.789

static int by_value(const void *left, const void *right)
{
    return stats_order(*(const double *)left, *(const double *)right);
}

void stats_sort(double *values, size_t count)
{
    if (count > 1)
        qsort(values, count, sizeof(*values), by_value);
}

double stats_quantile(const double *sorted, size_t count, double fraction)
{
    assert(fraction >= 0 && fraction <= 1);
    if (count == 0)
        return (double)NAN;
    const double place = fraction * (double)(count - 1);
    const size_t below = (size_t)place;
    const double weight = place - (double)below;
    return weight == 0 ? sorted[below] : (1 - weight) * sorted[below] + weight * sorted[below + 1];
}

double stats_median(double *values, size_t count)
{
    stats_sort(values, count);
    return stats_quantile(values, count, 0.5);
}

double stats_robust_deviation(const double *values, size_t count)
{
    assert(count >= 3);
    const size_t steps = count - 1;
    const size_t kept = steps - (steps + 9) / 10;
    double *squares = xmalloc(steps * sizeof(*squares));
    double sum = 0;
    for (size_t i = 0; i < steps; i++)
        squares[i] = pow(values[i + 1] - values[i], 2);
    stats_sort(squares, steps);
    for (size_t i = 0; i < kept; i++)
        sum += squares[i];
    free(squares);
    return sqrt(sum / (double)kept / 2) / TRIMMED_RMS;
}

struct moments stats_moments(const double *values, size_t count)
{
    assert(count > 0);
    double sum = 0;
    double squares = 0;
    for (size_t i = 0; i < count; i++)
        sum += values[i];
    const double mean = sum / (double)count;
    for (size_t i = 0; i < count; i++)
        squares += pow(values[i] - mean, 2);
    return (struct moments){(double)count, mean, count > 1 ? squares / (double)(count - 1) : 0};
}

static double log_beta(double a, double b)
{
    return lgamma(a) + lgamma(b) - lgamma(a + b);
}

/* The regularised incomplete beta function, by its continued fraction. `rest` is 1 - x. */
static double incomplete_beta(double x, double rest, double a, double b)
{
    double ratio = 1;
    double inverse = 0;
    double fraction = 1;
    for (int term = 1; term <= MAX_TERMS; term++) {
        const double m = floor(term / 2.0);
        const double top = term % 2 == 0 ? m * (b - m) : -(a + m) * (a + b + m);
        const double numerator = x * top / ((a + term - 1) * (a + term));
        inverse = 1 / (1 + numerator * inverse);
        ratio = 1 + numerator / ratio;
        fraction *= ratio * inverse;
        if (fabs(ratio * inverse - 1) < PRECISION)
            break;
    }
    return exp(a * log(x) + b * log(rest) - log_beta(a, b)) / (a * fraction);
}

double student_tail(double t, double freedom)
{
    const double a = fmin(freedom, MAX_FREEDOM) / 2;
    const double x = 2 * a / (2 * a + t * t);
    const double rest = t * t / (2 * a + t * t);
    /* The fraction converges quickly below this point. Above it, use the symmetric form. */
    const double outside = x < (a + 1) / (a + 2.5) ? incomplete_beta(x, rest, a, 0.5)
                                                   : 1 - incomplete_beta(rest, x, 0.5, a);
    return t > 0 ? outside / 2 : 1 - outside / 2;
}

static double density(double t, double freedom)
{
    return exp(-(freedom + 1) / 2 * log1p(t * t / freedom) - log_beta(freedom / 2, 0.5)) /
           sqrt(freedom);
}

/* Uses Newton's method on log(tail) against log(t), which is close to a straight line. */
double student_critical(double tail, double freedom)
{
    freedom = fmin(freedom, MAX_FREEDOM);
    double t = sqrt(-2 * log(tail));
    for (int step = 0; step < MAX_STEPS; step++) {
        const double here = student_tail(t, freedom);
        const double move = log(here / tail) * here / (t * density(t, freedom));
        t *= exp(move);
        if (fabs(move) < 1e3 * PRECISION)
            break;
    }
    return t;
}

struct difference difference_paired(struct moments differences)
{
    return (struct difference){differences.mean, sqrt(differences.variance / differences.count),
                               differences.count - 1};
}

struct difference difference_welch(struct moments base, struct moments new)
{
    const double of_base = base.variance / base.count;
    const double of_new = new.variance / new.count;
    const double sum = of_base + of_new;
    const double weights = of_base * of_base / (base.count - 1) + of_new * of_new / (new.count - 1);
    return (struct difference){new.mean - base.mean, sqrt(sum), sum *sum / weights};
}

double difference_margin(struct difference difference, double tail)
{
    return difference.error * student_critical(tail, difference.freedom);
}

double difference_chance(struct difference difference, double distance)
{
    return student_tail(distance / difference.error, difference.freedom);
}

double difference_odds(struct difference difference, double near, double far)
{
    const double spread = difference.freedom * difference.error * difference.error;
    return pow((spread + far * far) / (spread + near * near), (difference.freedom + 1) / 2);
}
