/* `compare --trend`: where each row of a history changed, and whether it has become worse. */
#ifndef SRC_COMPARE_TREND_H
#define SRC_COMPARE_TREND_H

#include "src/compare/compare.h"
#include "src/compare/history.h"

/* Reads the files, oldest first. */
int trend_run(const struct comparison *comparison, char *const *files, size_t file_count,
              struct report *report, struct error *err);

/* Fills the report from a history that has been read. */
int trend_judge(const struct comparison *comparison, struct history *history, struct report *report,
                struct error *err);

#endif
