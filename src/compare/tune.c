/* It measures the defaults, lets the search propose settings, and confirms them on fresh runs. */
#include "src/compare/tune.h"

#include <math.h>

#include "lib/clock.h"
#include "src/base/signals.h"
#include "src/base/units.h"
#include "src/compare/conclusion.h"
#include "src/compare/search.h"
#include "src/report/checklist.h"
#include "src/report/words.h"

/* The share of the budget by which the control ends. */
#define CONTROL_SHARE 0.1

/* The share of a confirmation's time that its slices may take. */
#define SLICES_SHARE 0.35

/* A run times out after BASE_TIMEOUT_NS, plus TIMEOUT_FACTOR times the defaults' first round. */
#define TIMEOUT_FACTOR 3
#define BASE_TIMEOUT_NS (3 * NS_PER_S)

enum {
    CONTROL_ROUNDS = 4,
    ROUNDS_TO_REJECT = 5,
    WHOLE_ROUNDS = 32,
    MOST_ROUNDS = 64, /* in slices */
};

static void judge_rows(const struct tuner *tuner, struct trial *trial)
{
    const struct rules rules = {.threshold = tuner->options->threshold, .has_metric = true};
    matches_judge(&trial->matches, &rules, 1);
}

/* A confirmation ends early if the settings have clearly failed. */
static bool is_hopeless(const struct tuner *tuner, const struct trial *trial)
{
    const size_t rounds = trial->rounds.count;
    if (rounds < ROUNDS_TO_REJECT)
        return false;
    const struct gain gain = trial_gain(trial, 0);
    if (trial->is_whole)
        return gain.high < LEAST_GAIN;
    return (rounds < USUAL_ROUNDS / 2 ? gain.high : gain.mean) < LEAST_GAIN ||
           trial_harmed_row(tuner, trial, true) != NULL;
}

/* Slices go on beyond the usual rounds only while noise may be all that is wrong. */
static bool needs_round(const struct tuner *tuner, const struct trial *trial)
{
    const size_t rounds = trial->rounds.count;
    if (is_hopeless(tuner, trial))
        return false;
    if (trial->is_whole)
        return rounds < WHOLE_ROUNDS;
    if (rounds < USUAL_ROUNDS)
        return true;
    return rounds < MOST_ROUNDS &&
           (trial_gain(trial, 0).low <= 0 || trial_harmed_row(tuner, trial, false) != NULL);
}

/*
 * A machine keeps a state, such as the places of its virtual CPUs, for many seconds, and a gain may
 * hold in only one state. So the whole rounds that are left share all the time that is left.
 */
static int await_round(const struct tuner *tuner, const struct trial *trial, int64_t until,
                       struct error *err)
{
    const int64_t left = WHOLE_ROUNDS - (int64_t)trial->rounds.count;
    const int64_t spare = until - clock_ns() - (left + 1) * tuner->round_ns;
    const int64_t start = clock_ns() + spare / (left + 1);
    while (trial->is_whole && trial->rounds.count > 0 && clock_ns() < start)
        if (signals_poll(NULL, 0, start, err) < 0)
            return -1;
    return 0;
}

/* Whether settings have won, and if not, why. */
struct ruling {
    enum {
        CONFIRMED,
        REJECTED,
        OUT_OF_TIME,
    } outcome;
    struct phrase objection;
};

/* Whole runs are too noisy to show that no row loses, so there a loss must be proved. */
static const char *find_harm(const struct tuner *tuner, struct trial *trial)
{
    if (!trial->is_whole)
        return trial_harmed_row(tuner, trial, false);
    judge_rows(tuner, trial);
    FOR_EACH (match, &trial->matches)
        if (match->judgement.verdict == VERDICT_REGRESSED)
            return match->id;
    return NULL;
}

static struct ruling rule_on(const struct tuner *tuner, struct trial *trial)
{
    if (trial->rounds.count < FEWEST_ROUNDS)
        return (struct ruling){OUT_OF_TIME, {"the --budget ended before it could be confirmed"}};
    const struct gain gain = trial_gain(trial, 0);
    const char *harmed = find_harm(tuner, trial);
    if (gain.mean < LEAST_GAIN || (gain.low <= 0 && harmed == NULL))
        return (struct ruling){REJECTED,
                               phrase_of("%s runs did not confirm its gain: they gave %s (%s)",
                                         trial->is_whole ? "whole" : "fresh",
                                         units_change(expm1(gain.mean)).text,
                                         interval_phrase(expm1(gain.low), expm1(gain.high)).text)};
    if (harmed != NULL)
        return (struct ruling){
            REJECTED, phrase_of("it gains %s overall, but slows %s by more than the --threshold",
                                units_change(expm1(gain.mean)).text, row_name(harmed).text)};
    return (struct ruling){CONFIRMED, {""}};
}

