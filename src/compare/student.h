/* Student's t distribution. The degrees of freedom need not be whole, and are at least 1. */
#ifndef SRC_COMPARE_STUDENT_H
#define SRC_COMPARE_STUDENT_H

/* The chance of a value above `t`. */
double student_tail(double t, double freedom);

/* The value that is exceeded with the chance `tail`, which must be under a half. */
double student_critical(double tail, double freedom);

#endif
