/* Checks for performance regressions. A comparison that does not pass is an ERROR_CHECK. */
#ifndef SRC_COMPARE_COMPARE_H
#define SRC_COMPARE_COMPARE_H

#include <stdint.h>

#include "src/compare/verdict.h"
#include "src/report/report.h"

#define DEFAULT_THRESHOLD "5%"

enum {
    MAX_ROUNDS = 1000
};

struct comparison {
    char *sources[COMPARE_SIDES]; /* file names, or shell commands if `runs` is set */
    double threshold;
    bool strict, runs, runs_whole, shows_progress;
    /* These limits are 0 if none was given. */
    uint64_t rounds;
    int64_t budget;
    int64_t timeout; /* for one run of a command */
};

int compare_run(const struct comparison *comparison, struct report *report, struct error *err);

#endif
