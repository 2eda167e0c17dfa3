#include "src/cluster/traffic.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "lib/clock.h"
#include "src/base/file.h"
#include "src/base/text.h"
#include "src/base/units.h"
#include "src/cluster/devices.h"
#include "src/host/hardware.h"
#include "src/host/settings.h"
#include "src/report/checklist.h"
#include "src/report/words.h"

/* A device that took less of the data than this has carried only UCX's own messages. */
#define LEAST_SHARE 0.02

enum {
    LEAST_COUNTED_PAYLOAD = 1 << 20, /* less than this is lost among other traffic */
    MOST_COUNTED_DEVICES = 128,
    LIST_SIZE = 1000,
};

/* What a runner does. */

/* How long this thread has waited for a CPU while it could run, or 0 if the kernel does not say. */
static int64_t read_cpu_wait(void)
{
    char text[96];
    const char *second = strchr(file_read_start(text, sizeof(text), "/proc/self/schedstat"), ' ');
    return second == NULL ? 0 : strtoll(second, NULL, 10);
}

/* A total may be too large for a JSON number. */
void traffic_meter_start(struct traffic_meter *meter, const struct msg_run *run)
{
    const cJSON *name = NULL;
    size_t count = 0;
    if (run->counted == NULL || meter->totals != NULL)
        return;
    meter->totals = cJSON_CreateObject();
    meter->counts_received = run->counts_received;
    cJSON_ArrayForEach (name, run->counted) {
        uint64_t total = 0;
        if (count++ < MOST_COUNTED_DEVICES &&
            counters_read_bytes(json_as_text(name), meter->counts_received, &total))
            json_set_u64(meter->totals, json_as_text(name), total);
    }
    meter->cpu_wait = read_cpu_wait();
    meter->began_at = clock_ns();
}

cJSON *traffic_meter_stop(struct traffic_meter *meter)
{
    cJSON *members = cJSON_CreateObject();
    const cJSON *device = NULL;
    if (meter->totals == NULL)
        return members;
    json_set_real(members, "cpu_wait",
                  (double)(read_cpu_wait() - meter->cpu_wait) /
                      (double)MAX(1, clock_ns() - meter->began_at));
    cJSON *bytes = json_set(members, "bytes", cJSON_CreateObject());
    cJSON_ArrayForEach (device, meter->totals) {
        const uint64_t before = json_u64(meter->totals, device->string);
        uint64_t after = 0;
        /* A counter that was reset says nothing. */
        if (counters_read_bytes(device->string, meter->counts_received, &after) && after >= before)
            json_set_count(bytes, device->string, after - before);
    }
    cJSON_Delete(meter->totals);
    meter->totals = NULL;
    return members;
}

/* What the coordinator does. */

/* The data may take a device that is not in the node's list. */
cJSON *traffic_counted_devices(const struct node *node)
{
    cJSON *names = cJSON_CreateArray();
    FOR_EACH (device, &node->capabilities.devices)
        if (device->usable)
            json_push_format(names, "%s", device->name);
    return names;
}

static struct texts network_devices(const struct texts *transports)
{
    struct texts devices = {0};
    FOR_EACH (transport, transports)
        if (transport_network_device(*transport) != NULL)
            texts_add_unique(&devices, transport_network_device(*transport));
    return devices;
}

/* Counters that have missed the data, as those of some drivers do for a second, prove nothing. */
static bool counters_have_seen_data(const struct traffic_evidence *evidence)
{
    const cJSON *device = NULL;
    double total = 0;
    cJSON_ArrayForEach (device, evidence->bytes)
        total += (double)json_as_count(device);
    return evidence->payload >= LEAST_COUNTED_PAYLOAD && total >= evidence->payload / 2;
}

static bool has_carried_share(const struct traffic_evidence *evidence, const cJSON *count)
{
    return (double)json_as_count(count) >= LEAST_SHARE * evidence->payload;
}

struct texts traffic_carriers(const struct traffic_evidence *evidence)
{
    const bool has_counts = counters_have_seen_data(evidence);
    struct texts routed = network_devices(&evidence->transports);
    struct texts carriers = {0};
    const cJSON *count = NULL;
    FOR_EACH (device, &routed) {
        count = json_get(evidence->bytes, *device);
        if (!has_counts || count == NULL || has_carried_share(evidence, count))
            texts_add(&carriers, *device);
    }
    if (evidence->transports.count == 0 && has_counts)
        cJSON_ArrayForEach (count, evidence->bytes)
            if (has_carried_share(evidence, count))
                texts_add(&carriers, count->string);
    texts_close(&routed);
    return carriers;
}

