#include "src/cluster/negotiate.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "lib/compiler.h"
#include "src/base/text.h"
#include "src/cluster/devices.h"
#include "src/host/transport.h"

/* The length field of a shared-memory message has 16 bits, and UCX does not check. */
#define LARGEST_SHM_SEGMENT 65535

static uint64_t identity(const struct node *node, const char *key)
{
    return json_count(node->identity, key);
}

/* Says why two ends on one machine cannot share memory. UCX may try it anyway, and then fail. */
static bool find_shm_obstacle(const struct node *first, const struct node *second, bool sleeps,
                              char *text, size_t size)
{
    const char *id = identity(first, "uid") != identity(second, "uid") ? "uid" : "gid";
    if (identity(first, id) != identity(second, id))
        snprintf(text, size, "run as different users (%s %" PRIu64 " and %" PRIu64 ")", id,
                 identity(first, id), identity(second, id));
    else if (identity(first, "ipc") != identity(second, "ipc"))
        snprintf(text, size, "are in different IPC namespaces");
    else if (identity(first, "pid") != identity(second, "pid"))
        snprintf(text, size, "are in different PID namespaces");
    else if (identity(first, "net") != identity(second, "net") && sleeps)
        snprintf(text, size, "are in different network namespaces, so cannot wake each other");
    else
        return false;
    return true;
}

/* Adds an item of UCX_TLS to `tls`. An alias that includes `family` becomes its other members. */
static void add_unless_of(char *tls, size_t size, const struct node *node, const char *item,
                          const char *family)
{
    const cJSON *transport = NULL;
    if (transport_matches(item, family) || strcmp(item, "self") == 0)
        return;
    if (!transport_matches(family, item)) {
        text_append(tls, size, "%s%s", tls[0] == '\0' ? "" : ",", item);
        return;
    }
    cJSON_ArrayForEach (transport, json_get(node->capabilities, "transports")) {
        const char *name = json_text(transport, "name");
        if (transport_matches(name, item) && !transport_matches(name, family))
            text_append(tls, size, "%s%s", tls[0] == '\0' ? "" : ",", name);
    }
}

/* Takes the transports of `family` out of UCX_TLS. Returns false if no transport would be left. */
static bool rule_out(struct node *node, const char *family)
{
    const char *rest = node_setting(node, "UCX_TLS");
    char tls[1024] = "";
    if (rest == NULL || text_list_has(rest, "all"))
        snprintf(tls, sizeof(tls), "^%s", family);
    else if (rest[0] == '^')
        snprintf(tls, sizeof(tls), "%s,%s", rest, family);
    else
        for (char item[64]; text_next_item(&rest, item, sizeof(item));)
            add_unless_of(tls, sizeof(tls), node, item, family);
    if (tls[0] != '\0')
        node_set(node, "UCX_TLS", tls);
    return tls[0] != '\0';
}

/* UCX 1.13 fails to start if it has no room there. The sysv transport does the same job. */
static void avoid_full_dev_shm(const struct node_set *set)
{
    FOR_EACH_NODE (node, set)
        if (json_flag(node->capabilities, "dev_shm_is_full") && node_may_use(node, "posix"))
            rule_out(node, "posix");
}

static int settle_shm(const struct node_set *set, struct error *err)
{
    char obstacle[128] = "";
    if (!node_set_may_use(set, "shm"))
        return 0;
    for (size_t i = 1; i < set->count; i++)
        if (find_shm_obstacle(node_set_neighbour(set, &set->nodes[i]), &set->nodes[i],
                              set->options->sleeps, obstacle, sizeof(obstacle)))
            break;
    if (obstacle[0] == '\0')
        return 0;
    for (size_t i = 0; i < set->count; i++)
        if (!rule_out(&set->nodes[i], "sm"))
            return fail(
                err, ERROR_PEER,
                "shared memory cannot be used, because the ends %s; allow another transport",
                obstacle);
    report_warn(set->report, "shared memory is not used, because the ends %s", obstacle);
    return 0;
}

static uint64_t wire_size(const struct node *node, const char *name)
{
    return json_count(json_get(node->capabilities, "wire_sizes"), name);
}

