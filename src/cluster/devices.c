#include "src/cluster/devices.h"

#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "src/base/text.h"
#include "src/cluster/placement.h"
#include "src/host/hardware.h"
#include "src/host/settings.h"

#define DEVICES "UCX_NET_DEVICES"
#define ADAPTER_LIMIT "UCX_MAX_COMPONENT_MDS"

enum {
    LIST_SIZE = 1000,
    NAME_SIZE = 128,
    FIRST_UCX_WITHOUT_BRIDGES = 16,
    FIRST_UCX_WITH_ADAPTER_LIMIT = 19,
    USUAL_ADAPTERS = 16,  /* that UCX opens by default, from that release on */
    MOST_ADAPTERS = 48,   /* UCX has room for 64 memory domains, and needs some for other things */
    MOST_RESOURCES = 128, /* UCX does not start with more pairs of a transport and a device */
};

const char *devices_requested(const struct node *node)
{
    const char *list = or_empty(node_setting(node, DEVICES));
    return list[0] == '\0' || list[0] == '^' || text_list_has(list, "all") ? NULL : list;
}

bool devices_are_option(const struct node *node)
{
    return devices_requested(node) != NULL && json_get(node->settings, DEVICES) != NULL;
}

/* Adds the network devices that UCX can use: all of them, or those that `wanted` names. */
static bool add_usable(struct texts *chosen, const struct node *node, const char *wanted)
{
    bool found = false;
    FOR_EACH (transport, &node->capabilities.transports) {
        if (!text_is(transport->type, "network") ||
            (wanted != NULL && !device_matches(transport->device, wanted)))
            continue;
        texts_add_unique(chosen, transport->device);
        found = true;
    }
    return found;
}

static int fail_for_absent(const struct node_set *set, const struct node *node, const char *name,
                           const char *source, struct error *err)
{
    char list[LIST_SIZE];
    struct texts usable = {0};
    add_usable(&usable, node, NULL);
    node_begin_error(set, node, ERROR_USAGE, err);
    error_append(err, " has no usable network device '%s'%s; its devices are: %s", name, source,
                 texts_join(&usable, ", ", list, sizeof(list)));
    texts_close(&usable);
    return -1;
}

/* Adds the devices that the list names. `absent` gets the first name that matches none. */
static void add_named(struct texts *chosen, const struct node *node, const char *request,
                      char absent[static NAME_SIZE])
{
    absent[0] = '\0';
    for (char item[NAME_SIZE]; text_next_item(&request, item, sizeof(item));)
        if (!add_usable(chosen, node, item) && absent[0] == '\0')
            memcpy(absent, item, NAME_SIZE);
}

int devices_require_one(const struct node_set *set, const struct node *node, struct error *err)
{
    const char *request = devices_requested(node);
    struct texts chosen = {0};
    char absent[NAME_SIZE];
    if (request == NULL || json_get(node->settings, DEVICES) != NULL)
        return 0;
    add_named(&chosen, node, request, absent);
    const bool has_one = chosen.count > 0;
    texts_close(&chosen);
    if (has_one)
        return 0;
    fail_for_absent(set, node, absent, ", which " DEVICES " names there", err);
    const char *file = json_text(node->capabilities.setting_sources, DEVICES);
    if (file[0] != '\0')
        error_append(err, "; " DEVICES " is set in %s", file);
    return -1;
}

/* On loopback, an RDMA adapter is used only if the user has asked for an RDMA transport. */
static bool takes_rdma(const struct node *node, const char *interface)
{
    const char *tls = node_setting(node, "UCX_TLS");
    if (!text_is(interface, "lo"))
        return true;
    FOR_EACH (transport, &node->capabilities.transports)
        if (tls != NULL && tls[0] != '^' && transport_matches(transport->name, "rdma") &&
            text_list_matches(tls, transport->name, transport_matches))
            return true;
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
        if (other != node && other->is_surveyed &&
            !identity_shares_network(&node->identity, &other->identity))
            return other;
    return NULL;
}

bool devices_have_address(const struct node *node, const char *address)
{
    FOR_EACH (device, &node->capabilities.devices)
        if (address != NULL && text_is(device->address, address))
            return true;
    return false;
}

bool devices_have_network(const struct node *node, const char *list, const char *network)
{
    FOR_EACH (device, &node->capabilities.devices)
        if (network != NULL && text_is(device->network, network) &&
            (list == NULL || text_list_has(list, device->name)))
            return true;
    return false;
}

/* Tcp sends by the route to the other end's address, so both ends must be on the named subnet. */
static const char *default_interface(const struct node *node, const struct node *other)
{
    const char *found = NULL;
    if (other == NULL || !devices_avoid_control(other))
        return node->interface.name;
    FOR_EACH (device, &node->capabilities.devices)
        if (device->usable &&
            devices_have_network(other, devices_requested(other), device->network) &&
            !devices_have_address(other, device->address) &&
            (found == NULL || text_is(device->name, node->interface.name)))
            found = device->name;
    return found != NULL ? found : node->interface.name;
}

