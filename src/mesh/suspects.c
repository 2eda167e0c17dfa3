#include "src/mesh/suspects.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "src/base/text.h"
#include "src/measure/checks.h"
#include "src/mesh/baseline.h"

/* A rank is a suspect if its links to this share of its partners are flagged as slow or dead. */
#define HOST_SHARE 0.75

enum {
    ROUNDS = 3,        /* a link must be slower than the reference in every round */
    CONFIRMATIONS = 3, /* faulty links needed to report a host */
    SPARE_RETESTS = 16,
};

/* A link is flagged while its severity is above 0. */
struct link_state {
    double severity; /* 0 if the link is healthy; HUGE_VAL if it is dead */
    bool is_retested, is_far;
    char *reason; /* set once the link is confirmed as faulty */
};

struct diagnosis {
    const struct suspect_search *search;
    struct reading *readings;
    struct link_state *links;
    struct baselines baselines;
    uint32_t ranks;
    uint32_t retests_left; /* keeps the time for retests linear in the number of ranks */
    bool is_far;           /* whether any link goes over a network */
    bool is_reported[MESH_MAX_RANKS];
};

static int measure_alone(const struct diagnosis *diagnosis, size_t link, struct reading *reading,
                         struct error *err)
{
    struct probe probe = {.from = (uint32_t)(link / diagnosis->ranks),
                          .to = (uint32_t)(link % diagnosis->ranks)};
    const int result = diagnosis->search->measure(diagnosis->search->context, &probe, err);
    cJSON *row = NULL;
    cJSON_ArrayForEach (row, probe.reading.rows)
        json_set_flag(row, "alone", true);
    /* A reading that found corrupt data is kept, even if a later measurement succeeds. */
    if ((probe.reading.rows == NULL && probe.reading.fault == NULL) ||
        json_is(reading->fault, "kind", error_kind_name(ERROR_INTEGRITY))) {
        reading_close(&probe.reading);
    } else {
        reading_close(reading);
        *reading = probe.reading;
    }
    return result;
}

static void mark_faulty(struct link_state *state, const char *reason)
{
    state->reason = cJSON_malloc(strlen(reason) + 1);
    memcpy(state->reason, reason, strlen(reason) + 1);
}

/* Noise can slow any link, so compare the link's best result with the reference's worst. */
static int compare_with_reference(struct diagnosis *diagnosis, size_t link,
                                  const struct baseline *baseline, struct error *err)
{
    struct reading *reading = &diagnosis->readings[link];
    const enum link_scope scope = baseline_scope(reading);
    const double sign = baseline->metric == METRIC_LATENCY ? 1 : -1;
    double best = HUGE_VAL;
    double worst = -HUGE_VAL;
    for (int round_number = 0; round_number < ROUNDS; round_number++) {
        struct reading reference = {0};
        if ((round_number > 0 && measure_alone(diagnosis, link, reading, err) != 0) ||
            measure_alone(diagnosis, baseline->reference[scope], &reference, err) != 0)
            return -1;
        best = fmin(best, sign * baseline_read(baseline, reading));
        worst = fmax(worst, sign * (reference.rows != NULL ? baseline_read(baseline, &reference)
                                                           : baseline->usual[scope]));
        reading_close(&reference);
        if (!(baseline_shortfall(&diagnosis->baselines, baseline, fabs(best), fabs(worst)) > 1))
            return 0;
    }
    char reason[256] = "";
    text_append(reason, sizeof(reason), "slow: %s %s at %s is %s at best, beside %s on a good link",
                baseline->mode->name, baseline->metric == METRIC_LATENCY ? "latency" : "bandwidth",
                units_size(baseline->size).text, figure_text(fabs(best), baseline->metric).text,
                figure_text(fabs(worst), baseline->metric).text);
    mark_faulty(&diagnosis->links[link], reason);
    return 0;
}

static int retest_link(struct diagnosis *diagnosis, size_t link, struct error *err)
{
    struct link_state *state = &diagnosis->links[link];
    struct reading *reading = &diagnosis->readings[link];
    double shortfall = 0;
    if (state->is_retested)
        return 0;
    state->is_retested = true;
    diagnosis->retests_left -= diagnosis->retests_left > 0;
    /*
     * Measured alone, the link may beat a baseline that was measured under load, and still be
     * slower than the reference measured alone. So remember the baseline that it missed first.
     */
    const struct baseline *before =
        baselines_find_worst(&diagnosis->baselines, reading, &shortfall);
    if (measure_alone(diagnosis, link, reading, err) != 0)
        return -1;
    const struct baseline *baseline =
        baselines_find_worst(&diagnosis->baselines, reading, &shortfall);
    if (reading->fault != NULL) {
        char reason[1100] = "";
        text_append(reason, sizeof(reason), "dead: %s", json_text(reading->fault, "message"));
        mark_faulty(state, reason);
    } else if ((baseline != NULL || before != NULL) &&
               compare_with_reference(diagnosis, link, baseline != NULL ? baseline : before, err) !=
                   0) {
        return -1;
    }
    if (state->reason == NULL)
        state->severity = 0;
    return 0;
}

