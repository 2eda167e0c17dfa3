#include "src/compare/search.h"

#include <math.h>
#include <stdio.h>

#include "lib/clock.h"
#include "src/base/text.h"
#include "src/host/settings.h"

enum {
    FEWEST_ROUNDS = 3, /* before a candidate may win, or be found to harm a row */
    MOST_ROUNDS = 16,
    MOST_PASSES = 3,
};

struct candidate {
    struct trial trial;
    struct gain gain;
    bool is_in_race;
};

int search_run_round(struct search *search, struct trial *trial, const char *activity,
                     struct error *err)
{
    const int64_t start = search->progress.started_at;
    char line[512];
    char settings[256];
    snprintf(line, sizeof(line), "%s %s", activity,
             settings_format(trial->settings[NEW], settings, sizeof(settings)));
    progress_show(&search->progress,
                  (double)(clock_ns() - start) / (double)(search->testbed.deadline - start), line);
    return trial_run_round(trial, &search->testbed, err);
}

bool search_has_time(const struct search *search, int64_t until)
{
    return clock_ns() + search->testbed.round_ns < until;
}

int search_set_aside(struct search *search, const struct trial *trial, struct error *err)
{
    if (err->kind == ERROR_INTERRUPTED || clock_ns() >= search->testbed.deadline)
        return -1;
    struct trial control = trial_open(trial->settings[BASE], trial->settings[BASE]);
    cJSON *entry = cJSON_CreateObject();
    json_set_copy(entry, "settings", trial->settings[NEW]);
    json_set_text(entry, "reason", err->message);
    *err = (struct error){0};
    if (search_run_round(search, &control, "checking", err) == 0)
        cJSON_AddItemToArray(search->set_aside, entry);
    else
        cJSON_Delete(entry);
    trial_close(&control);
    return err->kind == ERROR_NONE ? 0 : -1;
}

static const cJSON *last_step(const struct search *search)
{
    return cJSON_GetArrayItem(search->steps, cJSON_GetArraySize(search->steps) - 1);
}

static const cJSON *best_settings(const struct search *search)
{
    return json_get(last_step(search), "settings");
}

/* Returns the gain of each row over the defaults. `base_gains` are those of the trial's base. */
static cJSON *total_row_gains(const struct trial *trial, const cJSON *base_gains, bool upper)
{
    cJSON *gains = trial_row_gains(trial, upper);
    cJSON *gain = NULL;
    cJSON_ArrayForEach (gain, gains) {
        const double before = json_number(base_gains, gain->string);
        cJSON_SetNumberValue(gain, gain->valuedouble + (isnan(before) ? 0 : before));
    }
    return gains;
}

struct phrase search_find_harmed_row(const struct search *search, const struct trial *trial,
                                     const cJSON *base_gains, bool surely)
{
    cJSON *gains = total_row_gains(trial, base_gains, surely);
    const cJSON *gain = NULL;
    struct phrase id = {""};
    double worst = search->worst_loss;
    cJSON_ArrayForEach (gain, gains) {
        if (gain->valuedouble < worst)
            snprintf(id.text, sizeof(id.text), "%s", gain->string);
        worst = fmin(worst, gain->valuedouble);
    }
    cJSON_Delete(gains);
    return id;
}

/* The trial's base must be the best settings so far. */
static bool harms_row(const struct search *search, const struct trial *trial, bool surely)
{
    const cJSON *base_gains = json_get(last_step(search), "row_gains");
    return search_find_harmed_row(search, trial, base_gains, surely).text[0] != '\0';
}

static void add_step(struct search *search, const struct trial *trial, const cJSON *base_gains)
{
    cJSON *step = json_push_object(search->steps);
    json_set(step, "row_gains", total_row_gains(trial, base_gains, false));
    json_set_copy(step, "settings", trial->settings[NEW]);
}

/* `second` may be NULL. It becomes the step before, which is tried if `trial` is not confirmed. */
static void take_step(struct search *search, const struct trial *trial, const struct trial *second)
{
    const cJSON *base_gains = json_get(last_step(search), "row_gains");
    if (second != NULL)
        add_step(search, second, base_gains);
    add_step(search, trial, base_gains);
}

