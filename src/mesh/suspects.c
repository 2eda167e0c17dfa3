/*
 * Finds the faulty links of one rail, and the hosts whose links are mostly faulty.
 * A link is flagged by its last reading, and becomes a suspect only if it is as bad when
 * it is measured again alone.
 */
#include <math.h>
#include <sys/param.h>

#include "src/measure/checks.h"
#include "src/mesh/fabric.h"

/* A rank is a suspect if its links to this share of its partners are flagged. */
#define HOST_SHARE 0.75

/* A slow link's severity is its shortfall, which is above 1. */
#define SEVERITY_OF_LIMIT 1.0
#define SEVERITY_OF_LOSS 10.0

enum {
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

static void add_gpu(struct report_suspect *suspect, const struct report_gpu *gpu)
{
    if (gpu != NULL)
        report_gpu_copy(RECORD_ADD(suspect, gpus), gpu);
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
    add_gpu(suspect, fabric_gpu(fabric, rank));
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
    add_gpu(suspect, fabric_gpu(fabric, link->from));
    add_gpu(suspect, fabric_gpu(fabric, link->to));
    link->is_suspect = link->reverse->is_suspect = true;
    return suspect;
}

/* The links of a load share its bandwidth as they will, so only those that fail are looked at. */
static bool judges_speed(const struct fabric *fabric)
{
    return !pattern_is_load(fabric->options->pattern);
}

bool suspects_misses_limit(const struct fabric *fabric, const struct link *link)
{
    FOR_EACH (limit, &fabric->plan.limits)
        FOR_EACH (row, soak_rows(link))
            if (checks_misses_limit(row, &fabric->plan, limit))
                return true;
    return false;
}

static double severity_of(const struct fabric *fabric, const struct link *link)
{
    const struct reading *reading = &link->reading;
    if (reading_has_failed(reading))
        return HUGE_VAL;
    if (reading_is_empty(reading) || reading_is_disturbed(reading))
        return 0;
    double severity = judges_speed(fabric) ? fabric_judge(fabric, link, reading).shortfall : 0;
    if (link_is_lossy(link))
        severity = fmax(severity, SEVERITY_OF_LOSS);
    return suspects_misses_limit(fabric, link) ? fmax(severity, SEVERITY_OF_LIMIT) : severity;
}

/* Its links say nothing about the network, and are not blamed. */
static void add_throttled_hosts(struct fabric *fabric)
{
    for (uint32_t rank = 0; rank < fabric->ranks; rank++)
        if (fabric->hosts[rank].throttling != NULL && fabric_is_trusted(fabric, rank))
            suspects_add_host(fabric, rank, SUSPECT_THROTTLED, 0, fabric->hosts[rank].throttling);
}

void suspects_flag(struct fabric *fabric)
{
    add_throttled_hosts(fabric);
    baselines_set(&fabric->baselines, &fabric->plan, fabric->options->tolerance, &fabric->links);
    FOR_EACH_LINK (link, &fabric->links) {
        link->uses_network = reading_scope(&link->reading) == SCOPE_NETWORK;
        link->lacks_reference &= link->is_retested;
        if (!link->is_retested)
            link->severity = severity_of(fabric, link);
    }
}

/* Measures one link while the others are idle. */
static int measure_alone(const struct search *search, const struct plan *plan, struct probe *probe,
                         struct error *err)
{
    struct fabric *fabric = search->fabric;
    if (!search->may_measure)
        return 0;
    const struct phrase activity =
        phrase_of("measuring again alone, from %s to %s", fabric_name(fabric, probe->link->from),
                  fabric_name(fabric, probe->link->to));
    progress_show(&fabric->progress, (double)NAN, activity.text);
    const int result = fabric_probe(fabric, plan, &(struct probes){probe, 1}, err);
    FOR_EACH_MUTABLE (row, &probe->reading.rows)
        RECORD_SET(row, alone, true);
    slumps_note(fabric, &(struct probes){probe, 1});
    return result;
}

/* A link that has failed needs all its rows anew. */
static int measure_again(const struct search *search, const struct plan *plan, struct link *link,
                         struct error *err)
{
    struct probe probe = {.link = link};
    const int result = measure_alone(
        search, reading_is_whole(&link->reading) ? plan : &search->fabric->plan, &probe, err);
    link_record(link, &probe.reading, true);
    return result;
}

/* Whether no link shows how far some host is from the others. */
static bool has_unplaced_host(const struct fabric *fabric)
{
    bool *is_placed = xcalloc(fabric->ranks, sizeof(bool)); /* by site */
    bool has_one = false;
    FOR_EACH_LINK (link, &fabric->links)
        if (link->uses_network && reading_is_whole(&link->reading) &&
            !reading_is_disturbed(&link->reading))
            is_placed[fabric->hosts[link->from].site] = is_placed[fabric->hosts[link->to].site] =
                true;
    for (uint32_t rank = 0; rank < fabric->ranks; rank++)
        has_one |= !is_placed[fabric->hosts[rank].site];
    free(is_placed);
    return has_one;
}

/* A host that is alone in its rack, or with its rate, may be so only since another is faulty. */
static bool may_be_by_design(const struct fabric *fabric, uint32_t rank,
                             const struct contest *contest)
{
    const struct place *own = &fabric->links.places[rank];
    if (contest->baseline->metric != METRIC_LATENCY)
        return own->own_share > 0 && baseline_shortfall(contest->baseline, fabs(contest->best),
                                                        own->own_share * contest->beside) <= 1;
    for (const struct place *other = fabric->links.places;
         other < fabric->links.places + fabric->ranks; other++)
        if (other->site != own->site && other->group[0] == own->group[0])
            return false;
    return has_unplaced_host(fabric);
}

/* Only the row in question is measured, since on a slow link the others may take far longer. */
static int compare_with_reference(const struct search *search, struct link *link, struct miss miss,
                                  int least_rounds, struct error *err)
{
    const struct fabric *fabric = search->fabric;
    const struct plan plan = baseline_plan(miss.baseline, &fabric->plan);
    struct contest contest =
        contest_open(miss.baseline, miss.reference->usual, miss.reference->scale,
                     miss.baseline->metric == METRIC_LATENCY ? CONTEST_ROUNDS : least_rounds);
    for (bool is_decided = false; !is_decided;) {
        struct probe reference = {.link = miss.reference->link};
        if (pattern_is_overdue(fabric)) {
            link->is_retested = false;
            return 0;
        }
        if (measure_again(search, &plan, link, err) != 0 ||
            measure_alone(search, &plan, &reference, err) != 0)
            return -1;
        is_decided = contest_add(&contest, &link->reading, &reference.reading);
        reading_close(&reference.reading);
    }
    if (contest.beside == 0 || reading_is_disturbed(&link->reading))
        return 0;
    if (link->uses_network && (may_be_by_design(fabric, link->from, &contest) ||
                               may_be_by_design(fabric, link->to, &contest)))
        link->lacks_reference = true;
    else
        link->flaw = flaw_of_slowness(&fabric->plan, &contest);
    return 0;
}

static bool is_confirmed(const struct link *link)
{
    return link->flaw.symptom != NULL;
}

/* Either gives the link a flaw, or clears its flag, unless a soak has no time left. */
static int retest_link(struct search *search, struct link *link, int least_rounds,
                       struct error *err)
{
    const struct fabric *fabric = search->fabric;
    const struct reading *reading = &link->reading;
    const bool is_too_late = pattern_is_overdue(fabric) && !reading_has_failed(reading);
    if (is_too_late)
        search->retests_left = 0;
    if (link->is_retested || is_too_late)
        return 0;
    link->is_retested = true;
    search->retests_left -= search->retests_left > 0;
    /* The search for the largest message has measured its link alone already. */
    if (reading_has_failed(reading) && !fault_spares_small_messages(&reading->fault) &&
        !pattern_is_overdue(fabric) && measure_again(search, &fabric->plan, link, err) != 0)
        return -1;
    const bool may_recover = judges_speed(fabric) && !link_is_lossy(link);
    for (uint32_t settled = 0; may_recover && reading_is_whole(reading) && !is_confirmed(link);) {
        const struct miss miss =
            baselines_judge(&fabric->baselines, settled, &fabric->links, link, reading);
        if (miss.baseline == NULL)
            break;
        settled |= 1U << (miss.baseline - fabric->baselines.each);
        if (compare_with_reference(search, link, miss, least_rounds, err) != 0)
            return -1;
        if (!link->is_retested)
            return 0;
    }
    /* The rows of a load or a soak would miss a limit whatever another reading gives. */
    if (may_recover && reading_is_whole(reading) && !is_confirmed(link) &&
        !fabric_is_soak(fabric) && suspects_misses_limit(fabric, link) &&
        measure_again(search, &fabric->plan, link, err) != 0)
        return -1;
    if (reading_has_failed(reading) || link_is_lossy(link))
        flaw_clear(&link->flaw);
    if (reading_has_failed(reading))
        link->flaw = flaw_of_failure(&reading->fault);
    else if (link_is_lossy(link))
        link->flaw = flaw_of_loss(link);
    else if (link->flaw.symptom == NULL && !reading_is_disturbed(reading))
        link->flaw = flaw_of_limit(&fabric->plan, soak_rows(link));
    if (link->flaw.symptom == NULL)
        link->severity = 0;
    return 0;
}

/* Returns the direction that is confirmed faulty, or else the more severe one. */
static struct link *worse_direction(struct link *out)
{
    struct link *back = out->reverse;
    if (is_confirmed(out) || is_confirmed(back))
        return is_confirmed(out) ? out : back;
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

int64_t suspects_doubted_since(const struct fabric *fabric, uint32_t rank)
{
    int64_t since = 0;
    FOR_EACH_LINK_FROM (out, &fabric->links, rank)
        if (fabric_is_trusted(fabric, out->to))
            since = earlier(since, bad_since(out));
    return since;
}

/* A link that noise has slowed a little must weigh less than one that is far too slow. */
static double weight_of(const struct link *link)
{
    return log(fmax(1, fmin(link->severity, 100)));
}

/* What a rank's links with the trusted ranks say about it. */
struct tally {
    /* A healthy link counts only if it could have shown a fault of the rank's network. */
    uint32_t flagged, partners;
    bool has_two_sites; /* among the flagged partners */
    double weight;      /* of both directions */
    int64_t bad_since;
};

static struct tally tally_links(const struct search *search, uint32_t rank)
{
    const struct fabric *fabric = search->fabric;
    struct tally tally = {.bad_since = suspects_doubted_since(fabric, rank)};
    uint32_t site = 0;
    FOR_EACH_LINK_FROM (out, &fabric->links, rank) {
        if (!fabric_is_trusted(fabric, out->to) ||
            (reading_is_empty(&out->reading) && reading_is_empty(&out->reverse->reading)))
            continue;
        tally.weight += weight_of(out) + weight_of(out->reverse);
        if (worse_direction(out)->severity > 0) {
            tally.has_two_sites |= tally.flagged > 0 && fabric->hosts[out->to].site != site;
            site = fabric->hosts[out->to].site;
            tally.flagged++;
            tally.partners++;
        } else if (fabric_is_partner(fabric, rank, out->to) &&
                   MAX(out->reading.at, out->reverse->reading.at) >= tally.bad_since &&
                   (out->uses_network || out->reverse->uses_network || !search->uses_network)) {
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

/* To a reader, the peers that are suspects already are peers too. */
static struct phrase name_peers(const struct fabric *fabric, uint32_t rank, struct tally tally)
{
    FOR_EACH_LINK_FROM (out, &fabric->links, rank) {
        const bool counts = fabric->hosts[out->to].is_suspect && worse_direction(out)->severity > 0;
        tally.flagged += counts;
        tally.partners += counts;
    }
    if (tally.flagged < tally.partners)
        return phrase_of("%u of %u peers", tally.flagged, tally.partners);
    return tally.partners == 2 ? phrase_of("both peers")
                               : phrase_of("all %u peers", tally.partners);
}

static void add_host(const struct search *search, uint32_t rank, const struct link *example)
{
    const struct tally tally = tally_links(search, rank);
    const struct flaw *flaw = &example->flaw;
    const bool receives = example->from != rank && example->reverse->severity == 0 &&
                          !reading_is_empty(&example->reverse->reading);
    char *reason = xasprintf("%s %s %s%s", flaw->symptom, receives ? "from" : "to",
                             name_peers(search->fabric, rank, tally).text, flaw->detail);
    suspects_add_host(search->fabric, rank, flaw->cause, tally.bad_since, reason);
    free(reason);
}

/*
 * Either reports the rank as a suspect, or finds that one of its flagged links is healthy. Where
 * each reading lasts long, three links with one round each take the place of three rounds.
 */
static int retest_host(struct search *search, uint32_t rank, struct error *err)
{
    struct fabric *fabric = search->fabric;
    const bool is_brief =
        fabric_is_sluggish(fabric, rank) && tally_links(search, rank).flagged >= CONFIRMATIONS;
    struct link *confirmed[CONFIRMATIONS];
    size_t count = 0;
    FOR_EACH_LINK_FROM (out, &fabric->links, rank) {
        struct link *link = worse_direction(out);
        if (count == CONFIRMATIONS || !fabric_is_trusted(fabric, out->to) || link->severity == 0)
            continue;
        if (retest_link(search, link, is_brief ? 1 : CONTEST_ROUNDS, err) != 0)
            return -1;
        if (is_confirmed(link) && fabric_is_trusted(fabric, rank)) {
            confirmed[count++] = link;
            continue;
        }
        /* One round proves nothing about a link by itself. */
        for (size_t i = 0; i < count && is_brief; i++) {
            flaw_clear(&confirmed[i]->flaw);
            confirmed[i]->is_retested = false;
        }
        return 0;
    }
    if (count > 0)
        add_host(search, rank, confirmed[count - 1]);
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

/*
 * Load has slowed more links than can be retested one by one. Each must still show its speed, so
 * ever fewer are measured at once. Those that were good stay so, though the references may rise.
 */
static int measure_with_less_load(struct fabric *fabric, struct error *err)
{
    for (size_t width = MAX(1, fabric->ranks / 4); width > 0; width /= 2) {
        if (follow_up_flagged(fabric, width, false, err) != 0)
            return -1;
        baselines_set(&fabric->baselines, &fabric->plan, fabric->options->tolerance,
                      &fabric->links);
        FOR_EACH_LINK (link, &fabric->links)
            if (link->severity > 0 && !link->is_retested)
                link->severity = severity_of(fabric, link);
    }
    return 0;
}

static int retest_links(struct search *search, struct error *err)
{
    struct fabric *fabric = search->fabric;
    size_t remaining = 0;
    int lead_of_sound = 0; /* over the confirmed ones */
    bool may_lessen_load = search->may_measure;
    for (struct link *link; (link = next_link(fabric, &remaining)) != NULL;) {
        if (search->retests_left > 0) {
            if (retest_link(search, link, CONTEST_ROUNDS, err) != 0)
                return -1;
            lead_of_sound += is_confirmed(link) ? -1 : 1;
            continue;
        }
        if (!may_lessen_load || lead_of_sound < 0)
            break;
        if (measure_with_less_load(fabric, err) != 0)
            return -1;
        may_lessen_load = false;
        search->retests_left = search->retests;
    }
    add_throttled_hosts(fabric);
    FOR_EACH_LINK (out, &fabric->links) {
        struct link *link = trusted_pair(fabric, out);
        /* A soak keeps time in hand for each link that is bad, and would end early. */
        if (out->severity == 0)
            out->bad_since = 0;
        if (link == NULL || !is_confirmed(link))
            continue;
        char *reason = xasprintf("%s%s", link->flaw.symptom, link->flaw.detail);
        suspects_add_link(fabric, link, link->flaw.cause, bad_since(link), reason);
        free(reason);
    }
    if (remaining > 0)
        report_warn(fabric->report,
                    "%zu more links were slow or dead when all were measured at once, and were not "
                    "measured again alone",
                    remaining);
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
    return retest_hosts(&search, err) != 0 ? -1 : retest_links(&search, err);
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
