/*
 * Finds the hosts and links that work now, but did not always. While a mesh runs, each stall,
 * failure, slump and outage is counted against a host or a link. At the end, that evidence alone
 * names the suspects.
 */
#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "src/base/text.h"
#include "src/mesh/fabric.h"

/* The period of the stamps, which is how exactly an outage is dated. */
#define FINE_PERIOD_NS (40 * NS_PER_MS)
#define COARSE_PERIOD_NS (100 * NS_PER_MS)

/* Time for a fault that comes back every few seconds to do so twice. */
#define FOLLOW_UP_NS (9 * NS_PER_S)
#define FOLLOW_UP_READING_NS NS_PER_S

enum {
    /* Of a long stall or a slump. A shorter stall has half, and a failure or a far longer twice. */
    STRONG = 2,
    LEAST_GENERAL = 3, /* links; two that fail at once may have a bad host each */
    MOST_FINE_RANKS = 32,
    MOST_WATCHED_RANKS = 256, /* the stamps of more would keep the coordinator busy */
};

static bool is_watched(const struct fabric *fabric, uint32_t rank)
{
    const struct host *host = &fabric->hosts[rank];
    return host->stack == rank && !host->is_local && fabric_is_present(fabric, rank);
}

void unsteady_watch_hosts(struct fabric *fabric)
{
    struct event_loop *loop = &fabric->coordinator->loop;
    const bool is_fine = fabric->ranks <= MOST_FINE_RANKS && fabric_is_soak(fabric);
    const int64_t period = is_fine ? FINE_PERIOD_NS : COARSE_PERIOD_NS;
    if (fabric->ranks > MOST_WATCHED_RANKS)
        return;
    for (uint32_t rank = 0; rank < fabric->ranks; rank++) {
        if (!is_watched(fabric, rank))
            continue;
        event_loop_send(loop, rank, MSG_ENCODE(MSG_SEND_STAMPS, .send_stamps = {(uint64_t)period}));
        event_loop_use_stamps(loop, period, false);
        fabric->remote_stacks++;
    }
}

static void evidence_add(struct evidence *sum, const struct evidence *more)
{
    if (more->weight == 0)
        return;
    sum->first_at = sum->weight == 0 ? more->first_at : MIN(sum->first_at, more->first_at);
    sum->longest_stall = MAX(sum->longest_stall, more->longest_stall);
    sum->weight += more->weight;
    sum->stalls += more->stalls;
    sum->failures += more->failures;
    sum->slumps += more->slumps;
}

static void evidence_count(struct evidence *evidence, struct incident incident)
{
    const bool is_stall = incident.kind != INCIDENT_FAILURE;
    const int64_t ns = is_stall ? span_length(incident.span) : 0;
    struct evidence one = {2 * STRONG, is_stall, !is_stall, .first_at = incident.span.start,
                           .longest_stall = ns};
    if (is_stall && ns < 2 * LONG_STALL_NS)
        one.weight = ns < LONG_STALL_NS ? ns >= LEAST_OUTAGE_NS : STRONG;
    evidence_add(evidence, &one);
}

void unsteady_note_slump(struct link *link, int64_t since)
{
    if (link->evidence.slumps == 0)
        evidence_add(&link->evidence,
                     &(const struct evidence){STRONG, .slumps = 1, .first_at = since});
}

void unsteady_note_general(struct fabric *fabric, const char *what, int64_t since)
{
    if (fabric->general_failure_at != 0)
        return;
    fabric->general_failure_at = since;
    fabric->general_failure = what;
    for (uint32_t rank = 0; rank < fabric->ranks; rank++)
        fabric->hosts[rank].doubt = "nearly all links had a fault at once, which may hide its own";
}

static struct outage_watch *watch_of(const struct fabric *fabric, uint32_t rank)
{
    return &fabric->coordinator->loop.connections[rank].outage_watch;
}

