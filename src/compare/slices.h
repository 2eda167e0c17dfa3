/* Measures one row in slices that alternate between two commands, so that they share the noise. */
#ifndef SRC_COMPARE_SLICES_H
#define SRC_COMPARE_SLICES_H

#include "src/compare/sliced_command.h"
#include "src/report/verdict_names.h"

enum slice_length {
    SLICE_UNKNOWN,
    SLICE_SHORT,
    SLICE_LONG, /* as long as a repeat of a plain bench */
};

struct slice_side {
    struct sliced_command *command;
    size_t index;         /* of the row in the command's list */
    double *operation_ns; /* kept from one round to the next, to save warming up; at first 0 */
};

/*
 * Adds a repeat to the row of each side, and gives their speeds. If the length is not known, it
 * first finds the one that this row needs.
 */
int slices_alternate(const struct slice_side sides[static COMPARE_SIDES], enum slice_length *length,
                     double speeds[static COMPARE_SIDES], struct error *err);

/* Measures one side by itself. Unless it `is_kept`, that adds no repeat. */
int slices_alone(struct slice_side side, enum slice_length length, bool is_kept, double *speed,
                 struct error *err);

#endif
