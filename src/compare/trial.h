/* Measures two choices of settings beside each other, in the slices of `compare --run`. */
#ifndef SRC_COMPARE_TRIAL_H
#define SRC_COMPARE_TRIAL_H

#include "src/compare/interleave.h"
#include "src/compare/matched_rows.h"

/* A command that finds settings in this variable, as a JSON object, runs its bench with them. */
#define TRIAL_VARIABLE "UCXTOOL_TRIAL"

enum {
    TRIAL_MOST_ROUNDS = 64
};

/* What all trials share. */
struct testbed {
    const char *command; /* for the shell */
    struct command commands[COMPARE_SIDES];
    struct interleaver interleaver;
    int64_t deadline;
    int64_t run_timeout; /* 0 for no limit */
    int64_t round_ns;    /* the time of the last round */
    uint64_t rounds;
    double variance; /* of a round's gain, when both sides are the same */
};

struct trial {
    cJSON *settings[COMPARE_SIDES];
    struct archive reports[COMPARE_SIDES];
    size_t rounds;
};

/* The gain in speed of the new side, as a logarithm. Each bound fails 1 time in 20. */
struct gain {
    double mean, low, high;
    double variance; /* of the rounds */
};

void testbed_open(struct testbed *testbed, const char *command, int64_t deadline);
void testbed_close(struct testbed *testbed);

/* It copies the settings. */
struct trial trial_open(const cJSON *base, const cJSON *new);
void trial_close(struct trial *trial);

/* Starts both sides, and measures each row. At the deadline it fails with CAUSE_TIMED_OUT. */
int trial_run_round(struct trial *trial, struct testbed *testbed, struct error *err);

/* The geometric mean of all rows. If `testbed` is not NULL, its variance serves as a prior. */
struct gain trial_gain(const struct trial *trial, const struct testbed *testbed);

/* Returns the gain of each row, by its id: the mean, or with `upper` the upper bound. */
cJSON *trial_row_gains(const struct trial *trial, bool upper);

#endif
