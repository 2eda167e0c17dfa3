/*
 * The hosts' network devices: which of them is on which rail, whose settings differ from those of
 * the others, and whose error counters rose.
 */
#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "lib/compiler.h"
#include "src/base/statistics.h"
#include "src/base/text.h"
#include "src/cluster/devices.h"
#include "src/host/hardware.h"
#include "src/host/settings.h"
#include "src/mesh/fabric.h"

/*
 * Whether an interface can reach another host. One such as docker0 has the same address there, or
 * is virtual, with no gateway and a network that no other host is in.
 */
static bool leaves_host(const struct node_set *set, const struct node *node,
                        const struct report_device *device)
{
    bool has_other_host = false;
    bool has_neighbour = false;
    if (text_is(device->name, node->interface.name))
        return true;
    if (device->address == NULL)
        return device->usable || !device->bridge;
    FOR_EACH_NODE (other, set) {
        if (!other->is_surveyed || identity_shares_network(&node->identity, &other->identity))
            continue;
        has_other_host = true;
        if (devices_have_address(other, device->address))
            return false;
        has_neighbour |= devices_have_network(other, NULL, device->network);
        /* A rail that is down at the other end has no address to go by. */
        const struct report_device *theirs =
            device_named(&other->capabilities.devices, device->name);
        has_neighbour |= theirs != NULL && theirs->address == NULL && !device->bridge;
    }
    return !has_other_host || has_neighbour || device->routed;
}

/*
 * Whether someone has meant the device to work, whether or not it does. A port that is down and has
 * no address is a spare. An RDMA port in INIT or ARMED has a link, and waits for a subnet manager.
 */
static bool is_in_service(const struct report_device *device)
{
    if (!text_is(device->kind, "rdma"))
        return device->usable || device->configured;
    return device->usable || text_list_has("INIT,ARMED", device->state) ||
           (!device->up && device->configured);
}

/* If so, the RDMA ports are the rails, also of a host whose own are all down. */
static bool is_rdma_fabric(const struct node_set *set)
{
    FOR_EACH_NODE (node, set) {
        if (strcmp(node->interface.name, "lo") == 0 || !node_allows_rdma(node))
            continue;
        FOR_EACH (device, &node->capabilities.devices)
            if (text_is(device->kind, "rdma") && is_in_service(device))
                return true;
    }
    return false;
}

/* An option's device counts even where it is absent. A site's list may be one for all its hosts. */
static struct texts named_devices(const struct node *node)
{
    const char *rest = devices_requested(node);
    struct texts names = {0};
    for (char item[128]; text_next_item(&rest, item, sizeof(item));) {
        bool is_there = false;
        FOR_EACH (device, &node->capabilities.devices) {
            if (!device_matches(device->name, item))
                continue;
            texts_add_unique(&names, device->name);
            is_there = true;
        }
        if (!is_there && devices_are_option(node))
            texts_add_unique(&names, item);
    }
    return names;
}

/*
 * The devices that were asked for. Otherwise the RDMA ports, even the spare ones. Otherwise the
 * interfaces that are in service and lead to other hosts.
 */
static struct texts devices_of(const struct node_set *set, const struct node *node, bool has_rdma)
{
    const bool on_loopback = strcmp(node->interface.name, "lo") == 0;
    struct texts names = {0};
    if (devices_requested(node) != NULL)
        return named_devices(node);
    FOR_EACH (device, &node->capabilities.devices) {
        const bool is_rdma = text_is(device->kind, "rdma");
        if (is_rdma == has_rdma && text_is(device->name, "lo") == on_loopback &&
            (is_rdma || (is_in_service(device) && leaves_host(set, node, device))))
            texts_add_unique(&names, device->name);
    }
    return names;
}

/* Naming an adapter does not ask for its spare ports. */
static bool is_wanted(const struct node *node, const char *name)
{
    const struct report_device *device = device_named(&node->capabilities.devices, name);
    const char *asked = devices_requested(node);
    return (asked != NULL && text_list_has(asked, name)) ||
           (device != NULL && is_in_service(device));
}

const char *devices_why_unusable(const struct node *node, const char *name)
{
    const struct report_device *device = device_named(&node->capabilities.devices, name);
    if (device == NULL)
        return "is not there";
    if (text_list_has("INIT,ARMED", device->state))
        return "is down: it has a link, but no subnet manager has configured it";
    if (!device->up)
        return "is down";
    return device->usable ? NULL : "is not usable by UCX";
}

