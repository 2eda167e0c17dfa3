/* Measures links of a mesh, many at once, each as a pair of two ranks. */
#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "src/base/name_index.h"
#include "src/base/text.h"
#include "src/cluster/named_settings.h"
#include "src/cluster/session.h"
#include "src/measure/bench.h"
#include "src/mesh/fabric.h"

/* Without a duration, stalls only serve as evidence, for which shorter ones are of no use. */
#define PLAIN_LEAST_STALL_NS (400 * NS_PER_MS)

/* Two ranks as a pair, with settings, rows and warnings of its own. */
struct pair {
    struct probe *probe;
    struct node nodes[SIDE_COUNT];
    struct report report;
    struct error failure;
    struct stall_finder stall_finder;
};

static bool are_ends_present(const struct fabric *fabric, const struct link *link)
{
    return fabric_is_present(fabric, link->from) && fabric_is_present(fabric, link->to);
}

static void open_end(const struct fabric *fabric, struct pair *pair, enum side side, uint32_t rank)
{
    const struct node *whole = &fabric->coordinator->all.nodes[rank];
    const size_t rail = pair->probe->has_rail ? pair->probe->rail : fabric->rail;
    const char *device = fabric_device_on(fabric, rank, rail);
    const struct report_gpu *gpu = fabric_gpu_on(fabric, rank, rail);
    struct node *node = &pair->nodes[side];
    *node = (struct node){
        .name = side == SIDE_LOCAL ? "the first rank" : "the second rank",
        .side = side,
        .member = rank,
        .is_surveyed = whole->is_surveyed,
        .interface = whole->interface,
        .own_settings = cJSON_Duplicate(whole->settings, true),
        .memory = whole->memory,
    };
    if (gpu != NULL) {
        node->memory.device = (uint32_t)gpu->index;
        node->gpu.is_for_rail = device != NULL;
        node->gpu.has_numa_node = gpu->has.numa_node && whole->cpus == NULL;
        node->gpu.numa_node = gpu->numa_node;
    }
    node_describe(node, &fabric->hosts[rank].description, &whole->identity);
    capabilities_copy(&node->capabilities, &whole->capabilities);
    if (device != NULL)
        json_set_text(node->own_settings, "UCX_NET_DEVICES", device);
    node_begin(node, NULL, whole->cpus);
    if (device != NULL)
        named_settings_rule_out_shortcuts(node, &pair->failure);
    const char *problem = device == NULL ? NULL : devices_why_unusable(whole, device);
    if (problem != NULL)
        error_set(&pair->failure, ERROR_PEER, "%s of %s %s", device, whole->name, problem);
}

static void open_pair(const struct fabric *fabric, struct pair *pair, struct node_set *set,
                      struct probe *probe, int64_t least_stall)
{
    *pair = (struct pair){.probe = probe, .stall_finder.least = least_stall};
    *set = (struct node_set){.nodes = pair->nodes,
                             .count = SIDE_COUNT,
                             .options = fabric->coordinator->all.options,
                             .report = &pair->report,
                             .stall_finder = &pair->stall_finder,
                             .failure = &pair->failure};
    report_open(&pair->report, "bench");
    open_end(fabric, pair, SIDE_LOCAL, probe->link->from);
    open_end(fabric, pair, SIDE_PEER, probe->link->to);
    node_set_count_neighbours(set);
    if (pair->failure.kind == ERROR_NONE)
        pairs_settle(set, &pair->failure);
}

/* The runners of their common rank end together, so one failure is that of all. */
static void share_failure(struct node_set *sets, size_t count)
{
    for (size_t i = 1; i < count; i++) {
        if (sets[i].nodes[SIDE_PEER].member != sets[i - 1].nodes[SIDE_PEER].member &&
            sets[i].nodes[SIDE_LOCAL].member != sets[i - 1].nodes[SIDE_LOCAL].member)
            continue;
        if (sets[i].failure->kind != ERROR_NONE)
            error_copy(sets[i - 1].failure, sets[i].failure);
        sets[i].failure = sets[i - 1].failure;
    }
}

static uint64_t *ends_beside(const struct fabric *fabric, const struct node *node,
                             struct name_index *sockets, uint64_t *ends)
{
    const struct phrase socket =
        phrase_of("%u %" PRIu64, fabric->hosts[node->member].stack, node->gpu.numa_node);
    return &ends[name_index_get(sockets, socket.text).number];
}