/* The runners of a node read the same counters, each over a slightly different span. */
static struct traffic_evidence gather_evidence(const struct node_set *set, const struct node *node)
{
    struct traffic_evidence evidence = {0};
    for (size_t runner = 0; runner < set->runners; runner++) {
        const struct msg_verified *verified = &node->replies[runner].verified;
        const cJSON *item = NULL;
        cJSON_ArrayForEach (item, verified->route.transports)
            texts_add_unique(&evidence.transports, json_as_text(item));
        if (verified->bytes != NULL && evidence.bytes == NULL)
            evidence.bytes = cJSON_CreateObject();
        cJSON_ArrayForEach (item, verified->bytes)
            if (device_named(&node->capabilities.devices, item->string) != NULL)
                json_set_count(evidence.bytes, item->string,
                               MAX(json_as_count(item), json_count(evidence.bytes, item->string)));
    }
    return evidence;
}

static bool is_listed(const struct node *node, const char *device)
{
    const char *list = devices_requested(node);
    return list == NULL || text_list_matches(list, device, device_matches);
}

/*
 * Returns a device that the data took in place of those in the node's list, or NULL. Only tcp can
 * do so, since it follows the kernel's routes. Without a route, other traffic may be what was seen.
 */
static const char *find_detour(const struct node *node, const struct traffic_evidence *evidence,
                               const struct texts *carriers, bool counts_loopback)
{
    const char *detour = NULL;
    FOR_EACH (transport, &evidence->transports) {
        const char *device = transport_tcp_device(*transport);
        if (device != NULL && !is_listed(node, device) &&
            (counts_loopback || !text_is(device, "lo")))
            return device;
    }
    if (evidence->transports.count > 0 || node_may_use(node, "rdma"))
        return NULL;
    FOR_EACH (device, carriers) {
        if (is_listed(node, *device))
            return NULL;
        if (detour == NULL && !text_is(*device, "lo"))
            detour = *device;
    }
    return detour;
}

/* In a transfer, a node that has named no devices must keep to those that face the named ones. */
static const struct node *find_item_holder(const struct node_set *all, const struct node *node)
{
    FOR_EACH_NODE (other, all)
        if (!node->has_device_item && all->options->moves_chunks && other->has_device_item)
            return other;
    return node;
}

/* Without an item, the devices are those that ucxtool has chosen. */
static void judge_devices(const struct node_set *set, const struct node *node,
                          const struct node_set *all, const struct traffic_evidence *evidence)
{
    const struct node *whole = &all->nodes[node->member];
    const bool stays_on_host = node_set_shares_network(all);
    struct texts carriers = traffic_carriers(evidence);
    const char *detour =
        find_detour(node, evidence, &carriers, stays_on_host && whole->has_device_item);
    char problem[512] = "";
    if (detour != NULL)
        text_append(problem, sizeof(problem), "%s %s by %.32s instead of %.100s, because %s",
                    whole->name, evidence->transports.count > 0 ? "sent" : "had the data pass",
                    detour, devices_requested(node),
                    text_is(detour, "lo")
                        ? "tcp within one host never reaches a device; use another host"
                        : "the routes go that way; give each pair of devices a subnet of its own, "
                          "or see ucxtool-troubleshooting(7)");
    texts_close(&carriers);
    const struct node *holder = find_item_holder(all, whole);
    if (problem[0] != '\0' && holder->has_device_item)
        checklist_fail(all->report, holder->device_item, "%s", problem);
    else if (problem[0] != '\0')
        report_warn(set->report, "%s", problem);
    else if (whole->has_device_item && (stays_on_host || !node_set_shares_network(set)))
        checklist_pass(all->report, whole->device_item);
}

static void note_transports(const struct node_set *set, const struct node *node,
                            const struct texts *transports)
{
    hardware_note_route(&node->host->gpu, transports);
    FOR_EACH (transport, transports) {
        const char *name = transport_tcp_device(*transport);
        const struct report_device *device =
            name == NULL ? NULL : device_named(&node->capabilities.devices, name);
        /* A transfer makes no claim about what another program would get. */
        if (device != NULL && device->forced_address != NULL && !set->options->moves_chunks)
            report_warn(set->report,
                        "UCX was made to offer %s for %s on %s; another program's UCX would take "
                        "another address, or none",
                        device->forced_address, name, node->name);
    }
}