/* It begins no round that would end after `until`, or in the fewest rounds after the deadline. */
static int run_afresh(struct tuner *tuner, struct trial *trial, int64_t until,
                      struct ruling *ruling, struct error *err)
{
    while (needs_round(tuner, trial) &&
           tuner_has_time(tuner, trial->rounds.count < FEWEST_ROUNDS ? tuner->deadline : until)) {
        if (await_round(tuner, trial, until, err) == 0 &&
            trial_run_round(tuner, trial, "confirming", err) == 0)
            continue;
        if (err->cause != CAUSE_TIMED_OUT || clock_ns() < tuner->deadline) {
            *ruling = (struct ruling){REJECTED, {"it failed in a later run"}};
            return trial_set_aside(tuner, trial, err);
        }
        *err = (struct error){0};
    }
    *ruling = rule_on(tuner, trial);
    return 0;
}

/*
 * Measures settings against the defaults. Slices come first, since only they are exact enough to
 * show that no row loses. Whole runs, as a user's program makes them, then prove the gain. The
 * caller ends `whole`.
 */
static int confirm(struct tuner *tuner, const cJSON *settings, int64_t until, struct trial *whole,
                   struct ruling *ruling, struct error *err)
{
    struct trial sliced = trial_open(tuner->steps.each[0], settings);
    const int64_t slices_until = clock_ns() + llround(SLICES_SHARE * (double)(until - clock_ns()));
    const int result = run_afresh(tuner, &sliced, slices_until, ruling, err);
    trial_end(tuner, &sliced);
    *whole = trial_open(tuner->steps.each[0], settings);
    whole->is_whole = true;
    if (result != 0 || ruling->outcome != CONFIRMED)
        return result;
    return run_afresh(tuner, whole, until, ruling, err);
}

/* Replaces the report's rows with the verdicts on a trial. */
static void report_rows(const struct tuner *tuner, struct trial *trial)
{
    struct tally unused = {0};
    result_list_close(&tuner->report->data.results);
    judge_rows(tuner, trial);
    conclusion_add_matches(tuner->report, &unused, &trial->matches);
}

/* The ends may have had more settings than were tried, as when a second size must match one. */
static void report_winner(const struct tuner *tuner, struct trial *trial)
{
    const struct gain gain = trial_gain(trial, 0);
    const cJSON *of_base = measurement_settings(trial_first_report(trial, BASE));
    const cJSON *of_new = measurement_settings(trial_first_report(trial, NEW));
    const cJSON *setting = NULL;
    struct report_tuning *tuning = tuner->tuning;
    RECORD_SET(tuning, settings, trial->settings);
    cJSON_ArrayForEach (setting, of_new)
        if (!json_is(of_base, setting->string, json_as_text(setting)))
            json_set_copy(tuning->settings, setting->string, setting);
    RECORD_SET(tuning, change, expm1(gain.mean));
    RECORD_SET(tuning, change_low, expm1(gain.low));
    RECORD_SET(tuning, change_high, expm1(gain.high));
    report_rows(tuner, trial);
}

/* The gain of a whole set says nothing of a part, which so needs a confirmation of its own. */
static bool is_split(struct division division)
{
    return division.written->child != NULL && division.left_out->child != NULL;
}

static int64_t confirmation_deadline(const struct tuner *tuner, const cJSON *settings)
{
    const struct tune_options *options = tuner->options;
    const struct division division =
        tunables_divide(settings, options->conf_path == NULL || options->both_ends);
    const int64_t kept = is_split(division) ? (tuner->deadline - clock_ns()) / 2 : 0;
    division_close(division);
    return tuner->deadline - kept;
}

/* Settings that were neither confirmed nor rejected leave the question open. */
static void leave_out(const struct tuner *tuner, bool is_open, struct phrase why)
{
    if (is_open)
        checklist_doubt(tuner->report, tuner->confirmation, "%s", why.text);
    else
        report_warn(tuner->report, "%s", why.text);
}