/* Tells each end how many want the CPUs near its GPU. */
static void count_neighbours(const struct fabric *fabric, const struct node_set *sets, size_t count)
{
    uint64_t *ends = xcalloc(SIDE_COUNT * count + 1, sizeof(*ends)); /* by socket */
    struct name_index sockets = {0};
    for (const struct node_set *set = sets; set < sets + count; set++)
        FOR_EACH_NODE (node, set)
            if (node->gpu.has_numa_node)
                ++*ends_beside(fabric, node, &sockets, ends);
    for (const struct node_set *set = sets; set < sets + count; set++)
        FOR_EACH_NODE (node, set)
            if (node->gpu.has_numa_node)
                node->gpu.ends_there = *ends_beside(fabric, node, &sockets, ends);
    name_index_close(&sockets);
    free(ends);
}

static void take_fault(struct reading *reading, const struct node_set *set,
                       const char *const *names)
{
    struct error named = {0};
    pairs_explain(set, set->failure);
    error_append_from(&named, set->failure, names);
    text_clean(named.message);
    reading->fault =
        (struct fault){set->failure->kind, set->failure->cause, xstrdup(named.message)};
    incidents_add(&reading->incidents, INCIDENT_FAILURE,
                  (struct span){reading_bad_since(reading), clock_ns()});
}

/* Adds to the ranks' entries in the report what their ends of a link have used. */
static void take_hosts(const struct fabric *fabric, const struct node_set *set)
{
    FOR_EACH_NODE (node, set) {
        struct report_host *host = fabric->coordinator->all.nodes[node->member].host;
        /* Only a sender knows which adapter its data takes. */
        if (node->host->gpu.has.used_nearest_adapter || (node->host->has.gpu && !host->has.gpu)) {
            report_gpu_close(&host->gpu);
            report_gpu_copy(RECORD_PUT(host, gpu), &node->host->gpu);
        }
        if (!fabric->options->per_device)
            json_merge(host->ucx_config, node->host->ucx_config);
    }
}

static void take_warnings(struct fabric *fabric, const struct report *report,
                          const char *const *names)
{
    FOR_EACH (warning, &report->data.warnings) {
        if (texts_have(&fabric->warned, *warning))
            continue;
        report_warn(fabric->report, "from %s to %s, and perhaps others: %s", names[SIDE_LOCAL],
                    names[SIDE_PEER], *warning);
        texts_add(&fabric->warned, *warning);
    }
}

/* The message begins with the hostname, which a suspect has already. */
static char *describe_throttling(const struct result_disturbance *disturbance)
{
    const char *rest = strchr(disturbance->message, ' ');
    return xasprintf("it%s", rest == NULL ? " was throttled" : rest);
}

/* Notes what the reading shows about the two ranks, whatever their link is like. */
static void note_ends(struct fabric *fabric, const struct link *link, const struct reading *reading)
{
    struct host *const ends[SIDE_COUNT] = {&fabric->hosts[link->from], &fabric->hosts[link->to]};
    double message_s = 0;
    FOR_EACH (row, &reading->rows) {
        message_s = fmax(message_s, row->seconds / (double)row->iterations);
        FOR_EACH (disturbance, &row->disturbed) {
            struct host *host = ends[disturbance->rank == link->to];
            if (host->throttling == NULL && text_is(disturbance->cause, "throttled"))
                host->throttling = describe_throttling(disturbance);
        }
    }
    if (reading->rows.count < fabric->rows_of_reading || reading->is_internal)
        return;
    for (size_t side = 0; side < SIDE_COUNT; side++)
        if (ends[side]->quickest == 0 || message_s < ends[side]->quickest)
            ends[side]->quickest = message_s;
}

