/* `tune`: searches UCX's settings for a workload, and confirms the winner on fresh runs. */
#ifndef SRC_COMPARE_TUNE_H
#define SRC_COMPARE_TUNE_H

#include "src/compare/tunables.h"
#include "src/report/report.h"

/*
 * Each run of the workload is a new process, with the same arguments. It finds a JSON object of
 * settings in this variable, and so runs its bench with them and does not search.
 */
#define TRIAL_VARIABLE "UCXTOOL_TRIAL"

struct tune_options {
    char *const *words;       /* as they were typed, from the command's name on, and then NULL */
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
