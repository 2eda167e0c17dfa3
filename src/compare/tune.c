/*
 * A trial measures two choices of settings beside each other. The search takes the best value of
 * one tunable after another, and then prunes what adds nothing. Fresh trials confirm its result.
 */
#include "src/compare/tune.h"

#include <math.h>
#include <sys/param.h>

#include "lib/clock.h"
#include "src/base/text.h"
#include "src/base/units.h"
#include "src/compare/conclusion.h"
#include "src/compare/testbed.h"
#include "src/host/settings.h"
#include "src/report/progress.h"

/* The shares of the budget by which the control, the search and the pruning end. */
#define CONTROL_SHARE 0.1
#define SEARCH_SHARE 0.58
#define PRUNE_SHARE 0.7

/* A run times out after BASE_TIMEOUT_NS, plus TIMEOUT_FACTOR times the defaults' first round. */
#define TIMEOUT_FACTOR 3
#define BASE_TIMEOUT_NS (3 * NS_PER_S)

/* A smaller gain, as a logarithm, is not worth a setting. */
#define LEAST_GAIN 0.01

enum {
    CONTROL_ROUNDS = 4,
    FEWEST_ROUNDS = 3, /* before settings may win, or be found to harm a row */
    ROUNDS_TO_REJECT = 5,
    USUAL_ROUNDS = 16, /* the search takes no more */
    MOST_ROUNDS = 64,
    MOST_PASSES = 3,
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
};

struct candidate {
    struct trial trial;
    struct gain gain;
    bool is_in_race;
};

struct tuner {
    const struct tune_options *options;
    struct report *report;
    struct report_tuning *tuning;
    struct testbed *testbed;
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
    struct texts warnings; /* from UCX, about candidates */
    size_t tried, untried;
};

static struct phrase settings_text(const cJSON *settings)
{
    struct phrase phrase;
    settings_format(settings, phrase.text, sizeof(phrase));
    return phrase;
}

static int64_t share_of_budget(const struct tuner *tuner, double share)
{
    return tuner->progress.started_at + llround(share * (double)tuner->options->budget);
}

/* Whether another round would end before `until`. */
static bool has_time(const struct tuner *tuner, int64_t until)
{
    return clock_ns() + tuner->round_ns < until;
}

static struct step best_step(const struct tuner *tuner)
{
    return tuner->steps.each[tuner->steps.count - 1];
}

/* It copies the settings. */
static struct trial open_trial(struct step base, const cJSON *settings)
{
    return (struct trial){base, .settings = cJSON_Duplicate(settings, true)};
}

static void close_trial(struct trial *trial)
{
    cJSON_Delete(trial->settings);
    matches_close(&trial->matches);
    rounds_close(&trial->rounds);
}

/* The trial must have had a round. */
static const struct report_data *first_report(const struct trial *trial, enum compare_side side)
{
    return &trial->rounds.sides[side].each[0].data;
}

/* Starts both sides, and measures each row. At the deadline it fails with CAUSE_TIMED_OUT. */
static int run_round(struct tuner *tuner, struct trial *trial, const char *activity,
                     struct error *err)
{
    char *const settings[COMPARE_SIDES] = {cJSON_PrintUnformatted(trial->base.settings),
                                           cJSON_PrintUnformatted(trial->settings)};
    const int64_t began = clock_ns();
    struct command commands[COMPARE_SIDES];
    progress_show(&tuner->progress,
                  (double)(began - tuner->progress.started_at) / (double)tuner->options->budget,
                  phrase_of("%s %.255s", activity, settings_text(trial->settings).text).text);
    for (enum compare_side side = BASE; side < COMPARE_SIDES; side++)
        commands[side] = (struct command){.arguments = tuner->arguments.each,
                                          .variable = TRIAL_VARIABLE,
                                          .value = settings[side],
                                          .source = "a report",
                                          .timeout = tuner->run_timeout,
                                          .deadline = tuner->deadline};
    const int result = testbed_run_round(tuner->testbed, commands, &trial->rounds, err);
    free(settings[BASE]);
    free(settings[NEW]);
    if (result != 0)
        return -1;
    tuner->round_ns = clock_ns() - began;
    matches_close(&trial->matches);
    trial->matches = matches_open(trial->rounds.sides, trial->rounds.pairing);
    return 0;
}

/* The geometric mean of all rows. */
static struct gain overall_gain(const struct trial *trial, double prior)
{
    return matches_gain(trial->matches.each, trial->matches.count, trial->rounds.count, prior);
}

