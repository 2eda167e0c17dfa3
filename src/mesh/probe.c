#include "src/mesh/probe.h"

#include <string.h>

#include "lib/clock.h"
#include "src/base/identity.h"
#include "src/control/pairs.h"
#include "src/measure/bench.h"
#include "src/mesh/rails.h"

/* A dead host has a link in every round, so unless --timeout is given a link is soon given up. */
#define LINK_TIMEOUT_NS (5 * NS_PER_S)

/* Two ranks as a pair, with settings, rows and warnings of its own. */
struct link {
    struct probe *probe;
    struct node nodes[SIDE_COUNT];
    struct report report;
    struct error failure;
};

const char *probe_device(const struct prober *prober, uint32_t rank)
{
    return prober->rail == NULL ? NULL : json_as_text(cJSON_GetArrayItem(prober->rail, (int)rank));
}

void reading_close(struct reading *reading)
{
    cJSON_Delete(reading->rows);
    cJSON_Delete(reading->fault);
    *reading = (struct reading){0};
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

static const cJSON *first_host_of(const struct prober *prober, uint32_t rank)
{
    return cJSON_GetArrayItem(prober->hosts, (int)rank);
}

static void open_end(const struct prober *prober, struct link *link, enum side side, uint32_t rank)
{
    const struct node *whole = &prober->coordinator->all.nodes[rank];
    const char *device = probe_device(prober, rank);
    struct node *node = &link->nodes[side];
    *node = (struct node){
        .name = side == SIDE_LOCAL ? "the first rank" : "the second rank",
        .side = side,
        .member = rank,
        .host = report_add_host(&link->report, cJSON_Duplicate(first_host_of(prober, rank), true)),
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
    const char *obstacle = device == NULL ? NULL : rails_obstacle(whole, device);
    if (obstacle != NULL)
        error_set(&link->failure, ERROR_PEER, "%s of %s %s", device, whole->name, obstacle);
}

static void open_link(const struct prober *prober, struct link *link, struct node_set *set,
                      struct probe *probe)
{
    *link = (struct link){.probe = probe};
    *set = (struct node_set){link->nodes,   SIDE_COUNT,
                             false,         prober->coordinator->all.options,
                             &link->report, .failure = &link->failure};
    report_open(&link->report, "bench");
    open_end(prober, link, SIDE_LOCAL, probe->from);
    open_end(prober, link, SIDE_PEER, probe->to);
    node_set_count_neighbours(set);
    if (link->failure.kind == ERROR_NONE)
        pairs_settle(set, &link->failure);
}

static void take_fault(struct link *link, const struct node_set *set, const char *const *names)
{
    struct error named = {0};
    pairs_explain(set, &link->failure);
    error_append_from(&named, &link->failure, names);
    link->probe->reading.fault = cJSON_CreateObject();
    json_set_text(link->probe->reading.fault, "kind", error_kind_name(link->failure.kind));
    json_set_text(link->probe->reading.fault, "message", named.message);
}

static void take_rows(const struct prober *prober, struct link *link)
{
    struct reading *reading = &link->probe->reading;
    reading->is_internal =
        identity_shares_network(link->nodes[SIDE_LOCAL].identity, link->nodes[SIDE_PEER].identity);
    reading->rows = cJSON_DetachItemViaPointer(link->report.root, link->report.results);
    for (const struct node *node = link->nodes; node < link->nodes + SIDE_COUNT; node++) {
        cJSON *host = prober->coordinator->all.nodes[node->member].host;
        json_set_copy(host, "gpu", json_get(node->host, "gpu"));
        if (prober->rail == NULL)
            json_merge(json_get(host, "ucx_config"), json_get(node->host, "ucx_config"));
    }
}

static void take_result(const struct prober *prober, struct link *link, const struct node_set *set)
{
    const struct node_set *all = &prober->coordinator->all;
    const char *const names[SIDE_COUNT] = {all->nodes[link->probe->from].name,
                                           all->nodes[link->probe->to].name};
    const cJSON *warning = NULL;
    cJSON_ArrayForEach (warning, link->report.warnings) {
        if (!json_has_text(prober->warned, json_as_text(warning)))
            report_warn(all->report, "from %s to %s, and perhaps others: %s", names[SIDE_LOCAL],
                        names[SIDE_PEER], json_as_text(warning));
        json_push_unique(prober->warned, json_as_text(warning));
    }
    if (link->failure.kind == ERROR_NONE)
        take_rows(prober, link);
    else if (are_present(prober, link->probe) || link->failure.kind == ERROR_INTEGRITY)
        take_fault(link, set, names);
}

int probe_links(const struct prober *prober, struct probe *probes, size_t count, struct error *err)
{
    struct coordinator *coordinator = prober->coordinator;
    struct link *links = cJSON_malloc(MAX_LINKS * sizeof(*links));
    struct node_set sets[MAX_LINKS];
    size_t opened = 0;
    for (struct probe *probe = probes; probe < probes + count; probe++) {
        if (!are_present(prober, probe))
            continue;
        open_link(prober, &links[opened], &sets[opened], probe);
        opened++;
    }
    if (!coordinator->all.options->timeout_given)
        coordinator->stall_limit = LINK_TIMEOUT_NS;
    order_split(coordinator, sets, opened);
    if (opened > 0)
        bench_measure(coordinator, prober->plan, &(struct turns){0}, false, err);
    const int result = order_regroup(coordinator, err);
    for (size_t i = 0; i < opened; i++) {
        if (result == 0)
            take_result(prober, &links[i], &sets[i]);
        FOR_EACH_NODE (node, &sets[i])
            node_close(node);
        report_close(&links[i].report);
    }
    cJSON_free(links);
    return result;
}
