#include "src/compare/tune.h"

#include <math.h>

#include "lib/clock.h"
#include "src/base/text.h"
#include "src/base/units.h"
#include "src/compare/conf_file.h"
#include "src/compare/search.h"
#include "src/compare/verdict_rows.h"
#include "src/host/settings.h"

/* The shares of the budget by which the search and the pruning end. The rest confirms. */
#define SEARCH_SHARE 0.58
#define PRUNE_SHARE 0.7

/* A run times out after BASE_TIMEOUT_NS, plus TIMEOUT_FACTOR times the defaults' first round. */
#define TIMEOUT_FACTOR 3
#define BASE_TIMEOUT_NS (3 * NS_PER_S)

enum {
    CONTROL_ROUNDS = 4,
    FEWEST_CONFIRMING_ROUNDS = 3,
    ROUNDS_TO_REJECT = 5,
    USUAL_CONFIRMING_ROUNDS = 16,
};

static int64_t share_of_budget(const struct search *search, double share)
{
    const int64_t start = search->progress.started_at;
    return start + llround(share * (double)(search->testbed.deadline - start));
}

/* The defaults run against themselves. That shows the transports, the noise and a round's time. */
static int run_control(struct search *search, struct trial *control, struct error *err)
{
    struct testbed *testbed = &search->testbed;
    while (control->rounds < CONTROL_ROUNDS &&
           (control->rounds < 2 || search_has_time(search, share_of_budget(search, 0.1)))) {
        if (search_run_round(search, control, "measuring the defaults", err) != 0)
            return -1;
        if (control->rounds == 1)
            testbed->run_timeout = BASE_TIMEOUT_NS + TIMEOUT_FACTOR * testbed->round_ns;
    }
    const struct gain gain = trial_gain(control, NULL);
    testbed->variance = gain.variance + gain.mean * gain.mean;
    return 0;
}

/* A confirmation goes on beyond the usual rounds only while noise may be all that is wrong. */
static bool needs_round(const struct search *search, const struct trial *trial)
{
    if (trial->rounds < ROUNDS_TO_REJECT)
        return true;
    const struct gain gain = trial_gain(trial, NULL);
    if ((trial->rounds < USUAL_CONFIRMING_ROUNDS / 2 ? gain.high : gain.mean) < LEAST_GAIN ||
        search_find_harmed_row(search, trial, NULL, true).text[0] != '\0')
        return false;
    if (trial->rounds < USUAL_CONFIRMING_ROUNDS)
        return true;
    return trial->rounds < TRIAL_MOST_ROUNDS &&
           (gain.low <= 0 || search_find_harmed_row(search, trial, NULL, false).text[0] != '\0');
}

/* Returns whether the settings have won. If not, `why` says why. */
static bool confirm(struct search *search, struct trial *trial, int64_t until, struct phrase *why,
                    struct error *err)
{
    while (needs_round(search, trial) && search_has_time(search, until)) {
        if (search_run_round(search, trial, "confirming", err) == 0)
            continue;
        if (err->cause != CAUSE_TIMED_OUT || clock_ns() < search->testbed.deadline) {
            *why = (struct phrase){"it failed in a later run"};
            search_set_aside(search, trial, err);
            return false;
        }
        *err = (struct error){0};
    }
    const struct gain gain = trial_gain(trial, NULL);
    const struct phrase harmed = search_find_harmed_row(search, trial, NULL, false);
    *why = (struct phrase){""};
    if (trial->rounds < FEWEST_CONFIRMING_ROUNDS)
        *why = (struct phrase){"the --budget ended before it could be confirmed"};
    else if (gain.mean < LEAST_GAIN || (gain.low <= 0 && harmed.text[0] == '\0'))
        *why = (struct phrase){"fresh runs did not confirm its gain"};
    else if (harmed.text[0] != '\0')
        text_append(why->text, sizeof(why->text),
                    "it gains %s overall, but slows %s by more than the --threshold",
                    units_change(expm1(gain.mean)).text, harmed.text);
    return why->text[0] == '\0';
}

