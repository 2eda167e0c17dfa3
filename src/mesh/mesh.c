/* Runs a mesh rail by rail, and puts its links and hosts into the report. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "src/base/name_index.h"
#include "src/base/text.h"
#include "src/cluster/traffic.h"
#include "src/measure/checks.h"
#include "src/mesh/fabric.h"
#include "src/report/words.h"

#define CONGESTION_NS (15 * NS_PER_S) /* that the search for it may take on slow links */

enum {
    RATE_DIVISOR = 4 /* a lower nominal rate is by design if 1 host in 4 has it */
};

static void find_stacks(struct fabric *fabric)
{
    uint32_t *firsts = xmalloc(fabric->ranks * sizeof(*firsts));
    struct name_index stacks = {0};
    for (uint32_t rank = 0; rank < fabric->ranks; rank++) {
        const struct identity *identity = &fabric->coordinator->all.nodes[rank].identity;
        const size_t known = stacks.count;
        char name[160] = "";
        if (or_empty(identity->boot)[0] == '\0')
            text_append(name, sizeof(name), "%u", rank);
        else
            text_append(name, sizeof(name), "%.100s/%" PRIu64, identity->boot, identity->net);
        const size_t number = name_index_get(&stacks, name).number;
        if (number == known)
            firsts[number] = rank;
        fabric->hosts[rank].stack = firsts[number];
        fabric->hosts[rank].is_local = identity_shares_network(identity, identity_own());
    }
    uint32_t joined = 0;
    for (uint32_t rank = 0; rank < fabric->ranks; rank++)
        joined +=
            fabric->hosts[rank].stack == rank && fabric->coordinator->all.nodes[rank].host != NULL;
    fabric->has_several_hosts = joined > 1;
    for (uint32_t rank = 0; rank < fabric->ranks; rank++)
        fabric->hosts[rank].site = joined > 1 ? fabric->hosts[rank].stack : rank;
    name_index_close(&stacks);
    free(firsts);
}

/* Messages then name the host, and the rank only where the host has several. */
static void rename_member(struct member *member, uint32_t rank, bool has_siblings)
{
    const size_t length = strlen(member->name);
    char *fault = member->fault.message;
    char *rest = strncmp(fault, member->name, length) == 0 ? xstrdup(fault + length) : NULL;
    if (member->hostname[0] == '\0')
        snprintf(member->name, sizeof(member->name), "rank %u", rank);
    else if (has_siblings)
        snprintf(member->name, sizeof(member->name), "%s rank %u", member->hostname, rank);
    else
        snprintf(member->name, sizeof(member->name), "%s", member->hostname);
    if (rest != NULL)
        snprintf(fault, sizeof(member->fault.message), "%s%s", member->name, rest);
    free(rest);
}

/* Several ranks of one host are numbered. */
static void label_hosts(struct fabric *fabric)
{
    struct member *members = fabric->coordinator->members;
    uint32_t *all = xcalloc(2 * (size_t)fabric->ranks, sizeof(uint32_t)); /* by hostname */
    uint32_t *before = all + fabric->ranks;
    struct name_index hostnames = {0};
    for (uint32_t rank = 0; rank < fabric->ranks; rank++)
        all[name_index_get(&hostnames, members[rank].hostname).number]++;
    for (uint32_t rank = 0; rank < fabric->ranks; rank++) {
        const char *hostname = members[rank].hostname;
        const size_t i = name_index_get(&hostnames, hostname).number;
        fabric->hosts[rank].label =
            all[i] > 1 ? xasprintf("%s#%u", hostname, before[i]++) : xstrdup(hostname);
        rename_member(&members[rank], rank, all[i] > 1);
    }
    name_index_close(&hostnames);
    free(all);
}

