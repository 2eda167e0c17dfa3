/* One run of a shell command that prints a report. */
#ifndef SRC_COMPARE_COMMAND_RUN_H
#define SRC_COMPARE_COMMAND_RUN_H

#include <poll.h>
#include <stdint.h>

#include "src/base/child.h"
#include "src/report/archive.h"

enum {
    COMMAND_MAX_FDS = 2
};

struct command {
    char *text;
    char letter;        /* 'A' or 'B' */
    const char *source; /* what a message calls its output */
    int64_t timeout;    /* for one run, without the time in which it waits for a turn; 0 for none */
    int64_t deadline;   /* of the whole comparison; after it, a wait fails with CAUSE_TIMED_OUT */
};

/* A zeroed run has not started. */
struct command_run {
    const struct command *command;
    struct child child;
    struct read_buffer output;
    int64_t waited;
};

/* `turns_path`, which may be NULL, is the socket on which the command can offer to take turns. */
int command_start(struct command_run *run, const struct command *command, const char *turns_path,
                  struct error *err);

/* Collects its output until it has exited, one of `fds` is ready, or `until` has come. */
int command_wait(struct command_run *run, struct pollfd *fds, size_t count, int64_t until,
                 struct error *err);

/* Waits for its exit, and adds one report with the rows of all the reports that it printed. */
int command_finish(struct command_run *run, struct archive *archive, struct error *err);

/* Kills whatever is left of it. */
void command_close(struct command_run *run);

#endif