/* The stalls and the failure of a link whose rank is lost say nothing about the link. */
static void take_reading(struct fabric *fabric, struct pair *pair, const struct node_set *set)
{
    struct link *link = pair->probe->link;
    const char *const names[SIDE_COUNT] = {fabric_name(fabric, link->from),
                                           fabric_name(fabric, link->to)};
    const bool is_present = are_ends_present(fabric, link);
    const enum error_kind failure = set->failure->kind;
    struct reading *reading = &pair->probe->reading;
    take_warnings(fabric, &pair->report, names);
    reading->is_internal = !pairs_cross_network(set);
    reading->rows = pair->report.data.results;
    reading->incidents = pair->stall_finder.stalls;
    pair->report.data.results = (struct result_list){0};
    pair->stall_finder.stalls = (struct incidents){0};
    if (reading->rows.count > 0)
        take_hosts(fabric, set);
    if (!is_present)
        incidents_clear(&reading->incidents);
    if (failure == ERROR_INTEGRITY || (failure != ERROR_NONE && is_present))
        take_fault(reading, set, names);
    fabric->pace.has_failed |= reading_has_failed(reading);
    link_note_losses(link, reading);
    note_ends(fabric, link, reading);
}

static int64_t least_stall(const struct plan *plan, const struct probes *probes)
{
    /* A rank notes the progress of all its runners together, which dates no link's stall. */
    if (probes_share_rank(probes) || (probes->count > 0 && probes->each->has_rail))
        return (int64_t)MAX_SLICE_NS;
    return plan->least_stall != 0 ? plan->least_stall : PLAIN_LEAST_STALL_NS;
}

/* What a warm-up saves is nothing beside a message that outlasts the row, and it would cost two. */
static bool needs_warmup(const struct fabric *fabric, const struct plan *plan,
                         const struct probes *probes)
{
    FOR_EACH (probe, probes)
        if (!fabric_link_is_sluggish(fabric, probe->link))
            return true;
    return plan->shares_span;
}

struct probes fabric_take_round(const struct fabric *fabric, struct probes rest, size_t width)
{
    bool *is_busy = xcalloc(fabric->ranks, sizeof(bool)); /* by site */
    size_t taken = 0;
    for (size_t i = 0; i < rest.count && taken < width; i++) {
        const struct probe probe = rest.each[i];
        bool *from = &is_busy[fabric->hosts[probe.link->from].site];
        bool *to = &is_busy[fabric->hosts[probe.link->to].site];
        if (*from || *to)
            continue;
        *from = *to = true;
        rest.each[i] = rest.each[taken];
        rest.each[taken++] = probe;
    }
    free(is_busy);
    return (struct probes){rest.each, taken};
}

/* A host that goes silent must not keep a soak waiting beyond its end either. */
static void fit_timeouts(const struct fabric *fabric, const struct plan *plan)
{
    struct coordinator *coordinator = fabric->coordinator;
    const int64_t left = pattern_time_to_end(fabric) - 2 * plan->time;
    if (coordinator->all.options->timeout_given)
        return;
    coordinator->stall_limit = pattern_link_timeout(fabric);
    coordinator->loop.silence_limit =
        MIN(coordinator->all.options->timeout, MAX(3 * coordinator->loop.interval, left));
}

int fabric_probe(struct fabric *fabric, const struct plan *plan, struct probes *probes,
                 struct error *err)
{
    struct coordinator *coordinator = fabric->coordinator;
    struct pair *pairs = xmalloc((probes->count + 1) * sizeof(*pairs));
    struct node_set *sets = xmalloc((probes->count + 1) * sizeof(*sets));
    struct plan own = *plan;
    own.least_stall = least_stall(plan, probes);
    own.fixed_warmup |= !needs_warmup(fabric, plan, probes);
    fit_timeouts(fabric, plan);
    size_t opened = 0;
    FOR_EACH_MUTABLE (probe, probes) {
        probe->reading = (struct reading){.at = clock_ns()};
        if (!are_ends_present(fabric, probe->link))
            continue;
        open_pair(fabric, &pairs[opened], &sets[opened], probe, own.least_stall);
        opened++;
    }
    share_failure(sets, opened);
    count_neighbours(fabric, sets, opened);
    order_split(coordinator, sets, opened);
    if (opened > 0)
        bench_sets(coordinator, &own, &fabric->largest_passing, err);
    const int result = order_regroup(coordinator, err);
    for (size_t i = 0; i < opened && result == 0; i++)
        take_reading(fabric, &pairs[i], &sets[i]);
    for (size_t i = 0; i < opened; i++) {
        FOR_EACH_NODE (node, &sets[i])
            node_close(node);
        report_close(&pairs[i].report);
        stall_finder_close(&pairs[i].stall_finder);
    }
    free(pairs);
    free(sets);
    unsteady_note(fabric, probes);
    return result;
}