static void open_fabric(struct fabric *fabric, const struct mesh_options *options,
                        const struct plan *plan, struct coordinator *coordinator)
{
    *fabric = (struct fabric){
        .options = options,
        .whole = plan,
        .coordinator = coordinator,
        .report = coordinator->all.report,
        .plan = *plan,
        .progress = progress_start(plan->shows_progress),
        .origin = time_origin_now(),
        .ranks = (uint32_t)coordinator->all.count,
        .hosts = xcalloc(coordinator->all.count, sizeof(struct host)),
        .rails = 1,
    };
    fabric->plan.duration = 0;
    if (!fabric_is_soak(fabric))
        fabric->plan.least_stall = 0;
    fabric->plan.shows_progress = false;
    FOR_EACH_NODE (node, &coordinator->all)
        if (node->host != NULL)
            report_host_copy(&fabric->hosts[node->member].description, node->host);
    find_stacks(fabric);
    label_hosts(fabric);
}

static void close_host(struct host *host)
{
    report_host_close(&host->description);
    free(host->label);
    free(host->gpus);
    free(host->standings);
    free(host->throttling);
    texts_close(&host->rails);
    timeline_close(&host->timeline);
    spans_clear(&host->recent);
}

static void close_fabric(struct fabric *fabric)
{
    for (uint32_t rank = 0; rank < fabric->ranks; rank++)
        close_host(&fabric->hosts[rank]);
    close_host(&fabric->own);
    free(fabric->hosts);
    free(fabric->samples.each);
    texts_close(&fabric->warned);
}

/* Whether an error may be caused by the options or the system, and not by the fabric. */
static bool may_be_general(enum error_kind kind)
{
    return kind == ERROR_USAGE || kind == ERROR_SYSTEM;
}

static void note_fault(struct fabric *fabric, const struct link *link)
{
    const struct fault *fault = &link->reading.fault;
    const bool is_first = fabric->worst_fault.kind == ERROR_NONE;
    if (fault->kind != ERROR_INTEGRITY && !(may_be_general(fault->kind) && is_first))
        return;
    fabric->worst_fault = (struct error){0};
    error_set_on(&fabric->worst_fault, SIDE_PEER, fault->kind, "from %s to %s: %s",
                 fabric_name(fabric, link->from), fabric_name(fabric, link->to), fault->message);
}

static void add_loaded_figures(struct result *row, const struct result *first)
{
    struct result_repeat *loaded = RECORD_PUT(row, loaded);
    if (first->has.latency_us)
        *RECORD_PUT(loaded, latency_us) = first->latency_us;
    RECORD_SET(loaded, bandwidth_bytes_per_s, first->bandwidth_bytes_per_s);
    RECORD_SET(loaded, messages_per_s, first->messages_per_s);
}

static void append_end(char *id, size_t size, const struct fabric *fabric, uint32_t rank)
{
    const char *device = fabric_device(fabric, rank);
    text_append(id, size, "%s%s%s/", fabric->hosts[rank].label, device == NULL ? "" : ":",
                or_empty(device));
}

static void describe_row(const struct fabric *fabric, const struct link *link, struct result *row)
{
    const struct member *members = fabric->coordinator->members;
    const enum pattern pattern = fabric->options->pattern;
    char id[1024] = "";
    FOR_EACH (first, &link->loaded)
        if (!row->has.intervals && text_is(first->id, row->id))
            add_loaded_figures(row, first);
    append_end(id, sizeof(id), fabric, link->from);
    append_end(id, sizeof(id), fabric, link->to);
    text_append(id, sizeof(id), "%s", row->id);
    /* These figures must not be compared with those of a link by itself. */
    if (pattern_is_load(pattern))
        text_append(id, sizeof(id), "/%s", pattern_name(pattern));
    RECORD_SET(row, id, id);
    RECORD_SET(row, from, link->from);
    RECORD_SET(row, to, link->to);
    RECORD_SET(row, from_host, members[link->from].hostname);
    RECORD_SET(row, to_host, members[link->to].hostname);
    if (fabric->options->per_device)
        RECORD_SET(row, rail, fabric->rail);
    else
        RECORD_SET_NULL(row, rail);
    RECORD_SET(row, device, fabric_device(fabric, link->from));
    RECORD_SET(row, peer_device, fabric_device(fabric, link->to));
    if (fabric_gpu(fabric, link->from) != NULL && fabric_gpu(fabric, link->to) != NULL) {
        RECORD_SET(row, gpu, gpu_name(fabric_gpu(fabric, link->from)).text);
        RECORD_SET(row, peer_gpu, gpu_name(fabric_gpu(fabric, link->to)).text);
    }
    if (!row->has.alone)
        RECORD_SET(row, alone, false);
    if (!link->is_asked)
        RECORD_SET(row, follow_up, true);
    if (link->first_fault != NULL)
        RECORD_SET(row, first_fault, link->first_fault);
    if (row->has.intervals || link->stalls.stall_count > 0)
        timeline_describe_stalls(&link->stalls, &fabric->origin, row);
}

