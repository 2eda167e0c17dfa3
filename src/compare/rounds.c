#include "src/compare/rounds.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "lib/clock.h"
#include "src/base/text.h"
#include "src/compare/conclusion.h"
#include "src/compare/interleave.h"
#include "src/compare/measurements.h"
#include "src/compare/verdict_rows.h"
#include "src/report/progress.h"

/* With no limit given, rounds in slices go on after USUAL_ROUNDS until this much time is used. */
#define USUAL_TIME_NS (55 * NS_PER_S)

enum {
    USUAL_ROUNDS = 24,
    /* By then each command has measured alone three times, which shows if the other disturbs it. */
    FIRST_LOOK_IN_SLICES = 8,
    STUCK_ROUNDS = 3,
};

struct rounds {
    const struct comparison *comparison;
    struct archive *sides;
    struct report *report;
    cJSON *summary;
    struct command commands[COMPARE_SIDES];
    struct interleaver interleaver;
    struct progress progress;
    uint64_t done;
    int64_t started_at, last_round_ns;
};

static bool is_interleaved(const struct rounds *rounds)
{
    return rounds->interleaver.obstacle[0] == '\0';
}

static uint64_t most_rounds(const struct rounds *rounds)
{
    if (rounds->comparison->rounds != 0)
        return rounds->comparison->rounds;
    return rounds->comparison->budget != 0 || is_interleaved(rounds) ? MAX_ROUNDS : USUAL_ROUNDS;
}

/* Round 1 also finds the lengths of slices, so its time does not predict that of round 2. */
static bool may_run_another_round(const struct rounds *rounds)
{
    const struct comparison *comparison = rounds->comparison;
    const int64_t end =
        clock_ns() - rounds->started_at + (rounds->done > 1 ? rounds->last_round_ns : 0);
    if (rounds->done == most_rounds(rounds))
        return false;
    if (comparison->budget != 0)
        return end < comparison->budget;
    return comparison->rounds != 0 || rounds->done < USUAL_ROUNDS || end < USUAL_TIME_NS;
}

static void judge(const struct rounds *rounds)
{
    const enum pairing pairing =
        json_flag(rounds->summary, "interleaved") ? PAIRING_REPEATS : PAIRING_RUNS;
    verdict_rows_set(rounds->report, rounds->sides, pairing, rounds->comparison->threshold,
                     verdict_looks(most_rounds(rounds)));
}

/* Returns whether every row is decided. */
static bool look(struct rounds *rounds)
{
    const cJSON *row = NULL;
    bool is_all_decided = true;
    judge(rounds);
    if (!is_interleaved(rounds))
        return conclusion_count_of(rounds->report, VERDICT_INCONCLUSIVE) == 0;
    cJSON_ArrayForEach (row, rounds->report->results) {
        struct sliced_row *sliced =
            sliced_rows_get(&rounds->interleaver.rows, json_text(row, "id"));
        sliced->is_decided = !json_is(row, "verdict", verdict_name(VERDICT_INCONCLUSIVE)) &&
                             !(sliced->is_in_doubt && sliced->shifts[BASE].count > 0);
        is_all_decided &= sliced->is_decided;
    }
    return is_all_decided;
}

static void keep_rounds(struct rounds *rounds, uint64_t count)
{
    for (enum compare_side side = BASE; side < COMPARE_SIDES; side++)
        archive_truncate(&rounds->sides[side], count);
    rounds->done = count;
    json_set_count(rounds->summary, "rounds", count);
}

static int run_whole_round(struct rounds *rounds, uint64_t number, struct error *err)
{
    for (uint64_t turn = 0; turn < COMPARE_SIDES && err->kind == ERROR_NONE; turn++) {
        const enum compare_side side = (number + turn) % 2 == 1 ? BASE : NEW;
        struct command_run run;
        if (rounds->sides[side].count == number)
            continue;
        if (command_start(&run, &rounds->commands[side], NULL, err) != 0 ||
            command_finish(&run, &rounds->sides[side], err) != 0)
            error_append(err, " (in round %" PRIu64 ", command %c)", number,
                         rounds->commands[side].letter);
        command_close(&run);
    }
    return err->kind == ERROR_NONE ? 0 : -1;
}

static void check_disturbance(struct rounds *rounds)
{
    struct interleaver *interleaver = &rounds->interleaver;
    const struct sliced_row *row =
        sliced_rows_find_disturbed(&interleaver->rows, rounds->comparison->threshold);
    if (row == NULL)
        return;
    interleaver->needs_warning = true;
    snprintf(interleaver->obstacle, sizeof(interleaver->obstacle),
             "one command changes what the other measures in %.200s; it may configure something "
             "that both use",
             row->id);
}