/* If most hosts were cut off at that time, or still are, then the coordinator was. */
static bool is_shared(const struct fabric *fabric, struct span outage)
{
    uint32_t watched = 0;
    uint32_t cut_off = 0;
    for (uint32_t rank = 0; rank < fabric->ranks; rank++) {
        if (!is_watched(fabric, rank))
            continue;
        const struct outage_watch *watch = watch_of(fabric, rank);
        watched++;
        cut_off += spans_overlap(&fabric->hosts[rank].recent, outage) > 0 ||
                   spans_overlap(&watch->outages, outage) > 0 ||
                   watch->stamped_at < outage.start + LEAST_OUTAGE_NS / 2;
    }
    return cut_off >= 2 && 4 * cut_off >= 3 * watched;
}

static void add_outage(const struct fabric *fabric, struct host *host, struct span outage,
                       const char *name)
{
    if (spans_overlap(&host->recent, outage) > 0)
        return;
    timeline_add_stall(&host->timeline, outage);
    evidence_count(&host->evidence, (struct incident){INCIDENT_OUTAGE, outage});
    soak_print(fabric, outage, "%s was cut off for %s", name,
               units_duration((double)span_length(outage)).text);
}

/* Only the last outage can overlap a future stall. */
static void keep_last(struct spans *spans)
{
    if (spans->count > 1) {
        spans->each[0] = spans->each[spans->count - 1];
        spans->count = 1;
    }
}

static void take_outages(struct fabric *fabric)
{
    keep_last(&fabric->own.recent);
    for (uint32_t rank = 0; rank < fabric->ranks; rank++)
        keep_last(&fabric->hosts[rank].recent);
    for (uint32_t rank = 0; rank < fabric->ranks; rank++) {
        struct spans *outages = &watch_of(fabric, rank)->outages;
        FOR_EACH (outage, outages) {
            if (is_shared(fabric, *outage)) {
                add_outage(fabric, &fabric->own, *outage, "the coordinator's host");
                spans_append(&fabric->own.recent, *outage);
            } else {
                add_outage(fabric, &fabric->hosts[rank], *outage, fabric_name(fabric, rank));
            }
            spans_append(&fabric->hosts[rank].recent, *outage);
        }
        spans_clear(outages);
    }
}

/* Returns whether an outage of the link's first rank explains an incident, and notes the match. */
static bool match_outage(struct fabric *fabric, const struct link *link, struct span span)
{
    struct host *host = &fabric->hosts[fabric->hosts[link->from].stack];
    const bool matches = spans_overlap(&host->recent, span) > 0;
    host->is_outage_confirmed |= matches && !fabric->hosts[link->to].is_local;
    return matches;
}

/* Links take their batches in turn, so one fault may stall some and then fail or stall others. */
static bool has_trouble_near(const struct reading *reading, struct span span)
{
    FOR_EACH (incident, &reading->incidents)
        if ((incident->kind == INCIDENT_FAILURE ||
             span_length(incident->span) >= LEAST_OUTAGE_NS) &&
            incident->span.start < span.end + LEAST_OUTAGE_NS &&
            span.start < incident->span.end + LEAST_OUTAGE_NS)
            return true;
    return false;
}

/* An incident that nearly all links have at the same time points to none of them. */
static bool is_general(const struct probes *probes, const struct incident *incident)
{
    const bool is_stall = incident->kind == INCIDENT_STALL;
    size_t troubled = 0;
    size_t stalled = 0;
    /* The links of an incast fail together, whichever of them is the cause. */
    if (!is_stall && probes_share_rank(probes))
        return true;
    FOR_EACH (probe, probes) {
        const struct reading *reading = &probe->reading;
        troubled +=
            (!is_stall && reading_has_failed(reading)) || has_trouble_near(reading, incident->span);
        stalled +=
            is_stall && 2 * incidents_overlap(&reading->incidents, INCIDENT_STALL, incident->span) >
                            span_length(incident->span);
    }
    return (troubled >= LEAST_GENERAL && 4 * troubled >= 3 * probes->count) ||
           (stalled >= 2 && 4 * stalled >= 3 * probes->count);
}

