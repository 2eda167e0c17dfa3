/*
 * Measures the rows of two commands in slices that alternate, so that they share the noise.
 *
 * A command may change something that both use before it measures, as by shaping the link. While
 * both are alive they would then measure the same thing. Two checks notice that. The command that
 * starts first measures alone before the other starts, and its speed must not change once the other
 * is there. And the speed in turns must not depend on which of the two has started first.
 */
#ifndef SRC_COMPARE_SLICES_H
#define SRC_COMPARE_SLICES_H

#include "src/base/name_index.h"
#include "src/compare/command.h"

/* What is known of each row from one round to the next. It starts zeroed. */
struct slices {
    struct sliced_row *each;
    size_t count;
    struct name_index ids;
    bool has_measured;
    int64_t watch_ns; /* for all rows and both sides, in slices long enough to meet a rare stall */
};

/* What a row needs after the rounds so far. */
enum row_need {
    NEED_IGNORED,
    NEED_NOTHING, /* it has a verdict */
    NEED_ROUNDS,
    NEED_TIME, /* its totals are in doubt */
};

/* Measures the command that starts first, before the other starts. That adds no repeat. */
int slices_measure_alone(struct slices *slices, struct command_run *first, struct error *err);

/* Adds a repeat to each row of both commands that is not settled. `first` has started first. */
int slices_measure_repeat(struct slices *slices, struct command_run *first,
                          struct command_run *second, struct error *err);

/* Returns the id of a row that one command changes for the other, or NULL. */
const char *slices_find_disturbed(struct slices *slices, double threshold);

/* Returns whether the row is measured no more: it has a verdict, and seems not to be disturbed. */
bool slices_settle_row(struct slices *slices, const char *id, enum row_need need);

/* Prepares for other commands, which do not disturb each other. The slices keep their lengths. */
void slices_change_commands(struct slices *slices);

void slices_close(struct slices *slices);

#endif
