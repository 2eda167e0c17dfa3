/* One run of a shell command that prints a report. */
#ifndef SRC_COMPARE_COMMAND_RUN_H
#define SRC_COMPARE_COMMAND_RUN_H

#include <stdint.h>

#include "src/report/archive.h"

/* Adds one report with the rows of all the reports printed. A `timeout` of 0 means no limit. */
int command_run(struct archive *archive, char *command, const char *label, int64_t timeout,
                struct error *err);

#endif