/* If the commands turn out to be unable to take turns, the rounds in slices are dropped. */
static int run_round(struct rounds *rounds, struct error *err)
{
    if (is_interleaved(rounds)) {
        if (interleave_round(&rounds->interleaver, rounds->done + 1, rounds->sides, err) != 0) {
            error_append(err, " (in round %" PRIu64 ")", rounds->done + 1);
            return -1;
        }
        if (is_interleaved(rounds))
            check_disturbance(rounds);
        json_set_flag(rounds->summary, "interleaved", is_interleaved(rounds));
        if (!is_interleaved(rounds) && rounds->done > 0) {
            keep_rounds(rounds, 0);
            rounds->report->results =
                json_set(rounds->report->root, "results", cJSON_CreateArray());
        }
    }
    if (!is_interleaved(rounds) && run_whole_round(rounds, rounds->done + 1, err) != 0)
        return -1;
    keep_rounds(rounds, rounds->done + 1);
    return measurements_check_rows(&rounds->sides[BASE], err);
}

static void show_progress(const struct rounds *rounds)
{
    const uint64_t open = conclusion_count_of(rounds->report, VERDICT_INCONCLUSIVE);
    char activity[128] = "";
    text_append(activity, sizeof(activity), "round %" PRIu64, rounds->done + 1);
    if (rounds->done > 0)
        text_append(activity, sizeof(activity), is_interleaved(rounds) ? " in slices" : ", whole");
    if (open > 0)
        text_append(activity, sizeof(activity), ", %" PRIu64 " of %d rows undecided", open,
                    cJSON_GetArraySize(rounds->report->results));
    progress_show(&rounds->progress, (double)NAN, activity);
}

static void run_until_decided(struct rounds *rounds, struct error *err)
{
    do {
        const int64_t began = clock_ns();
        show_progress(rounds);
        const int result = run_round(rounds, err);
        if (err->cause == CAUSE_TIMED_OUT && rounds->done > 0 &&
            clock_ns() - began > STUCK_ROUNDS * rounds->last_round_ns + NS_PER_S)
            report_warn(rounds->report,
                        "round %" PRIu64 " was still running when the --budget ended, long after "
                        "the time of the round before it; a command may be stuck",
                        rounds->done + 1);
        if (result != 0)
            return;
        rounds->last_round_ns = clock_ns() - began;
        if (verdict_is_due(rounds->done, most_rounds(rounds)) &&
            (!is_interleaved(rounds) || rounds->done >= FIRST_LOOK_IN_SLICES) && look(rounds))
            return;
    } while (may_run_another_round(rounds));
}

static void open_commands(struct rounds *rounds)
{
    static const char *const sources[COMPARE_SIDES] = {"the output of command A",
                                                       "the output of command B"};
    const struct comparison *comparison = rounds->comparison;
    for (enum compare_side side = BASE; side < COMPARE_SIDES; side++)
        rounds->commands[side] = (struct command){
            comparison->sources[side], side == BASE ? 'A' : 'B', sources[side], comparison->timeout,
            comparison->budget == 0 ? NEVER : rounds->started_at + comparison->budget};
    interleaver_open(&rounds->interleaver, rounds->commands,
                     comparison->runs_whole ? "--whole was given" : NULL);
}

int rounds_run(const struct comparison *comparison, struct archive sides[static COMPARE_SIDES],
               struct report *report, struct error *err)
{
    struct rounds rounds = {
        .comparison = comparison,
        .sides = sides,
        .report = report,
        .summary = json_get(report->root, "comparison"),
        .progress = progress_start(comparison->shows_progress),
        .started_at = clock_ns(),
    };
    open_commands(&rounds);
    run_until_decided(&rounds, err);
    progress_clear(&rounds.progress);
    if (err->cause == CAUSE_TIMED_OUT && rounds.done > 0)
        *err = (struct error){0};
    else if (err->cause == CAUSE_TIMED_OUT)
        error_hint(err, "not one round%s fitted into it, so raise it or measure fewer rows",
                   is_interleaved(&rounds) ? "" : " of whole runs");
    if (rounds.done > 0) {
        keep_rounds(&rounds, rounds.done);
        judge(&rounds);
    }
    json_set_real(rounds.summary, "seconds", (double)(clock_ns() - rounds.started_at) / NS_PER_S);
    if (!is_interleaved(&rounds))
        json_set_text(rounds.summary, "whole_because", rounds.interleaver.obstacle);
    if (rounds.interleaver.needs_warning && err->kind == ERROR_NONE)
        report_warn(report, "the commands ran whole and not in slices, because %s",
                    rounds.interleaver.obstacle);
    if (is_interleaved(&rounds) && rounds.done < FIRST_LOOK_IN_SLICES - 1 &&
        err->kind == ERROR_NONE)
        report_warn(report,
                    "fewer than %d rounds cannot show that neither command changes what the other "
                    "measures; if one configures a link or a file that both use, give --whole",
                    FIRST_LOOK_IN_SLICES - 1);
    interleaver_close(&rounds.interleaver);
    return err->kind == ERROR_NONE ? 0 : -1;
}
