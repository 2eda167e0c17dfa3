#include "src/compare/student.h"

#include <math.h>

enum {
    MAX_TERMS = 5000,
    MAX_STEPS = 60,
};

#define PRECISION 1e-10

/* With more degrees of freedom, the distribution equals the normal one to five digits. */
#define MAX_FREEDOM 1e6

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
