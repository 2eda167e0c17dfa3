#include "src/cluster/devices.h"

#include <string.h>

#include "src/base/identity.h"
#include "src/base/text.h"
#include "src/host/capabilities.h"
#include "src/host/transport.h"

enum {
    LIST_SIZE = 1000,
    NAME_SIZE = 128,
    FIRST_UCX_WITHOUT_BRIDGES = 16,
};

/* The network devices that UCX can use: all of them, or those of RDMA alone. */
static cJSON *usable_devices(const struct node *node, bool rdma_only)
{
    cJSON *names = cJSON_CreateArray();
    const cJSON *transport = NULL;
    cJSON_ArrayForEach (transport, json_get(node->capabilities, "transports"))
        if (json_is(transport, "type", "network") &&
            !(rdma_only && json_is(transport, "name", "tcp")))
            json_push_unique(names, json_text(transport, "device"));
    return names;
}

/* Returns whether `wanted` named any device. */
static bool add_matches(cJSON *chosen, const cJSON *usable, const char *wanted)
{
    bool found = false;
    const cJSON *device = NULL;
    cJSON_ArrayForEach (device, usable) {
        const char *name = json_as_text(device);
        if (device_matches(name, wanted)) {
            json_push_unique(chosen, name);
            found = true;
        }
    }
    return found;
}

static int fail_for_absent(const struct node_set *set, const struct node *node, const char *name,
                           const char *source, struct error *err)
{
    char list[LIST_SIZE];
    cJSON *usable = usable_devices(node, false);
    node_begin_error(set, node, ERROR_USAGE, err);
    error_append(err, " has no usable network device '%s'%s; its devices are: %s", name, source,
                 json_join(usable, ", ", list, sizeof(list)));
    cJSON_Delete(usable);
    return -1;
}

const char *devices_requested(const struct node *node)
{
    const char *list = or_empty(node_setting(node, "UCX_NET_DEVICES"));
    return list[0] == '\0' || list[0] == '^' || text_list_has(list, "all") ? NULL : list;
}

/* Returns the devices that the list names. `absent` gets the first name that matches none. */
static cJSON *find_named(const struct node *node, const char *request,
                         char absent[static NAME_SIZE])
{
    cJSON *chosen = cJSON_CreateArray();
    cJSON *usable = usable_devices(node, false);
    absent[0] = '\0';
    for (char item[NAME_SIZE]; text_next_item(&request, item, sizeof(item));)
        if (!add_matches(chosen, usable, item) && absent[0] == '\0')
            memcpy(absent, item, NAME_SIZE);
    cJSON_Delete(usable);
    return chosen;
}

int devices_require_one(const struct node_set *set, const struct node *node, struct error *err)
{
    const char *request = devices_requested(node);
    char absent[NAME_SIZE];
    if (request == NULL || json_get(node->settings, "UCX_NET_DEVICES") != NULL)
        return 0;
    cJSON *chosen = find_named(node, request, absent);
    const bool has_one = chosen->child != NULL;
    cJSON_Delete(chosen);
    return has_one ? 0
                   : fail_for_absent(set, node, absent, ", which UCX_NET_DEVICES names there", err);
}

/* On loopback, use an RDMA adapter only if the user has asked for an RDMA transport. */
static bool asks_for_rdma(const struct node *node)
{
    const char *tls = node_setting(node, "UCX_TLS");
    const cJSON *transport = NULL;
    cJSON_ArrayForEach (transport, json_get(node->capabilities, "transports")) {
        const char *name = json_text(transport, "name");
        if (tls != NULL && tls[0] != '^' && transport_matches(name, "rdma") &&
            text_list_matches(tls, name, transport_matches))
            return true;
    }
    return false;
}

bool devices_avoid_control(const struct node *node)
{
    const char *request = devices_requested(node);
    return request != NULL && node->interface.name[0] != '\0' &&
           !text_list_has(request, node->interface.name);
}

/* Returns the first node that `node` reaches through a network, or NULL. */
static const struct node *find_other_host(const struct node_set *set, const struct node *node)
{
    FOR_EACH_NODE (other, set)
        if (other != node && other->capabilities != NULL &&
            !identity_shares_network(node->identity, other->identity))
            return other;
    return NULL;
}

