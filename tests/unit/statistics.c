/* The estimators against published tables and worked examples. */
#include "src/base/statistics.h"

#include <math.h>

#include "lib/compiler.h"
#include "tests/unit/check.h"
#include "tests/unit/random.h"

/* The hours of sleep that two drugs gave ten patients, from Student's paper of 1908. */
static const double first_drug[] = {0.7, -1.6, -0.2, -1.2, -0.1, 3.4, 3.7, 0.8, 0.0, 2.0};
static const double second_drug[] = {1.9, 0.8, 1.1, 0.1, -0.1, 4.4, 5.5, 1.6, 4.6, 3.4};

static bool is_near(double value, double expected)
{
    return fabs(value / expected - 1) < 5e-4;
}

static void check_student(void)
{
    static const struct {
        double tail, freedom, t;
    } table[] = {
        {0.025, 1, 12.706},  {0.0005, 1, 636.62}, {0.025, 2, 4.3027}, {0.0005, 4, 8.6103},
        {0.0005, 8, 5.0413}, {0.05, 30, 1.6973},  {0.25, 10, 0.6998}, {0.025, 1e7, 1.9600},
    };
    for (size_t i = 0; i < COUNT_OF(table); i++) {
        CHECK(fabs(student_critical(table[i].tail, table[i].freedom) / table[i].t - 1) < 1e-4);
        CHECK(fabs(student_tail(table[i].t, table[i].freedom) / table[i].tail - 1) < 1e-3);
    }
    CHECK(student_tail(0, 3) == 0.5 && fabs(student_tail(-1, 1) - 0.75) < 1e-9);
    CHECK(fabs(student_critical(1e-10, 1) * M_PI * 1e-10 - 1) < 1e-6);
}

static void check_quantiles(void)
{
    double values[] = {40, 10, 30, 20, 1000};
    CHECK(isnan(stats_median(NULL, 0)));
    CHECK(stats_median(values, 1) == 40);
    CHECK(stats_median(values, 4) == 25);
    CHECK(stats_median(values, 5) == 30);
    CHECK(stats_quantile(values, 5, 0) == 10 && stats_quantile(values, 5, 1) == 1000);
    CHECK(stats_quantile(values, 5, 0.375) == 25);
}

static void check_paired(void)
{
    double gains[COUNT_OF(first_drug)];
    for (size_t i = 0; i < COUNT_OF(gains); i++)
        gains[i] = second_drug[i] - first_drug[i];
    const struct difference gain = difference_paired(stats_moments(gains, COUNT_OF(gains)));
    CHECK(is_near(gain.value, 1.58) && is_near(gain.value / gain.error, 4.0621));
    CHECK(gain.freedom == 9);
    CHECK(is_near(2 * difference_chance(gain, gain.value), 0.002833));
    CHECK(is_near(gain.value - difference_margin(gain, 0.025), 0.7001));
}

static void check_welch(void)
{
    const struct difference gain =
        difference_welch(stats_moments(first_drug, COUNT_OF(first_drug)),
                         stats_moments(second_drug, COUNT_OF(second_drug)));
    CHECK(is_near(gain.value / gain.error, 1.8608) && is_near(gain.freedom, 17.776));
    CHECK(is_near(2 * difference_chance(gain, gain.value), 0.07939));
    CHECK(is_near(gain.value + difference_margin(gain, 0.025), 3.3655));
}

static void check_robust_deviation(void)
{
    static double values[10000];
    uint64_t seed = 1;
    for (size_t i = 0; i < COUNT_OF(values); i++)
        values[i] = 3 * normal(&seed) + (i < COUNT_OF(values) / 2 ? 0 : 1000);
    values[77] = 1e9;
    CHECK(fabs(stats_robust_deviation(values, COUNT_OF(values)) - 3) < 0.1);
}

int main(void)
{
    check_student();
    check_quantiles();
    check_paired();
    check_welch();
    check_robust_deviation();
    return EXIT_SUCCESS;
}
