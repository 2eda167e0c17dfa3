/* `tune`: searches UCX's settings for a workload, and confirms the winner on fresh runs. */
#ifndef SRC_COMPARE_TUNE_H
#define SRC_COMPARE_TUNE_H

#include "src/compare/tunables.h"
#include "src/report/report.h"

/* A command that finds settings in this variable, as a JSON object, runs its bench with them. */
#define TRIAL_VARIABLE "UCXTOOL_TRIAL"

struct tune_options {
    const char *command;      /* for the shell; it runs the workload if TRIAL_VARIABLE is set */
    struct tunables tunables; /* if there are none, tune_run() chooses them */
    const cJSON *given;       /* the settings of --ucx */
    int64_t budget;
    double threshold; /* the fraction of its speed that a row may lose */
    bool shows_progress;
    const char *conf_path; /* the ucx.conf to write, or NULL */
    bool both_ends;        /* it may have settings on which the ends must agree */
};

/* Gives the report its "tuning", and a row for each row of the workload. */
int tune_run(struct tune_options *options, struct report *report, struct error *err);

#endif
