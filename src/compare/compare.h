/* Checks for performance regressions. A comparison that does not pass is an ERROR_CHECK. */
#ifndef SRC_COMPARE_COMPARE_H
#define SRC_COMPARE_COMPARE_H

#include <stdint.h>

#include "src/compare/verdict.h"
#include "src/report/report.h"

enum {
    DEFAULT_ROUNDS = 24,
    MAX_ROUNDS = 1000,
};

struct comparison {
    char *sources[COMPARE_SIDES]; /* file names, or shell commands if `runs` is set */
    double threshold;
    bool strict, runs, shows_progress;
    uint64_t rounds; /* the maximum */
    int64_t timeout; /* for one run of a command; 0 for none */
};

int compare_run(const struct comparison *comparison, struct report *report, struct error *err);

#endif