/* Keeps in `whole` which devices UCX could have taken for a large message, and which it took. */
static void note_large_message(struct node *whole, const struct node *node,
                               const struct traffic_evidence *evidence)
{
    struct texts carriers = traffic_carriers(evidence);
    if (evidence->transports.count > 0 && carriers.count > 0 && devices_requested(node) != NULL) {
        FOR_EACH (device, &node->capabilities.devices)
            if (is_listed(node, device->name) && !text_is(device->name, "lo"))
                texts_add_unique(&whole->offered_devices, device->name);
        FOR_EACH (device, &carriers)
            texts_add_unique(&whole->busy_devices, *device);
    }
    texts_close(&carriers);
}

void traffic_note_route(const struct node_set *set, struct node *node,
                        const struct msg_route *route)
{
    struct traffic_evidence evidence = {.transports = texts_from_json(route->transports)};
    note_transports(set, node, &evidence.transports);
    judge_devices(set, node, set, &evidence);
    if (node->has_device_item && (set->runners > 1 || text_is(route->protocol, "rendezvous")))
        note_large_message(node, node, &evidence);
    texts_close(&evidence.transports);
}

/* Nodes of one network stack read the same counters. */
static bool is_counted_by_another(const struct node_set *set, const struct node *node,
                                  const struct traffic_flow *flow)
{
    for (const struct node *other = set->nodes; node->local_rank > 0 && other < node; other++)
        if (flow->sends[other->side] && identity_shares_network(&node->identity, &other->identity))
            return true;
    return false;
}

/* A device that the node may not use is left out, unless the data took it all the same. */
static void add_sent(struct traffic *traffic, const struct node *node,
                     const struct traffic_evidence *evidence)
{
    struct texts routed = network_devices(&evidence->transports);
    const cJSON *count = NULL;
    if (evidence->bytes != NULL && traffic->sent == NULL)
        traffic->sent = cJSON_CreateObject();
    cJSON_ArrayForEach (count, evidence->bytes)
        if (is_listed(node, count->string) || texts_have(&routed, count->string))
            json_set_count(traffic->sent, count->string,
                           json_count(traffic->sent, count->string) + json_as_count(count));
    texts_close(&routed);
}

/* A rail has two ends. The end without a route can only lower the count. */
static void count_rails(struct traffic *traffic, const struct traffic_evidence *evidence)
{
    struct texts carriers = traffic_carriers(evidence);
    if (evidence->transports.count > 0 || carriers.count > 0) {
        traffic->rails = traffic->has_rails ? MIN(traffic->rails, carriers.count) : carriers.count;
        traffic->has_rails = true;
    }
    texts_close(&carriers);
}

/* Whether UCX has named the transports of the row, and each of them has a network device. */
static bool is_all_on_network(const struct node_set *set)
{
    bool has_route = false;
    FOR_EACH_NODE (node, set) {
        const cJSON *transport = NULL;
        cJSON_ArrayForEach (transport, node->replies->verified.route.transports) {
            if (transport_network_device(json_as_text(transport)) == NULL &&
                !transport_matches(json_as_text(transport), "cuda") &&
                !transport_matches(json_as_text(transport), "rocm"))
                return false;
            has_route = true;
        }
    }
    return has_route;
}

void traffic_note(struct traffic *traffic, const struct node_set *set, const struct node_set *all,
                  const struct traffic_flow *flow)
{
    const bool is_on_network = is_all_on_network(set);
    FOR_EACH_NODE (node, set) {
        struct traffic_evidence evidence = gather_evidence(set, node);
        /* A rank without a route may have had nothing to send. */
        if (is_on_network && (!set->is_group || evidence.transports.count > 0))
            evidence.payload = flow->payload[node->side];
        note_transports(set, node, &evidence.transports);
        judge_devices(set, node, all, &evidence);
        count_rails(traffic, &evidence);
        if (flow->is_large || text_is(node->replies->verified.route.protocol, "rendezvous"))
            note_large_message(&all->nodes[node->member], node, &evidence);
        if (flow->sends[node->side] && !is_counted_by_another(set, node, flow))
            add_sent(traffic, node, &evidence);
        traffic->cpu_wait = fmax(traffic->cpu_wait, node->replies->verified.cpu_wait);
        texts_close(&evidence.transports);
        cJSON_Delete(evidence.bytes);
    }
}

