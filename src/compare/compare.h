/* Checks for performance regressions. Each row is an item of the checklist. */
#ifndef SRC_COMPARE_COMPARE_H
#define SRC_COMPARE_COMPARE_H

#include <stdint.h>

#include "src/compare/rules.h"
#include "src/compare/verdict.h"
#include "src/report/report.h"

enum {
    MAX_ROUNDS = 1000
};

struct comparison {
    char *sources[COMPARE_SIDES]; /* file names, or shell commands if `runs` is set */
    struct rules rules;
    const char *since;   /* the label of the report at which a history is to begin, or NULL */
    const char *history; /* the file that gets the new command's measurements, or NULL */
    bool strict, allows_inconclusive, runs, runs_whole, shows_progress;
    /* These limits are 0 if none was given. */
    uint64_t rounds;
    int64_t budget;
    int64_t timeout; /* for one run of a command */
};

int compare_run(const struct comparison *comparison, struct report *report, struct error *err);

#endif