/* The gain of one row over the defaults: the mean, or with `upper` the upper bound. */
static double row_gain(const struct trial *trial, size_t row, bool upper)
{
    const struct reals *before = &trial->base.row_gains;
    const struct gain gain = matches_gain(&trial->matches.each[row], 1, trial->rounds.count, 0);
    return (upper ? gain.high : gain.mean) + (row < before->count ? before->each[row] : 0);
}

/*
 * Returns the id of the row that loses most against the defaults, if it loses too much, or NULL.
 * With `surely`, a row counts only if noise cannot explain its loss.
 */
static const char *harmed_row(const struct tuner *tuner, const struct trial *trial, bool surely)
{
    const char *id = NULL;
    double worst = log1p(-tuner->options->threshold);
    for (size_t row = 0; row < trial->matches.count; row++) {
        const double gain = row_gain(trial, row, surely);
        if (gain < worst) {
            id = trial->matches.each[row].id;
            worst = gain;
        }
    }
    return id;
}

/* Adds the trial to the report's list, and closes it. */
static void end_trial(struct tuner *tuner, struct trial *trial)
{
    if (trial->rounds.count > 0) {
        struct report_trial *entry = RECORD_ADD(tuner->tuning, trials);
        RECORD_SET(entry, base, trial->base.settings);
        RECORD_SET(entry, settings, trial->settings);
        RECORD_SET(entry, rounds, trial->rounds.count);
        RECORD_SET(entry, change, expm1(overall_gain(trial, 0).mean));
    }
    close_trial(trial);
}

/*
 * Call it when a round has failed. If the trial's base still works, it sets the new side aside and
 * clears the error. Otherwise the fault is not the candidate's, and it fails.
 */
static int set_aside(struct tuner *tuner, const struct trial *trial, struct error *err)
{
    if (err->kind == ERROR_INTERRUPTED || clock_ns() >= tuner->deadline)
        return -1;
    const struct error failure = *err;
    struct trial control = open_trial(trial->base, trial->base.settings);
    *err = (struct error){0};
    const int result = run_round(tuner, &control, "checking", err);
    close_trial(&control);
    if (result != 0)
        return -1;
    struct report_set_aside *entry = RECORD_ADD(tuner->tuning, set_aside);
    RECORD_SET(entry, settings, trial->settings);
    RECORD_SET(entry, reason, failure.message);
    return 0;
}

static bool was_set_aside(const struct tuner *tuner, const cJSON *change)
{
    FOR_EACH (entry, &tuner->tuning->set_aside)
        if (tunables_find_changed(change, entry->settings) == NULL)
            return true;
    return false;
}

static void take_step(struct tuner *tuner, const struct trial *trial)
{
    struct step *step = LIST_ADD(&tuner->steps);
    step->settings = cJSON_Duplicate(trial->settings, true);
    for (size_t row = 0; row < trial->matches.count; row++)
        *LIST_ADD(&step->row_gains) = row_gain(trial, row, false);
}

static int run_candidate(struct tuner *tuner, struct candidate *candidate, struct error *err)
{
    struct trial *trial = &candidate->trial;
    if (run_round(tuner, trial, "trying", err) != 0) {
        candidate->is_in_race = false;
        candidate->gain.low = -HUGE_VAL;
        return set_aside(tuner, trial, err);
    }
    /* UCX warns of a setting that it does not know. That explains why it changes nothing. */
    FOR_EACH (warning, &first_report(trial, NEW)->warnings)
        if (text_starts(*warning, REPORT_UCX_LOG))
            texts_add_unique(&tuner->warnings, *warning);
    candidate->gain = overall_gain(trial, tuner->variance);
    candidate->is_in_race =
        candidate->gain.high > LEAST_GAIN &&
        (trial->rounds.count < FEWEST_ROUNDS || harmed_row(tuner, trial, true) == NULL);
    return 0;
}

/* The candidates for one tunable. */
struct race {
    struct candidate *each;
    size_t count;
    const struct candidate *leader; /* or NULL */
    size_t left;                    /* in the race */
    int64_t until;                  /* the end of its share of the time */
};

/*
 * Finds the leader, and drops those that are surely behind it. It goes by the lower bound, so a
 * steady gain beats one that depends on the state of the machine.
 */
static void drop_losers(struct race *race)
{
    const struct candidate *leader = NULL;
    FOR_EACH (each, race)
        if (each->is_in_race && (leader == NULL || each->gain.low > leader->gain.low))
            leader = each;
    race->leader = leader;
    race->left = 0;
    if (leader == NULL)
        return;
    FOR_EACH_MUTABLE (each, race) {
        /* Until the leader is known to harm no row, the others may still be needed. */
        if (leader->trial.rounds.count >= FEWEST_ROUNDS && each->gain.high < leader->gain.mean)
            each->is_in_race = false;
        race->left += each->is_in_race;
    }
}

