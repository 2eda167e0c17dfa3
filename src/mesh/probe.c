#include "src/mesh/probe.h"

#include <string.h>

#include "lib/clock.h"
#include "src/cluster/pairs.h"
#include "src/measure/bench.h"
#include "src/mesh/rails.h"

/* A dead host delays every round, so a link has a short timeout unless --timeout is given. */
#define LINK_TIMEOUT_NS (5 * NS_PER_S)

/* Two ranks as a pair, with settings, rows and warnings of its own. */
struct pair {
    struct probe *probe;
    struct node nodes[SIDE_COUNT];
    struct report report;
    struct error failure;
    struct stall_finder stall_finder;
};

void prober_open(struct prober *prober, struct coordinator *coordinator, int64_t least_stall)
{
    *prober = (struct prober){coordinator, least_stall,
                              .hosts = xmalloc(coordinator->all.count * sizeof(cJSON *)),
                              .warned = cJSON_CreateArray()};
    FOR_EACH_NODE (node, &coordinator->all)
        prober->hosts[node->member] = cJSON_Duplicate(node->host, true);
    if (!coordinator->all.options->timeout_given)
        coordinator->stall_limit = LINK_TIMEOUT_NS;
}

void prober_close(struct prober *prober)
{
    for (size_t rank = 0; rank < prober->coordinator->all.count; rank++)
        cJSON_Delete(prober->hosts[rank]);
    free(prober->hosts);
    free(prober->devices);
    cJSON_Delete(prober->warned);
}

void prober_set_rail(struct prober *prober, const cJSON *rail)
{
    const cJSON *device = NULL;
    size_t rank = 0;
    if (prober->devices == NULL)
        prober->devices = xmalloc(prober->coordinator->all.count * sizeof(char *));
    cJSON_ArrayForEach (device, rail)
        prober->devices[rank++] = json_as_text(device);
}

const char *probe_device(const struct prober *prober, uint32_t rank)
{
    return prober->devices == NULL ? NULL : prober->devices[rank];
}

static bool are_present(const struct prober *prober, const struct probe *probe)
{
    const struct member *members = prober->coordinator->members;
    return members[probe->from].state == MEMBER_PRESENT &&
           members[probe->to].state == MEMBER_PRESENT;
}

static const char *tls_without_shortcuts(struct memory_choice memory)
{
    if (!memory_is_gpu(memory))
        return "^sm";
    return memory.type == MEMORY_ROCM ? "^sm,rocm_ipc" : "^sm,cuda_ipc";
}

static void open_end(const struct prober *prober, struct pair *pair, enum side side, uint32_t rank)
{
    const struct node *whole = &prober->coordinator->all.nodes[rank];
    const char *device = probe_device(prober, rank);
    struct node *node = &pair->nodes[side];
    *node = (struct node){
        .name = side == SIDE_LOCAL ? "the first rank" : "the second rank",
        .side = side,
        .member = rank,
        .host = report_add_host(&pair->report, cJSON_Duplicate(prober->hosts[rank], true)),
        .identity = cJSON_Duplicate(whole->identity, true),
        .capabilities = cJSON_Duplicate(whole->capabilities, true),
        .interface = whole->interface,
        .own_settings = cJSON_Duplicate(whole->settings, true),
        .memory = whole->memory,
    };
    if (device != NULL)
        json_set_text(node->own_settings, "UCX_NET_DEVICES", device);
    /* Two ranks of one machine would bypass the device. */
    if (device != NULL && node_setting(node, "UCX_TLS") == NULL)
        json_set_text(node->own_settings, "UCX_TLS", tls_without_shortcuts(node->memory));
    node_begin(node, NULL, whole->cpus);
    const char *problem = device == NULL ? NULL : rails_why_unusable(whole, device);
    if (problem != NULL)
        error_set(&pair->failure, ERROR_PEER, "%s of %s %s", device, whole->name, problem);
}

static void open_pair(const struct prober *prober, struct pair *pair, struct node_set *set,
                      struct probe *probe)
{
    *pair = (struct pair){.probe = probe};
    *set = (struct node_set){.nodes = pair->nodes,
                             .count = SIDE_COUNT,
                             .options = prober->coordinator->all.options,
                             .report = &pair->report,
                             .stall_finder = &pair->stall_finder,
                             .failure = &pair->failure};
    report_open(&pair->report, "bench");
    open_end(prober, pair, SIDE_LOCAL, probe->from);
    open_end(prober, pair, SIDE_PEER, probe->to);
    node_set_count_neighbours(set);
    if (pair->failure.kind == ERROR_NONE)
        pairs_settle(set, &pair->failure);
}

