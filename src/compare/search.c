/* It takes the best value of one tunable after another, and then prunes what adds nothing. */
#include "src/compare/search.h"

#include <math.h>
#include <sys/param.h>

#include "lib/clock.h"
#include "src/base/text.h"

/* The shares of the budget by which the search and the pruning end. */
#define SEARCH_SHARE 0.5
#define PRUNE_SHARE 0.58

enum {
    MOST_PASSES = 3
};

struct candidate {
    struct trial trial;
    struct gain gain;
    bool is_in_race;
};

static struct step best_step(const struct tuner *tuner)
{
    return tuner->steps.each[tuner->steps.count - 1];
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
        *LIST_ADD(&step->row_gains) = trial_row_gain(trial, row, false);
}

static int run_candidate(struct tuner *tuner, struct candidate *candidate, struct error *err)
{
    struct trial *trial = &candidate->trial;
    if (trial_run_round(tuner, trial, "trying", err) != 0) {
        candidate->is_in_race = false;
        candidate->gain.low = -HUGE_VAL;
        return trial_set_aside(tuner, trial, err);
    }
    /* UCX warns of a setting that it does not know. That explains why it changes nothing. */
    FOR_EACH (warning, &trial_first_report(trial, NEW)->warnings)
        if (text_starts(*warning, REPORT_UCX_LOG))
            texts_add_unique(&tuner->warnings, *warning);
    candidate->gain = trial_gain(trial, tuner->variance);
    candidate->is_in_race =
        candidate->gain.high > LEAST_GAIN &&
        (trial->rounds.count < FEWEST_ROUNDS || trial_harmed_row(tuner, trial, true) == NULL);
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
    if (!tuner_has_time(tuner, race->until))
        return false;
    return race->left > 1 || !has_won(leader) ||
           trial_harmed_row(tuner, &leader->trial, false) != NULL;
}

/* The time ran out before its gain could be judged, so that is left to the confirmation. */
static bool is_promising(const struct candidate *candidate)
{
    return candidate != NULL && candidate->trial.rounds.count < FEWEST_ROUNDS &&
           candidate->gain.mean > LEAST_GAIN;
}

/* The second best becomes the step before the winner. It is tried if that is not confirmed. */
static void take_winner(struct tuner *tuner, const struct race *race)
{
    const struct candidate *second = NULL;
    if (!has_won(race->leader) && !is_promising(race->leader))
        return;
    FOR_EACH (each, race)
        if (each != race->leader && has_won(each) &&
            trial_harmed_row(tuner, &each->trial, true) == NULL &&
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
                each == race->leader || round == 0 || tuner_has_time(tuner, race->until);
            if (!each->is_in_race || !has_turn || !tuner_has_time(tuner, search_until))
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
            *candidate = (struct candidate){trial_open(best, best.settings), GAIN_UNKNOWN, true};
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
    const size_t untried_before = tuner->untried;
    FOR_EACH_MUTABLE (each, &race) {
        const bool was_tried = each->trial.rounds.count > 0 || !each->is_in_race;
        tuner->tried += is_first_pass && was_tried;
        tuner->untried += is_first_pass && !was_tried;
        trial_end(tuner, &each->trial);
    }
    if (is_first_pass && tuner->untried == untried_before)
        tuner->is_tried[index] = true;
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
    while (is_open && trial->rounds.count < USUAL_ROUNDS && tuner_has_time(tuner, until)) {
        if (trial_run_round(tuner, trial, "trying", err) != 0)
            return trial_set_aside(tuner, trial, err);
        gain = trial_gain(trial, tuner->variance);
        is_open = gain.high > -LEAST_GAIN &&
                  (gain.low < -LEAST_GAIN || trial->rounds.count < FEWEST_ROUNDS);
    }
    if (trial->rounds.count >= FEWEST_ROUNDS && gain.mean > -LEAST_GAIN &&
        trial_harmed_row(tuner, trial, true) == NULL)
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
        struct trial trial = trial_open(best_step(tuner), best_step(tuner).settings);
        FOR_EACH (name, &tunables->each[i].names)
            cJSON_DeleteItemFromObjectCaseSensitive(trial.settings, *name);
        /* The last setting is left to the confirmation. */
        if (trial.settings->child != NULL)
            result = try_without(tuner, &trial, clock_ns() + (until - clock_ns()) / left, err);
        left--;
        trial_end(tuner, &trial);
    }
    return result;
}

int search_run(struct tuner *tuner, struct error *err)
{
    if (improve(tuner, tuner_share_of_budget(tuner, SEARCH_SHARE), err) != 0)
        return -1;
    return prune(tuner, tuner_share_of_budget(tuner, PRUNE_SHARE), err);
}