static void add_defaults(struct texts *chosen, const struct node *node, const char *interface)
{
    const bool with_rdma = takes_rdma(node, interface);
    FOR_EACH (transport, &node->capabilities.transports)
        if (with_rdma && text_is(transport->type, "network") && !text_is(transport->name, "tcp"))
            texts_add_unique(chosen, transport->device);
    texts_add_unique(chosen, interface);
}

/* A transfer deals its stripes out over all subnets that the user has named at the other end. */
static bool add_named_subnets(struct texts *chosen, const struct node *node,
                              const struct node *other)
{
    const size_t before = chosen->count;
    char list[LIST_SIZE];
    FOR_EACH (device, &node->capabilities.devices)
        if (device->usable && !devices_have_address(other, device->address) &&
            devices_have_network(other, devices_requested(other), device->network) &&
            !devices_have_network(node, texts_join(chosen, ",", list, sizeof(list)),
                                  device->network))
            texts_add_unique(chosen, device->name);
    return chosen->count > before;
}

/*
 * With "all", UCX may choose a device such as docker0, whose address the other host has too. This
 * adds the devices without those, or nothing if UCX can be left to choose.
 */
static void narrow_all(struct texts *chosen, const struct node *node, const struct node *other)
{
    bool has_private = false;
    FOR_EACH (device, &node->capabilities.devices) {
        const bool is_control = text_is(device->name, node->interface.name);
        if (!is_control && devices_have_address(other, device->address))
            has_private |= !text_is(device->name, "lo");
        else if (is_control || (device->usable && !device->bridge))
            texts_add_unique(chosen, device->name);
    }
    if (!has_private)
        texts_close(chosen);
}

static void use_devices(struct node *node, const struct texts *chosen)
{
    const bool hides_bridges = host_has_ucx(node->host, FIRST_UCX_WITHOUT_BRIDGES) &&
                               node_setting(node, BRIDGE_SETTING) == NULL;
    FOR_EACH (device, &node->capabilities.devices)
        if (hides_bridges && device->bridge && texts_have(chosen, device->name))
            node_set(node, BRIDGE_SETTING, "y");
    char list[LIST_SIZE];
    /* With too many devices for a setting, UCX is left to choose among all of them. */
    const bool fits = strlen(texts_join(chosen, ",", list, sizeof(list))) + 1 < sizeof(list);
    if (chosen->count > 0 && fits && !text_is(devices_requested(node), list))
        node_set(node, DEVICES, list);
}

/* Another device than the control connection's may have only an IPv4 address. */
static void choose_family(struct node *node, bool has_only_control)
{
    if (node->interface.ipv6 && !address_is_link_local(node->interface.own) &&
        node_setting(node, "UCX_TCP_AF_PRIO") == NULL)
        node_set(node, "UCX_TCP_AF_PRIO", has_only_control ? "inet6" : "inet6,inet");
}

int devices_choose(const struct node_set *set, struct node *node, struct error *err)
{
    const char *request = devices_requested(node);
    const char *setting = node_setting(node, DEVICES);
    const struct node *other = find_other_host(set, node);
    const char *interface = default_interface(node, other);
    struct texts chosen = {0};
    char absent[NAME_SIZE] = "";
    if (request != NULL)
        add_named(&chosen, node, request, absent);
    else if (setting == NULL && interface[0] != '\0')
        add_defaults(&chosen, node, interface);
    else if (setting != NULL && text_list_has(setting, "all") && other != NULL)
        narrow_all(&chosen, node, other);
    const bool has_more = setting == NULL && set->options->moves_chunks && other != NULL &&
                          other->has_device_item && add_named_subnets(&chosen, node, other);
    choose_family(node, setting == NULL && !has_more && text_is(interface, node->interface.name));

    /* Hosts often share a list from the environment or a file, so that may name absent devices. */
    int result = 0;
    if (absent[0] != '\0' && json_get(node->settings, DEVICES) != NULL)
        result = fail_for_absent(set, node, absent, "", err);
    else
        use_devices(node, &chosen);
    texts_close(&chosen);
    return result;
}

/* UCX opens ud beside rc and dc, to make their connections. */
static bool is_opened(const struct node *node, const struct report_transport *transport)
{
    return node_may_use_on(node,
                           transport_matches(transport->name, "ud") ? "rdma" : transport->name,
                           transport->device);
}

/* Returns how many RDMA adapters the settings allow, and how many of them UCX has room for. */
static size_t count_adapters(const struct node *node, size_t *fitting)
{
    /* The allowance is for self, shared memory and the GPUs. */
    size_t resources = 12;
    struct texts adapters = {0};
    FOR_EACH (transport, &node->capabilities.transports)
        resources += text_is(transport->name, "tcp") && is_opened(node, transport);
    *fitting = 0;
    FOR_EACH (transport, &node->capabilities.transports) {
        char adapter[NAME_SIZE] = "";
        if (!transport_matches(transport->name, "rdma") || !is_opened(node, transport))
            continue;
        text_append(adapter, sizeof(adapter), "%.*s", (int)strcspn(transport->device, ":"),
                    transport->device);
        texts_add_unique(&adapters, adapter);
        if (++resources <= MOST_RESOURCES + 1)
            *fitting = MIN(adapters.count - (resources > MOST_RESOURCES), MOST_ADAPTERS);
    }
    const size_t count = adapters.count;
    texts_close(&adapters);
    return count;
}

