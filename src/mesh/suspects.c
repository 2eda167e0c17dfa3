/*
 * Finds the slow and dead links of one rail, and the hosts whose links are mostly slow or dead. A
 * link is flagged by its last reading, and becomes a suspect only if it is as bad when it is
 * measured again alone.
 */
#include <math.h>
#include <sys/param.h>

#include "src/measure/checks.h"
#include "src/mesh/fabric.h"

/* A rank is a suspect if its links to this share of its partners are flagged as slow or dead. */
#define HOST_SHARE 0.75

enum {
    ROUNDS = 3,        /* a link must be slower than the reference in every round */
    CONFIRMATIONS = 3, /* faulty links needed to report a host */
    SPARE_RETESTS = 16,
    MOST_SPARSE_RETESTS = 160, /* so that the time of a pattern for many ranks has a bound */
};

/* A link is flagged while its severity is above 0. */
struct search {
    struct fabric *fabric;
    bool may_measure; /* or else each retest gives an empty reading */
    uint32_t retests, retests_left;
    bool uses_network; /* whether any link goes over a network */
};

static struct report_suspect *add_suspect(struct fabric *fabric, const char *kind,
                                          enum suspect_cause cause, int64_t since,
                                          const char *reason)
{
    static const char *const causes[] = {"slow", "dead",  "unsteady",  "mtu",   "errors",
                                         "loss", "limit", "throttled", "shared"};
    struct report_suspect *suspect = RECORD_ADD(&fabric->report->data, suspects);
    RECORD_SET(suspect, kind, kind);
    RECORD_SET(suspect, cause, causes[cause]);
    RECORD_SET(suspect, reason, reason);
    if (since == 0) {
        RECORD_SET_NULL(suspect, first_bad_at);
        RECORD_SET_NULL(suspect, first_bad_s);
    } else {
        const struct moment moment =
            time_origin_moment(&fabric->origin, MAX(since, fabric->origin.ns));
        RECORD_SET(suspect, first_bad_at, moment.date);
        RECORD_SET(suspect, first_bad_s, moment.seconds);
    }
    return suspect;
}

struct report_suspect *suspects_add_host(struct fabric *fabric, uint32_t rank,
                                         enum suspect_cause cause, int64_t since,
                                         const char *reason)
{
    struct report_suspect *suspect = add_suspect(fabric, "host", cause, since, reason);
    const char *hostname = fabric->coordinator->members[rank].hostname;
    RECORD_SET(suspect, rank, rank);
    RECORD_SET(suspect, hostname, hostname[0] == '\0' ? NULL : hostname);
    RECORD_SET(suspect, device, fabric_device(fabric, rank));
    fabric->hosts[rank].is_suspect = true;
    return suspect;
}

struct report_suspect *suspects_add_link(struct fabric *fabric, struct link *link,
                                         enum suspect_cause cause, int64_t since,
                                         const char *reason)
{
    struct report_suspect *suspect = add_suspect(fabric, "link", cause, since, reason);
    RECORD_SET(suspect, from, link->from);
    RECORD_SET(suspect, to, link->to);
    RECORD_SET(suspect, device, fabric_device(fabric, link->from));
    link->is_suspect = link->reverse->is_suspect = true;
    return suspect;
}

/* The links of a load share its bandwidth as they will, so only those that fail are looked at. */
static bool judges_speed(const struct fabric *fabric)
{
    return !pattern_is_load(fabric->options->pattern);
}

void suspects_flag(struct fabric *fabric)
{
    baselines_set(&fabric->baselines, &fabric->plan, fabric->options->tolerance, &fabric->links);
    FOR_EACH_LINK (link, &fabric->links) {
        const struct reading *reading = &link->reading;
        link->uses_network = reading_scope(reading) == SCOPE_NETWORK;
        if (reading_has_failed(reading))
            link->severity = HUGE_VAL;
        else if (judges_speed(fabric))
            link->severity = baselines_judge(&fabric->baselines, reading).shortfall;
    }
}

/* Measures one link while the others are idle. */
static int measure_alone(const struct search *search, struct probe *probe, struct error *err)
{
    struct fabric *fabric = search->fabric;
    if (!search->may_measure)
        return 0;
    const struct phrase activity = phrase_of("measuring again alone, from rank %u to rank %u",
                                             probe->link->from, probe->link->to);
    progress_show(&fabric->progress, (double)NAN, activity.text);
    const int result = fabric_probe(fabric, &fabric->plan, &(struct probes){probe, 1}, err);
    FOR_EACH_MUTABLE (row, &probe->reading.rows)
        RECORD_SET(row, alone, true);
    return result;
}

static int measure_again(const struct search *search, struct link *link, struct error *err)
{
    struct probe probe = {.link = link};
    const int result = measure_alone(search, &probe, err);
    link_record(link, &probe.reading, true);
    return result;
}