bool devices_have_same(const struct node *node, const char *list, const cJSON *device,
                       const char *key)
{
    const cJSON *each = NULL;
    cJSON_ArrayForEach (each, json_get(node->capabilities, "devices"))
        if (!json_is(device, key, "") && json_is(each, key, json_text(device, key)) &&
            (list == NULL || text_list_has(list, json_text(each, "name"))))
            return true;
    return false;
}

/* Tcp sends by the route to the other end's address, so both ends must be on the named subnet. */
static const char *default_interface(const struct node *node, const struct node *other)
{
    const char *found = NULL;
    const cJSON *device = NULL;
    if (other == NULL || !devices_avoid_control(other))
        return node->interface.name;
    cJSON_ArrayForEach (device, json_get(node->capabilities, "devices")) {
        const char *name = json_text(device, "name");
        if (devices_have_same(other, devices_requested(other), device, "network") &&
            !devices_have_same(other, NULL, device, "address") &&
            (found == NULL || strcmp(name, node->interface.name) == 0))
            found = name;
    }
    return found != NULL ? found : node->interface.name;
}

static cJSON *default_devices(const struct node *node, const char *interface)
{
    cJSON *chosen = strcmp(interface, "lo") == 0 && !asks_for_rdma(node)
                        ? cJSON_CreateArray()
                        : usable_devices(node, true);
    json_push_unique(chosen, interface);
    return chosen;
}

/*
 * With "all", UCX may choose a device such as docker0, whose address the other host has too. This
 * returns the devices without those, or an empty list if UCX can be left to choose.
 */
static cJSON *narrow_all(const struct node *node, const struct node *other)
{
    cJSON *chosen = cJSON_CreateArray();
    const cJSON *device = NULL;
    bool has_private = false;
    cJSON_ArrayForEach (device, (other == NULL ? NULL : json_get(node->capabilities, "devices"))) {
        const char *name = json_text(device, "name");
        const bool is_control = strcmp(name, node->interface.name) == 0;
        if (!is_control && devices_have_same(other, NULL, device, "address"))
            has_private |= strcmp(name, "lo") != 0;
        else if (is_control || (json_flag(device, "usable") && !json_flag(device, "bridge")))
            json_push_unique(chosen, name);
    }
    if (has_private)
        return chosen;
    cJSON_Delete(chosen);
    return cJSON_CreateArray();
}

static void allow_bridges(struct node *node, const cJSON *chosen)
{
    const cJSON *device = NULL;
    if (!node_has_ucx(node, FIRST_UCX_WITHOUT_BRIDGES) ||
        node_setting(node, BRIDGE_SETTING) != NULL)
        return;
    cJSON_ArrayForEach (device, json_get(node->capabilities, "devices"))
        if (json_has_text(chosen, json_text(device, "name")) && json_flag(device, "bridge"))
            node_set(node, BRIDGE_SETTING, "y");
}

int devices_choose(const struct node_set *set, struct node *node, struct error *err)
{
    const char *request = devices_requested(node);
    const char *setting = node_setting(node, "UCX_NET_DEVICES");
    const bool asked = setting != NULL;
    const struct node *other = find_other_host(set, node);
    const char *interface = default_interface(node, other);
    /* Another device than the control connection's may have only an IPv4 address. */
    if (node->interface.ipv6 && !address_is_link_local(node->interface.own) &&
        node_setting(node, "UCX_TCP_AF_PRIO") == NULL)
        node_set(node, "UCX_TCP_AF_PRIO",
                 asked || strcmp(interface, node->interface.name) != 0 ? "inet6,inet" : "inet6");
    if (asked ? request == NULL && !text_list_has(setting, "all") : interface[0] == '\0')
        return 0;

    char list[LIST_SIZE];
    char absent[NAME_SIZE] = "";
    cJSON *chosen = !asked            ? default_devices(node, interface)
                    : request == NULL ? narrow_all(node, other)
                                      : find_named(node, request, absent);
    /* Hosts often share a list from the environment or a file, so it may name absent devices. */
    const int result = absent[0] != '\0' && json_get(node->settings, "UCX_NET_DEVICES") != NULL
                           ? fail_for_absent(set, node, absent, "", err)
                           : 0;
    allow_bridges(node, chosen);
    /* With too many devices for a setting, UCX is left to choose among all of them. */
    const bool fits = strlen(json_join(chosen, ",", list, sizeof(list))) + 1 < sizeof(list);
    if (result == 0 && chosen->child != NULL && fits && strcmp(list, or_empty(request)) != 0)
        node_set(node, "UCX_NET_DEVICES", list);
    node->has_default_devices |= request == NULL;
    cJSON_Delete(chosen);
    return result;
}

