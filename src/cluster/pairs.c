#include "src/cluster/pairs.h"

#include <string.h>
#include <sys/param.h>

#include "lib/clock.h"
#include "src/base/identity.h"
#include "src/base/text.h"
#include "src/cluster/devices.h"
#include "src/cluster/encryption.h"
#include "src/cluster/negotiate.h"
#include "src/cluster/placement.h"
#include "src/cluster/profile.h"
#include "src/cluster/tuning.h"
#include "src/host/diagnose.h"

int pairs_settle(const struct node_set *set, struct error *err)
{
    if (negotiate(set, err) != 0)
        return -1;
    placement_settle(set);
    if (set->options->moves_chunks && encryption_settle(set, err) != 0)
        return -1;
    profile_apply(set);
    if (set->options->tuned)
        tuning_apply(set,
                     placement_is_direct(set, &mode_tag) ? TUNING_FOR_GPU
                     : set->options->moves_chunks        ? TUNING_FOR_CHUNKS
                                                         : TUNING_FOR_BENCH,
                     NULL);
    return 0;
}

/* UCX may try a full range of ports for ever. */
static void explain_no_worker(const struct node_set *set, struct error *err)
{
    if ((err->kind == ERROR_SYSTEM || err->cause == CAUSE_STALLED) &&
        (node_setting(&set->nodes[SIDE_LOCAL], "UCX_TCP_PORT_RANGE") != NULL ||
         node_setting(&set->nodes[SIDE_PEER], "UCX_TCP_PORT_RANGE") != NULL))
        error_hint(err, "--data-ports needs a free port for each pair");
}

static cJSON *make_connect(const struct recipient *to, const void *context)
{
    (void)context;
    const struct node *node = to->node;
    const struct node *other = node == to->set->nodes ? node + 1 : node - 1;
    struct msg_connect connect = {.peer = other->replies[to->runner].opened.address,
                                  .has_peer = true};
    /* A set of more than two is a chain, whose receivers also connect to the next. */
    connect.has_next = other < node && node + 1 < to->set->nodes + to->set->count;
    if (connect.has_next)
        connect.next = node[1].replies[to->runner].opened.address;
    return MSG_ENCODE(MSG_CONNECT, .connect = connect);
}

static const char *setting_or_all(const struct node *node, const char *name)
{
    const char *value = node_setting(node, name);
    return value == NULL ? "all" : value;
}

static void explain_ports(const struct node_set *set, struct error *err)
{
    const char *own = node_setting(&set->nodes[SIDE_LOCAL], "UCX_TCP_PORT_RANGE");
    const char *peers = node_setting(&set->nodes[SIDE_PEER], "UCX_TCP_PORT_RANGE");
    if (own != NULL && peers != NULL)
        error_append(
            err, ", and that no firewall blocks the ports %s of " THIS_END " or %s of " THE_PEER,
            own, peers);
    else if (own != NULL || peers != NULL)
        error_append(err, ", and behind a firewall give --data-ports to %s too",
                     side_name(own == NULL ? SIDE_LOCAL : SIDE_PEER));
    else
        error_append(err, ", and behind a firewall open a range of ports and give it to both ends "
                          "with --data-ports");
}

/* The control connection works, so the fault is in UCX's own path to the peer. */
static void explain_no_connection(const struct node_set *set, struct error *err)
{
    const struct node *local = &set->nodes[SIDE_LOCAL];
    const struct node *peer = &set->nodes[SIDE_PEER];
    if (err->kind != ERROR_PEER || (err->cause != CAUSE_STALLED && err->cause != CAUSE_UCX))
        return;
    if (profile_find_cost(set) != NULL && !node_set_may_use(set, "tcp")) {
        error_hint(err, "%s", profile_find_cost(set));
        return;
    }
    error_hint(err,
               "the control connection works, but UCX cannot reach " THE_PEER " (transports %s on "
               "%s for " THIS_END ", %s on %s for " THE_PEER
               "); check --tls and --device, or UCX_TLS and UCX_NET_DEVICES",
               setting_or_all(local, "UCX_TLS"), setting_or_all(local, "UCX_NET_DEVICES"),
               setting_or_all(peer, "UCX_TLS"), setting_or_all(peer, "UCX_NET_DEVICES"));
    if (set->options->peer == PEER_LOCAL || !node_set_may_use(set, "tcp"))
        return;
    explain_ports(set, err);
    if (devices_avoid_control(local) || devices_avoid_control(peer))
        error_hint(err,
                   "tcp is only known to work on %s of " THIS_END " and %s of " THE_PEER
                   "; for another device, connect to an address that is on it",
                   local->interface.name, peer->interface.name);
}

