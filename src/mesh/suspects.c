#include "src/mesh/suspects.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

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
struct diagnosis {
    const struct suspect_search *search;
    const struct links *links;
    struct baselines baselines;
    uint32_t retests_left;
    bool uses_network; /* whether any link goes over a network */
    bool *is_reported; /* by rank */
};

static int measure_alone(const struct diagnosis *diagnosis, const struct link *link,
                         struct reading *reading, struct error *err)
{
    struct probe probe = {.from = link->from, .to = link->to};
    const int result = diagnosis->search->measure(diagnosis->search->context, &probe, err);
    cJSON *row = NULL;
    cJSON_ArrayForEach (row, probe.reading.rows)
        json_set_flag(row, "alone", true);
    *reading = probe.reading;
    return result;
}

static int measure_again(const struct diagnosis *diagnosis, struct link *link, struct error *err)
{
    struct reading reading;
    const int result = measure_alone(diagnosis, link, &reading, err);
    link_record(link, &reading, true);
    return result;
}

static void mark_faulty(struct link *link, enum suspect_cause cause, const char *reason)
{
    link->cause = cause;
    link->reason = xstrdup(reason);
}

/* Noise can slow any link, so compare the link's best result with the reference's worst. */
static int compare_with_reference(const struct diagnosis *diagnosis, struct link *link,
                                  const struct baseline *baseline, struct error *err)
{
    const enum link_scope scope = baseline_scope(&link->reading);
    const double sign = baseline->metric == METRIC_LATENCY ? 1 : -1;
    double best = HUGE_VAL;
    double worst = -HUGE_VAL;
    if (baseline->reference[scope] == NULL)
        return 0;
    for (int round_number = 0; round_number < ROUNDS; round_number++) {
        struct reading reference = {0};
        if ((round_number > 0 && measure_again(diagnosis, link, err) != 0) ||
            measure_alone(diagnosis, baseline->reference[scope], &reference, err) != 0)
            return -1;
        best = fmin(best, sign * baseline_read(baseline, &link->reading));
        worst =
            fmax(worst, sign * (reading_is_whole(&reference) ? baseline_read(baseline, &reference)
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
    mark_faulty(link, SUSPECT_SLOW, reason);
    return 0;
}

static bool loses_large_messages(const struct link *link)
{
    return json_is(link->reading.fault, "cause", error_cause_name(CAUSE_MTU));
}

static int retest_link(struct diagnosis *diagnosis, struct link *link, struct error *err)
{
    const struct reading *reading = &link->reading;
    double shortfall = 0;
    if (link->is_retested)
        return 0;
    link->is_retested = true;
    diagnosis->retests_left -= diagnosis->retests_left > 0;
    /*
     * Measured alone, the link may beat a baseline that was measured under load, and still be
     * slower than the reference measured alone. So remember the baseline that it missed first.
     */
    const struct baseline *before =
        baselines_find_worst(&diagnosis->baselines, reading, &shortfall);
    /* The search for the largest message has measured such a link alone already. */
    if (!loses_large_messages(link) && measure_again(diagnosis, link, err) != 0)
        return -1;
    const struct baseline *baseline =
        baselines_find_worst(&diagnosis->baselines, reading, &shortfall);
    if (reading->fault != NULL) {
        char reason[1100] = "";
        text_append(reason, sizeof(reason), "%s: %s",
                    loses_large_messages(link) ? "limited by an MTU" : "dead",
                    json_text(reading->fault, "message"));
        mark_faulty(link, loses_large_messages(link) ? SUSPECT_MTU : SUSPECT_DEAD, reason);
    } else if (!diagnosis->search->ignores_speed && (baseline != NULL || before != NULL) &&
               compare_with_reference(diagnosis, link, baseline != NULL ? baseline : before, err) !=
                   0) {
        return -1;
    }
    if (link->reason == NULL)
        link->severity = 0;
    return 0;
}

static bool is_candidate(const struct diagnosis *diagnosis, uint32_t rank)
{
    return !diagnosis->is_reported[rank] &&
           diagnosis->search->is_present(diagnosis->search->context, rank);
}

/* Returns the direction that is confirmed faulty, or else the more severe one. */
static struct link *worse_direction(struct link *out)
{
    struct link *back = out->reverse;
    if (out->reason != NULL || back->reason != NULL)
        return out->reason != NULL ? out : back;
    return back->severity > out->severity ? back : out;
}

/*
 * Returns the share of a rank's partners to which it has a flagged link. If the mesh spans a
 * network, healthy links within the rank's own machine are not counted. Links to a single other
 * host give 0, since that one may as well be at fault.
 */
static double flagged_share(const struct diagnosis *diagnosis, uint32_t rank, uint32_t *flagged,
                            uint32_t *partners)
{
    uint32_t healthy[SCOPE_COUNT] = {0};
    const struct suspect_search *search = diagnosis->search;
    uint32_t site = 0;
    bool has_two_sites = false;
    *flagged = 0;
    FOR_EACH_LINK_FROM (out, diagnosis->links, rank) {
        if (!is_candidate(diagnosis, out->to))
            continue;
        if (!(worse_direction(out)->severity > 0)) {
            healthy[out->uses_network || out->reverse->uses_network ? SCOPE_NETWORK
                                                                    : SCOPE_LOCAL]++;
            continue;
        }
        has_two_sites |= ++*flagged > 1 && search->site_of(search->context, out->to) != site;
        site = search->site_of(search->context, out->to);
    }
    *partners = *flagged + healthy[diagnosis->uses_network ? SCOPE_NETWORK : SCOPE_LOCAL];
    return has_two_sites ? (double)*flagged / *partners : 0;
}

static int64_t earlier(int64_t one, int64_t other)
{
    return one == 0 || (other != 0 && other < one) ? other : one;
}

static int64_t bad_since(const struct link *link)
{
    return earlier(link->severity > 0 ? link->bad_since : 0,
                   link->reverse->severity > 0 ? link->reverse->bad_since : 0);
}

static void report_host(struct diagnosis *diagnosis, uint32_t rank, const struct link *example)
{
    char reason[1200] = "";
    struct suspect suspect = {example->cause, rank, .reason = reason};
    uint32_t flagged = 0;
    uint32_t partners = 0;
    flagged_share(diagnosis, rank, &flagged, &partners);
    text_append(reason, sizeof(reason), "its links with %u of %u ranks are at fault; one is %s",
                flagged, partners, example->reason);
    FOR_EACH_LINK_FROM (out, diagnosis->links, rank)
        if (is_candidate(diagnosis, out->to))
            suspect.first_bad_at = earlier(suspect.first_bad_at, bad_since(out));
    diagnosis->search->add(diagnosis->search->context, &suspect);
    diagnosis->is_reported[rank] = true;
}

/* Either reports the rank as a suspect, or finds that one of its flagged links is healthy. */
static int retest_host(struct diagnosis *diagnosis, uint32_t rank, struct error *err)
{
    const struct link *example = NULL;
    uint32_t confirmed = 0;
    FOR_EACH_LINK_FROM (out, diagnosis->links, rank) {
        struct link *link = worse_direction(out);
        if (confirmed == CONFIRMATIONS || !is_candidate(diagnosis, out->to) || link->severity == 0)
            continue;
        if (retest_link(diagnosis, link, err) != 0)
            return -1;
        if (link->reason == NULL || !is_candidate(diagnosis, rank))
            return 0;
        example = link;
        confirmed++;
    }
    if (example != NULL)
        report_host(diagnosis, rank, example);
    return 0;
}

/* A link that noise has slowed a little must weigh less than one that is far too slow. */
static double weight_of(const struct link *link)
{
    return log(fmax(1, fmin(link->severity, 100)));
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
    FOR_EACH_LINK_FROM (out, diagnosis->links, rank)
        if (is_candidate(diagnosis, out->to))
            total_weight += weight_of(out) + weight_of(out->reverse);
    return share < HOST_SHARE ? 0 : share + total_weight * 1e-9;
}

static int retest_hosts(struct diagnosis *diagnosis, struct error *err)
{
    const uint32_t ranks = diagnosis->links->ranks;
    for (;;) {
        double most = 0;
        uint32_t worst = 0;
        for (uint32_t rank = 0; rank < ranks; rank++) {
            const double score = host_score(diagnosis, rank);
            worst = score > most ? rank : worst;
            most = fmax(most, score);
        }
        /*
         * If all links slow each other down, every host looks suspect. Stop early, so that some
         * retests remain for the worst links.
         */
        if (most == 0 ||
            diagnosis->retests_left <= MIN(ranks, diagnosis->search->retests / CONFIRMATIONS))
            return 0;
        if (retest_host(diagnosis, worst, err) != 0)
            return -1;
    }
}

/* Returns the worse direction of a pair that has no reported host, once for each pair, or NULL. */
static struct link *unreported_pair(const struct diagnosis *diagnosis, struct link *out)
{
    return out->from < out->to && is_candidate(diagnosis, out->from) &&
                   is_candidate(diagnosis, out->to)
               ? worse_direction(out)
               : NULL;
}

/* Returns the worst flagged link that is not retested and has no reported host, or NULL. */
static struct link *next_link(const struct diagnosis *diagnosis, size_t *count)
{
    struct link *worst = NULL;
    *count = 0;
    FOR_EACH_LINK (out, diagnosis->links) {
        struct link *link = unreported_pair(diagnosis, out);
        if (link == NULL || link->is_retested || link->severity == 0)
            continue;
        ++*count;
        if (worst == NULL || link->severity > worst->severity)
            worst = link;
    }
    return worst;
}

static void report_links(const struct diagnosis *diagnosis)
{
    FOR_EACH_LINK (out, diagnosis->links) {
        struct link *link = unreported_pair(diagnosis, out);
        if (link != NULL && link->reason != NULL)
            diagnosis->search->add(diagnosis->search->context,
                                   &(const struct suspect){link->cause, link->from, link,
                                                           bad_since(link), link->reason});
    }
}

static int run_diagnosis(struct diagnosis *diagnosis, struct error *err)
{
    size_t remaining = 0;
    if (retest_hosts(diagnosis, err) != 0)
        return -1;
    for (struct link *link = NULL;
         (link = next_link(diagnosis, &remaining)) != NULL && diagnosis->retests_left > 0;)
        if (retest_link(diagnosis, link, err) != 0)
            return -1;
    report_links(diagnosis);
    if (remaining > 0)
        report_warn(diagnosis->search->report,
                    "%zu more links were slow or dead when all were measured at once, and were not "
                    "measured again alone",
                    remaining);
    /* A link may have missed a limit only because other links were busy, so measure it alone. */
    FOR_EACH_LINK (link, diagnosis->links) {
        if (diagnosis->retests_left == 0 || diagnosis->search->ignores_speed || link->is_retested ||
            link->reading.fault != NULL ||
            checks_meets_limits(link->reading.rows, diagnosis->search->plan))
            continue;
        diagnosis->retests_left--;
        if (measure_again(diagnosis, link, err) != 0)
            return -1;
    }
    return 0;
}

uint32_t suspects_usual_retests(uint32_t ranks)
{
    return CONFIRMATIONS * ranks + SPARE_RETESTS;
}

/* It also sets `baselines`. */
static void flag_links(const struct suspect_search *search, const struct links *links,
                       struct baselines *baselines)
{
    baselines_set(baselines, search->plan, search->tolerance, links);
    FOR_EACH_LINK (link, links) {
        const struct reading *reading = &link->reading;
        link->uses_network = reading->rows != NULL && baseline_scope(reading) == SCOPE_NETWORK;
        if (reading->fault != NULL)
            link->severity = HUGE_VAL;
        else if (search->ignores_speed ||
                 baselines_find_worst(baselines, reading, &link->severity) == NULL)
            link->severity = 0;
    }
}

void suspects_flag(const struct suspect_search *search, const struct links *links)
{
    struct baselines baselines;
    flag_links(search, links, &baselines);
}

int suspects_find(const struct suspect_search *search, const struct links *links, struct error *err)
{
    struct diagnosis diagnosis = {search, links, .retests_left = search->retests,
                                  .is_reported = xcalloc(links->ranks, sizeof(bool))};
    flag_links(search, links, &diagnosis.baselines);
    FOR_EACH_LINK (link, links)
        diagnosis.uses_network |= link->uses_network;
    const int result = run_diagnosis(&diagnosis, err);
    free(diagnosis.is_reported);
    return result;
}