/* The ends may have had more settings than were tried, as when a second size must match one. */
static cJSON *settings_in_effect(const struct trial *trial)
{
    cJSON *settings = cJSON_Duplicate(trial->settings[NEW], true);
    const cJSON *configs[COMPARE_SIDES];
    const cJSON *setting = NULL;
    for (enum compare_side side = BASE; side < COMPARE_SIDES; side++)
        configs[side] =
            json_get(cJSON_GetArrayItem(json_get(trial->reports[side].reports->report, "hosts"), 0),
                     "ucx_config");
    cJSON_ArrayForEach (setting, configs[NEW])
        if (!json_is(configs[BASE], setting->string, json_as_text(setting)))
            json_set_copy(settings, setting->string, setting);
    return settings;
}

static void add_winner(cJSON *tuning, const struct trial *trial)
{
    const struct gain gain = trial_gain(trial, NULL);
    json_set(tuning, "settings", settings_in_effect(trial));
    json_set_real(tuning, "change", expm1(gain.mean));
    json_set_real(tuning, "change_low", expm1(gain.low));
    json_set_real(tuning, "change_high", expm1(gain.high));
}

/* Returns those of the settings that --write may put into a file. The caller deletes them. */
static cJSON *writable_part(const cJSON *settings, const struct tune_options *options)
{
    cJSON *part = cJSON_CreateObject();
    const cJSON *setting = NULL;
    cJSON_ArrayForEach (setting, settings)
        if (options->conf_path == NULL || options->both_ends ||
            !tunables_must_agree(setting->string))
            json_set_copy(part, setting->string, setting);
    return part;
}

/* The gain of a whole set says nothing of a part, which so needs a confirmation of its own. */
static bool is_proper_part(const cJSON *part, const cJSON *settings)
{
    return part->child != NULL && cJSON_GetArraySize(part) < cJSON_GetArraySize(settings);
}

static int64_t confirmation_deadline(const struct search *search, const cJSON *settings,
                                     const struct tune_options *options)
{
    cJSON *part = writable_part(settings, options);
    const int64_t kept =
        is_proper_part(part, settings) ? (search->testbed.deadline - clock_ns()) / 2 : 0;
    cJSON_Delete(part);
    return search->testbed.deadline - kept;
}

/* If the best settings fail, it tries those that the search had before them. */
static void confirm_best(struct search *search, const struct tune_options *options,
                         struct report *report, struct error *err)
{
    const cJSON *defaults = json_get(search->steps->child, "settings");
    bool has_winner = false;
    for (int step = cJSON_GetArraySize(search->steps) - 1;
         step > 0 && !has_winner && err->kind == ERROR_NONE; step--) {
        struct trial trial =
            trial_open(defaults, json_get(cJSON_GetArrayItem(search->steps, step), "settings"));
        struct phrase why;
        char text[512];
        has_winner = confirm(
            search, &trial, confirmation_deadline(search, trial.settings[NEW], options), &why, err);
        if (has_winner) {
            add_winner(json_get(report->root, "tuning"), &trial);
            verdict_rows_set(report, trial.reports, PAIRING_REPEATS, options->threshold, 1);
        } else if (err->kind == ERROR_NONE) {
            report_warn(report, "%s was left out, because %s",
                        settings_format(trial.settings[NEW], text, sizeof(text)), why.text);
        }
        const bool is_out_of_time = trial.rounds < FEWEST_CONFIRMING_ROUNDS &&
                                    !search_has_time(search, search->testbed.deadline);
        search_close_trial(search, &trial);
        if (is_out_of_time)
            break;
    }
}

static void write_winner(struct search *search, const struct tune_options *options,
                         struct report *report, struct error *err)
{
    const cJSON *winner = json_get(json_get(report->root, "tuning"), "settings");
    const cJSON *setting = NULL;
    cJSON *written = writable_part(winner, options);
    cJSON *left_out = cJSON_Duplicate(winner, true);
    char text[512];
    cJSON_ArrayForEach (setting, written)
        cJSON_DeleteItemFromObjectCaseSensitive(left_out, setting->string);
    if (left_out->child != NULL)
        report_warn(report,
                    "%s was left out of %s, because a peer with another value can crash or hang; "
                    "if every peer gets the file, give --both-ends",
                    settings_format(left_out, text, sizeof(text)), options->conf_path);
    if (is_proper_part(written, winner)) {
        struct trial trial = trial_open(json_get(search->steps->child, "settings"), written);
        struct phrase why;
        const bool has_won = confirm(search, &trial, search->testbed.deadline, &why, err);
        if (!has_won && err->kind == ERROR_NONE) {
            report_warn(report, "%s was left out of %s too, because on its own %s",
                        settings_format(written, text, sizeof(text)), options->conf_path, why.text);
            json_merge(left_out, written);
            cJSON_Delete(written);
            written = cJSON_CreateObject();
        }
        search_close_trial(search, &trial);
    }
    if (err->kind == ERROR_NONE)
        conf_file_write(options->conf_path, written, left_out, err);
    cJSON_Delete(written);
    cJSON_Delete(left_out);
}