void search_close_trial(struct search *search, struct trial *trial)
{
    if (trial->rounds > 0) {
        cJSON *entry = json_push_object(search->trials);
        json_set_copy(entry, "base", trial->settings[BASE]);
        json_set_copy(entry, "settings", trial->settings[NEW]);
        json_set_count(entry, "rounds", trial->rounds);
        json_set_real(entry, "change", expm1(trial_gain(trial, NULL).mean));
    }
    trial_close(trial);
}

/* UCX warns of a setting that it does not know. That explains why the setting changes nothing. */
static void keep_warnings(struct search *search, const struct trial *trial)
{
    const cJSON *warning = NULL;
    cJSON_ArrayForEach (warning, json_get(trial->reports[NEW].reports->report, "warnings"))
        if (text_starts(json_as_text(warning), REPORT_UCX_LOG))
            json_push_unique(search->warnings, json_as_text(warning));
}

static int run_candidate(struct search *search, struct candidate *candidate, struct error *err)
{
    struct trial *trial = &candidate->trial;
    if (search_run_round(search, trial, "trying", err) != 0) {
        candidate->is_in_race = false;
        candidate->gain.low = -HUGE_VAL;
        return search_set_aside(search, trial, err);
    }
    keep_warnings(search, trial);
    candidate->gain = trial_gain(trial, &search->testbed);
    candidate->is_in_race = candidate->gain.high > LEAST_GAIN &&
                            (trial->rounds < FEWEST_ROUNDS || !harms_row(search, trial, true));
    return 0;
}

/*
 * Drops those that are surely behind the leader, and returns the leader or NULL. It goes by the
 * lower bound, so a steady gain beats one that depends on the state of the machine.
 */
static struct candidate *drop_losers(struct candidate *candidates, size_t count, size_t *left)
{
    struct candidate *leader = NULL;
    for (struct candidate *each = candidates; each < candidates + count; each++)
        if (each->is_in_race && (leader == NULL || each->gain.low > leader->gain.low))
            leader = each;
    *left = 0;
    for (struct candidate *each = candidates; each < candidates + count && leader != NULL; each++) {
        /* Until the leader is known to harm no row, the others may still be needed. */
        if (leader->trial.rounds >= FEWEST_ROUNDS && each->gain.high < leader->gain.mean)
            each->is_in_race = false;
        *left += each->is_in_race;
    }
    return leader;
}

static bool has_won(const struct candidate *leader)
{
    return leader != NULL && leader->gain.low > 0 && leader->gain.mean > LEAST_GAIN;
}

/* Each candidate gets a round at least, unless the whole search is out of time by then. */
static int race(struct search *search, struct candidate *candidates, size_t count, int64_t until,
                int64_t search_until, struct error *err)
{
    const struct candidate *leader = NULL;
    size_t left = count;
    for (size_t round = 0; round < MOST_ROUNDS && left > 0; round++) {
        const bool is_hopeful = leader != NULL && leader->gain.mean > LEAST_GAIN;
        const bool is_needed = round == 0 || (round < FEWEST_ROUNDS && is_hopeful);
        if (!is_needed &&
            (!search_has_time(search, until) ||
             (left == 1 && has_won(leader) && !harms_row(search, &leader->trial, false))))
            break;
        for (struct candidate *each = candidates; each < candidates + count; each++) {
            if (!each->is_in_race ||
                (each != leader && round > 0 && !search_has_time(search, until)))
                continue;
            if (search_has_time(search, search_until) && run_candidate(search, each, err) != 0)
                return -1;
        }
        leader = drop_losers(candidates, count, &left);
    }
    const struct candidate *second = NULL;
    for (const struct candidate *each = candidates; each < candidates + count; each++)
        if (each != leader && has_won(each) && !harms_row(search, &each->trial, true) &&
            (second == NULL || each->gain.low > second->gain.low))
            second = each;
    if (has_won(leader))
        take_step(search, &leader->trial, second == NULL ? NULL : &second->trial);
    return 0;
}

static bool was_set_aside(const struct search *search, const cJSON *change)
{
    const cJSON *entry = NULL;
    cJSON_ArrayForEach (entry, search->set_aside) {
        const cJSON *setting = NULL;
        bool has_all = true;
        cJSON_ArrayForEach (setting, change)
            has_all &= json_is(json_get(entry, "settings"), setting->string, json_as_text(setting));
        if (has_all)
            return true;
    }
    return false;
}

