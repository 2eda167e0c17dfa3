#include "src/compare/trial.h"

#include <math.h>

#include "lib/clock.h"
#include "src/host/settings.h"

struct phrase settings_phrase(const cJSON *settings)
{
    struct phrase phrase;
    settings_format(settings, phrase.text, sizeof(phrase));
    return phrase;
}

int64_t tuner_share_of_budget(const struct tuner *tuner, double share)
{
    return tuner->progress.started_at + llround(share * (double)tuner->options->budget);
}

bool tuner_has_time(const struct tuner *tuner, int64_t until)
{
    return clock_ns() + tuner->round_ns < until;
}

struct trial trial_open(struct step base, const cJSON *settings)
{
    return (struct trial){base, .settings = cJSON_Duplicate(settings, true)};
}

void trial_close(struct trial *trial)
{
    cJSON_Delete(trial->settings);
    matches_close(&trial->matches);
    rounds_close(&trial->rounds);
}

const struct report_data *trial_first_report(const struct trial *trial, enum compare_side side)
{
    return &trial->rounds.sides[side].each[0].data;
}

int trial_run_round(struct tuner *tuner, struct trial *trial, const char *activity,
                    struct error *err)
{
    char *const settings[COMPARE_SIDES] = {cJSON_PrintUnformatted(trial->base.settings),
                                           cJSON_PrintUnformatted(trial->settings)};
    const int64_t began = clock_ns();
    struct command commands[COMPARE_SIDES];
    progress_show(&tuner->progress,
                  (double)(began - tuner->progress.started_at) / (double)tuner->options->budget,
                  phrase_of("%s %.255s", activity, settings_phrase(trial->settings).text).text);
    for (enum compare_side side = BASE; side < COMPARE_SIDES; side++)
        commands[side] = (struct command){.arguments = tuner->arguments.each,
                                          .variable = TRIAL_VARIABLE,
                                          .value = settings[side],
                                          .source = "a report",
                                          .timeout = tuner->run_timeout,
                                          .deadline = tuner->deadline};
    const int result = testbed_run_round(trial->is_whole ? tuner->whole : tuner->sliced, commands,
                                         &trial->rounds, err);
    free(settings[BASE]);
    free(settings[NEW]);
    if (result != 0)
        return -1;
    tuner->round_ns = clock_ns() - began;
    matches_close(&trial->matches);
    trial->matches = matches_open(trial->rounds.sides, trial->rounds.pairing);
    return 0;
}

struct gain trial_gain(const struct trial *trial, double prior)
{
    return matches_gain(trial->matches.each, trial->matches.count, trial->rounds.count, prior);
}

double trial_row_gain(const struct trial *trial, size_t row, bool upper)
{
    const struct reals *before = &trial->base.row_gains;
    const struct gain gain = matches_gain(&trial->matches.each[row], 1, trial->rounds.count, 0);
    return (upper ? gain.high : gain.mean) + (row < before->count ? before->each[row] : 0);
}

const char *trial_harmed_row(const struct tuner *tuner, const struct trial *trial, bool surely)
{
    const char *id = NULL;
    double worst = log1p(-tuner->options->threshold);
    for (size_t row = 0; row < trial->matches.count; row++) {
        const double gain = trial_row_gain(trial, row, surely);
        if (gain < worst) {
            id = trial->matches.each[row].id;
            worst = gain;
        }
    }
    return id;
}

void trial_end(struct tuner *tuner, struct trial *trial)
{
    if (trial->rounds.count > 0) {
        struct report_trial *entry = RECORD_ADD(tuner->tuning, trials);
        RECORD_SET(entry, base, trial->base.settings);
        RECORD_SET(entry, settings, trial->settings);
        RECORD_SET(entry, whole, trial->is_whole);
        RECORD_SET(entry, rounds, trial->rounds.count);
        RECORD_SET(entry, change, expm1(trial_gain(trial, 0).mean));
    }
    trial_close(trial);
}

int trial_set_aside(struct tuner *tuner, const struct trial *trial, struct error *err)
{
    if (err->kind == ERROR_INTERRUPTED || clock_ns() >= tuner->deadline)
        return -1;
    const struct error failure = *err;
    struct trial control = trial_open(trial->base, trial->base.settings);
    *err = (struct error){0};
    const int result = trial_run_round(tuner, &control, "checking", err);
    trial_close(&control);
    if (result != 0)
        return -1;
    struct report_set_aside *entry = RECORD_ADD(tuner->tuning, set_aside);
    RECORD_SET(entry, settings, trial->settings);
    RECORD_SET(entry, reason, failure.message);
    return 0;
}
