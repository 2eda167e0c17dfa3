#include "src/mesh/evidence.h"

#include <sys/param.h>

#include "src/base/units.h"

/* TCP needs this long to recover from four losses in a row, which load alone rarely causes. */
#define LONG_STALL_NS (1400 * NS_PER_MS)

/* The period of the stamps, which is how exactly an outage is dated. */
#define FINE_PERIOD_NS (40 * NS_PER_MS)
#define COARSE_PERIOD_NS (100 * NS_PER_MS)

enum {
    LEAST_GENERAL = 3, /* links; two that fail at once may have a bad host each */
    MOST_FINE_RANKS = 32,
    MOST_WATCHED_RANKS = 256, /* the stamps of more would keep the coordinator busy */
};

static bool is_watched(const struct fabric *fabric, uint32_t rank)
{
    const struct host *host = &fabric->hosts[rank];
    return host->stack == rank && !host->is_local && fabric_is_present(fabric, rank);
}

void evidence_watch_hosts(struct fabric *fabric)
{
    struct event_loop *loop = &fabric->coordinator->loop;
    const bool is_fine = fabric->ranks <= MOST_FINE_RANKS && fabric->options->plan.duration != 0;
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

void evidence_add(struct evidence *sum, const struct evidence *more)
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

static void add_stall(struct evidence *evidence, struct span stall)
{
    const int64_t ns = span_length(stall);
    const unsigned weight = ns >= LONG_STALL_NS ? EVIDENCE_STRONG : ns >= LEAST_OUTAGE_NS;
    evidence_add(evidence, &(const struct evidence){weight, .stalls = 1, .first_at = stall.start,
                                                    .longest_stall = ns});
}

void evidence_note_slump(struct link *link, int64_t since)
{
    evidence_add(&link->evidence,
                 &(const struct evidence){EVIDENCE_STRONG, .slumps = 1, .first_at = since});
}

static void show(const struct fabric *fabric, struct span span, const char *what, const char *who,
                 const char *to)
{
    if (fabric->options->plan.duration != 0)
        progress_print(&fabric->progress, "%8.2f -%8.2f s   %s%s%s %s for %s",
                       time_origin_seconds(&fabric->origin, span.start),
                       time_origin_seconds(&fabric->origin, span.end), who,
                       to == NULL ? "" : " to ", to == NULL ? "" : to, what,
                       units_duration((double)span_length(span)).text);
}

static struct connection *connection_of(const struct fabric *fabric, uint32_t rank)
{
    return &fabric->coordinator->loop.connections[rank];
}

/* If most hosts were cut off at that time, or still are, then the coordinator was. */
static bool is_shared(const struct fabric *fabric, struct span outage)
{
    uint32_t watched = 0;
    uint32_t cut_off = 0;
    for (uint32_t rank = 0; rank < fabric->ranks; rank++) {
        if (!is_watched(fabric, rank))
            continue;
        const struct outage_watch *watch = &connection_of(fabric, rank)->outage_watch;
        watched++;
        cut_off += spans_overlap(&fabric->hosts[rank].recent, outage) > 0 ||
                   spans_overlap(&watch->outages, outage) > 0 ||
                   watch->stamped_at < outage.start + LEAST_OUTAGE_NS / 2;
    }
    return cut_off >= 2 && 4 * cut_off >= 3 * watched;
}

static void add_outage(struct fabric *fabric, struct host *host, struct span outage,
                       const char *name)
{
    if (spans_overlap(&host->recent, outage) > 0)
        return;
    timeline_add_stall(&host->timeline, outage);
    add_stall(&host->evidence, outage);
    show(fabric, outage, "was cut off", name, NULL);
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
        struct spans *outages = &connection_of(fabric, rank)->outage_watch.outages;
        for (size_t i = 0; i < outages->count; i++) {
            const struct span outage = outages->each[i];
            if (is_shared(fabric, outage)) {
                add_outage(fabric, &fabric->own, outage, "the coordinator's host");
                spans_append(&fabric->own.recent, outage);
            } else {
                add_outage(fabric, &fabric->hosts[rank], outage, fabric_name(fabric, rank));
            }
            spans_append(&fabric->hosts[rank].recent, outage);
        }
        spans_clear(outages);
    }
}