/* A link that fails when it is measured again keeps the figures that it had. */
static struct result_list take_rows(const struct fabric *fabric, struct link *link)
{
    if (link->history != NULL)
        return soak_take_rows(link, &fabric->origin);
    struct result_list *kept = link->reading.rows.count > 0 ? &link->reading.rows : &link->loaded;
    const struct result_list rows = *kept;
    *kept = (struct result_list){0};
    return rows;
}

/* Moves the rows of the current rail into the report. */
static void report_links(struct fabric *fabric)
{
    FOR_EACH_LINK (link, &fabric->links) {
        const struct result_list rows = take_rows(fabric, link);
        note_fault(fabric, link);
        FOR_EACH_MUTABLE (row, &rows) {
            describe_row(fabric, link, row);
            *RECORD_ADD(&fabric->report->data, results) = *row;
        }
        free(rows.each);
    }
}

/* A link that failed under load and was measured again alone has no part in the total. */
static double bytes_under_load(const struct result *row)
{
    return row->alone ? 0 : row->bandwidth_bytes_per_s * row->seconds;
}

static void report_load(struct report_data *data, enum pattern pattern)
{
    struct report_load *load = RECORD_PUT(data, load);
    double bytes = 0;
    double seconds = 0;
    /* In a soak, a link that has failed was measured for less time than the others. */
    FOR_EACH (row, &data->results) {
        bytes += bytes_under_load(row);
        seconds = fmax(seconds, bytes_under_load(row) > 0 ? row->seconds : 0);
    }
    FOR_EACH_MUTABLE (row, &data->results)
        if (bytes_under_load(row) > 0)
            RECORD_SET(row, share, bytes_under_load(row) / bytes);
    RECORD_SET(load, pattern, pattern_name(pattern));
    RECORD_SET(load, bandwidth_bytes_per_s, bytes > 0 ? bytes / seconds : 0);
}

static void describe_timeline(const struct fabric *fabric, uint32_t rank, bool *has_own)
{
    const struct host *host = &fabric->hosts[rank];
    struct report_host *entry = fabric->coordinator->all.nodes[rank].host;
    const bool is_own = host->is_local && !*has_own;
    const struct timeline *outages = is_own ? &fabric->own.timeline : &host->timeline;
    *has_own |= is_own;
    if (entry != NULL && host->timeline.count > 0)
        *RECORD_PUT(entry, intervals) = timeline_intervals(&host->timeline, &fabric->origin);
    if (entry != NULL && outages->stall_count > 0)
        *RECORD_PUT(entry, outages) = timeline_stalls(outages, &fabric->origin);
}

/* Adds each host's timeline, and the lost ranks as suspects. */
static void report_hosts(struct fabric *fabric)
{
    bool has_own = false;
    for (uint32_t rank = 0; rank < fabric->ranks; rank++) {
        const struct member *member = &fabric->coordinator->members[rank];
        describe_timeline(fabric, rank, &has_own);
        if (member->state == MEMBER_LOST) {
            struct report_suspect *suspect = suspects_add_host(
                fabric, rank, SUSPECT_DEAD, member->lost_at, member->fault.message);
            RECORD_SET(suspect, device, NULL);
        }
        if (may_be_general(member->fault.kind))
            error_copy(&fabric->worst_fault, &member->fault);
    }
}

