/*
 * Measures in slices, on the orders of the `compare --run` that has started this command. That
 * gives the turns between the slices to a second command.
 */
#ifndef SRC_MEASURE_TURNS_H
#define SRC_MEASURE_TURNS_H

#include "src/measure/driver.h"

/* The variable that holds the path of the Unix socket on which `compare` waits for the command. */
#define TURNS_VARIABLE "UCXTOOL_TURNS"

enum {
    TURN_TOKEN_SIZE = 33
};

struct turns {
    struct channel channel; /* it is not open if no `compare` gives this command turns */
    char token[TURN_TOKEN_SIZE];
    size_t first_cpu; /* from which both commands place the runners that share a machine */
    bool is_finished;
};

/*
 * Offers to take turns, if there is such a `compare`, and waits for its answer. A `coordinator`,
 * which may be NULL, keeps its nodes alive meanwhile.
 */
int turns_open(struct turns *turns, struct coordinator *coordinator, struct error *err);

/* Measures the rows of a single set in turns. The channel must be open. */
int turns_run(struct turns *turns, struct sweep *sweep, struct error *err);

/* After the last slice, this waits until `compare` lets the command go on. */
void turns_close(struct turns *turns);

/*
 * For a listener that cannot have its port. If the other command's listener has it, both commands
 * would measure against that one, so they must run whole.
 */
void turns_report_taken_port(void);

#endif
