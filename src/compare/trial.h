/* A trial of `tune` measures two choices of settings beside each other, in rounds. */
#ifndef SRC_COMPARE_TRIAL_H
#define SRC_COMPARE_TRIAL_H

#include "src/compare/testbed.h"
#include "src/compare/tune.h"
#include "src/report/progress.h"

/* A smaller gain, as a logarithm, is not worth a setting. */
#define LEAST_GAIN 0.01

enum {
    FEWEST_ROUNDS = 3, /* before settings may win, or be found to harm a row */
    USUAL_ROUNDS = 16, /* the search takes no more */
};

/* Settings that the search has reached. */
struct step {
    cJSON *settings;
    struct reals row_gains; /* over the defaults, in the order of the rows; none for those */
};

struct trial {
    struct step base; /* its members are borrowed */
    cJSON *settings;
    struct rounds rounds;
    struct matches matches; /* of those rounds */
    bool is_whole;          /* the sides run one after the other, and not in slices */
};

struct tuner {
    const struct tune_options *options;
    struct report *report;
    struct report_tuning *tuning;
    struct testbed *sliced, *whole;
    struct texts arguments; /* of each run; the last is NULL */
    struct progress progress;
    int64_t deadline;
    int64_t run_timeout; /* 0 for no limit */
    int64_t round_ns;    /* the time of the last round */
    double variance;     /* of a round's gain, when both sides are the same */
    struct {
        struct step *each; /* the defaults are first, and the best last */
        size_t count;
    } steps;
    struct texts warnings;       /* from UCX, about candidates */
    size_t confirmation;         /* its item on the checklist */
    size_t tried, untried;       /* candidates */
    bool is_tried[MAX_TUNABLES]; /* each of its candidates has had a round */
};

struct phrase settings_phrase(const cJSON *settings);

int64_t tuner_share_of_budget(const struct tuner *tuner, double share);

/* Whether another round would end before `until`. */
bool tuner_has_time(const struct tuner *tuner, int64_t until);

/* It copies the settings. */
struct trial trial_open(struct step base, const cJSON *settings);

void trial_close(struct trial *trial);

/* The trial must have had a round. */
const struct report_data *trial_first_report(const struct trial *trial, enum compare_side side);

/* Starts both sides, and measures each row. At the deadline it fails with CAUSE_TIMED_OUT. */
int trial_run_round(struct tuner *tuner, struct trial *trial, const char *activity,
                    struct error *err);

/* The geometric mean of all rows. */
struct gain trial_gain(const struct trial *trial, double prior);

/* The gain of one row over the defaults: the mean, or with `upper` the upper bound. */
double trial_row_gain(const struct trial *trial, size_t row, bool upper);

/*
 * Returns the id of the row that loses most against the defaults, if it loses too much, or NULL.
 * With `surely`, a row counts only if noise cannot explain its loss.
 */
const char *trial_harmed_row(const struct tuner *tuner, const struct trial *trial, bool surely);

/* Adds the trial to the report's list, and closes it. */
void trial_end(struct tuner *tuner, struct trial *trial);

/*
 * Call it when a round has failed. If the trial's base still works, it sets the new side aside and
 * clears the error. Otherwise the fault is not the candidate's, and it fails.
 */
int trial_set_aside(struct tuner *tuner, const struct trial *trial, struct error *err);

#endif