/* Noise can slow any link, so compare the link's best result with the reference's worst. */
static int compare_with_reference(const struct search *search, struct link *link,
                                  const struct baseline *baseline, struct error *err)
{
    const enum link_scope scope = reading_scope(&link->reading);
    const double sign = baseline->metric == METRIC_LATENCY ? 1 : -1;
    double best = HUGE_VAL;
    double worst = -HUGE_VAL;
    if (baseline->reference[scope] == NULL)
        return 0;
    for (int round = 0; round < ROUNDS; round++) {
        struct probe reference = {.link = baseline->reference[scope]};
        if (round > 0 && measure_again(search, link, err) != 0)
            return -1;
        if (measure_alone(search, &reference, err) != 0)
            return -1;
        const double usual = reading_is_whole(&reference.reading)
                                 ? baseline_read(baseline, &reference.reading)
                                 : baseline->usual[scope];
        reading_close(&reference.reading);
        best = fmin(best, sign * baseline_read(baseline, &link->reading));
        worst = fmax(worst, sign * usual);
        if (!(baseline_shortfall(baseline, fabs(best), fabs(worst)) > 1))
            return 0;
    }
    link->cause = SUSPECT_SLOW;
    link->reason =
        xasprintf("slow: %s %s at %s is %s at best, beside %s on a good link", baseline->mode->name,
                  baseline->metric == METRIC_LATENCY ? "latency" : "bandwidth",
                  units_size(baseline->size).text, figure_text(fabs(best), baseline->metric).text,
                  figure_text(fabs(worst), baseline->metric).text);
    return 0;
}

/* Either gives the link a reason, or clears its flag. */
static int retest_link(struct search *search, struct link *link, struct error *err)
{
    const struct baselines *baselines = &search->fabric->baselines;
    const struct reading *reading = &link->reading;
    if (link->is_retested)
        return 0;
    link->is_retested = true;
    search->retests_left -= search->retests_left > 0;
    /*
     * Measured alone, the link may beat a baseline that was measured under load, and still be
     * slower than the reference measured alone. So remember the baseline that it missed first.
     */
    const struct baseline *before = baselines_judge(baselines, reading).baseline;
    /* The search for the largest message has measured such a link alone already. */
    if (reading->fault.cause != CAUSE_MTU && measure_again(search, link, err) != 0)
        return -1;
    if (reading_has_failed(reading)) {
        const bool is_mtu = reading->fault.cause == CAUSE_MTU;
        link->cause = is_mtu ? SUSPECT_MTU : SUSPECT_DEAD;
        link->reason =
            xasprintf("%s: %s", is_mtu ? "limited by an MTU" : "dead", reading->fault.message);
        return 0;
    }
    const struct baseline *missed = baselines_judge(baselines, reading).baseline;
    if (missed == NULL)
        missed = before;
    if (missed != NULL && judges_speed(search->fabric) &&
        compare_with_reference(search, link, missed, err) != 0)
        return -1;
    if (link->reason == NULL)
        link->severity = 0;
    return 0;
}