static void count_incident(struct fabric *fabric, const struct probes *probes, struct link *link,
                           const struct incident *incident, struct probes *failed)
{
    const bool at_source = match_outage(fabric, link, incident->span);
    const bool at_target = match_outage(fabric, link->reverse, incident->span);
    const bool is_stall = incident->kind == INCIDENT_STALL;
    const bool is_common = is_general(probes, incident);
    if ((at_source || at_target) && (!is_common || probes_share_rank(probes)))
        return;
    if (!is_common && is_stall)
        evidence_count(&link->evidence, *incident);
    else if (!is_common)
        *LIST_ADD(failed) = (struct probe){link, .reading.at = incident->span.start};
    else if (!is_stall || span_length(incident->span) >= LONG_STALL_NS)
        unsteady_note_general(fabric, is_stall ? "stalled" : "failed", incident->span.start);
    else
        report_warn(fabric->report,
                    "nearly all links stalled at the same time, which points to no one host");
}

static void list_stall(const struct fabric *fabric, struct link *link, struct span stall)
{
    link->stalls.max_stalls = fabric->stalls_of_link;
    timeline_add_stall(&link->stalls, stall);
    soak_print(fabric, stall, "%s to %s stalled for %s", fabric_name(fabric, link->from),
               fabric_name(fabric, link->to), units_duration((double)span_length(stall)).text);
}

/* Within one machine, a stall is a wait for a processor. A failure is counted by itself. */
static bool is_evidence(const struct reading *reading, struct span stall)
{
    return span_length(stall) >= LEAST_OUTAGE_NS && !reading->is_internal &&
           !reading_has_failed(reading) && !reading_is_disturbed(reading);
}

static void count_failures(struct fabric *fabric)
{
    FOR_EACH (probe, &fabric->failed)
        evidence_count(&probe->link->evidence,
                       (struct incident){INCIDENT_FAILURE, .span.start = probe->reading.at});
    probes_clear(&fabric->failed);
}

/*
 * A failure of the whole fabric begins and ends within a round, where it hits only the links that
 * are still or already at work. So the failures in the rounds next to a general one do not count.
 */
static void take_failures(struct fabric *fabric, const struct probes *probes, struct probes failed)
{
    bool has_all_failed = false;
    FOR_EACH (probe, probes) {
        const struct incident *failure =
            incidents_last(&probe->reading.incidents, INCIDENT_FAILURE);
        has_all_failed = has_all_failed || (failure != NULL && !probes_share_rank(probes) &&
                                            is_general(probes, failure));
    }
    if (has_all_failed)
        probes_clear(&fabric->failed);
    count_failures(fabric);
    if (fabric->has_all_failed)
        probes_clear(&failed);
    fabric->failed = failed;
    fabric->has_all_failed = has_all_failed;
}

void unsteady_note(struct fabric *fabric, const struct probes *probes)
{
    struct probes failed = {0};
    take_outages(fabric);
    FOR_EACH (probe, probes) {
        link_note_fault(probe->link, &probe->reading);
        FOR_EACH (incident, &probe->reading.incidents) {
            if (incident->kind == INCIDENT_STALL)
                list_stall(fabric, probe->link, incident->span);
            if (incident->kind == INCIDENT_FAILURE || is_evidence(&probe->reading, incident->span))
                count_incident(fabric, probes, probe->link, incident, &failed);
        }
    }
    take_failures(fabric, probes, failed);
}

/* Full queues delay and drop packets too, so a congested fabric needs more evidence. */
static unsigned least_weight(const struct fabric *fabric)
{
    return (fabric->is_congested ? 2 : 1) * STRONG;
}

/* Of both directions. It is empty if one of its ends is a suspect already. */
static struct evidence evidence_of_pair(const struct fabric *fabric, const struct link *link)
{
    struct evidence sum = {0};
    if (!fabric_is_trusted(fabric, link->from) || !fabric_is_trusted(fabric, link->to))
        return sum;
    /* One that failed when it was last measured is not known to work at all. */
    if (!reading_has_failed(&link->reading))
        evidence_add(&sum, &link->evidence);
    if (!reading_has_failed(&link->reverse->reading))
        evidence_add(&sum, &link->reverse->evidence);
    return sum;
}

