/* Student's t distribution. The degrees of freedom need not be whole, and are at least 1. */
#ifndef SRC_COMPARE_STUDENT_H
#define SRC_COMPARE_STUDENT_H

/* Returns the probability of a value above `t`. */
double student_tail(double t, double freedom);

/* Returns the value that is exceeded with probability `tail`, which must be under 0.5. */
double student_critical(double tail, double freedom);

#endif