/* Returns the direction that is confirmed faulty, or else the more severe one. */
static struct link *worse_direction(struct link *out)
{
    struct link *back = out->reverse;
    if (out->reason != NULL || back->reason != NULL)
        return out->reason != NULL ? out : back;
    return back->severity > out->severity ? back : out;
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

/* A link that noise has slowed a little must weigh less than one that is far too slow. */
static double weight_of(const struct link *link)
{
    return log(fmax(1, fmin(link->severity, 100)));
}

/* What a rank's links with the trusted ranks say about it. */
struct tally {
    /* If the mesh spans a network, healthy links within the rank's own machine are not counted. */
    uint32_t flagged, partners;
    bool has_two_sites; /* among the flagged partners */
    double weight;      /* of both directions */
    int64_t bad_since;
};

static struct tally tally_links(const struct search *search, uint32_t rank)
{
    const struct fabric *fabric = search->fabric;
    struct tally tally = {0};
    uint32_t site = 0;
    FOR_EACH_LINK_FROM (out, &fabric->links, rank) {
        if (!fabric_is_trusted(fabric, out->to))
            continue;
        tally.weight += weight_of(out) + weight_of(out->reverse);
        tally.bad_since = earlier(tally.bad_since, bad_since(out));
        if (worse_direction(out)->severity > 0) {
            tally.has_two_sites |= tally.flagged > 0 && fabric->hosts[out->to].site != site;
            site = fabric->hosts[out->to].site;
            tally.flagged++;
            tally.partners++;
        } else if (out->uses_network || out->reverse->uses_network || !search->uses_network) {
            tally.partners++;
        }
    }
    return tally;
}

/*
 * Returns the share of a rank's partners to which it has a flagged link, or 0 if that is too small.
 * Links to a single other host give 0, since that one may as well be at fault. If two ranks have
 * the same share, the one with worse links scores higher.
 */
static double host_score(const struct search *search, uint32_t rank)
{
    if (!fabric_is_trusted(search->fabric, rank))
        return 0;
    const struct tally tally = tally_links(search, rank);
    const double share = tally.has_two_sites ? (double)tally.flagged / tally.partners : 0;
    return share < HOST_SHARE ? 0 : share + tally.weight * 1e-9;
}

/* Either reports the rank as a suspect, or finds that one of its flagged links is healthy. */
static int retest_host(struct search *search, uint32_t rank, struct error *err)
{
    struct fabric *fabric = search->fabric;
    const struct link *example = NULL;
    uint32_t confirmed = 0;
    FOR_EACH_LINK_FROM (out, &fabric->links, rank) {
        struct link *link = worse_direction(out);
        if (confirmed == CONFIRMATIONS || !fabric_is_trusted(fabric, out->to) ||
            link->severity == 0)
            continue;
        if (retest_link(search, link, err) != 0)
            return -1;
        if (link->reason == NULL || !fabric_is_trusted(fabric, rank))
            return 0;
        example = link;
        confirmed++;
    }
    if (example == NULL)
        return 0;
    const struct tally tally = tally_links(search, rank);
    char *reason = xasprintf("its links with %u of %u ranks are at fault; one is %s", tally.flagged,
                             tally.partners, example->reason);
    suspects_add_host(fabric, rank, example->cause, tally.bad_since, reason);
    free(reason);
    return 0;
}

static int retest_hosts(struct search *search, struct error *err)
{
    const uint32_t ranks = search->fabric->ranks;
    /*
     * If all links slow each other down, every host looks suspect. Stop early, so that some retests
     * remain for the worst links.
     */
    while (search->retests_left > MIN(ranks, search->retests / CONFIRMATIONS)) {
        double most = 0;
        uint32_t worst = 0;
        for (uint32_t rank = 0; rank < ranks; rank++) {
            const double score = host_score(search, rank);
            worst = score > most ? rank : worst;
            most = fmax(most, score);
        }
        if (most == 0)
            break;
        if (retest_host(search, worst, err) != 0)
            return -1;
    }
    return 0;
}

/* Returns the worse direction of a pair of trusted ranks, once for each pair, or NULL. */
static struct link *trusted_pair(const struct fabric *fabric, struct link *out)
{
    return out->from < out->to && fabric_trusts_link(fabric, out) ? worse_direction(out) : NULL;
}

/* Counts the flagged pairs that are not retested, and returns the worst of them, or NULL. */
static struct link *next_link(const struct fabric *fabric, size_t *count)
{
    struct link *worst = NULL;
    *count = 0;
    FOR_EACH_LINK (out, &fabric->links) {
        struct link *link = trusted_pair(fabric, out);
        if (link == NULL || link->is_retested || link->severity == 0)
            continue;
        ++*count;
        if (worst == NULL || link->severity > worst->severity)
            worst = link;
    }
    return worst;
}

static int retest_links(struct search *search, struct error *err)
{
    struct fabric *fabric = search->fabric;
    size_t remaining = 0;
    for (struct link *link = next_link(fabric, &remaining);
         link != NULL && search->retests_left > 0; link = next_link(fabric, &remaining))
        if (retest_link(search, link, err) != 0)
            return -1;
    FOR_EACH_LINK (out, &fabric->links) {
        struct link *link = trusted_pair(fabric, out);
        if (link != NULL && link->reason != NULL)
            suspects_add_link(fabric, link, link->cause, bad_since(link), link->reason);
    }
    if (remaining > 0)
        report_warn(fabric->report,
                    "%zu more links were slow or dead when all were measured at once, and were not "
                    "measured again alone",
                    remaining);
    return 0;
}

/* A link may have missed a limit only because other links were busy, so measure it alone. */
static int retest_missed_limits(struct search *search, struct error *err)
{
    const struct fabric *fabric = search->fabric;
    /* A soak's rows are totals, which a reading alone would not change. */
    if (!judges_speed(fabric) || fabric_is_soak(fabric))
        return 0;
    FOR_EACH_LINK (link, &fabric->links) {
        if (search->retests_left == 0 || link->is_retested || reading_has_failed(&link->reading) ||
            checks_meet_limits(&link->reading.rows, &fabric->plan))
            continue;
        search->retests_left--;
        if (measure_again(search, link, err) != 0)
            return -1;
    }
    return 0;
}

static int run_search(struct fabric *fabric, bool may_measure, struct error *err)
{
    /* This keeps the time of the retests linear in the number of ranks. */
    uint32_t retests = CONFIRMATIONS * fabric->ranks + SPARE_RETESTS;
    if (fabric->options->pattern != PATTERN_PAIRS)
        retests = MIN(retests, MOST_SPARSE_RETESTS);
    struct search search = {fabric, may_measure, retests, .retests_left = retests};
    suspects_flag(fabric);
    FOR_EACH_LINK (link, &fabric->links)
        search.uses_network |= link->uses_network;
    if (retest_hosts(&search, err) != 0 || retest_links(&search, err) != 0)
        return -1;
    return retest_missed_limits(&search, err);
}

int suspects_find(struct fabric *fabric, struct error *err)
{
    return run_search(fabric, true, err);
}

void suspects_find_without_retests(struct fabric *fabric)
{
    const struct report_suspect_list *suspects = &fabric->report->data.suspects;
    const size_t before = suspects->count;
    /* Only measuring can fail. */
    run_search(fabric, false, NULL);
    if (suspects->count > before)
        report_warn(
            fabric->report,
            "the run was interrupted, so slow and dead links were not measured again alone");
}