/* Sums the evidence of all ranks of a site. Returns with how many other sites they have any. */
static uint32_t sum_links(const struct fabric *fabric, uint32_t site, struct evidence *sum)
{
    bool is_partner[MAX_RANKS] = {false};
    uint32_t partners = 0;
    *sum = (struct evidence){0};
    for (uint32_t rank = site; rank < fabric->ranks; rank++) {
        if (fabric->hosts[rank].site != site)
            continue;
        FOR_EACH_LINK_FROM (link, &fabric->links, rank) {
            const struct evidence evidence = evidence_of_pair(fabric, link);
            const uint32_t other = fabric->hosts[link->to].site;
            if (evidence.weight == 0 || other == site)
                continue;
            partners += !is_partner[other];
            is_partner[other] = true;
            evidence_add(sum, &evidence);
        }
    }
    return partners;
}

/* Returns the site with evidence on links to most sites, or `ranks` if none has enough. */
static uint32_t worst_by_links(const struct fabric *fabric)
{
    uint32_t worst = fabric->ranks;
    uint32_t most = 1;
    for (uint32_t rank = 0; rank < fabric->ranks; rank++) {
        struct evidence sum;
        const uint32_t partners =
            fabric->hosts[rank].site == rank ? sum_links(fabric, rank, &sum) : 0;
        if (partners > most && sum.weight > least_weight(fabric)) {
            worst = rank;
            most = partners;
        }
    }
    return worst;
}

/* Behind a suspect link, outages count only once they have held up another link too. */
static bool has_unconfirmed_outages(const struct fabric *fabric, uint32_t rank)
{
    const struct host *host = &fabric->hosts[rank];
    FOR_EACH_LINK_FROM (link, &fabric->links, rank)
        if (link->is_suspect && fabric->hosts[link->to].is_local)
            return host->evidence.weight > 0 && !host->is_outage_confirmed &&
                   fabric_is_trusted(fabric, rank);
    return false;
}

/* Gives each site that has evidence a partner that has none, and a different one each turn. */
static void pair_doubtful_sites(struct fabric *fabric, uint32_t turn, struct probes *probes)
{
    uint32_t doubtful[MAX_RANKS];
    uint32_t clean[MAX_RANKS];
    size_t doubtful_count = 0;
    size_t clean_count = 0;
    for (uint32_t rank = 0; rank < fabric->ranks; rank++) {
        struct evidence sum;
        if (fabric->hosts[rank].site != rank)
            continue;
        if (sum_links(fabric, rank, &sum) > 0 || has_unconfirmed_outages(fabric, rank))
            doubtful[doubtful_count++] = rank;
        else if (fabric_is_trusted(fabric, rank))
            clean[clean_count++] = rank;
    }
    const size_t count = MIN(doubtful_count, clean_count);
    const size_t skipped = turn % (doubtful_count - count + 1);
    for (size_t i = 0; i < count; i++)
        probes_add(probes, links_get(&fabric->links, doubtful[i + skipped],
                                     clean[(i + turn) % clean_count]));
}

int unsteady_follow_up(struct fabric *fabric, struct error *err)
{
    const int64_t end = clock_ns() + FOLLOW_UP_NS;
    struct plan plan = fabric->plan;
    plan.time = FOLLOW_UP_READING_NS / (int64_t)plan.test_count;
    plan.iterations = 0;
    plan.repeats = plan.mode_count = 1;
    plan.ends_only = true;
    count_failures(fabric);
    for (uint32_t turn = 0; clock_ns() < end && worst_by_links(fabric) == fabric->ranks; turn++) {
        struct probes probes = {0};
        pair_doubtful_sites(fabric, turn, &probes);
        if (probes.count == 0)
            break;
        progress_show(&fabric->progress, (double)NAN, "measuring the ends of links that stalled");
        const int result = fabric_probe(fabric, &plan, &probes, err);
        probes_clear(&probes);
        count_failures(fabric);
        if (result != 0)
            return -1;
    }
    return 0;
}