/* Gives each rank the device `name`, or if that is NULL the one at `index` in its own list. */
static void add_rail(struct fabric *fabric, const struct texts *lists, size_t index,
                     const char *name)
{
    const char *devices[MAX_RANKS];
    bool is_used = false;
    for (uint32_t rank = 0; rank < fabric->ranks; rank++) {
        const char *own = index < lists[rank].count ? lists[rank].each[index] : "";
        devices[rank] = name != NULL ? name : own;
        is_used |= is_wanted(&fabric->coordinator->all.nodes[rank], devices[rank]);
    }
    if (!is_used)
        return;
    for (uint32_t rank = 0; rank < fabric->ranks; rank++)
        texts_add(&fabric->hosts[rank].rails, devices[rank]);
    fabric->rails++;
}

static bool has_known_rail(const struct fabric *fabric)
{
    FOR_EACH_NODE (node, &fabric->coordinator->all)
        FOR_EACH (name, &fabric->hosts[node->member].rails)
            if (device_named(&node->capabilities.devices, *name) != NULL)
                return true;
    return false;
}

/*
 * If all ranks have the same number of devices, the first device of every rank is on the first
 * rail, and so on. Otherwise, devices that have the same name form a rail.
 */
int devices_find_rails(struct fabric *fabric, struct error *err)
{
    const struct node_set *all = &fabric->coordinator->all;
    struct texts *lists = xmalloc(fabric->ranks * sizeof(*lists));
    const struct texts *last = NULL; /* of a rank that is present */
    struct texts names = {0};
    const bool has_rdma = is_rdma_fabric(all);
    bool are_alike = true;
    for (uint32_t rank = 0; rank < fabric->ranks; rank++) {
        lists[rank] = devices_of(all, &all->nodes[rank], has_rdma);
        if (!fabric_is_present(fabric, rank))
            continue;
        are_alike &= last == NULL || last->count == lists[rank].count;
        last = &lists[rank];
        FOR_EACH (name, last)
            texts_add_unique(&names, *name);
    }
    const bool has_ranks = last != NULL;
    fabric->rails = 0;
    for (size_t i = 0; has_ranks && i < (are_alike ? last->count : names.count); i++)
        add_rail(fabric, lists, i, are_alike ? NULL : names.each[i]);
    for (uint32_t rank = 0; rank < fabric->ranks; rank++)
        texts_close(&lists[rank]);
    free(lists);
    texts_close(&names);
    if (has_ranks && !has_known_rail(fabric))
        return fail(
            err, ERROR_USAGE,
            "--per-device: no rank has a usable device of those asked for; see 'ucxtool info'");
    return 0;
}

struct property {
    const char *id, *noun, *remedy;
    double (*read)(const struct report_device *device);
    struct figure (*format)(double value);
};

static double read_mtu(const struct report_device *device)
{
    return (double)device->mtu;
}

static double read_rate(const struct report_device *device)
{
    return device->link_bytes_per_s;
}

static struct figure format_mtu(double value)
{
    struct figure figure = {""};
    text_append(figure.text, sizeof(figure), "%.0f", value);
    return figure;
}

static const struct property properties[] = {
    {"mtu-differs", "an MTU", "set the same MTU on every host and switch port", read_mtu,
     format_mtu},
    {"rate-differs", "a link rate", "check its cable, and the speed and width of its port",
     read_rate, units_bit_rate},
};

/* That of a rank that never joined is empty. */
static const struct report_host *host_of(const struct fabric *fabric, uint32_t rank)
{
    static const struct report_host absent;
    const struct report_host *host = fabric->coordinator->all.nodes[rank].host;
    return host != NULL ? host : &absent;
}

/* Hosts may name their devices differently, so they are matched by their kind and order. */
static const struct report_device *nth_device(const struct fabric *fabric, uint32_t rank,
                                              const char *kind, size_t index)
{
    FOR_EACH (device, &host_of(fabric, rank)->devices)
        if (text_is(device->kind, kind) && index-- == 0)
            return device->up && fabric->hosts[rank].stack == rank ? device : NULL;
    return NULL;
}

