/* Finds good settings, one tunable at a time. What it finds is not yet confirmed. */
#ifndef SRC_COMPARE_SEARCH_H
#define SRC_COMPARE_SEARCH_H

#include "src/compare/trial.h"
#include "src/compare/tunables.h"
#include "src/report/progress.h"

/* A smaller gain, as a logarithm, is not worth a setting. */
#define LEAST_GAIN 0.01

struct search {
    struct testbed testbed;
    const struct tunables *tunables;
    double worst_loss; /* that a row may have, as a negative logarithm */
    struct progress progress;
    cJSON *steps; /* each has "settings" and "row_gains"; the defaults are first, the best last */
    cJSON *set_aside; /* each has the "settings" that failed, and the "reason" */
    cJSON *trials;    /* for the report: what each trial of the search has given */
    cJSON *warnings;  /* from UCX, about candidates */
    size_t tried, untried;
};

/* Shows the progress, and runs a round of the trial. */
int search_run_round(struct search *search, struct trial *trial, const char *activity,
                     struct error *err);

/* Adds the trial to the report's list, and closes it. */
void search_close_trial(struct search *search, struct trial *trial);

/*
 * Returns the id of the row that loses most against the defaults, if it loses too much, or else "".
 * `base_gains` are the row gains of the trial's base, or NULL if that is the defaults. With
 * `surely`, a row counts only if noise cannot explain its loss.
 */
struct phrase search_find_harmed_row(const struct search *search, const struct trial *trial,
                                     const cJSON *base_gains, bool surely);

/* Whether another round would end before `until`. */
bool search_has_time(const struct search *search, int64_t until);

/*
 * Call it when a round has failed. If the trial's base still works, it sets the new side aside and
 * clears the error. Otherwise the fault is not the candidate's, and it fails.
 */
int search_set_aside(struct search *search, const struct trial *trial, struct error *err);

/* Takes the best value of each tunable in turn. It repeats while that helps and time is left. */
int search_improve(struct search *search, int64_t until, struct error *err);

/* Takes out the settings that add nothing to the others. */
int search_prune(struct search *search, int64_t until, struct error *err);

#endif