static bool is_candidate(const struct diagnosis *diagnosis, uint32_t rank)
{
    return !diagnosis->is_reported[rank] &&
           diagnosis->search->is_present(diagnosis->search->context, rank);
}

/* Returns the direction between two ranks that is confirmed faulty, or else the more severe one. */
static size_t worse_direction(const struct diagnosis *diagnosis, uint32_t one, uint32_t other)
{
    const size_t out = (size_t)one * diagnosis->ranks + other;
    const size_t back = (size_t)other * diagnosis->ranks + one;
    if (diagnosis->links[out].reason != NULL || diagnosis->links[back].reason != NULL)
        return diagnosis->links[out].reason != NULL ? out : back;
    return diagnosis->links[back].severity > diagnosis->links[out].severity ? back : out;
}

/*
 * Returns the share of a rank's partners to which it has a flagged link. If the mesh spans a
 * network, healthy links within the rank's own machine are not counted.
 */
static double flagged_share(const struct diagnosis *diagnosis, uint32_t rank, uint32_t *flagged,
                            uint32_t *partners)
{
    uint32_t healthy[SCOPE_COUNT] = {0};
    *flagged = 0;
    for (uint32_t other = 0; other < diagnosis->ranks; other++) {
        const struct link_state *state = &diagnosis->links[worse_direction(diagnosis, rank, other)];
        if (other != rank && is_candidate(diagnosis, other))
            ++*(state->severity > 0 ? flagged
                                    : &healthy[state->is_far ? SCOPE_NETWORK : SCOPE_LOCAL]);
    }
    *partners = *flagged + healthy[diagnosis->is_far ? SCOPE_NETWORK : SCOPE_LOCAL];
    return *flagged < 2 ? 0 : (double)*flagged / *partners;
}

/* Either reports the rank as a suspect, or finds that one of its flagged links is healthy. */
static int retest_host(struct diagnosis *diagnosis, uint32_t rank, struct error *err)
{
    const char *example = NULL;
    uint32_t flagged = 0;
    uint32_t partners = 0;
    flagged_share(diagnosis, rank, &flagged, &partners);
    for (uint32_t other = 0, confirmed = 0; other < diagnosis->ranks && confirmed < CONFIRMATIONS;
         other++) {
        const size_t link = worse_direction(diagnosis, rank, other);
        if (other == rank || !is_candidate(diagnosis, other) ||
            diagnosis->links[link].severity == 0)
            continue;
        if (retest_link(diagnosis, link, err) != 0)
            return -1;
        if ((example = diagnosis->links[link].reason) == NULL || !is_candidate(diagnosis, rank))
            return 0;
        confirmed++;
    }
    char reason[1200] = "";
    text_append(reason, sizeof(reason), "its links with %u of %u ranks are at fault; one is %s",
                flagged, partners, example);
    diagnosis->search->add_host(diagnosis->search->context, rank, reason);
    diagnosis->is_reported[rank] = true;
    return 0;
}

/* A link that noise has slowed a little must weigh less than one that is far too slow. */
static double weight_of(const struct link_state *state)
{
    return log(fmax(1, fmin(state->severity, 100)));
}

/* If two ranks have the same share, the one with worse links in both directions scores higher. */
static double host_score(const struct diagnosis *diagnosis, uint32_t rank)
{
    uint32_t flagged = 0;
    uint32_t partners = 0;
    double total_weight = 0;
    if (!is_candidate(diagnosis, rank))
        return 0;
    const double share = flagged_share(diagnosis, rank, &flagged, &partners);
    for (size_t other = 0; other < diagnosis->ranks; other++)
        if (is_candidate(diagnosis, (uint32_t)other))
            total_weight += weight_of(&diagnosis->links[(size_t)rank * diagnosis->ranks + other]) +
                            weight_of(&diagnosis->links[other * diagnosis->ranks + rank]);
    return share < HOST_SHARE ? 0 : share + total_weight * 1e-9;
}