/* An older release cannot read the address of a worker with more adapters. */
void devices_open_all_adapters(const struct node_set *set)
{
    bool all_are_new = true;
    FOR_EACH_NODE (node, set)
        all_are_new &= host_has_ucx(node->host, FIRST_UCX_WITH_ADAPTER_LIMIT);
    FOR_EACH_NODE (node, set) {
        size_t fitting = 0;
        const size_t count = count_adapters(node, &fitting);
        const size_t opened = all_are_new ? MAX(fitting, USUAL_ADAPTERS) : USUAL_ADAPTERS;
        char value[24];
        if (!host_has_ucx(node->host, FIRST_UCX_WITH_ADAPTER_LIMIT) ||
            node_setting(node, ADAPTER_LIMIT) != NULL)
            continue;
        snprintf(value, sizeof(value), "%zu", opened);
        if (opened > USUAL_ADAPTERS)
            node_set(node, ADAPTER_LIMIT, value);
        if (opened < count)
            report_warn(set->report,
                        "UCX opens only the first %zu of %zu RDMA adapters; choose some with "
                        "--device, or fewer transports with --tls",
                        opened, count);
    }
}

void devices_describe(const struct node *node, const struct texts *more)
{
    const char *list = devices_requested(node);
    const bool with_rdma = takes_rdma(node, node->interface.name);
    struct report_device_list *described = RECORD_PUT(node->host, devices);
    report_device_list_close(described);
    FOR_EACH (device, &node->capabilities.devices) {
        const bool is_default = text_is(device->name, node->interface.name) ||
                                (with_rdma && text_is(device->kind, "rdma") && device->usable);
        const bool is_chosen =
            list == NULL ? is_default : text_list_matches(list, device->name, device_matches);
        if (is_chosen || (more != NULL && texts_have(more, device->name)))
            report_device_copy(LIST_ADD(described), device);
    }
}

/* RoCE needs an IP address. */
static bool may_carry(const struct node *node, const struct report_device *device)
{
    return device != NULL && !text_is(device->name, "lo") &&
           node_may_use_on(node, or_empty(device->kind), device->name) &&
           (device->configured || !text_is(device->link_layer, "Ethernet"));
}

/* Tcp needs one subnet, unless the control connection shows that there is a route. */
static bool reaches(const struct node *from, const struct report_device *own, const struct node *to,
                    const struct report_device *other)
{
    if (!may_carry(from, own) || !may_carry(to, other) || !text_is(own->kind, other->kind))
        return false;
    if (text_is(own->kind, "rdma"))
        return text_is(own->link_layer, or_empty(other->link_layer));
    return (text_is(own->name, from->interface.name) && text_is(other->name, to->interface.name)) ||
           (own->network != NULL && text_is(other->network, own->network) &&
            !devices_have_address(to, own->address));
}

/* Returns the device of the node `index` for the next rail, or NULL. Namesakes belong together. */
static const struct report_device *find_partner(const struct node_set *set,
                                                const struct rails *rails, size_t index,
                                                const struct report_device *own)
{
    const struct node *first = set->nodes;
    const struct node *node = &set->nodes[index];
    const struct report_device *found = NULL;
    FOR_EACH (device, &node->capabilities.devices) {
        const struct report_device *namesake =
            device_named(&first->capabilities.devices, device->name);
        bool is_free = namesake == own || !reaches(first, namesake, node, device);
        for (size_t rail = 0; rail < rails->count; rail++)
            is_free &= rails->devices[index][rail] != device;
        if (is_free && (found == NULL || namesake == own) && reaches(first, own, node, device))
            found = device;
    }
    return found;
}

struct rails devices_match_rails(const struct node_set *set)
{
    struct rails rails = {.devices = xcalloc(set->count, sizeof(*rails.devices))};
    const struct node *first = set->nodes;
    const char *kind = node_set_may_use(set, "rdma") ? "rdma" : "tcp";
    const struct report_device *fastest = NULL;
    if (node_set_shares_network(set) || placement_has_gpu(set) ||
        (node_set_machines(set) == 1 && node_set_may_use(set, "shm")))
        return rails;
    FOR_EACH (own, &first->capabilities.devices)
        if (text_is(own->kind, kind) && may_carry(first, own) &&
            (fastest == NULL || own->link_bytes_per_s > fastest->link_bytes_per_s))
            fastest = own;
    FOR_EACH (own, &first->capabilities.devices) {
        bool is_whole = fastest != NULL && rails.count < MAX_RAILS && text_is(own->kind, kind) &&
                        text_is(or_empty(own->link_layer), or_empty(fastest->link_layer));
        for (size_t i = 0; i < set->count && is_whole; i++) {
            rails.devices[i][rails.count] = i == 0 ? own : find_partner(set, &rails, i, own);
            is_whole = rails.devices[i][rails.count] != NULL;
        }
        rails.count += is_whole;
    }
    return rails;
}
