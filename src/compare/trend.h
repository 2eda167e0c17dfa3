/* `compare --trend`: where each row of a history changed, and whether it has become worse. */
#ifndef SRC_COMPARE_TREND_H
#define SRC_COMPARE_TREND_H

#include "src/compare/compare.h"
#include "src/report/archive.h"

/* Reads the files, oldest first. */
int trend_run(const struct comparison *comparison, char *const *files, size_t file_count,
              struct report *report, struct error *err);

/*
 * Fills an empty archive for a page of plots. If its sweeps are a history, one report of their
 * trend replaces them.
 */
int sweep_history_read(struct archive *archive, char *const *files, size_t count,
                       struct error *err);

#endif
