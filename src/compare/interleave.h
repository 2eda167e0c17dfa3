/*
 * Rounds in which both commands stay alive and measure each row in alternating slices. Only one of
 * them does anything at a time, from its start to its exit.
 */
#ifndef SRC_COMPARE_INTERLEAVE_H
#define SRC_COMPARE_INTERLEAVE_H

#include "src/compare/sliced_command.h"
#include "src/compare/sliced_rows.h"

struct interleaver {
    const struct command *commands; /* by side */
    char directory[PATH_MAX];       /* of the sockets; "" if there is none */
    struct sliced_command sides[COMPARE_SIDES];
    struct sliced_rows rows;
    bool has_measured;
    struct error own_failure; /* as the report of the last command that failed has it */
    char obstacle[400];       /* why the commands must run whole; "" as long as they need not */
    bool needs_warning;       /* of the obstacle; not for --whole, or a command with no slices */
};

/* `obstacle` is NULL unless one is known already. Sockets that cannot be made are one too. */
void interleaver_open(struct interleaver *interleaver, const struct command *commands,
                      const char *obstacle);

/*
 * Adds a report to each side, unless it fails or sets the obstacle. If command A makes no offer in
 * round 1, it has run whole, and its report is added too. Rounds count from 1.
 */
int interleave_round(struct interleaver *interleaver, uint64_t round,
                     struct archive sides[static COMPARE_SIDES], struct error *err);

void interleaver_close(struct interleaver *interleaver);

#endif
