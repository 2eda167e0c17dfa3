#include "src/mesh/unsteady.h"

#include <math.h>
#include <sys/param.h>

#include "src/base/text.h"
#include "src/base/units.h"
#include "src/mesh/evidence.h"

/* Time for a fault that comes back every few seconds to do so twice. */
#define FOLLOW_UP_NS (9 * NS_PER_S)
#define FOLLOW_UP_READING_NS NS_PER_S

/* Full queues delay and drop packets too, so a congested fabric needs more evidence. */
static unsigned least_weight(const struct fabric *fabric)
{
    return (fabric->is_congested ? 2 : 1) * EVIDENCE_STRONG;
}

/* Of both directions. It is empty if the link or one of its ends is a suspect already. */
static struct evidence evidence_of_pair(const struct fabric *fabric, const struct link *link)
{
    struct evidence sum = {0};
    if (link->is_suspect || !fabric_is_trusted(fabric, link->from) ||
        !fabric_is_trusted(fabric, link->to))
        return sum;
    /* One that failed when it was last measured is not known to work at all. */
    if (link->reading.fault == NULL)
        evidence_add(&sum, &link->evidence);
    if (link->reverse->reading.fault == NULL)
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

/* Gives each site that has evidence a partner that has none, and a different one each turn. */
static size_t make_probes(const struct fabric *fabric, uint32_t turn, struct probe *probes)
{
    uint32_t *clean = xmalloc(fabric->ranks * sizeof(*clean));
    size_t clean_count = 0;
    size_t count = 0;
    for (uint32_t rank = 0; rank < fabric->ranks; rank++) {
        struct evidence sum;
        if (fabric->hosts[rank].site != rank)
            continue;
        if (sum_links(fabric, rank, &sum) > 0)
            probes[count++] = (struct probe){.from = rank};
        else if (fabric_is_trusted(fabric, rank))
            clean[clean_count++] = rank;
    }
    const size_t skipped = count > clean_count ? turn % (count - clean_count + 1) : 0;
    count = MIN(count, clean_count);
    for (size_t i = 0; i < count; i++)
        probes[i] =
            (struct probe){.from = probes[i + skipped].from, .to = clean[(i + turn) % clean_count]};
    free(clean);
    return count;
}

int unsteady_follow_up(struct fabric *fabric, struct error *err)
{
    const int64_t end = clock_ns() + FOLLOW_UP_NS;
    struct probe *probes = fabric_new_probes(fabric);
    struct plan plan = fabric->plan;
    size_t count = 0;
    plan.time = FOLLOW_UP_READING_NS / (int64_t)plan.test_count;
    plan.iterations = 0;
    plan.repeats = plan.mode_count = 1;
    plan.ends_only = true;
    for (uint32_t turn = 0;
         err->kind == ERROR_NONE && clock_ns() < end && worst_by_links(fabric) == fabric->ranks &&
         (count = make_probes(fabric, turn, probes)) > 0;
         turn++) {
        progress_show(&fabric->progress, (double)NAN, "measuring the ends of links that stalled");
        fabric_probe(fabric, (struct probe_method){&plan, false}, probes, count, err);
        for (size_t i = 0; i < count; i++)
            reading_close(&probes[i].reading);
    }
    free(probes);
    return err->kind == ERROR_NONE ? 0 : -1;
}

struct reason {
    char text[512];
};

static void append_times(struct reason *reason, const char *verb, uint32_t count, bool is_first)
{
    text_append(reason->text, sizeof(*reason), "%s%s ", is_first ? "" : ", and ", verb);
    if (count == 1)
        text_append(reason->text, sizeof(*reason), "once");
    else
        text_append(reason->text, sizeof(*reason), "%u times", count);
}

static struct reason describe_evidence(const char *subject, const char *stalled,
                                       const struct evidence *evidence)
{
    struct reason reason = {""};
    text_append(reason.text, sizeof(reason), "unsteady: %s ", subject);
    if (evidence->stalls > 0) {
        append_times(&reason, stalled, evidence->stalls, true);
        text_append(reason.text, sizeof(reason), ", for %s%s", evidence->stalls > 1 ? "up to " : "",
                    units_duration((double)evidence->longest_stall).text);
    }
    if (evidence->failures > 0)
        append_times(&reason, "failed", evidence->failures, evidence->stalls == 0);
    if (evidence->slumps > 0)
        append_times(&reason, "fell below half the usual speed", evidence->slumps,
                     evidence->stalls + evidence->failures == 0);
    return reason;
}

/* A link can seem slow or dead because its host had an outage during each measurement. */
static void drop_explained_links(struct fabric *fabric, uint32_t rank)
{
    for (cJSON *suspect = fabric->suspects->child, *next = NULL; suspect != NULL; suspect = next) {
        const uint32_t from = (uint32_t)json_count(suspect, "from");
        const uint32_t to = (uint32_t)json_count(suspect, "to");
        const char *device = probe_device(&fabric->prober, from);
        next = suspect->next;
        if (json_is(suspect, "kind", "link") && (from == rank || to == rank) &&
            json_is(suspect, "device", device == NULL ? "" : device) &&
            links_get(&fabric->links, from, to)->stalls.stall_count > 0)
            cJSON_Delete(cJSON_DetachItemViaPointer(fabric->suspects, suspect));
    }
}

static cJSON *add(struct fabric *fabric, uint32_t rank, struct link *link,
                  const struct evidence *evidence, struct reason reason)
{
    if (link == NULL)
        drop_explained_links(fabric, rank);
    return fabric_add_suspect(fabric, &(const struct suspect){SUSPECT_UNSTEADY, rank, link,
                                                              evidence->first_at, reason.text});
}

/* The control connection may use another network than the rail that was being measured. */
static void add_for_outages(struct fabric *fabric, uint32_t rank, struct link *link,
                            const struct evidence *evidence)
{
    struct reason reason =
        describe_evidence("it", link == NULL ? "was cut off" : "was cut", evidence);
    text_append(reason.text, sizeof(reason), ", as its control connection shows");
    json_set_text(add(fabric, rank, link, evidence, reason), "device", NULL);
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
           (fabric->hosts[rank].has_confirmed_outage ||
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
    if (own->weight >= least_weight(fabric) && local == fabric->ranks)
        report_warn(fabric->coordinator->all.report, "this host is %s",
                    describe_evidence("it", "was cut off from the ranks", own).text);
    else if (own->weight >= least_weight(fabric) && fabric_is_trusted(fabric, local))
        add_for_outages(fabric, local, NULL, own);
}

void unsteady_judge(struct fabric *fabric)
{
    struct evidence sum;
    evidence_note(fabric, NULL, 0);
    judge_outages(fabric);
    for (uint32_t site = 0; (site = worst_by_links(fabric)) < fabric->ranks;) {
        char subject[64] = "";
        text_append(subject, sizeof(subject), "its links with %u others",
                    sum_links(fabric, site, &sum));
        for (uint32_t rank = site; rank < fabric->ranks; rank++)
            if (fabric->hosts[rank].site == site && fabric_is_trusted(fabric, rank))
                add(fabric, rank, NULL, &sum, describe_evidence(subject, "stalled", &sum));
    }
    FOR_EACH_LINK (link, &fabric->links) {
        sum = evidence_of_pair(fabric, link);
        if (sum.weight >= least_weight(fabric) &&
            link->evidence.weight >= link->reverse->evidence.weight)
            add(fabric, link->from, link, &sum, describe_evidence("it", "stalled", &sum));
    }
    fabric->own.evidence = (struct evidence){0};
    for (uint32_t rank = 0; rank < fabric->ranks; rank++) {
        fabric->hosts[rank].evidence = (struct evidence){0};
        fabric->hosts[rank].has_confirmed_outage = false;
    }
}
