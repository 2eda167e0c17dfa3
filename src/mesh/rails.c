#include "src/mesh/rails.h"

#include <string.h>

#include "src/base/identity.h"
#include "src/base/text.h"
#include "src/cluster/devices.h"
#include "src/host/transport.h"

/*
 * Whether an interface can reach another host. One such as docker0 has the same address there, or
 * is virtual, with no gateway and a network that no other host is in.
 */
static bool leaves_host(const struct node_set *set, const struct node *node, const cJSON *device)
{
    const cJSON *theirs = NULL;
    bool has_other_host = false;
    bool has_neighbour = false;
    if (json_is(device, "address", "") || json_is(device, "name", node->interface.name))
        return true;
    FOR_EACH_NODE (other, set) {
        if (other->capabilities == NULL || identity_shares_network(node->identity, other->identity))
            continue;
        has_other_host = true;
        if (devices_have_same(other, NULL, device, "address"))
            return false;
        has_neighbour |= devices_have_same(other, NULL, device, "network");
        /* A rail that is down at the other end has no address to go by. */
        cJSON_ArrayForEach (theirs, json_get(other->capabilities, "devices"))
            has_neighbour |= json_is(theirs, "name", json_text(device, "name")) &&
                             json_is(theirs, "address", "") && !json_flag(device, "bridge");
    }
    return !has_other_host || has_neighbour || json_flag(device, "routed");
}

/*
 * The devices that were asked for. Otherwise the RDMA ports, even those that are down. Otherwise
 * the interfaces that are up and lead to other hosts.
 */
static cJSON *devices_of(const struct node_set *set, const struct node *node)
{
    const char *asked = devices_requested(node);
    const bool on_loopback = strcmp(node->interface.name, "lo") == 0;
    const bool has_rdma = !on_loopback && node_may_use(node, "rdma");
    cJSON *names = cJSON_CreateArray();
    const cJSON *device = NULL;
    cJSON_ArrayForEach (device, json_get(node->capabilities, "devices")) {
        const char *name = json_text(device, "name");
        const bool is_rdma = json_is(device, "kind", "rdma");
        if (asked != NULL
                ? text_list_matches(asked, name, device_matches)
                : is_rdma == has_rdma && (strcmp(name, "lo") == 0) == on_loopback &&
                      (is_rdma || (json_flag(device, "usable") && leaves_host(set, node, device))))
            json_push_unique(names, name);
    }
    return names;
}

const char *rails_why_unusable(const struct node *node, const char *device)
{
    const cJSON *each = NULL;
    cJSON_ArrayForEach (each, json_get(node->capabilities, "devices"))
        if (json_is(each, "name", device))
            return !json_flag(each, "up")      ? "is down"
                   : json_flag(each, "usable") ? NULL
                                               : "is not usable by UCX";
    return "is not there";
}

/* A rail that no rank can use is a spare port. */
static void add_rail(cJSON *rails, const struct coordinator *coordinator, const cJSON *lists,
                     int index, const char *name)
{
    cJSON *rail = cJSON_CreateArray();
    const cJSON *list = lists->child;
    bool is_used = false;
    for (uint32_t rank = 0; rank < coordinator->all.count; rank++, list = list->next) {
        const char *device = name != NULL ? name : json_as_text(cJSON_GetArrayItem(list, index));
        json_push_format(rail, "%s", device);
        is_used |= rails_why_unusable(&coordinator->all.nodes[rank], device) == NULL;
    }
    if (is_used)
        cJSON_AddItemToArray(rails, rail);
    else
        cJSON_Delete(rail);
}

/*
 * If all ranks have the same number of devices, the first device of every rank is on the first
 * rail, and so on. Otherwise, devices that have the same name form a rail.
 */
cJSON *rails_find(const struct coordinator *coordinator, struct error *err)
{
    cJSON *lists = cJSON_CreateArray();
    cJSON *names = cJSON_CreateArray();
    cJSON *rails = cJSON_CreateArray();
    const cJSON *name = NULL;
    int count = -1;
    bool alike = true;
    for (uint32_t rank = 0; rank < coordinator->all.count; rank++) {
        cJSON *list = devices_of(&coordinator->all, &coordinator->all.nodes[rank]);
        cJSON_AddItemToArray(lists, list);
        if (coordinator->members[rank].state != MEMBER_PRESENT)
            continue;
        alike &= count < 0 || count == cJSON_GetArraySize(list);
        count = cJSON_GetArraySize(list);
        cJSON_ArrayForEach (name, list)
            json_push_unique(names, name->valuestring);
    }
    for (int index = 0; alike && index < count; index++)
        add_rail(rails, coordinator, lists, index, NULL);
    for (name = names->child; !alike && name != NULL; name = name->next)
        add_rail(rails, coordinator, lists, 0, name->valuestring);
    cJSON_Delete(lists);
    cJSON_Delete(names);
    if (rails->child != NULL || count < 0)
        return rails;
    cJSON_Delete(rails);
    error_set(err, ERROR_USAGE,
              "--per-device: no rank has a usable device of those asked for; see 'ucxtool info'");
    return NULL;
}
