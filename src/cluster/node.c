#include "src/cluster/node.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/clock.h"
#include "lib/compiler.h"
#include "src/base/cpus.h"
#include "src/base/name_index.h"
#include "src/base/text.h"
#include "src/cluster/message.h"
#include "src/host/settings.h"

struct msg_path path_describe(const struct interface *interface, int64_t timeout)
{
    const uint64_t timeout_ms = (uint64_t)((timeout + NS_PER_MS - 1) / NS_PER_MS);
    return (struct msg_path){interface->name, interface->ipv6, timeout_ms, interface->own,
                             interface->peer};
}

struct interface path_interface(const struct msg_path *path)
{
    struct interface interface = {.ipv6 = path->ipv6};
    snprintf(interface.name, sizeof(interface.name), "%s", or_empty(path->interface));
    snprintf(interface.own, sizeof(interface.own), "%s", or_empty(path->own_address));
    snprintf(interface.peer, sizeof(interface.peer), "%s", or_empty(path->peer_address));
    return interface;
}

cJSON *hello_add(cJSON *frame, const struct report_host *host, const struct interface *interface,
                 int64_t timeout)
{
    cJSON *path = MSG_ENCODE(MSG_PATH, .path = path_describe(interface, timeout));
    json_merge(frame, path);
    cJSON_Delete(path);
    json_set(frame, "host", report_host_to_json(host));
    json_set(frame, "identity", identity_to_json(identity_own()));
    return frame;
}

int node_introduce(struct node *node, const struct msg_hello *hello, struct error *err)
{
    if (!cJSON_IsObject(json_get(hello->host, "ucx_config")))
        return fail(err, ERROR_PEER,
                    "an unexpected description of a host came, with no 'ucx_config'");
    node->host = xmalloc(sizeof(*node->host));
    report_host_from_json(node->host, hello->host);
    identity_from_json(&node->identity, hello->identity);
    node->interface = path_interface(&hello->path);
    return 0;
}

void node_describe(struct node *node, const struct report_host *host,
                   const struct identity *identity)
{
    node->host = xmalloc(sizeof(*node->host));
    report_host_copy(node->host, host);
    identity_copy(&node->identity, identity);
}

void node_take_gpu(struct node *node)
{
    const struct msg_opened *opened = &node->replies->opened;
    texts_close(&node->visible_gpus);
    node->visible_gpus = texts_from_json(opened->visible_gpus);
    if (opened->gpu == NULL || node->host->has.gpu)
        return;
    report_gpu_close(&node->host->gpu);
    report_gpu_from_json(RECORD_PUT(node->host, gpu), opened->gpu);
}

void node_begin(struct node *node, const cJSON *shared, const char *cpus)
{
    cpu_set_t set;
    char text[CPUS_TEXT_SIZE];
    node->settings = cJSON_CreateObject();
    json_merge(node->settings, shared);
    json_merge(node->settings, node->own_settings);
    json_merge(node->host->ucx_config, node->settings);
    if (cpus != NULL && cpus_parse(cpus, &set, &(struct error){0}) == 0)
        RECORD_SET(node->host, affinity, cpus_format(&set, text));
    if (cpus != NULL)
        node->cpus = xstrdup(cpus);
}

void node_clear_replies(struct node *node, size_t count)
{
    for (size_t i = 0; i < node->reply_count; i++)
        cJSON_Delete(node->replies[i].frame);
    free(node->replies);
    node->replies = count == 0 ? NULL : xcalloc(count, sizeof(struct message));
    node->reply_count = count;
}

void node_close(struct node *node)
{
    node_clear_replies(node, 0);
    if (node->host != NULL)
        report_host_close(node->host);
    free(node->host);
    identity_close(&node->identity);
    capabilities_close(&node->capabilities);
    texts_close(&node->visible_gpus);
    cJSON_Delete(node->own_settings);
    texts_close(&node->offered_devices);
    texts_close(&node->busy_devices);
    texts_close(&node->stripe_devices);
    cJSON_Delete(node->settings);
    free(node->cpus);
}

