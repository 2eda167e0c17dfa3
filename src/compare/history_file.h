/* The file of --history, to which each comparison adds a run for --trend. */
#ifndef SRC_COMPARE_HISTORY_FILE_H
#define SRC_COMPARE_HISTORY_FILE_H

#include "src/compare/measurements.h"

/* Fails now if the file could not be written later. */
int history_file_check(const char *path, struct error *err);

/*
 * Appends one line, in which each row is that of its median round among `rounds`, the new side's
 * reports. The line has the date of `comparison`, and also its label if it has one.
 */
int history_file_append(const char *path, const struct report_data *comparison,
                        const struct archive *rounds, const struct matches *matches,
                        struct error *err);

#endif