static bool match_outage_of(struct fabric *fabric, uint32_t rank, uint32_t partner,
                            struct span span)
{
    struct host *host = &fabric->hosts[fabric->hosts[rank].stack];
    const bool matches = spans_overlap(&host->recent, span) > 0;
    host->has_confirmed_outage |= matches && !fabric->hosts[partner].is_local;
    return matches;
}

/* Returns whether an outage of either end explains a stall or a failure, and notes the match. */
static bool match_outage(struct fabric *fabric, const struct probe *probe, struct span span)
{
    const bool at_source = match_outage_of(fabric, probe->from, probe->to, span);
    return match_outage_of(fabric, probe->to, probe->from, span) || at_source;
}

/* A stall that nearly all links have at the same time points to none of them. */
static bool is_general(const struct probe *probes, size_t count, struct span stall)
{
    size_t stalled = 0;
    for (size_t i = 0; i < count; i++)
        stalled += 2 * spans_overlap(&probes[i].reading.stalls, stall) > span_length(stall);
    return stalled >= 2 && 4 * stalled >= 3 * count;
}

static void note_stalls(struct fabric *fabric, const struct probe *probes, size_t count,
                        const struct probe *probe)
{
    const struct reading *reading = &probe->reading;
    struct link *link = links_get(&fabric->links, probe->from, probe->to);
    link->stalls.max_stalls = fabric->stalls_of_link;
    for (size_t i = 0; i < reading->stalls.count; i++) {
        const struct span stall = reading->stalls.each[i];
        timeline_add_stall(&link->stalls, stall);
        show(fabric, stall, "stalled", fabric_name(fabric, probe->from),
             fabric_name(fabric, probe->to));
        /* Within one machine, a stall is a wait for a processor. A failure is counted by itself. */
        if (span_length(stall) < LEAST_OUTAGE_NS || reading->is_internal ||
            reading->fault != NULL || match_outage(fabric, probe, stall))
            continue;
        if (is_general(probes, count, stall))
            report_warn(fabric->coordinator->all.report,
                        "nearly all links stalled at the same time, which points to no one host");
        else
            add_stall(&link->evidence, stall);
    }
}

static void note_failure(struct fabric *fabric, const struct probe *probe, bool all_failed)
{
    const struct reading *reading = &probe->reading;
    const struct span span = {reading_bad_since(reading), clock_ns()};
    struct link *link = links_get(&fabric->links, probe->from, probe->to);
    if (link->first_fault == NULL)
        link->first_fault = cJSON_Duplicate(reading->fault, true);
    if (match_outage(fabric, probe, span))
        return;
    if (all_failed && fabric->general_failure_at == 0)
        fabric->general_failure_at = span.start;
    if (!all_failed)
        evidence_add(&link->evidence, &(const struct evidence){EVIDENCE_STRONG, .failures = 1,
                                                               .first_at = span.start});
}

void evidence_note(struct fabric *fabric, const struct probe *probes, size_t count)
{
    size_t failed = 0;
    take_outages(fabric);
    for (size_t i = 0; i < count; i++)
        failed += probes[i].reading.fault != NULL;
    /* The links of an incast fail together, whichever of them is the cause. */
    const bool all_failed =
        probes_share_rank(probes, count) || (failed >= LEAST_GENERAL && 4 * failed >= 3 * count);
    for (size_t i = 0; i < count; i++) {
        const struct probe *probe = &probes[i];
        if (probe->reading.stalls.count > 0)
            note_stalls(fabric, probes, count, probe);
        if (probe->reading.fault != NULL)
            note_failure(fabric, probe, all_failed);
    }
}