static int retest_hosts(struct diagnosis *diagnosis, struct error *err)
{
    for (;;) {
        double most = 0;
        uint32_t worst = 0;
        for (uint32_t rank = 0; rank < diagnosis->ranks; rank++) {
            const double share = host_score(diagnosis, rank);
            worst = share > most ? rank : worst;
            most = fmax(most, share);
        }
        /*
         * If all links slow each other down, every host looks suspect. Stop early, so that some
         * retests remain for the worst links.
         */
        if (most == 0 || diagnosis->retests_left <= diagnosis->ranks)
            return 0;
        if (retest_host(diagnosis, worst, err) != 0)
            return -1;
    }
}

/* Returns the worst flagged link that is not retested and has no reported host, or SIZE_MAX. */
static size_t next_link(const struct diagnosis *diagnosis, size_t *count)
{
    size_t worst = SIZE_MAX;
    *count = 0;
    for (uint32_t one = 0; one < diagnosis->ranks; one++) {
        for (uint32_t other = 0; other < one && is_candidate(diagnosis, one); other++) {
            const size_t link = worse_direction(diagnosis, other, one);
            if (!is_candidate(diagnosis, other) || diagnosis->links[link].is_retested ||
                diagnosis->links[link].severity == 0)
                continue;
            if ((*count)++ == 0 ||
                diagnosis->links[link].severity > diagnosis->links[worst].severity)
                worst = link;
        }
    }
    return worst;
}

static void report_links(const struct diagnosis *diagnosis)
{
    for (uint32_t one = 0; one < diagnosis->ranks; one++) {
        for (uint32_t other = one + 1; other < diagnosis->ranks && is_candidate(diagnosis, one);
             other++) {
            const size_t link = worse_direction(diagnosis, one, other);
            if (!is_candidate(diagnosis, other) || diagnosis->links[link].reason == NULL)
                continue;
            diagnosis->search->add_link(
                diagnosis->search->context, (uint32_t)(link / diagnosis->ranks),
                (uint32_t)(link % diagnosis->ranks), diagnosis->links[link].reason);
        }
    }
}

static int run_diagnosis(struct diagnosis *diagnosis, struct error *err)
{
    const size_t link_count = (size_t)diagnosis->ranks * diagnosis->ranks;
    size_t remaining = 0;
    if (retest_hosts(diagnosis, err) != 0)
        return -1;
    for (size_t link = 0;
         (link = next_link(diagnosis, &remaining)) != SIZE_MAX && diagnosis->retests_left > 0;)
        if (retest_link(diagnosis, link, err) != 0)
            return -1;
    report_links(diagnosis);
    if (remaining > 0)
        report_warn(diagnosis->search->report,
                    "%zu more links were slow or dead when all were measured at once, and were not "
                    "measured again alone",
                    remaining);
    /* A link may have missed a limit only because other links were busy, so measure it alone. */
    for (size_t link = 0; link < link_count && diagnosis->retests_left > 0; link++) {
        struct reading *reading = &diagnosis->readings[link];
        if (diagnosis->links[link].is_retested ||
            checks_meets_limits(reading->rows, diagnosis->search->plan))
            continue;
        diagnosis->retests_left--;
        if (measure_alone(diagnosis, link, reading, err) != 0)
            return -1;
    }
    return 0;
}

int suspects_find(const struct suspect_search *search, struct reading *readings, struct error *err)
{
    const uint32_t ranks = search->ranks;
    const size_t link_count = (size_t)ranks * ranks;
    struct diagnosis diagnosis = {.search = search,
                                  .readings = readings,
                                  .ranks = ranks,
                                  .retests_left = CONFIRMATIONS * ranks + SPARE_RETESTS};
    if ((diagnosis.links = calloc(link_count, sizeof(struct link_state))) == NULL)
        return fail(err, ERROR_SYSTEM, "out of memory");
    baselines_set(&diagnosis.baselines, search->plan, search->tolerance, readings, link_count);
    for (size_t link = 0; link < link_count; link++) {
        struct link_state *state = &diagnosis.links[link];
        state->is_far =
            readings[link].rows != NULL && baseline_scope(&readings[link]) == SCOPE_NETWORK;
        diagnosis.is_far |= state->is_far;
        if (baselines_find_worst(&diagnosis.baselines, &readings[link], &state->severity) == NULL)
            state->severity = readings[link].fault != NULL ? HUGE_VAL : 0;
    }
    const int result = run_diagnosis(&diagnosis, err);
    for (size_t link = 0; link < link_count; link++)
        cJSON_free(diagnosis.links[link].reason);
    free(diagnosis.links);
    return result;
}