static bool has_won(const struct candidate *candidate)
{
    return candidate != NULL && candidate->gain.low > 0 && candidate->gain.mean > LEAST_GAIN;
}

static bool race_goes_on(const struct tuner *tuner, const struct race *race, size_t round)
{
    const struct candidate *leader = race->leader;
    if (round == 0)
        return true;
    if (round == USUAL_ROUNDS || leader == NULL)
        return false;
    if (round < FEWEST_ROUNDS && leader->gain.mean > LEAST_GAIN)
        return true;
    if (!has_time(tuner, race->until))
        return false;
    return race->left > 1 || !has_won(leader) || harmed_row(tuner, &leader->trial, false) != NULL;
}

/* The second best becomes the step before the winner. It is tried if that is not confirmed. */
static void take_winner(struct tuner *tuner, const struct race *race)
{
    const struct candidate *second = NULL;
    if (!has_won(race->leader))
        return;
    FOR_EACH (each, race)
        if (each != race->leader && has_won(each) &&
            harmed_row(tuner, &each->trial, true) == NULL &&
            (second == NULL || each->gain.low > second->gain.low))
            second = each;
    if (second != NULL)
        take_step(tuner, &second->trial);
    take_step(tuner, &race->leader->trial);
}

/* Each candidate gets a round at least, unless the whole search is out of time by then. */
static int run_race(struct tuner *tuner, struct race *race, int64_t search_until, struct error *err)
{
    for (size_t round = 0; race_goes_on(tuner, race, round); round++) {
        FOR_EACH_MUTABLE (each, race) {
            const bool has_turn =
                each == race->leader || round == 0 || has_time(tuner, race->until);
            if (!each->is_in_race || !has_turn || !has_time(tuner, search_until))
                continue;
            if (run_candidate(tuner, each, err) != 0)
                return -1;
        }
        drop_losers(race);
    }
    take_winner(tuner, race);
    return 0;
}

/* Each tunable has a share of the time that is left, by its number of candidates. */
static struct race open_race(const struct tuner *tuner, size_t index, int64_t until)
{
    const struct tunables *tunables = &tuner->options->tunables;
    const struct step best = best_step(tuner);
    struct race race = {0};
    cJSON *change = NULL;
    for (size_t i = 0; (change = tunables_make_change(tunables, index, i)) != NULL; i++) {
        if (tunables_find_changed(change, best.settings) != NULL && !was_set_aside(tuner, change)) {
            struct candidate *candidate = LIST_ADD(&race);
            *candidate = (struct candidate){open_trial(best, best.settings), GAIN_UNKNOWN, true};
            json_merge(candidate->trial.settings, change);
        }
        cJSON_Delete(change);
    }
    size_t to_try = race.count;
    for (size_t i = index + 1; i < tunables->count; i++)
        to_try += tunables->each[i].values.count;
    const double share = (double)race.count / (double)MAX(1, to_try);
    const int64_t now = clock_ns();
    race.until = now + llround(share * (double)(until - now));
    return race;
}

static int try_tunable(struct tuner *tuner, size_t index, bool is_first_pass, int64_t until,
                       struct error *err)
{
    struct race race = open_race(tuner, index, until);
    const int result = run_race(tuner, &race, until, err);
    FOR_EACH_MUTABLE (each, &race) {
        const bool was_tried = each->trial.rounds.count > 0 || !each->is_in_race;
        tuner->tried += is_first_pass && was_tried;
        tuner->untried += is_first_pass && !was_tried;
        end_trial(tuner, &each->trial);
    }
    free(race.each);
    return result;
}

/* Takes the best value of each tunable in turn. It repeats while that helps and time is left. */
static int improve(struct tuner *tuner, int64_t until, struct error *err)
{
    const size_t count = tuner->options->tunables.count;
    /* A tunable is worth another try only after another tunable has changed. */
    for (size_t turn = 0, unchanged = 0; turn < MOST_PASSES * count && unchanged < count; turn++) {
        const size_t steps = tuner->steps.count;
        if (try_tunable(tuner, turn % count, turn < count, until, err) != 0)
            return -1;
        unchanged = tuner->steps.count == steps ? unchanged + 1 : 1;
    }
    return 0;
}