/* That of the rank's device on the rail, or else of the fastest one that it may use, or 0. */
static double nominal_rate(const struct fabric *fabric, uint32_t rank)
{
    const struct report_host *host = fabric->coordinator->all.nodes[rank].host;
    const char *name = fabric_device(fabric, rank);
    double rate = 0;
    if (host == NULL)
        return 0;
    FOR_EACH (device, &host->devices)
        if (device->has.link_bytes_per_s && (name == NULL || text_is(device->name, name)))
            rate = fmax(rate, device->link_bytes_per_s);
    return rate;
}

/*
 * A port of a low rate that few hosts have has lost lanes or speed, and is held to the usual rate.
 * So is one that no other host can keep up with.
 */
static void place_ranks(struct fabric *fabric)
{
    struct place *places = fabric->links.places;
    uint32_t *alike = xcalloc(fabric->ranks, sizeof(*alike)); /* the hosts that have its rate */
    uint32_t hosts = 0;
    uint32_t missing = 0;
    uint32_t usual = 0;
    for (uint32_t rank = 0; rank < fabric->ranks; rank++)
        places[rank] = (struct place){fabric->hosts[rank].site, .rate = nominal_rate(fabric, rank)};
    for (uint32_t rank = 0; rank < fabric->ranks; rank++) {
        missing += fabric->coordinator->all.nodes[rank].host == NULL;
        if (places[rank].site != rank || !fabric_is_present(fabric, rank))
            continue;
        hosts++;
        for (uint32_t other = 0; other < fabric->ranks; other++)
            alike[other] += places[other].rate == places[rank].rate;
    }
    for (uint32_t rank = 0; rank < fabric->ranks; rank++)
        if (alike[rank] > alike[usual] ||
            (alike[rank] == alike[usual] && places[rank].rate > places[usual].rate))
            usual = rank;
    for (uint32_t rank = 0; rank < fabric->ranks; rank++) {
        const double share = places[rank].rate / places[usual].rate;
        if (alike[rank] > 1 && (RATE_DIVISOR * alike[rank] >= hosts || !(share < 1)))
            continue;
        if (missing > 0 && share < 1 && RATE_DIVISOR * (alike[rank] + missing) >= hosts + missing)
            places[rank].own_share = share;
        places[rank].rate = places[usual].rate;
    }
    free(alike);
}

static void begin_rail(struct fabric *fabric)
{
    links_open(&fabric->links, fabric->ranks);
    place_ranks(fabric);
    for (uint32_t rank = 0; rank < fabric->ranks; rank++)
        gpus_place(fabric, rank, &fabric->links.places[rank]);
    fabric->baselines.count = 0;
    fabric->pace = (struct pace){0};
    fabric->is_congested = fabric->has_all_failed = false;
    fabric->own.evidence = (struct evidence){0};
    for (struct host *host = fabric->hosts; host < fabric->hosts + fabric->ranks; host++) {
        host->is_suspect = host->is_outage_confirmed = false;
        host->evidence = (struct evidence){0};
        host->streaks[0] = host->streaks[1] = (struct streak){0};
        host->quickest = 0;
    }
}

static int search_rail(struct fabric *fabric, struct error *err)
{
    if (follow_up_losses(fabric, err) != 0)
        return -1;
    if (fabric->options->pattern == PATTERN_QUICK && follow_up_ring(fabric, err) != 0)
        return -1;
    return suspects_find(fabric, err);
}

/* The suspects may be all the partners that a rank had, so the search has a second turn. */
static int find_suspects(struct fabric *fabric, struct error *err)
{
    /* The ends of a link that went bad late in a soak need new readings with others. */
    if (fabric_is_soak(fabric))
        suspects_flag(fabric);
    for (int turn = 0; turn < 2; turn++) {
        bool has_news = false;
        if (follow_up_cover(fabric, &has_news, err) != 0)
            return -1;
        if ((turn == 0 || has_news) && search_rail(fabric, err) != 0)
            return -1;
    }
    return 0;
}