void traffic_describe(const struct traffic *traffic, struct result *row)
{
    if (traffic->sent != NULL) {
        RECORD_SET(row, device_bytes, traffic->sent);
        RECORD_SET(row, cpu_wait, fmin(traffic->cpu_wait, 1));
    }
    if (traffic->has_rails && !row->has.op && !text_is(row->test, "lat"))
        RECORD_SET(row, rails_used, traffic->rails);
}

void traffic_close(const struct traffic *traffic)
{
    cJSON_Delete(traffic->sent);
}

/* Each rank of a host may take the adapter that is nearest to it. */
static bool is_busy_on_host(const struct node_set *set, const struct node *node, const char *device)
{
    FOR_EACH_NODE (other, set)
        if (texts_have(&other->busy_devices, device) &&
            (other == node || identity_shares_network(&node->identity, &other->identity)))
            return true;
    return false;
}

/* An RDMA port has a number after a colon. Beside one of those, UCX leaves tcp idle by design. */
static bool has_busy_sibling(const struct node *node, const char *device)
{
    FOR_EACH (other, &node->busy_devices)
        if (texts_have(&node->offered_devices, *other) &&
            (strchr(*other, ':') == NULL) == (strchr(device, ':') == NULL))
            return true;
    return false;
}

static const char *list_idle(const struct node_set *set, const struct node *node,
                             char text[static LIST_SIZE])
{
    text[0] = '\0';
    FOR_EACH (device, &node->offered_devices)
        if (!texts_have(&node->busy_devices, *device) && has_busy_sibling(node, *device) &&
            !is_busy_on_host(set, node, *device))
            text_append(text, LIST_SIZE, "%s%s", text[0] == '\0' ? "" : ", ", *device);
    return text;
}

/* Nodes that have the same idle devices share a warning. */
void traffic_check_idle(const struct node_set *set)
{
    struct texts lists = {0};
    char text[LIST_SIZE];
    FOR_EACH_NODE (node, set)
        texts_add(&lists, list_idle(set, node, text));
    for (size_t first = 0; first < lists.count; first++) {
        size_t before = 0;
        size_t after = 0;
        if (lists.each[first][0] == '\0')
            continue;
        for (size_t i = 0; i < lists.count; i++)
            *(i < first ? &before : &after) += text_is(lists.each[i], lists.each[first]);
        if (before == 0)
            report_warn(set->report,
                        "of the chosen devices, %s stayed idle on %s%s; see "
                        "ucxtool-troubleshooting(7)",
                        lists.each[first], set->nodes[first].name,
                        after > 1 ? phrase_of(" and %zu more", after - 1).text : "");
    }
    texts_close(&lists);
}

static void fail_for_rails(struct report *report, size_t item, uint64_t expected,
                           const struct result *row)
{
    char used[256];
    char sent[400] = "";
    const cJSON *count = NULL;
    cJSON_ArrayForEach (count, row->device_bytes)
        text_append(sent, sizeof(sent), "%s%s sent %s", sent[0] == '\0' ? "; " : ", ",
                    count->string, units_bytes((double)json_as_count(count)).text);
    checklist_fail(report, item,
                   "expected %" PRIu64 " rail%s, but %s used %" PRIu64 " (UCX chose %s%s)",
                   expected, expected == 1 ? "" : "s", row_name(row->id).text, row->rails_used,
                   texts_join(&row->transports, " + ", used, sizeof(used)), sent);
}

void traffic_check_rails(struct report *report, size_t item, uint64_t expected)
{
    uint64_t largest = 0;
    FOR_EACH (row, &report->data.results)
        if (!text_is(row->test, "lat"))
            largest = MAX(largest, row->size_bytes);
    FOR_EACH (row, &report->data.results) {
        if (text_is(row->test, "lat") || row->size_bytes != largest)
            continue;
        if (!row->has.rails_used)
            checklist_doubt(report, item, "UCX does not say which devices %s used",
                            row_name(row->id).text);
        else if (row->rails_used < expected)
            fail_for_rails(report, item, expected, row);
        else
            checklist_pass(report, item);
    }
}