/* The trial's new side lacks one tunable. The tunable stays if it has not been measured enough. */
static int try_without(struct tuner *tuner, struct trial *trial, int64_t until, struct error *err)
{
    struct gain gain = GAIN_UNKNOWN;
    bool is_open = true;
    while (is_open && trial->rounds.count < USUAL_ROUNDS && has_time(tuner, until)) {
        if (run_round(tuner, trial, "trying", err) != 0)
            return set_aside(tuner, trial, err);
        gain = overall_gain(trial, tuner->variance);
        is_open = gain.high > -LEAST_GAIN &&
                  (gain.low < -LEAST_GAIN || trial->rounds.count < FEWEST_ROUNDS);
    }
    if (trial->rounds.count >= FEWEST_ROUNDS && gain.mean > -LEAST_GAIN &&
        harmed_row(tuner, trial, true) == NULL)
        take_step(tuner, trial);
    return 0;
}

static bool is_set(const struct tuner *tuner, const struct tunable *tunable)
{
    return json_get(best_step(tuner).settings, tunable->names.each[0]) != NULL;
}

/* Takes out the settings that add nothing to the others. */
static int prune(struct tuner *tuner, int64_t until, struct error *err)
{
    const struct tunables *tunables = &tuner->options->tunables;
    int64_t left = 0;
    int result = 0;
    for (size_t i = 0; i < tunables->count; i++)
        left += is_set(tuner, &tunables->each[i]);
    for (size_t i = 0; i < tunables->count && left > 0 && result == 0; i++) {
        if (!is_set(tuner, &tunables->each[i]))
            continue;
        struct trial trial = open_trial(best_step(tuner), best_step(tuner).settings);
        FOR_EACH (name, &tunables->each[i].names)
            cJSON_DeleteItemFromObjectCaseSensitive(trial.settings, *name);
        /* The last setting is left to the confirmation. */
        if (trial.settings->child != NULL)
            result = try_without(tuner, &trial, clock_ns() + (until - clock_ns()) / left, err);
        left--;
        end_trial(tuner, &trial);
    }
    return result;
}

/* A confirmation goes on beyond the usual rounds only while noise may be all that is wrong. */
static bool needs_round(const struct tuner *tuner, const struct trial *trial)
{
    const size_t rounds = trial->rounds.count;
    if (rounds < ROUNDS_TO_REJECT)
        return true;
    const struct gain gain = overall_gain(trial, 0);
    if ((rounds < USUAL_ROUNDS / 2 ? gain.high : gain.mean) < LEAST_GAIN ||
        harmed_row(tuner, trial, true) != NULL)
        return false;
    if (rounds < USUAL_ROUNDS)
        return true;
    return rounds < MOST_ROUNDS && (gain.low <= 0 || harmed_row(tuner, trial, false) != NULL);
}

/* The trial's base is the defaults. `objection` is "" if the settings have won. */
static int confirm(struct tuner *tuner, struct trial *trial, int64_t until,
                   struct phrase *objection, struct error *err)
{
    while (needs_round(tuner, trial) && has_time(tuner, until)) {
        if (run_round(tuner, trial, "confirming", err) == 0)
            continue;
        if (err->cause != CAUSE_TIMED_OUT || clock_ns() < tuner->deadline) {
            *objection = (struct phrase){"it failed in a later run"};
            return set_aside(tuner, trial, err);
        }
        *err = (struct error){0};
    }
    const struct gain gain = overall_gain(trial, 0);
    const char *harmed = harmed_row(tuner, trial, false);
    *objection = (struct phrase){""};
    if (trial->rounds.count < FEWEST_ROUNDS)
        *objection = (struct phrase){"the --budget ended before it could be confirmed"};
    else if (gain.mean < LEAST_GAIN || (gain.low <= 0 && harmed == NULL))
        *objection = (struct phrase){"fresh runs did not confirm its gain"};
    else if (harmed != NULL)
        *objection = phrase_of("it gains %s overall, but slows %s by more than the --threshold",
                               units_change(expm1(gain.mean)).text, harmed);
    return 0;
}

/* Replaces the report's rows with the verdicts on a trial. */
static void report_rows(const struct tuner *tuner, struct trial *trial)
{
    struct tally unused = {0};
    result_list_close(&tuner->report->data.results);
    matches_judge(&trial->matches,
                  &(const struct rules){.threshold = tuner->options->threshold, .has_metric = true},
                  1);
    conclusion_add_matches(tuner->report, &unused, &trial->matches);
}

