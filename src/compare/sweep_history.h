/* Reads reports for a page of plots, on which many runs of one sweep are drawn as a history. */
#ifndef SRC_COMPARE_SWEEP_HISTORY_H
#define SRC_COMPARE_SWEEP_HISTORY_H

#include "src/report/archive.h"

/* Fills an empty archive. If its sweeps are a history, one report of their trend replaces them. */
int sweep_history_read(struct archive *archive, char *const *files, size_t count,
                       struct error *err);

#endif