static void describe_workload(struct report *report, const cJSON *bench)
{
    const cJSON *item = NULL;
    json_set_copy(report->root, "plan", json_get(bench, "plan"));
    cJSON_ArrayForEach (item, json_get(bench, "hosts"))
        report_add_host(report, cJSON_Duplicate(item, true));
    cJSON_ArrayForEach (item, json_get(bench, "warnings"))
        report_warn(report, "%s", json_as_text(item));
}

static void find_winner(struct search *search, struct tune_options *options, struct report *report,
                        struct error *err)
{
    const cJSON *defaults = json_get(search->steps->child, "settings");
    struct trial control = trial_open(defaults, defaults);
    if (run_control(search, &control, err) == 0) {
        const cJSON *bench = control.reports[BASE].reports[0].report;
        describe_workload(report, bench);
        verdict_rows_set(report, control.reports, PAIRING_REPEATS, options->threshold, 1);
        if (options->tunables.count == 0)
            tunables_choose(&options->tunables, bench, options->given, report);
        if (search_improve(search, share_of_budget(search, SEARCH_SHARE), err) == 0 &&
            search_prune(search, share_of_budget(search, PRUNE_SHARE), err) == 0)
            confirm_best(search, options, report, err);
    }
    const bool is_out_of_time = err->kind != ERROR_INTERRUPTED &&
                                (err->kind == ERROR_NONE ? search->tried == 0 && search->untried > 0
                                                         : clock_ns() >= search->testbed.deadline);
    if (is_out_of_time) {
        *err = (struct error){0};
        error_set(err, ERROR_USAGE,
                  "the --budget of %s is too short for this workload; raise it, or measure fewer "
                  "rows with -m, -t and -s",
                  units_duration((double)options->budget).text);
    }
    trial_close(&control);
}

int tune_run(struct tune_options *options, struct report *report, struct error *err)
{
    cJSON *tuning = json_set(report->root, "tuning", cJSON_CreateObject());
    struct search search = {.tunables = &options->tunables,
                            .worst_loss = log1p(-options->threshold),
                            .progress = progress_start(options->shows_progress),
                            .steps = cJSON_CreateArray(),
                            .warnings = cJSON_CreateArray()};
    const cJSON *warning = NULL;
    json_set(json_push_object(search.steps), "settings", cJSON_CreateObject());
    json_set(tuning, "settings", cJSON_CreateObject());
    json_set_real(tuning, "change", 0);
    json_set_real(tuning, "change_low", 0);
    json_set_real(tuning, "change_high", 0);
    json_set_real(tuning, "threshold", options->threshold);
    search.set_aside = json_set(tuning, "set_aside", cJSON_CreateArray());
    search.trials = json_set(tuning, "trials", cJSON_CreateArray());
    testbed_open(&search.testbed, options->command, search.progress.started_at + options->budget);

    find_winner(&search, options, report, err);
    if (options->conf_path != NULL && err->kind == ERROR_NONE)
        write_winner(&search, options, report, err);
    progress_clear(&search.progress);
    json_set_count(tuning, "candidates", search.tried);
    json_set_count(tuning, "untried", search.untried);
    json_set_real(tuning, "seconds", (double)(clock_ns() - search.progress.started_at) / NS_PER_S);
    cJSON_ArrayForEach (warning, search.warnings)
        report_warn(report, "%s", json_as_text(warning));
    if (search.untried > 0 && err->kind == ERROR_NONE)
        report_warn(report, "the --budget was too short to try %zu of %zu candidates",
                    search.untried, search.untried + search.tried);
    testbed_close(&search.testbed);
    cJSON_Delete(search.steps);
    cJSON_Delete(search.warnings);
    return err->kind == ERROR_NONE ? 0 : -1;
}