static int try_tunable(struct search *search, size_t index, bool is_first_pass, int64_t until,
                       struct error *err)
{
    struct candidate candidates[2 * MAX_TUNABLE_VALUES];
    cJSON *changes = tunables_list_changes(search->tunables, index);
    const cJSON *best = best_settings(search);
    const cJSON *change = NULL;
    size_t count = 0;
    double later = 0;
    cJSON_ArrayForEach (change, changes) {
        struct trial trial = trial_open(best, best);
        json_merge(trial.settings[NEW], change);
        if (cJSON_Compare(trial.settings[NEW], best, true) || was_set_aside(search, change))
            trial_close(&trial);
        else
            candidates[count++] = (struct candidate){trial, {0, -HUGE_VAL, HUGE_VAL, 0}, true};
    }
    cJSON_Delete(changes);
    for (size_t i = index + 1; i < search->tunables->count; i++)
        later += cJSON_GetArraySize(search->tunables->each[i].values);
    /* Each tunable has a share of the time that is left, by its number of candidates. */
    const double share = (double)count / fmax(1, (double)count + later);
    const int64_t now = clock_ns();
    race(search, candidates, count, now + llround(share * (double)(until - now)), until, err);
    for (size_t i = 0; i < count; i++) {
        const bool was_tried = candidates[i].trial.rounds > 0 || !candidates[i].is_in_race;
        search->tried += is_first_pass && was_tried;
        search->untried += is_first_pass && !was_tried;
        search_close_trial(search, &candidates[i].trial);
    }
    return err->kind == ERROR_NONE ? 0 : -1;
}

int search_improve(struct search *search, int64_t until, struct error *err)
{
    const size_t count = search->tunables->count;
    /* A tunable is worth another try only after another tunable has changed. */
    for (size_t turn = 0, unchanged = 0; turn < MOST_PASSES * count && unchanged < count; turn++) {
        const cJSON *before = last_step(search);
        if (try_tunable(search, turn % count, turn < count, until, err) != 0)
            return -1;
        unchanged = last_step(search) == before ? unchanged + 1 : 1;
    }
    return 0;
}

/* The trial's new side lacks one tunable. The tunable stays if it has not been measured enough. */
static int try_without(struct search *search, struct trial *trial, int64_t until, struct error *err)
{
    struct gain gain = {0, -HUGE_VAL, HUGE_VAL, 0};
    while (trial->rounds < MOST_ROUNDS && search_has_time(search, until) &&
           gain.high > -LEAST_GAIN && (gain.low < -LEAST_GAIN || trial->rounds < FEWEST_ROUNDS)) {
        if (search_run_round(search, trial, "trying", err) != 0)
            return search_set_aside(search, trial, err);
        gain = trial_gain(trial, &search->testbed);
    }
    if (trial->rounds >= FEWEST_ROUNDS && gain.mean > -LEAST_GAIN &&
        !harms_row(search, trial, true))
        take_step(search, trial, NULL);
    return 0;
}

static bool is_set(const struct search *search, size_t index)
{
    return json_get(best_settings(search),
                    json_as_text(search->tunables->each[index].names->child)) != NULL;
}

int search_prune(struct search *search, int64_t until, struct error *err)
{
    int64_t left = 0;
    for (size_t i = 0; i < search->tunables->count; i++)
        left += is_set(search, i);
    for (size_t i = 0; i < search->tunables->count && left > 0 && err->kind == ERROR_NONE; i++) {
        const cJSON *name = NULL;
        if (!is_set(search, i))
            continue;
        struct trial trial = trial_open(best_settings(search), best_settings(search));
        cJSON_ArrayForEach (name, search->tunables->each[i].names)
            cJSON_DeleteItemFromObjectCaseSensitive(trial.settings[NEW], json_as_text(name));
        /* The last setting is left to the confirmation. */
        if (trial.settings[NEW]->child != NULL)
            try_without(search, &trial, clock_ns() + (until - clock_ns()) / left, err);
        left--;
        search_close_trial(search, &trial);
    }
    return err->kind == ERROR_NONE ? 0 : -1;
}