/* If the best settings fail, it tries those that the search had before them. */
static int confirm_best(struct tuner *tuner, struct error *err)
{
    const size_t best = tuner->steps.count - 1;
    struct ruling ruling = {REJECTED, {""}};
    int result = 0;
    for (size_t step = best; step > 0 && ruling.outcome == REJECTED && result == 0; step--) {
        const cJSON *settings = tuner->steps.each[step].settings;
        struct trial trial;
        result =
            confirm(tuner, settings, confirmation_deadline(tuner, settings), &trial, &ruling, err);
        if (ruling.outcome == CONFIRMED)
            report_winner(tuner, &trial);
        else if (result == 0)
            leave_out(tuner, ruling.outcome == OUT_OF_TIME && step == best,
                      phrase_of("%s was left out, because %s", settings_phrase(settings).text,
                                ruling.objection.text));
        trial_end(tuner, &trial);
    }
    return result;
}

/* Leaves the written part out too, unless it wins by itself. */
static int confirm_part(struct tuner *tuner, struct division *division, struct error *err)
{
    struct trial trial;
    struct ruling ruling;
    const int result = confirm(tuner, division->written, tuner->deadline, &trial, &ruling, err);
    trial_end(tuner, &trial);
    if (result != 0 || ruling.outcome == CONFIRMED)
        return result;
    leave_out(tuner, ruling.outcome == OUT_OF_TIME,
              phrase_of("%s was left out of %s too, because on its own %s",
                        settings_phrase(division->written).text, tuner->options->conf_path,
                        ruling.objection.text));
    json_merge(division->left_out, division->written);
    cJSON_Delete(division->written);
    division->written = cJSON_CreateObject();
    return 0;
}

static int write_winner(struct tuner *tuner, struct error *err)
{
    const char *path = tuner->options->conf_path;
    struct division division = tunables_divide(tuner->tuning->settings, tuner->options->both_ends);
    if (division.left_out->child != NULL)
        report_warn(tuner->report,
                    "%s was left out of %s, because a peer with another value can crash or hang; "
                    "if every peer gets the file, give --both-ends",
                    settings_phrase(division.left_out).text, path);
    int result = is_split(division) ? confirm_part(tuner, &division, err) : 0;
    if (result == 0)
        result = tunables_write(path, division, err);
    division_close(division);
    return result;
}

/* The defaults run against themselves. That shows the transports, the noise and a round's time. */
static int run_control(struct tuner *tuner, struct trial *control, struct error *err)
{
    for (size_t round = 0; round < CONTROL_ROUNDS; round++) {
        if (round >= 2 && !tuner_has_time(tuner, tuner_share_of_budget(tuner, CONTROL_SHARE)))
            break;
        if (trial_run_round(tuner, control, "measuring the defaults", err) != 0)
            return -1;
        if (round == 0)
            tuner->run_timeout = BASE_TIMEOUT_NS + TIMEOUT_FACTOR * tuner->round_ns;
    }
    const struct gain gain = trial_gain(control, 0);
    tuner->variance = gain.variance + gain.mean * gain.mean;
    return 0;
}

static int measure_defaults(struct tuner *tuner, struct tunables *tunables, struct error *err)
{
    struct report *report = tuner->report;
    struct trial control = trial_open(tuner->steps.each[0], tuner->steps.each[0].settings);
    const int result = run_control(tuner, &control, err);
    if (result == 0) {
        const struct report_data *bench = trial_first_report(&control, BASE);
        report_plan_copy(RECORD_PUT(&report->data, plan), &bench->plan);
        report_host_list_copy(RECORD_PUT(&report->data, hosts), &bench->hosts);
        FOR_EACH (warning, &bench->warnings)
            report_warn(report, "%s", *warning);
        report_rows(tuner, &control);
        if (tunables->count == 0)
            tunables_choose(tunables, bench, tuner->options->given, report);
    }
    trial_close(&control);
    return result;
}