static void append_times(struct phrase *reason, const char *verb, uint32_t count, bool is_first)
{
    phrase_add(reason, "%s%s ", is_first ? "" : ", and ", verb);
    if (count == 1)
        phrase_add(reason, "once");
    else
        phrase_add(reason, "%u times", count);
}

static struct phrase describe_evidence(const char *subject, const char *stalled,
                                       const struct evidence *evidence)
{
    struct phrase reason = phrase_of("%s ", subject);
    if (evidence->stalls > 0) {
        append_times(&reason, stalled, evidence->stalls, true);
        phrase_add(&reason, ", for %s%s", evidence->stalls > 1 ? "up to " : "",
                   units_duration((double)evidence->longest_stall).text);
    }
    if (evidence->failures > 0)
        append_times(&reason, "failed", evidence->failures, evidence->stalls == 0);
    if (evidence->slumps > 0)
        phrase_add(&reason, "%sfell below half the usual speed",
                   evidence->stalls + evidence->failures == 0 ? "" : ", and ");
    return reason;
}

/* A link can seem slow or dead because its host had an outage during each measurement. */
static bool is_explained_by(const struct fabric *fabric, const struct report_suspect *suspect,
                            uint32_t rank)
{
    const uint32_t from = (uint32_t)suspect->from;
    const uint32_t to = (uint32_t)suspect->to;
    if (!suspect->has.from || (from != rank && to != rank))
        return false;
    if (strcmp(or_empty(suspect->device), or_empty(fabric_device(fabric, from))) != 0)
        return false;
    const struct link *link = links_find(&fabric->links, from, to);
    return link != NULL && link->stalls.stall_count > 0;
}

/* The host takes the place of the suspect links that it explains. */
static struct report_suspect *add_host(struct fabric *fabric, uint32_t rank, int64_t since,
                                       const char *reason)
{
    struct report_suspect_list *suspects = &fabric->report->data.suspects;
    size_t kept = 0;
    FOR_EACH_MUTABLE (suspect, suspects) {
        if (is_explained_by(fabric, suspect, rank))
            report_suspect_close(suspect);
        else
            suspects->each[kept++] = *suspect;
    }
    suspects->count = kept;
    return suspects_add_host(fabric, rank, SUSPECT_UNSTEADY, since, reason);
}

/* Names the link, or if that is NULL the rank. */
static void add_for_outages(struct fabric *fabric, uint32_t rank, struct link *link,
                            const struct evidence *evidence)
{
    struct phrase reason =
        describe_evidence("it", link == NULL ? "was cut off" : "was cut", evidence);
    phrase_add(&reason, ", as its control connection shows");
    struct report_suspect *suspect =
        link == NULL
            ? add_host(fabric, rank, evidence->first_at, reason.text)
            : suspects_add_link(fabric, link, SUSPECT_UNSTEADY, evidence->first_at, reason.text);
    /* The control connection may use another network than the rail that was being measured. */
    RECORD_SET(suspect, device, NULL);
}

static uint32_t first_local_rank(const struct fabric *fabric)
{
    uint32_t rank = 0;
    while (rank < fabric->ranks && !fabric->hosts[rank].is_local)
        rank++;
    return rank;
}

/*
 * A slow link or host on the way to the coordinator holds up the stamps too. But a slow link cannot
 * hold up the host's other links, and the outages may be what made it seem slow.
 */
static bool are_stamps_reliable(struct fabric *fabric, uint32_t rank, uint32_t local)
{
    if (!fabric_is_trusted(fabric, rank))
        return false;
    if (local == fabric->ranks)
        return true;
    return !fabric->hosts[local].is_suspect &&
           (fabric->hosts[rank].is_outage_confirmed ||
            !links_get(&fabric->links, rank, local)->is_suspect);
}

