#include "src/compare/compare.h"

#include <math.h>

#include "lib/clock.h"
#include "src/compare/advice.h"
#include "src/compare/conclusion.h"
#include "src/compare/history_file.h"
#include "src/compare/testbed.h"
#include "src/report/checklist.h"
#include "src/report/progress.h"

/* With no limit given, rounds in slices go on after USUAL_ROUNDS until this much time is used. */
#define USUAL_TIME_NS (55 * NS_PER_S)

/* This share of the time goes into long slices, in which a rare stall can show. */
#define WATCH_SHARE 0.25

enum {
    USUAL_ROUNDS = 24,
    /* By then each command has measured alone three times, which shows if the other disturbs it. */
    FIRST_LOOK_IN_SLICES = 8,
    STUCK_ROUNDS = 3,
};

/* A comparison under way. Saved reports count as rounds that are not paired. */
struct contest {
    const struct comparison *comparison;
    struct report *report;
    struct report_comparison *summary;
    struct rounds rounds;
    struct matches matches; /* as they were last judged */
    size_t undecided;       /* how many of them are inconclusive */
    /* With --run. */
    struct testbed *testbed;
    struct progress progress;
    int64_t started_at, last_round_ns;
};

static void judge(struct contest *contest, size_t looks)
{
    matches_close(&contest->matches);
    contest->matches = matches_open(contest->rounds.sides, contest->rounds.pairing);
    matches_judge(&contest->matches, &contest->comparison->rules, looks);
    contest->undecided = 0;
    FOR_EACH (match, &contest->matches)
        contest->undecided += match->judgement.verdict == VERDICT_INCONCLUSIVE;
}

static void report_verdicts(struct contest *contest, size_t looks)
{
    struct tally tally = {0};
    judge(contest, looks);
    conclusion_add_matches(contest->report, &tally, &contest->matches);
    conclusion_sum_up(contest->report, &tally);
    conclusion_list_differences(&contest->summary->differences, contest->rounds.sides,
                                &contest->matches);
}

static int check_rows(const struct archive *base, struct error *err)
{
    if (measurement_first_with_rows(base)->results.count > 0)
        return 0;
    return fail(err, ERROR_USAGE, "%s has no rows to compare with", base->each[0].source);
}

static int check_files(const struct archive sides[static COMPARE_SIDES], struct error *err)
{
    for (enum compare_side side = BASE; side < COMPARE_SIDES; side++)
        FOR_EACH (saved, &sides[side])
            if (measurement_check(saved, err) != 0)
                return -1;
    return check_rows(&sides[BASE], err);
}

/* The rows of a failed run are still compared, to help the user find the cause. */
static int compare_files(struct contest *contest, struct error *err)
{
    struct archive *sides = contest->rounds.sides;
    for (enum compare_side side = BASE; side < COMPARE_SIDES; side++)
        if (archive_read(&sides[side], &contest->comparison->sources[side], 1, err) != 0)
            return -1;
    for (enum compare_side side = BASE; side < COMPARE_SIDES; side++)
        conclusion_warn_of_copies(contest->report, &sides[side]);
    const int result = check_files(sides, err);
    if (err->kind != ERROR_USAGE)
        report_verdicts(contest, 1);
    return result;
}

static bool is_interleaved(const struct contest *contest)
{
    return testbed_obstacle(contest->testbed) == NULL;
}

static uint64_t most_rounds(const struct contest *contest)
{
    if (contest->comparison->rounds != 0)
        return contest->comparison->rounds;
    return contest->comparison->budget != 0 || is_interleaved(contest) ? MAX_ROUNDS : USUAL_ROUNDS;
}