int pairs_open(struct coordinator *coordinator, const struct mode *mode, struct order open,
               struct error *err)
{
    const struct order connect = {MSG_CONNECT, make_connect, NULL, explain_no_connection};
    open.explain = explain_no_worker;
    if (order_each(coordinator, &open, err) != 0)
        return -1;
    FOR_EACH_LIVE_SET (set, coordinator)
        placement_note(set, mode);
    if (order_each(coordinator, &connect, err) != 0)
        return -1;
    FOR_EACH_LIVE_SET (set, coordinator) {
        set->round_trip = NEVER;
        for (size_t i = 0; i < set->runners; i++)
            set->round_trip =
                MIN(set->round_trip, (int64_t)set->nodes->replies[i].connected.round_trip_ns);
    }
    return 0;
}

int pairs_close(struct coordinator *coordinator, struct error *err)
{
    return ORDER_ALL(coordinator, err, MSG_DRAIN) != 0 ? -1 : order_stop_runners(coordinator, err);
}

bool pairs_cross_network(const struct node_set *set)
{
    return !identity_shares_network(set->nodes[SIDE_LOCAL].identity,
                                    set->nodes[SIDE_PEER].identity);
}

bool pairs_mix_ucx(const struct node_set *set)
{
    return set->count == SIDE_COUNT && set->nodes[SIDE_PEER].host != NULL &&
           !json_is(set->nodes[SIDE_LOCAL].host, "ucx",
                    json_text(set->nodes[SIDE_PEER].host, "ucx"));
}

/* Those that name a host's own devices, ports or logs are expected to differ. */
static void name_different_settings(const struct node_set *set, struct error *err)
{
    static const char local[] = "UCX_NET_DEVICES,UCX_TLS,UCX_TCP_PORT_RANGE,UCX_TCP_BRIDGE_ENABLE,"
                                "UCX_TCP_AF_PRIO,UCX_LOG_LEVEL,UCX_MEMTYPE_CACHE";
    cJSON *names = cJSON_CreateArray();
    const cJSON *setting = NULL;
    char text[256];
    for (enum side side = SIDE_LOCAL; side < SIDE_COUNT; side++)
        cJSON_ArrayForEach (setting, json_get(set->nodes[side].host, "ucx_config"))
            if (!text_list_has(local, setting->string) &&
                strcmp(or_empty(node_setting(&set->nodes[side_other(side)], setting->string)),
                       json_as_text(setting)) != 0)
                json_push_unique(names, setting->string);
    if (names->child != NULL)
        error_hint(err, "the ends differ in %s; --ucx gives a setting to both",
                   json_join(names, ", ", text, sizeof(text)));
    cJSON_Delete(names);
}

/* Heartbeats are small, so they pass where the chunks are lost. */
static void explain_stalled_transfer(const struct node_set *set, struct error *err)
{
    if (err->cause != CAUSE_STALLED || err->has_hint || err->tells_state ||
        err->side == SIDE_LOCAL || !set->options->moves_chunks || !pairs_cross_network(set))
        return;
    error_hint(err, "the control connection works, so the path may lose large packets; "
                    "'ucxtool bench HOST' finds an MTU that is too small; if a disk or the link is "
                    "only slow, raise --timeout");
}

void pairs_explain(const struct node_set *set, struct error *err)
{
    if (err->kind != ERROR_PEER && err->kind != ERROR_SYSTEM)
        return;
    if (pairs_mix_ucx(set))
        error_hint(err,
                   "the ends run different UCX versions, %s on " THIS_END " and %s on " THE_PEER,
                   json_text(set->nodes[SIDE_LOCAL].host, "ucx"),
                   json_text(set->nodes[SIDE_PEER].host, "ucx"));
    if (set->count == SIDE_COUNT &&
        (err->cause == CAUSE_UCX || err->cause == CAUSE_STALLED || err->cause == CAUSE_CRASHED))
        name_different_settings(set, err);
    explain_stalled_transfer(set, err);
    diagnose_failure(set->nodes[MIN(err->side, set->count - 1)].capabilities, err);
    event_loop_add_remedy(err);
}