/* A soak stops early enough for the search, and goes on if that has left time. */
static int measure_rail(struct fabric *fabric, struct error *err)
{
    do {
        if (pattern_run(fabric, err) != 0) {
            /* A user often stops a soak after seeing a fault, so the report must still name it. */
            if (err->kind == ERROR_INTERRUPTED && fabric_is_soak(fabric))
                suspects_find_without_retests(fabric);
            return -1;
        }
        if (find_suspects(fabric, err) != 0)
            return -1;
    } while (pattern_has_time(fabric));
    slow_rails_sample(fabric);
    slumps_find(fabric);
    /* A soak that fails anyway is not kept late to find out about congestion. */
    const bool is_late = (fabric->pace.has_failed || fabric->general_failure_at != 0) &&
                         pattern_time_to_end(fabric) < CONGESTION_NS;
    if (!is_late && congestion_find(fabric, err) != 0)
        return -1;
    return fabric_is_soak(fabric) ? 0 : unsteady_follow_up(fabric, err);
}

/* After a signal, the report still gets the rows and the evidence so far. */
static void run_rails(struct fabric *fabric, struct error *err)
{
    struct counter_reading *counters = checks_begin_counters(fabric->coordinator, err);
    for (; fabric->rail < fabric->rails && err->kind == ERROR_NONE; fabric->rail++) {
        begin_rail(fabric);
        measure_rail(fabric, err);
        slumps_find(fabric);
        unsteady_judge(fabric);
        verdicts_end_rail(fabric);
        report_links(fabric);
        links_close(&fabric->links);
    }
    slow_rails_find(fabric, err);
    if (fabric->options->together && err->kind == ERROR_NONE)
        together_run(fabric, err);
    traffic_check_idle(&fabric->coordinator->all);
    checks_end_counters(fabric->coordinator, counters, err);
    progress_clear(&fabric->progress);
}

/* Wrong data is worse than a suspect, and so is an error that has left no link to measure. */
static void fail_for_worst_fault(const struct fabric *fabric, struct error *err)
{
    const struct error *worst = &fabric->worst_fault;
    if (worst->kind == ERROR_INTEGRITY ||
        (may_be_general(worst->kind) && fabric->report->data.results.count == 0))
        error_copy(err, worst);
}

int mesh_run(const struct mesh_options *options, const struct plan *plan,
             struct coordinator *coordinator, struct error *err)
{
    struct report *report = coordinator->all.report;
    struct fabric fabric;
    open_fabric(&fabric, options, plan, coordinator);
    plan_drop_host_modes(&fabric.plan, coordinator->all.options, report, err);
    if (options->per_device)
        devices_find_rails(&fabric, err);
    /* A short run is over before the stamps could show much. */
    if (options->pattern == PATTERN_PAIRS || fabric_is_soak(&fabric))
        unsteady_watch_hosts(&fabric);
    pattern_plan(&fabric);
    if (fabric.plan.iterations == 0)
        RECORD_SET(&report->data.plan, seconds, (double)fabric.plan.time / NS_PER_S);
    devices_compare(&fabric);
    gpus_choose(&fabric);
    verdicts_begin(&fabric);
    if (options->together && err->kind == ERROR_NONE)
        together_plan(&fabric, err);
    if (err->kind == ERROR_NONE)
        run_rails(&fabric, err);
    if (pattern_is_load(options->pattern) && report->data.results.count > 0)
        report_load(&report->data, options->pattern);
    report_hosts(&fabric);
    devices_judge_counters(&fabric);
    fail_for_worst_fault(&fabric, err);
    verdicts_end(&fabric, err);
    close_fabric(&fabric);
    return err->kind == ERROR_NONE ? 0 : -1;
}
