/*
 * What is known of each row from one round in slices to the next.
 *
 * A command may change something that both use before it measures, as by shaping the link. While
 * both are alive they would then measure the same thing. Two checks notice that. The command that
 * starts first measures alone before the other starts, and its speed must not change once the other
 * is there. And the speed in turns must not depend on which of the two has started first.
 */
#ifndef SRC_COMPARE_SLICED_ROWS_H
#define SRC_COMPARE_SLICED_ROWS_H

#include "src/base/name_index.h"
#include "src/compare/slices.h"
#include "src/compare/verdict.h"

struct round_values {
    double *values;
    size_t count;
};

struct sliced_row {
    const char *id;
    enum slice_length length;
    double operation_ns[COMPARE_SIDES]; /* in the last slice, or 0 */
    bool is_decided;
    bool is_in_doubt;   /* the other command may change it, so it is measured alone again */
    double speed_alone; /* in this round, or 0 */
    /* The index of these two is the side that started first. */
    struct round_values shifts[COMPARE_SIDES]; /* its speed alone, divided by its speed in turns */
    struct round_values speeds[COMPARE_SIDES]; /* the geometric mean of both sides in turns */
};

struct sliced_rows {
    struct sliced_row *rows;
    size_t count;
    struct name_index ids;
};

/* Adds the row if it is not there. The pointer is valid until the next call. */
struct sliced_row *sliced_rows_get(struct sliced_rows *rows, const char *id);

/* `side` has started first. `speeds` are those in turns, of that side and then of the other. */
void sliced_row_add_speeds(struct sliced_row *row, enum compare_side side,
                           const double speeds[static COMPARE_SIDES]);

/* Returns a row that one command changes for the other, or NULL. It sets `is_in_doubt`. */
const struct sliced_row *sliced_rows_find_disturbed(struct sliced_rows *rows, double threshold);

void sliced_rows_close(struct sliced_rows *rows);

#endif