/* Round 1 also finds the lengths of slices, so its time does not predict that of round 2. */
static bool may_run_another_round(const struct contest *contest)
{
    const struct comparison *comparison = contest->comparison;
    const size_t done = contest->rounds.count;
    const int64_t end = clock_ns() - contest->started_at + (done > 1 ? contest->last_round_ns : 0);
    if (done == most_rounds(contest))
        return false;
    if (comparison->budget != 0)
        return end < comparison->budget;
    return comparison->rounds != 0 || done < USUAL_ROUNDS || end < USUAL_TIME_NS;
}

static enum row_need need_of(const struct match *match)
{
    if (match->judgement.verdict == VERDICT_IGNORED)
        return NEED_IGNORED;
    if (match->judgement.verdict != VERDICT_REGRESSED && match->may_stall)
        return NEED_TIME;
    return match->judgement.verdict == VERDICT_INCONCLUSIVE ? NEED_ROUNDS : NEED_NOTHING;
}

/* Bad patterns and units are refused after the first round, and ignored rows need no second. */
static int check_first_round(struct contest *contest, struct error *err)
{
    const struct rules *rules = &contest->comparison->rules;
    struct report rows = {0};
    judge(contest, 1);
    conclusion_add_matches(&rows, &(struct tally){0}, &contest->matches);
    const int result = rules_check(rules, &rows, err);
    report_close(&rows);
    FOR_EACH (match, &contest->matches)
        if (need_of(match) == NEED_IGNORED)
            testbed_settle_row(contest->testbed, match->id, NEED_IGNORED);
    return result != 0 ? -1 : matches_check_units(&contest->matches, rules, err);
}

/* Judges the rows, if that is due. Returns whether none needs another round. */
static bool look(struct contest *contest)
{
    const size_t done = contest->rounds.count;
    bool is_all_settled = true;
    if (!verdict_is_due(done, most_rounds(contest)) ||
        (is_interleaved(contest) && done < FIRST_LOOK_IN_SLICES))
        return false;
    judge(contest, verdict_looks(most_rounds(contest)));
    FOR_EACH (match, &contest->matches)
        is_all_settled &= testbed_settle_row(contest->testbed, match->id, need_of(match));
    return is_all_settled;
}

static void show_progress(const struct contest *contest)
{
    struct phrase activity = phrase_of("round %zu", contest->rounds.count + 1);
    if (contest->rounds.count > 0)
        phrase_add(&activity, is_interleaved(contest) ? " in slices" : ", whole");
    if (contest->undecided > 0 && contest->matches.pairing == contest->rounds.pairing)
        phrase_add(&activity, ", %zu of %zu rows undecided", contest->undecided,
                   contest->matches.count);
    progress_show(&contest->progress, (double)NAN, activity.text);
}

/* The end of the budget is no failure, if there has been a round and no command hangs. */
static int end_at_budget(const struct contest *contest, int64_t round_ns, struct error *err)
{
    if (contest->rounds.count == 0) {
        error_hint(err, "not one round%s fitted into it, so raise it or measure fewer rows",
                   is_interleaved(contest) ? "" : " of whole runs");
        return -1;
    }
    if (round_ns > STUCK_ROUNDS * contest->last_round_ns + NS_PER_S)
        checklist_doubt(
            contest->report, checklist_add(contest->report, "row", "the last round"),
            "round %zu was still running when the --budget ended, long after the time of "
            "the round before it; a command may be stuck",
            contest->rounds.count + 1);
    *err = (struct error){0};
    return 0;
}

static int run_until_decided(struct contest *contest, struct error *err)
{
    const struct comparison *comparison = contest->comparison;
    struct command commands[COMPARE_SIDES] = {{.source = "the output of command A"},
                                              {.source = "the output of command B"}};
    for (enum compare_side side = BASE; side < COMPARE_SIDES; side++) {
        commands[side].text = comparison->sources[side];
        commands[side].timeout = comparison->timeout;
        commands[side].deadline =
            comparison->budget == 0 ? NEVER : contest->started_at + comparison->budget;
    }
    do {
        const int64_t began = clock_ns();
        show_progress(contest);
        if (testbed_run_round(contest->testbed, commands, &contest->rounds, err) != 0)
            return err->cause == CAUSE_TIMED_OUT ? end_at_budget(contest, clock_ns() - began, err)
                                                 : -1;
        if (check_rows(&contest->rounds.sides[BASE], err) != 0 ||
            (contest->rounds.count == 1 && check_first_round(contest, err) != 0))
            return -1;
        contest->last_round_ns = clock_ns() - began;
    } while (!look(contest) && may_run_another_round(contest));
    return 0;
}