static uint64_t largest_wire_size(const struct node_set *set, const char *name)
{
    uint64_t largest = 0;
    for (size_t i = 0; i < set->count; i++)
        largest = MAX(largest, wire_size(&set->nodes[i], name));
    return largest;
}

/* Raises the setting `name` on all nodes to the largest value that the setting `floor` has. */
static void raise_to(const struct node_set *set, const char *name, const char *floor)
{
    const uint64_t needed = largest_wire_size(set, floor);
    char value[24];
    snprintf(value, sizeof(value), "%" PRIu64, needed);
    FOR_EACH_NODE (node, set) {
        const uint64_t had = wire_size(node, name);
        if (had == 0 || had >= needed)
            continue;
        node_set(node, name, value);
        report_warn(set->report, "raised %s from %" PRIu64 " to %s on %s, so that the ends agree",
                    name, had, value, node->name);
    }
}

/* UCX hangs or aborts if the ends have different values for these settings. */
static int settle_wire_sizes(const struct node_set *set, struct error *err)
{
    /* A sender also takes its own receive segment for the size of the other end's. */
    static const char rx[] = "UCX_TCP_RX_SEG_SIZE";
    static const char tx[] = "UCX_TCP_TX_SEG_SIZE";
    if (node_set_may_use(set, "tcp"))
        raise_to(set, rx, largest_wire_size(set, tx) > largest_wire_size(set, rx) ? tx : rx);
    if (!node_set_may_use(set, "shm"))
        return 0;
    const cJSON *size = NULL;
    cJSON_ArrayForEach (size, json_get(set->nodes->capabilities, "wire_sizes")) {
        const char *name = size->string;
        if (name == NULL || text_starts(name, "UCX_TCP_"))
            continue;
        if (strstr(name, "_SEG_SIZE") != NULL && largest_wire_size(set, name) > LARGEST_SHM_SEGMENT)
            return fail(err, ERROR_USAGE,
                        "%s (or UCX_MM_SEG_SIZE) must be under 64K; UCX crashes or hangs on more",
                        name);
        raise_to(set, name, name);
    }
    return 0;
}

/*
 * If these differ, the ends misread each other's addresses or messages. Each value here works
 * anywhere.
 */
static void settle_formats(const struct node_set *set)
{
    static const struct {
        const char *name, *value; /* NULL for the value of the first node that has one */
    } formats[] = {{"UCX_UNIFIED_MODE", "n"}, {"UCX_PROTO_ENABLE", NULL}};
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        const char *name = formats[i].name;
        char value[64] = "";
        bool differs = false;
        FOR_EACH_NODE (node, set) {
            const char *own = or_empty(node_setting(node, name));
            differs |= strcmp(own, or_empty(node_setting(set->nodes, name))) != 0;
            if (value[0] == '\0')
                snprintf(value, sizeof(value), "%s",
                         formats[i].value != NULL ? formats[i].value : own);
        }
        if (!differs)
            continue;
        FOR_EACH_NODE (node, set)
            node_set(node, name, value);
        report_warn(set->report, "set %s to %s on every end, so that they agree", name, value);
    }
}

static int check_network(const struct node_set *set, struct error *err)
{
    if (node_set_may_use(set, "shm") && node_set_machines(set) == 1)
        return 0;
    FOR_EACH_NODE (node, set) {
        if (devices_require_one(set, node, err) != 0)
            return -1;
        if (!address_is_link_local(node->interface.own) || node_may_use(node, "tcp") ||
            node_may_use(node, "rdma"))
            continue;
        node_begin_error(set, node, ERROR_PEER, err);
        error_append(err,
                     " has only a link-local address on %s, which UCX cannot use; give the "
                     "interface an IPv4 or a routable IPv6 address",
                     node->interface.name);
        return -1;
    }
    return 0;
}

int negotiate(const struct node_set *set, struct error *err)
{
    FOR_EACH_NODE (node, set) {
        if (devices_choose(set, node, err) != 0)
            return -1;
        devices_describe(node, NULL);
    }
    avoid_full_dev_shm(set);
    settle_formats(set);
    return settle_shm(set, err) != 0 || check_network(set, err) != 0 ? -1
                                                                     : settle_wire_sizes(set, err);
}