void node_begin_error(const struct node_set *set, const struct node *node, enum error_kind kind,
                      struct error *err)
{
    if (set->is_group)
        error_set_on(err, node->side, kind, "%s", node->name);
    else
        error_set_on(err, node->side, kind, ITS_END);
    err->node = node->member;
}

const char *node_setting(const struct node *node, const char *name)
{
    return node->host == NULL ? NULL : cJSON_GetStringValue(json_get(node->host->ucx_config, name));
}

void node_set(struct node *node, const char *name, const char *value)
{
    json_set_text(node->settings, name, value);
    json_set_text(node->host->ucx_config, name, value);
}

/* Whether a UCX-style list allows `name`. A leading "^" inverts the list. */
static bool list_allows(const char *list, const char *name, text_matcher *matches)
{
    if (list == NULL || text_list_has(list, "all"))
        return true;
    const bool negated = list[0] == '^';
    return text_list_matches(list + (negated ? 1 : 0), name, matches) != negated;
}

bool node_allows_rdma(const struct node *node)
{
    static const char *const names[] = {"rc_verbs", "rc_mlx5", "dc_mlx5",
                                        "ud_verbs", "ud_mlx5", "srd"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (list_allows(node_setting(node, "UCX_TLS"), names[i], transport_matches))
            return true;
    return false;
}

bool node_may_use(const struct node *node, const char *family)
{
    return node_may_use_on(node, family, NULL);
}

bool node_may_use_on(const struct node *node, const char *family, const char *device)
{
    const char *tls = node_setting(node, "UCX_TLS");
    const char *devices = node_setting(node, "UCX_NET_DEVICES");
    FOR_EACH (transport, &node->capabilities.transports)
        if (transport_matches(transport->name, family) &&
            (device == NULL || text_is(transport->device, device)) &&
            list_allows(tls, transport->name, transport_matches) &&
            (!text_is(transport->type, "network") ||
             list_allows(devices, transport->device, device_matches)))
            return true;
    return false;
}

bool node_shares_machine(const struct node *left, const struct node *right)
{
    return left == right || identity_shares_machine(&left->identity, &right->identity);
}

bool node_set_shares_network(const struct node_set *set)
{
    const struct node *first = NULL;
    FOR_EACH_NODE (node, set) {
        if (node->host == NULL)
            continue;
        if (first != NULL && !identity_shares_network(&first->identity, &node->identity))
            return false;
        first = node;
    }
    return true;
}

const struct node *node_set_neighbour(const struct node_set *set, const struct node *node)
{
    const struct node *first = set->nodes;
    while (!node_shares_machine(first, node))
        first++;
    return first;
}

void node_set_count_neighbours(const struct node_set *set)
{
    uint32_t *counts = xcalloc(set->count, sizeof(uint32_t)); /* by machine */
    struct name_index machines = {0};
    for (int pass = 0; pass < 2; pass++) {
        FOR_EACH_NODE (node, set) {
            const char *machine = or_empty(node->identity.boot);
            uint32_t *count = &counts[name_index_get(&machines, machine).number];
            if (pass == 0)
                node->local_rank = machine[0] == '\0' ? 0 : (*count)++;
            else
                node->local_ranks = machine[0] == '\0' ? 1 : *count;
        }
    }
    name_index_close(&machines);
    free(counts);
}

size_t node_set_machines(const struct node_set *set)
{
    size_t machines = 0;
    for (size_t i = 0; i < set->count; i++)
        machines += node_set_neighbour(set, &set->nodes[i]) == &set->nodes[i];
    return machines;
}

bool node_set_may_use(const struct node_set *set, const char *family)
{
    for (size_t i = 0; i < set->count; i++)
        if (!node_may_use(&set->nodes[i], family))
            return false;
    return strcmp(family, "shm") != 0 || node_set_machines(set) < set->count;
}
