#include "src/peer/devices.h"

#include <string.h>

#include "src/base/text.h"
#include "src/host/transport.h"

enum {
    LIST_SIZE = 1000,
    FIRST_UCX_WITHOUT_BRIDGES = 16,
};

/* The network devices that UCX can use: all of them, or those of RDMA alone. */
static cJSON *usable_devices(const struct party *party, bool rdma_only)
{
    cJSON *names = cJSON_CreateArray();
    const cJSON *transport = NULL;
    cJSON_ArrayForEach (transport, json_get(party->survey, "transports"))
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

static int check_request(cJSON *chosen, const struct party *party, const char *request,
                         struct error *err)
{
    char list[LIST_SIZE];
    cJSON *usable = usable_devices(party, false);
    int result = 0;
    for (char item[128]; result == 0 && text_next_item(&request, item, sizeof(item));)
        if (!add_matches(chosen, usable, item))
            result = fail_on(err, party->side, ERROR_USAGE,
                             "%s has no usable network device '%s'; its devices are: %s",
                             party->name, item, json_join(usable, ", ", list, sizeof(list)));
    cJSON_Delete(usable);
    return result;
}

/* On loopback an adapter would be used only by mistake, unless its transport was asked for. */
static bool asks_for_rdma(const struct party *party)
{
    const char *tls = party_setting(party, "UCX_TLS");
    const cJSON *transport = NULL;
    cJSON_ArrayForEach (transport, json_get(party->survey, "transports")) {
        const char *name = json_text(transport, "name");
        if (tls != NULL && tls[0] != '^' && transport_matches(name, "rdma") &&
            text_list_matches(tls, name, transport_matches))
            return true;
    }
    return false;
}

static cJSON *default_devices(struct party *party)
{
    const char *interface = json_text(party->hello, "interface");
    cJSON *chosen = strcmp(interface, "lo") == 0 && !asks_for_rdma(party)
                        ? cJSON_CreateArray()
                        : usable_devices(party, true);
    cJSON *usable = usable_devices(party, false);
    /* UCX passes over a bridge unless told otherwise, and this one is known to reach the peer. */
    if (!json_has_text(usable, interface) && party_has_ucx(party, FIRST_UCX_WITHOUT_BRIDGES))
        party_set(party, "UCX_TCP_BRIDGE_ENABLE", "y");
    cJSON_Delete(usable);
    json_push_unique(chosen, interface);
    return chosen;
}

int devices_choose(struct party *party, struct error *err)
{
    if (json_flag(party->hello, "ipv6") && party_setting(party, "UCX_TCP_AF_PRIO") == NULL)
        party_set(party, "UCX_TCP_AF_PRIO", "inet6");

    const char *request = party_setting(party, "UCX_NET_DEVICES");
    const bool asked = request != NULL;
    /* A list from the environment often serves unlike nodes, and is left for UCX to judge. */
    if (asked ? json_get(party->settings, "UCX_NET_DEVICES") == NULL || request[0] == '^' ||
                    text_list_has(request, "all")
              : json_text(party->hello, "interface")[0] == '\0')
        return 0;

    char list[LIST_SIZE];
    cJSON *chosen = asked ? cJSON_CreateArray() : default_devices(party);
    const int result = asked ? check_request(chosen, party, request, err) : 0;
    if (result == 0)
        party_set(party, "UCX_NET_DEVICES", json_join(chosen, ",", list, sizeof(list)));
    cJSON_Delete(chosen);
    return result;
}