static int find_winner(struct tuner *tuner, struct tunables *tunables, struct error *err)
{
    const bool has_failed = measure_defaults(tuner, tunables, err) != 0 ||
                            search_run(tuner, err) != 0 || confirm_best(tuner, err) != 0;
    if (!has_failed && (tuner->tried > 0 || tuner->untried == 0))
        return 0;
    if (has_failed && (err->kind == ERROR_INTERRUPTED || clock_ns() < tuner->deadline))
        return -1;
    *err = (struct error){0};
    return fail(err, ERROR_USAGE,
                "the --budget of %s is too short for this workload; raise it, or measure fewer "
                "rows with -m, -t and -s",
                units_duration((double)tuner->options->budget).text);
}

static void report_search(const struct tuner *tuner, bool has_succeeded)
{
    struct report_tuning *tuning = tuner->tuning;
    RECORD_SET(tuning, threshold, tuner->options->threshold);
    RECORD_SET(tuning, candidates, tuner->tried);
    RECORD_SET(tuning, untried, tuner->untried);
    RECORD_SET(tuning, seconds, (double)(clock_ns() - tuner->progress.started_at) / NS_PER_S);
    FOR_EACH (warning, &tuner->warnings)
        report_warn(tuner->report, "%s", *warning);
    if (tuner->untried > 0 && has_succeeded)
        report_warn(tuner->report, "the --budget was too short to try %zu of %zu candidates",
                    tuner->untried, tuner->untried + tuner->tried);
}

/* The user has asked about the tunables of --try. They come after the confirmation on the list. */
static void open_checklist(struct tuner *tuner)
{
    tuner->confirmation = checklist_add(tuner->report, "setting", "the best settings");
    for (size_t i = 0; i < tuner->options->tunables.count; i++)
        checklist_add(tuner->report, "setting", tuner->options->tunables.each[i].names.each[0]);
}

static void conclude(const struct tuner *tuner, struct error *err)
{
    struct report *report = tuner->report;
    if (tuner->untried > 0 && tuner->tuning->settings->child == NULL)
        checklist_doubt(report, tuner->confirmation,
                        "the defaults may not be best, because the --budget was too short to try "
                        "every candidate");
    checklist_pass(report, tuner->confirmation);
    for (size_t i = 0, item = tuner->confirmation + 1; item < report->data.checks.count;
         i++, item++) {
        if (tuner->is_tried[i])
            checklist_pass(report, item);
        else
            checklist_doubt(report, item, "the --budget was too short to try each value of %s",
                            report->data.checks.each[item].name);
    }
    checklist_conclude(report, err);
}

static struct texts list_arguments(char *const *words)
{
    char path[PATH_MAX];
    struct texts arguments = {0};
    *LIST_ADD(&arguments) = xstrdup(process_own_path(path));
    *LIST_ADD(&arguments) = xstrdup("tune");
    for (size_t i = 1; words[i] != NULL; i++)
        *LIST_ADD(&arguments) = xstrdup(words[i]);
    *LIST_ADD(&arguments) = NULL;
    return arguments;
}

int tune_run(struct tune_options *options, struct report *report, struct error *err)
{
    struct tuner tuner = {
        .options = options,
        .report = report,
        .tuning = RECORD_PUT(&report->data, tuning),
        .sliced = testbed_open(TESTBED_OWN_BENCHES, options->threshold),
        .whole = testbed_open(TESTBED_WHOLE, options->threshold),
        .arguments = list_arguments(options->words),
        .progress = progress_start(options->shows_progress),
    };
    tuner.deadline = tuner.progress.started_at + options->budget;
    LIST_ADD(&tuner.steps)->settings = cJSON_CreateObject();
    RECORD_SET(tuner.tuning, settings, tuner.steps.each[0].settings);
    *RECORD_PUT(tuner.tuning, trials) = (struct report_trial_list){0};
    open_checklist(&tuner);

    int result = find_winner(&tuner, &options->tunables, err);
    if (result == 0 && options->conf_path != NULL)
        result = write_winner(&tuner, err);
    progress_clear(&tuner.progress);
    report_search(&tuner, result == 0);
    if (result == 0)
        conclude(&tuner, err);

    testbed_close(tuner.sliced);
    testbed_close(tuner.whole);
    FOR_EACH (step, &tuner.steps) {
        cJSON_Delete(step->settings);
        free(step->row_gains.each);
    }
    free(tuner.steps.each);
    texts_close(&tuner.warnings);
    texts_close(&tuner.arguments);
    return err->kind == ERROR_NONE ? 0 : -1;
}