/* Returns the value that most hosts have, or the highest of several, and how many have it. */
static double most_common(double *values, size_t count, size_t *most)
{
    double common = (double)NAN;
    stats_sort(values, count);
    *most = 0;
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && values[end] == values[first])
            end++;
        if (end - first >= *most) {
            *most = end - first;
            common = values[first];
        }
    }
    return common;
}

static void add_finding(const struct fabric *fabric, uint32_t rank, const struct property *property,
                        const char *problem)
{
    struct report_finding *finding =
        RECORD_ADD(fabric->coordinator->all.nodes[rank].host, findings);
    RECORD_SET(finding, id, property->id);
    RECORD_SET(finding, severity, "warning");
    RECORD_SET(finding, problem, problem);
    RECORD_SET(finding, remedy, property->remedy);
    report_warn(fabric->report, "on %s, %s; %s", fabric_name(fabric, rank), problem,
                property->remedy);
}

static void compare_devices(const struct fabric *fabric, const char *kind, size_t index,
                            const struct property *property)
{
    double *values = xmalloc(fabric->ranks * sizeof(*values));
    size_t count = 0;
    size_t most = 0;
    for (uint32_t rank = 0; rank < fabric->ranks; rank++) {
        const struct report_device *device = nth_device(fabric, rank, kind, index);
        values[count] = device == NULL ? 0 : property->read(device);
        count += values[count] > 0;
    }
    const double usual = most_common(values, count, &most);
    free(values);
    for (uint32_t rank = 0; rank < fabric->ranks; rank++) {
        const struct report_device *device = nth_device(fabric, rank, kind, index);
        if (device == NULL)
            continue;
        const double value = property->read(device);
        if (!(value > 0) || value == usual)
            continue;
        const struct phrase problem = phrase_of(
            "%.100s has %s of %s, and %zu of %zu hosts have %s", device->name, property->noun,
            property->format(value).text, most, count, property->format(usual).text);
        add_finding(fabric, rank, property, problem.text);
    }
}

void devices_compare(const struct fabric *fabric)
{
    static const char *const kinds[] = {"rdma", "tcp"};
    size_t most_devices = 0;
    FOR_EACH_NODE (node, &fabric->coordinator->all) {
        if (node->host == NULL)
            continue;
        devices_describe(node, &fabric->hosts[node->member].rails);
        node->host->has.findings = true;
        most_devices = MAX(most_devices, node->host->devices.count);
    }
    for (size_t kind = 0; kind < COUNT_OF(kinds); kind++)
        for (size_t index = 0; index < most_devices; index++)
            for (size_t i = 0; i < COUNT_OF(properties); i++)
                compare_devices(fabric, kinds[kind], index, &properties[i]);
}

static void copy_counters(const struct fabric *fabric, struct report_suspect *suspect,
                          uint64_t rank)
{
    struct report_counter_list *counters = RECORD_PUT(suspect, counters);
    FOR_EACH (risen, &host_of(fabric, (uint32_t)rank)->counters) {
        struct report_counter *copy = LIST_ADD(counters);
        report_counter_copy(copy, risen);
        RECORD_SET(copy, rank, rank);
    }
}

static bool is_stack_named(const struct fabric *fabric, uint32_t stack)
{
    FOR_EACH (suspect, &fabric->report->data.suspects)
        if (suspect->has.rank && fabric->hosts[suspect->rank].stack == stack)
            return true;
    return false;
}

void devices_judge_counters(struct fabric *fabric)
{
    const double seconds = time_origin_seconds(&fabric->origin, clock_ns());
    for (uint32_t rank = 0; rank < fabric->ranks; rank++) {
        FOR_EACH (risen, &host_of(fabric, rank)->counters) {
            if (!counter_shows_fault(risen, &host_of(fabric, rank)->devices, seconds) ||
                is_stack_named(fabric, fabric->hosts[rank].stack))
                continue;
            const struct phrase reason =
                phrase_of("the counter %.60s of %.100s rose, which points to its cable or port",
                          risen->counter, risen->device);
            struct report_suspect *suspect =
                suspects_add_host(fabric, rank, SUSPECT_ERRORS, 0, reason.text);
            RECORD_SET(suspect, device, risen->device);
        }
    }
    FOR_EACH_MUTABLE (suspect, &fabric->report->data.suspects) {
        copy_counters(fabric, suspect, suspect->has.rank ? suspect->rank : suspect->from);
        if (!suspect->has.rank)
            copy_counters(fabric, suspect, suspect->to);
    }
}