static void judge_outages(struct fabric *fabric)
{
    const uint32_t local = first_local_rank(fabric);
    const struct evidence *own = &fabric->own.evidence;
    for (uint32_t rank = 0; rank < fabric->ranks; rank++) {
        const struct evidence *evidence = &fabric->hosts[rank].evidence;
        if (evidence->weight < least_weight(fabric) || !are_stamps_reliable(fabric, rank, local))
            continue;
        /* Two hosts cannot tell which of them was cut off. */
        if (fabric->remote_stacks == 1 && local < fabric->ranks)
            add_for_outages(fabric, local, links_get(&fabric->links, local, rank), evidence);
        else
            add_for_outages(fabric, rank, NULL, evidence);
    }
    if (own->weight >= least_weight(fabric) && local == fabric->ranks && fabric_is_soak(fabric))
        unsteady_note_general(fabric, "to this host were cut", own->first_at);
    else if (own->weight >= least_weight(fabric) && local == fabric->ranks)
        report_warn(fabric->report, "%s",
                    describe_evidence("this host", "was cut off from the ranks", own).text);
    else if (own->weight >= least_weight(fabric) && fabric_is_trusted(fabric, local))
        add_for_outages(fabric, local, NULL, own);
}

/* A fault that has passed, or that came too late, cannot be tried with other partners. */
static void doubt_ends(struct fabric *fabric, const struct link *link)
{
    for (struct host *host = fabric->hosts; host < fabric->hosts + fabric->ranks; host++)
        if (host->site == fabric->hosts[link->from].site ||
            host->site == fabric->hosts[link->to].site)
            host->doubt = "one of its links had a fault, which either end may have caused";
}

/* In a ring, two faulty neighbours hide whether the host between them had a fault too. */
static void doubt_surrounded_hosts(struct fabric *fabric)
{
    for (uint32_t rank = 0; rank < fabric->ranks; rank++) {
        uint32_t asked = 0;
        uint32_t troubled = 0;
        FOR_EACH_LINK_FROM (link, &fabric->links, rank) {
            const bool is_asked = link->is_asked || link->reverse->is_asked;
            asked += is_asked;
            troubled +=
                is_asked && link->evidence.weight + link->reverse->evidence.weight >= STRONG;
        }
        if (asked > 1 && troubled == asked)
            fabric->hosts[rank].doubt = "each link that the soak watched it on had a fault";
    }
}

void unsteady_judge(struct fabric *fabric)
{
    struct evidence sum;
    take_outages(fabric);
    count_failures(fabric);
    judge_outages(fabric);
    if (fabric_is_soak(fabric))
        doubt_surrounded_hosts(fabric);
    for (uint32_t site = worst_by_links(fabric); site < fabric->ranks;
         site = worst_by_links(fabric)) {
        const struct phrase subject =
            phrase_of("its links with %u others", sum_links(fabric, site, &sum));
        const struct phrase reason = describe_evidence(subject.text, "stalled", &sum);
        for (uint32_t rank = site; rank < fabric->ranks; rank++)
            if (fabric->hosts[rank].site == site && fabric_is_trusted(fabric, rank))
                add_host(fabric, rank, sum.first_at, reason.text);
    }
    FOR_EACH_LINK (link, &fabric->links) {
        sum = evidence_of_pair(fabric, link);
        if (!link->is_suspect && sum.weight >= least_weight(fabric) &&
            link->evidence.weight >= link->reverse->evidence.weight)
            suspects_add_link(fabric, link, SUSPECT_UNSTEADY, sum.first_at,
                              describe_evidence("it", "stalled", &sum).text);
        if (fabric_is_soak(fabric) && (sum.weight >= least_weight(fabric) ||
                                       (link->severity > 0 && fabric_trusts_link(fabric, link) &&
                                        pattern_is_overdue(fabric))))
            doubt_ends(fabric, link);
    }
}