void devices_check_used(const struct node_set *set, const struct node *node,
                        const cJSON *transports)
{
    const char *list = devices_requested(node);
    const cJSON *transport = NULL;
    cJSON_ArrayForEach (transport, transports) {
        const char *device = transport_tcp_device(json_as_text(transport));
        if (list != NULL && device != NULL && !text_list_has(list, device))
            report_warn(
                set->report,
                "%s sent by %.32s instead of %.100s, because its route to the other end goes "
                "that way; give each pair of devices a subnet of its own, or see "
                "ucxtool-troubleshooting(7)",
                node->name, device, list);
        const cJSON *each = NULL;
        cJSON_ArrayForEach (each, json_get(node->capabilities, "devices"))
            if (device != NULL && json_is(each, "name", device) &&
                !json_is(each, "forced_address", "") && !set->options->moves_chunks)
                report_warn(set->report,
                            "UCX was made to offer %s for %s on %s; another program's UCX would "
                            "take another address, or none",
                            json_text(each, "forced_address"), device, node->name);
    }
}

/* Only a rendezvous is spread over several devices. */
static void find_busy(struct texts *busy, const struct result_list *rows)
{
    FOR_EACH (row, rows)
        FOR_EACH (transport, &row->transports)
            if (text_is(row->protocol, "rendezvous") &&
                transport_network_device(*transport) != NULL)
                texts_add_unique(busy, transport_network_device(*transport));
}

/* An RDMA port has a number after a colon. Beside one of those, UCX leaves tcp idle by design. */
static bool has_busy_sibling(const char *device, const char *list, const struct texts *busy)
{
    FOR_EACH (other, busy)
        if (text_list_has(list, *other) &&
            (strchr(*other, ':') == NULL) == (strchr(device, ':') == NULL))
            return true;
    return false;
}

void devices_check_idle(const struct node_set *set, const struct result_list *rows)
{
    struct texts busy = {0};
    struct texts idle = {0};
    char text[LIST_SIZE];
    find_busy(&busy, rows);
    FOR_EACH_NODE (node, set) {
        const char *list = node->has_default_devices ? NULL : devices_requested(node);
        const char *rest = list;
        for (char device[NAME_SIZE]; text_next_item(&rest, device, sizeof(device));)
            if (!texts_have(&busy, device) && !text_is(device, "lo") &&
                has_busy_sibling(device, list, &busy))
                texts_add_unique(&idle, device);
    }
    if (idle.count > 0)
        report_warn(set->report,
                    "of the chosen devices, %s stayed idle; see ucxtool-troubleshooting(7)",
                    texts_join(&idle, ", ", text, sizeof(text)));
    texts_close(&busy);
    texts_close(&idle);
}

void devices_describe(const struct node *node, const cJSON *more)
{
    const char *list = devices_requested(node);
    const bool takes_rdma = strcmp(node->interface.name, "lo") != 0 || asks_for_rdma(node);
    cJSON *devices = json_set(node->host, "devices", cJSON_CreateArray());
    const cJSON *device = NULL;
    cJSON_ArrayForEach (device, json_get(node->capabilities, "devices")) {
        const char *name = json_text(device, "name");
        const bool is_default =
            strcmp(name, node->interface.name) == 0 ||
            (takes_rdma && json_is(device, "kind", "rdma") && json_flag(device, "usable"));
        if ((list != NULL ? text_list_matches(list, name, device_matches) : is_default) ||
            json_has_text(more, name))
            cJSON_AddItemToArray(devices, cJSON_Duplicate(device, true));
    }
}
