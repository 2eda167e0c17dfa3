#include "src/compare/trial.h"

#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "lib/clock.h"
#include "src/base/text.h"

#define BOUND_FAILURE_RATE 0.05

enum {
    PRIOR_ROUNDS = 2 /* the testbed's variance counts as much as this many rounds */
};

void testbed_open(struct testbed *testbed, const char *command, int64_t deadline)
{
    *testbed = (struct testbed){
        .command = command,
        .commands = {{.letter = 'A', .source = "a report"}, {.letter = 'B', .source = "a report"}},
        .deadline = deadline};
    interleaver_open(&testbed->interleaver, testbed->commands, NULL);
}

void testbed_close(struct testbed *testbed)
{
    interleaver_close(&testbed->interleaver);
}

struct trial trial_open(const cJSON *base, const cJSON *new)
{
    return (struct trial){.settings = {cJSON_Duplicate(base, true), cJSON_Duplicate(new, true)}};
}

void trial_close(struct trial *trial)
{
    for (enum compare_side side = BASE; side < COMPARE_SIDES; side++) {
        cJSON_Delete(trial->settings[side]);
        archive_close(&trial->reports[side]);
    }
    *trial = (struct trial){0};
}

static char *make_command(const struct testbed *testbed, const cJSON *settings)
{
    char *json = cJSON_PrintUnformatted(settings);
    const size_t size = 4 * strlen(json) + strlen(testbed->command) + 64;
    char *text = xmalloc(size);
    snprintf(text, size, TRIAL_VARIABLE "=");
    text_append_quoted(text, size, json);
    text_append(text, size, " exec %s", testbed->command);
    free(json);
    return text;
}

/* Only the length of each row's slices is kept from one round to the next. */
static void prepare_round(const struct trial *trial, struct testbed *testbed)
{
    struct sliced_rows *rows = &testbed->interleaver.rows;
    for (enum compare_side side = BASE; side < COMPARE_SIDES; side++) {
        testbed->commands[side].text = make_command(testbed, trial->settings[side]);
        testbed->commands[side].timeout = testbed->run_timeout;
        testbed->commands[side].deadline = testbed->deadline;
        for (size_t i = 0; i < rows->count; i++) {
            rows->rows[i].operation_ns[side] = 0;
            rows->rows[i].is_in_doubt = false;
        }
    }
    /* With this, a side that fails gives its own error. */
    testbed->interleaver.has_measured = true;
}

int trial_run_round(struct trial *trial, struct testbed *testbed, struct error *err)
{
    char *obstacle = testbed->interleaver.obstacle;
    const int64_t began = clock_ns();
    if (testbed->rounds == 0 && obstacle[0] != '\0')
        return fail(err, ERROR_SYSTEM, "%s", obstacle);
    prepare_round(trial, testbed);
    obstacle[0] = '\0';
    /* The side that starts first alternates. Round 1 is only for commands that are not known. */
    if (interleave_round(&testbed->interleaver, trial->rounds + 2, trial->reports, err) == 0 &&
        obstacle[0] != '\0')
        error_set(err, ERROR_PEER, "two runs could not take turns: %s", obstacle);
    testbed->rounds++;
    for (enum compare_side side = BASE; side < COMPARE_SIDES; side++) {
        free(testbed->commands[side].text);
        if (err->kind != ERROR_NONE)
            archive_truncate(&trial->reports[side], trial->rounds);
    }
    if (err->kind != ERROR_NONE && err->kind != ERROR_INTERRUPTED &&
        testbed->interleaver.own_failure.kind != ERROR_NONE)
        *err = testbed->interleaver.own_failure;
    if (err->kind != ERROR_NONE)
        return -1;
    trial->rounds++;
    testbed->round_ns = clock_ns() - began;
    return 0;
}

/* The mean gain of `count` rows in one round. */
static double gain_in_round(const struct row_match *rows, size_t count, size_t round)
{
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        if (round < MIN(rows[i].counts[BASE], rows[i].counts[NEW]))
            sum += log(rows[i].values[NEW][round] / rows[i].values[BASE][round]) *
                   (rows[i].metric == METRIC_LATENCY ? -1 : 1);
    return sum / (double)count;
}

/*
 * Another process can spoil a round, so this takes Yuen's trimmed mean, which leaves out a fifth of
 * the rounds at each end. `prior` is a variance that is known from elsewhere, or 0.
 */
static struct gain estimate(const struct row_match *rows, size_t count, size_t rounds, double prior)
{
    struct gain gain = {0, -HUGE_VAL, HUGE_VAL, 0};
    const size_t trimmed = rounds / 5;
    const size_t kept = rounds - 2 * trimmed;
    const double freedom = (double)kept - 1 + (prior > 0 ? PRIOR_ROUNDS : 0);
    double gains[TRIAL_MOST_ROUNDS] = {0};
    double winsorized_mean = 0;
    double squares = PRIOR_ROUNDS * prior;
    for (size_t round = 0; round < rounds; round++)
        gains[round] = gain_in_round(rows, count, round);
    stats_sort(gains, rounds);
    for (size_t i = 0; i < rounds; i++) {
        gain.mean += i >= trimmed && i < trimmed + kept ? gains[i] / (double)kept : 0;
        gains[i] = gains[MIN(MAX(i, trimmed), trimmed + kept - 1)];
        winsorized_mean += gains[i] / (double)rounds;
    }
    for (size_t i = 0; i < rounds; i++)
        squares += pow(gains[i] - winsorized_mean, 2);
    if (rounds == 0 || freedom < 1)
        return gain;
    gain.variance = fmax(squares / freedom, pow(VERDICT_MIN_DEVIATION, 2));
    const double margin =
        student_critical(BOUND_FAILURE_RATE, freedom) * sqrt(gain.variance / (double)kept);
    gain.low = gain.mean - margin;
    gain.high = gain.mean + margin;
    return gain;
}

struct gain trial_gain(const struct trial *trial, const struct testbed *testbed)
{
    struct matched_rows rows = matched_rows_open(trial->reports, PAIRING_REPEATS);
    const struct gain gain =
        estimate(rows.entries, rows.count, trial->rounds, testbed == NULL ? 0 : testbed->variance);
    matched_rows_close(&rows);
    return gain;
}

cJSON *trial_row_gains(const struct trial *trial, bool upper)
{
    struct matched_rows rows = matched_rows_open(trial->reports, PAIRING_REPEATS);
    cJSON *gains = cJSON_CreateObject();
    for (size_t i = 0; i < rows.count; i++) {
        const struct row_match *row = &rows.entries[i];
        const struct gain gain = estimate(row, 1, trial->rounds, 0);
        json_set_real(gains, json_text(row->rows[BASE], "id"),
                      upper ? fmin(gain.high, 1e3) : gain.mean);
    }
    matched_rows_close(&rows);
    return gains;
}