static void take_fault(struct pair *pair, const struct node_set *set, const char *const *names)
{
    struct error named = {0};
    cJSON *fault = pair->probe->reading.fault = cJSON_CreateObject();
    pairs_explain(set, set->failure);
    error_append_from(&named, set->failure, names);
    json_set_text(fault, "kind", error_kind_name(set->failure->kind));
    json_set_text(fault, "cause", error_cause_name(set->failure->cause));
    json_set_text(fault, "message", named.message);
}

static void take_rows(const struct prober *prober, struct pair *pair)
{
    struct reading *reading = &pair->probe->reading;
    reading->rows = cJSON_DetachItemViaPointer(pair->report.root, pair->report.results);
    for (const struct node *node = pair->nodes; node < pair->nodes + SIDE_COUNT; node++) {
        cJSON *host = prober->coordinator->all.nodes[node->member].host;
        const cJSON *gpu = json_get(node->host, "gpu");
        /* Only a sender knows which adapter its data takes. */
        if (json_get(gpu, "used_nearest_adapter") != NULL || !cJSON_IsObject(json_get(host, "gpu")))
            json_set_copy(host, "gpu", gpu);
        if (prober->devices == NULL)
            json_merge(json_get(host, "ucx_config"), json_get(node->host, "ucx_config"));
    }
}

static void take_result(const struct prober *prober, struct pair *pair, const struct node_set *set)
{
    const struct node_set *all = &prober->coordinator->all;
    const char *const names[SIDE_COUNT] = {all->nodes[pair->probe->from].name,
                                           all->nodes[pair->probe->to].name};
    const cJSON *warning = NULL;
    cJSON_ArrayForEach (warning, pair->report.warnings) {
        if (!json_has_text(prober->warned, json_as_text(warning)))
            report_warn(all->report, "from %s to %s, and perhaps others: %s", names[SIDE_LOCAL],
                        names[SIDE_PEER], json_as_text(warning));
        json_push_unique(prober->warned, json_as_text(warning));
    }
    pair->probe->reading.is_internal = !pairs_cross_network(set);
    if (are_present(prober, pair->probe)) {
        pair->probe->reading.stalls = pair->stall_finder.stalls;
        pair->stall_finder.stalls = (struct spans){0};
    }
    if (pair->report.results->child != NULL)
        take_rows(prober, pair);
    if (set->failure->kind == ERROR_INTEGRITY ||
        (set->failure->kind != ERROR_NONE && are_present(prober, pair->probe)))
        take_fault(pair, set, names);
}

/* The runners of their common rank end together, so one failure is that of all. */
static void share_failure(struct node_set *sets, size_t count)
{
    for (size_t i = 1; i < count; i++) {
        if (sets[i].failure->kind != ERROR_NONE)
            error_copy(sets->failure, sets[i].failure);
        sets[i].failure = sets->failure;
    }
}

int probe_links(struct prober *prober, struct probe_method method, struct probe *probes,
                size_t count, struct error *err)
{
    struct coordinator *coordinator = prober->coordinator;
    struct pair *pairs = xmalloc((count + 1) * sizeof(*pairs));
    struct node_set *sets = xmalloc((count + 1) * sizeof(*sets));
    const bool has_common_rank = probes_share_rank(probes, count);
    const struct bench_setup setup = {
        method.plan, .shares_span = method.shares_span,
        /* A rank notes the progress of all its runners together, which dates no link's stall. */
        .least_stall = has_common_rank ? (int64_t)MAX_SLICE_NS : prober->least_stall,
        .largest_passing = &prober->largest_passing};
    size_t opened = 0;
    for (struct probe *probe = probes; probe < probes + count; probe++) {
        probe->reading = (struct reading){.at = clock_ns()};
        if (!are_present(prober, probe))
            continue;
        open_pair(prober, &pairs[opened], &sets[opened], probe);
        pairs[opened++].stall_finder.least = setup.least_stall;
    }
    if (has_common_rank)
        share_failure(sets, opened);
    order_split(coordinator, sets, opened);
    if (opened > 0)
        bench_measure(coordinator, &setup, err);
    const int result = order_regroup(coordinator, err);
    for (size_t i = 0; i < opened && result == 0; i++)
        take_result(prober, &pairs[i], &sets[i]);
    for (size_t i = 0; i < opened; i++) {
        FOR_EACH_NODE (node, &sets[i])
            node_close(node);
        report_close(&pairs[i].report);
        stall_finder_close(&pairs[i].stall_finder);
    }
    free(pairs);
    free(sets);
    return result;
}