static void warn_of_method(const struct contest *contest)
{
    if (testbed_obstacle_is_unexpected(contest->testbed))
        report_warn(contest->report, "the commands ran whole and not in slices, because %s",
                    testbed_obstacle(contest->testbed));
    if (is_interleaved(contest) && contest->rounds.count < FIRST_LOOK_IN_SLICES - 1)
        report_warn(contest->report,
                    "fewer than %d rounds cannot show that neither command changes what the other "
                    "measures; if one configures a link or a file that both use, give --whole",
                    FIRST_LOOK_IN_SLICES - 1);
}

/* The rounds so far are judged even after a failure. */
static int compare_commands(struct contest *contest, struct error *err)
{
    const struct comparison *comparison = contest->comparison;
    struct report_comparison *summary = contest->summary;
    contest->progress = progress_start(comparison->shows_progress);
    contest->started_at = clock_ns();
    contest->testbed = testbed_open(comparison->runs_whole ? TESTBED_WHOLE : TESTBED_ANY_COMMANDS,
                                    comparison->rules.threshold);
    const int64_t time = comparison->budget != 0 ? comparison->budget : USUAL_TIME_NS;
    testbed_watch_for_stalls(contest->testbed, llround(WATCH_SHARE * (double)time));
    const int result = run_until_decided(contest, err);
    progress_clear(&contest->progress);
    if (contest->rounds.count > 0)
        report_verdicts(contest, verdict_looks(most_rounds(contest)));
    RECORD_SET(summary, rounds, contest->rounds.count);
    RECORD_SET(summary, interleaved, contest->rounds.pairing == PAIRING_REPEATS);
    RECORD_SET(summary, whole_because, testbed_obstacle(contest->testbed));
    RECORD_SET(summary, seconds, (double)(clock_ns() - contest->started_at) / NS_PER_S);
    if (result == 0)
        warn_of_method(contest);
    testbed_close(contest->testbed);
    return result;
}

int compare_run(const struct comparison *comparison, struct report *report, struct error *err)
{
    struct contest contest = {comparison, report, .summary = conclusion_begin(report, comparison)};
    const struct archive *sides = contest.rounds.sides;
    const bool runs = comparison->runs;
    for (enum compare_side side = BASE; side < COMPARE_SIDES; side++)
        contest.rounds.sides[side] = rules_archive(&comparison->rules);
    if (comparison->history != NULL && history_file_check(comparison->history, err) != 0)
        return -1;
    int result = runs ? compare_commands(&contest, err) : compare_files(&contest, err);
    if (result == 0)
        result = matches_check_units(&contest.matches, &comparison->rules, err);
    if (result == 0 && comparison->history != NULL)
        result = history_file_append(comparison->history, &report->data, &sides[NEW],
                                     &contest.matches, err);
    conclusion_pass_warnings(report, &sides[BASE], runs ? "command A" : "the base");
    conclusion_pass_warnings(report, &sides[NEW], runs ? "command B" : "the new run");
    if (result == 0) {
        const struct advice advice =
            runs ? advice_after_rounds(comparison, &contest.matches, contest.rounds.count,
                                       contest.summary->seconds)
                 : advice_for_files(comparison, &contest.matches, sides);
        result = conclusion_draw(report, comparison, advice.text, err);
    }
    matches_close(&contest.matches);
    rounds_close(&contest.rounds);
    return result;
}