/* The ends may have had more settings than were tried, as when a second size must match one. */
static void report_winner(const struct tuner *tuner, struct trial *trial)
{
    const struct gain gain = overall_gain(trial, 0);
    const cJSON *of_base = measurement_settings(first_report(trial, BASE));
    const cJSON *of_new = measurement_settings(first_report(trial, NEW));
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

/* If the best settings fail, it tries those that the search had before them. */
static int confirm_best(struct tuner *tuner, struct error *err)
{
    bool is_over = false;
    int result = 0;
    for (size_t step = tuner->steps.count - 1; step > 0 && !is_over && result == 0; step--) {
        struct trial trial = open_trial(tuner->steps.each[0], tuner->steps.each[step].settings);
        struct phrase objection;
        result =
            confirm(tuner, &trial, confirmation_deadline(tuner, trial.settings), &objection, err);
        const bool is_confirmed = objection.text[0] == '\0';
        if (is_confirmed)
            report_winner(tuner, &trial);
        else if (result == 0)
            report_warn(tuner->report, "%s was left out, because %s",
                        settings_text(trial.settings).text, objection.text);
        is_over = is_confirmed ||
                  (trial.rounds.count < FEWEST_ROUNDS && !has_time(tuner, tuner->deadline));
        end_trial(tuner, &trial);
    }
    return result;
}

/* Leaves the written part out too, unless it wins by itself. */
static int confirm_part(struct tuner *tuner, struct division *division, struct error *err)
{
    struct trial trial = open_trial(tuner->steps.each[0], division->written);
    struct phrase objection;
    const int result = confirm(tuner, &trial, tuner->deadline, &objection, err);
    end_trial(tuner, &trial);
    if (result != 0 || objection.text[0] == '\0')
        return result;
    report_warn(tuner->report, "%s was left out of %s too, because on its own %s",
                settings_text(division->written).text, tuner->options->conf_path, objection.text);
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
                    settings_text(division.left_out).text, path);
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
        if (round >= 2 && !has_time(tuner, share_of_budget(tuner, CONTROL_SHARE)))
            break;
        if (run_round(tuner, control, "measuring the defaults", err) != 0)
            return -1;
        if (round == 0)
            tuner->run_timeout = BASE_TIMEOUT_NS + TIMEOUT_FACTOR * tuner->round_ns;
    }
    const struct gain gain = overall_gain(control, 0);
    tuner->variance = gain.variance + gain.mean * gain.mean;
    return 0;
}

static int measure_defaults(struct tuner *tuner, struct tunables *tunables, struct error *err)
{
    struct report *report = tuner->report;
    struct trial control = open_trial(tuner->steps.each[0], tuner->steps.each[0].settings);
    const int result = run_control(tuner, &control, err);
    if (result == 0) {
        const struct report_data *bench = first_report(&control, BASE);
        report_plan_copy(RECORD_PUT(&report->data, plan), &bench->plan);
        report_host_list_copy(RECORD_PUT(&report->data, hosts), &bench->hosts);
        FOR_EACH (warning, &bench->warnings)
            report_warn(report, "%s", *warning);
        report_rows(tuner, &control);
        if (tunables->count == 0)
            tunables_choose(tunables, bench, tuner->options->given, report);
    }
    close_trial(&control);
    return result;
}

static int find_winner(struct tuner *tuner, struct tunables *tunables, struct error *err)
{
    const bool has_failed = measure_defaults(tuner, tunables, err) != 0 ||
                            improve(tuner, share_of_budget(tuner, SEARCH_SHARE), err) != 0 ||
                            prune(tuner, share_of_budget(tuner, PRUNE_SHARE), err) != 0 ||
                            confirm_best(tuner, err) != 0;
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
        .testbed = testbed_open(TESTBED_OWN_BENCHES, options->threshold),
        .arguments = list_arguments(options->words),
        .progress = progress_start(options->shows_progress),
    };
    tuner.deadline = tuner.progress.started_at + options->budget;
    LIST_ADD(&tuner.steps)->settings = cJSON_CreateObject();
    RECORD_SET(tuner.tuning, settings, tuner.steps.each[0].settings);
    *RECORD_PUT(tuner.tuning, trials) = (struct report_trial_list){0};

    int result = find_winner(&tuner, &options->tunables, err);
    if (result == 0 && options->conf_path != NULL)
        result = write_winner(&tuner, err);
    progress_clear(&tuner.progress);
    report_search(&tuner, result == 0);

    testbed_close(tuner.testbed);
    FOR_EACH (step, &tuner.steps) {
        cJSON_Delete(step->settings);
        free(step->row_gains.each);
    }
    free(tuner.steps.each);
    texts_close(&tuner.warnings);
    texts_close(&tuner.arguments);
    return result;
}
