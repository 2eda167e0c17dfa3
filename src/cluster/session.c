#include "src/cluster/session.h"

#include <string.h>
#include <sys/param.h>

#include "lib/clock.h"
#include "src/base/file.h"
#include "src/base/text.h"
#include "src/cluster/devices.h"
#include "src/cluster/dial.h"
#include "src/cluster/named_settings.h"
#include "src/cluster/negotiate.h"
#include "src/cluster/placement.h"
#include "src/cluster/supervisor.h"
#include "src/host/capabilities.h"
#include "src/host/host.h"

/* How long a listener gets to print its report, and a host of a chain to clean up. */
#define GOODBYE_NS NS_PER_S
#define CLEAN_UP_NS (5 * NS_PER_S)
#define LOGOUT_NS (100 * NS_PER_MS)

/* Releases of UCX that do not understand each other often just wait, so that stall ends sooner. */
#define MIXED_STALL_NS (5 * NS_PER_S)

enum {
    SPARE_DESCRIPTORS = 128
};

int pairs_settle(const struct node_set *set, struct error *err)
{
    if (negotiate(set, err) != 0)
        return -1;
    placement_settle(set);
    if (set->options->moves_chunks && encryption_settle(set, err) != 0)
        return -1;
    profile_apply(set);
    if (set->options->params.tuned)
        tuning_apply(set,
                     placement_is_direct(set, &mode_tag) ? TUNING_FOR_GPU
                     : set->options->moves_chunks        ? TUNING_FOR_CHUNKS
                                                         : TUNING_FOR_BENCH,
                     NULL);
    else if (set->options->is_small && !placement_has_gpu(set))
        tuning_apply(set, TUNING_FOR_SMALL, NULL);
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
    const bool has_no_route = set->options->ssh.enabled && local->interface.name[0] == '\0';
    if (has_no_route && peer->interface.own[0] != '\0') {
        error_hint(err,
                   THIS_END
                   " has no route to %s, so ssh must pass a jump host or a tunnel; the data "
                   "does not go through ssh, so run the command on the jump host, or put "
                   "the hosts on one routed network",
                   peer->interface.own);
        return;
    }
    if (has_no_route)
        error_hint(err, "ssh may pass a tunnel, which the data cannot take");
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

struct node_set pairs_select(const struct node_set *chain, size_t first, size_t second,
                             struct node nodes[static SIDE_COUNT])
{
    struct node_set pair = *chain;
    nodes[SIDE_LOCAL] = chain->nodes[first];
    nodes[SIDE_PEER] = chain->nodes[second];
    pair.nodes = nodes;
    pair.count = SIDE_COUNT;
    return pair;
}

bool pairs_cross_network(const struct node_set *set)
{
    return !identity_shares_network(&set->nodes[SIDE_LOCAL].identity,
                                    &set->nodes[SIDE_PEER].identity);
}

static bool pairs_mix_ucx(const struct node_set *set)
{
    return set->count == SIDE_COUNT && set->nodes[SIDE_PEER].host != NULL &&
           !text_is(set->nodes[SIDE_LOCAL].host->ucx, set->nodes[SIDE_PEER].host->ucx);
}

/* Those that name a host's own devices, ports or logs are expected to differ. */
static void name_different_settings(const struct node_set *set, struct error *err)
{
    static const char local[] = "UCX_NET_DEVICES,UCX_TLS,UCX_TCP_PORT_RANGE,UCX_TCP_BRIDGE_ENABLE,"
                                "UCX_TCP_AF_PRIO,UCX_LOG_LEVEL,UCX_MEMTYPE_CACHE";
    struct texts names = {0};
    const cJSON *setting = NULL;
    char text[256];
    for (enum side side = SIDE_LOCAL; side < SIDE_COUNT; side++)
        cJSON_ArrayForEach (setting, set->nodes[side].host->ucx_config)
            if (!text_list_has(local, setting->string) &&
                strcmp(or_empty(node_setting(&set->nodes[side_other(side)], setting->string)),
                       json_as_text(setting)) != 0)
                texts_add_unique(&names, setting->string);
    if (names.count > 0)
        error_hint(err, "the ends differ in %s; --ucx gives a setting to both",
                   texts_join(&names, ", ", text, sizeof(text)));
    texts_close(&names);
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
                   set->nodes[SIDE_LOCAL].host->ucx, set->nodes[SIDE_PEER].host->ucx);
    if (set->nodes[SIDE_PEER].host != NULL &&
        (err->cause == CAUSE_UCX || err->cause == CAUSE_STALLED || err->cause == CAUSE_CRASHED))
        name_different_settings(set, err);
    explain_stalled_transfer(set, err);
    capabilities_explain(&set->nodes[err->side].capabilities, err);
    event_loop_add_remedy(err);
}

struct client {
    struct coordinator *coordinator;
    struct msg_request request;
    int64_t peers_timeout; /* the shortest so far */
};

static void serve_here(const struct coordinator *coordinator, size_t index, struct error *outcome)
{
    const struct supervisor_options options = {.timeout = coordinator->all.options->timeout,
                                               .trusts = true};
    struct report unseen;
    report_open_served(&unseen, "");
    supervisor_serve_client(&coordinator->loop.connections[index].channel, &options, &unseen,
                            outcome);
}

static void send_request(void *context, size_t index, struct error *failure)
{
    struct client *client = context;
    struct event_loop *loop = &client->coordinator->loop;
    const struct session_options *options = client->coordinator->all.options;
    const struct member *peer = &client->coordinator->members[index];
    const char *directory = options->ssh.directory == NULL ? "." : options->ssh.directory;
    if (peer->way == DIAL_TCP && options->encryption == ENCRYPTION_REQUIRED &&
        loop->connections[index].channel.tls == NULL) {
        error_set(failure, ERROR_REFUSED,
                  "--encrypt needs an encrypted control connection to carry its keys, and " THE_PEER
                  " has no key; leave out --no-auth at both ends");
        return;
    }
    event_loop_watch(loop, index, true);
    if (peer->way == DIAL_SSH)
        event_loop_send(
            loop, index,
            MSG_ENCODE(MSG_SERVE,
                       .serve = {path_describe(&peer->ssh.peer_interface, options->timeout),
                                 client->request.has_transfer ? directory : NULL,
                                 peer->chain_host != NULL}));
    cJSON *request = MSG_ENCODE(MSG_REQUEST, .request = client->request);
    event_loop_send(loop, index,
                    hello_add(request, client->coordinator->all.nodes->host, &peer->interface,
                              options->timeout));
}

static void admit_peer(void *context, size_t index)
{
    struct client *client = context;
    struct coordinator *coordinator = client->coordinator;
    struct member *peer = &coordinator->members[index];
    const int64_t timeout = msg_path_timeout(&peer->node->replies->accepted.hello.path);
    peer->state = MEMBER_PRESENT;
    if (timeout >= client->peers_timeout)
        return;
    client->peers_timeout = timeout;
    event_loop_set_limits(&coordinator->loop, coordinator->all.options->timeout, timeout);
}

/* Adds the causes that are known for the client and the peer at `index`, which is 0 for none. */
static void explain(const struct coordinator *coordinator, size_t index, struct error *failure)
{
    struct node nodes[SIDE_COUNT];
    const struct node_set pair = pairs_select(&coordinator->all, 0, index, nodes);
    pairs_explain(&pair, failure);
}

static void send_reason(struct event_loop *loop, size_t index, const char *reason)
{
    struct error error = {0};
    error_set(&error, ERROR_PEER, "%s", reason);
    event_loop_send_error(loop, index, &error);
}

bool chain_may_be_echo(const struct error *failure)
{
    return failure->kind == ERROR_INTEGRITY || failure->cause == CAUSE_UCX ||
           failure->cause == CAUSE_STALLED || failure->cause == CAUSE_CRASHED;
}

/* Several hosts may have failed for one reason, such as a full disk, and only one was heard. */
static void hear_last_words(const cJSON *frame, struct chain_host *host)
{
    struct error own = {0};
    if (host->row != NULL || host->is_deferred || !msg_is(frame, MSG_ERROR))
        return;
    msg_fail_as_peer(frame, &own);
    if (own.side == SIDE_PEER && own.kind != ERROR_PEER && !chain_may_be_echo(&own))
        error_copy(&host->failure, &own);
}

/* Waits until the host has cleaned up, unless it is known to be silent. */
static void release_host(struct coordinator *coordinator, size_t index, int64_t deadline)
{
    struct member *member = &coordinator->members[index];
    struct chain_host *host = member->chain_host;
    struct channel *channel = &coordinator->loop.connections[index].channel;
    struct error closed = {0};
    cJSON *frame = NULL;
    bool is_ready = false;
    while (!is_ready && channel->is_open && member->fault.cause != CAUSE_TIMED_OUT &&
           clock_ns() < deadline + CLEAN_UP_NS &&
           channel_await(channel, deadline, &frame, &closed) > 0) {
        hear_last_words(frame, host);
        is_ready = member->way == DIAL_SSH && msg_is(frame, MSG_READY_AGAIN);
        cJSON_Delete(frame);
    }
    if (is_ready && host->row == NULL && host->failure.kind == ERROR_NONE &&
        !coordinator->loop.connections[index].is_broken)
        ssh_keep_spare(&host->login, &member->ssh, channel);
    explain(coordinator, index, &host->failure);
    coordinator_release(coordinator, index,
                        member->state == MEMBER_PRESENT ? deadline : clock_ns() + LOGOUT_NS,
                        &host->failure);
}

static int64_t clean_up_deadline(const struct coordinator *coordinator)
{
    return clock_ns() + MIN(CLEAN_UP_NS, coordinator->loop.silence_limit);
}

/* Dismisses a host that has failed, or that the chain refuses or defers. */
static void screen_host(struct coordinator *coordinator, const struct chain *chain, size_t index)
{
    struct member *member = &coordinator->members[index];
    struct connection *connection = &coordinator->loop.connections[index];
    struct chain_host *host = member->chain_host;
    if (member->state == MEMBER_PRESENT)
        chain->screen(chain, host, member->node->replies);
    error_copy(&host->failure, &member->fault);
    const bool has_failed = host->failure.kind != ERROR_NONE;
    host->is_deferred &= member->state == MEMBER_PRESENT && !has_failed;
    if (member->state == MEMBER_PRESENT && !has_failed && !host->is_deferred)
        return;
    member->state = MEMBER_LOST;
    connection->gets_heartbeats = false;
    if (has_failed)
        channel_close(&connection->channel);
    else
        send_reason(&coordinator->loop, index, "the transfer to this host is put off");
}

/* Removes the hosts that have failed or are deferred, from the chain and from the coordinator. */
static void keep_willing_hosts(struct coordinator *coordinator, struct chain *chain)
{
    const int64_t deadline = clean_up_deadline(coordinator);
    for (size_t i = 1; i < coordinator->all.count; i++)
        screen_host(coordinator, chain, i);
    chain->count = 0;
    for (size_t i = 1; i < coordinator->all.count; i++) {
        if (coordinator->members[i].state == MEMBER_PRESENT)
            chain->hosts[chain->count++] = coordinator->members[i].chain_host;
        else
            release_host(coordinator, i, deadline);
        event_loop_beat_if_due(&coordinator->loop);
    }
    coordinator_keep_present(coordinator);
    for (size_t i = 1; i < coordinator->all.count; i++)
        coordinator->all.nodes[i].name = coordinator->members[i].chain_host->name;
}

static int await_turn(struct coordinator *coordinator, struct error *err)
{
    struct report *report = coordinator->all.report;
    const int64_t since = clock_ns();
    const int64_t stall_limit = coordinator->stall_limit;
    report_warn(report, "queued: the listener is measuring for another client; waiting");
    report_flush_warnings(report);
    coordinator->stall_limit = NEVER;
    const int result = order_await_peer(coordinator, MSG_TURN, err);
    coordinator->stall_limit = stall_limit;
    RECORD_SET(&report->data, queued_seconds, (double)(clock_ns() - since) / NS_PER_S);
    return result;
}

static int introduce_peers(struct coordinator *coordinator, struct error *err)
{
    const struct node_set *set = &coordinator->all;
    struct node *local = &set->nodes[SIDE_LOCAL];
    struct node *first = &set->nodes[SIDE_PEER];
    for (struct node *peer = first; peer < set->nodes + set->count; peer++) {
        if (node_introduce(peer, &peer->replies->accepted.hello, err) != 0) {
            err->node = peer->member;
            return -1;
        }
    }
    local->interface = coordinator->members[SIDE_PEER].interface;
    interface_note_translation(&first->interface, &local->interface);
    node_set_count_neighbours(set);
    if (pairs_mix_ucx(set) && !set->options->timeout_given)
        coordinator->stall_limit = MIXED_STALL_NS;
    return first->replies->accepted.is_queued ? await_turn(coordinator, err) : 0;
}

static void open_coordinator(struct coordinator *coordinator, const struct chain *chain,
                             const struct session_options *options, struct report *report)
{
    const size_t peers = chain != NULL ? chain->count : options->peer != PEER_NONE;
    const enum dial_way way = options->ssh.enabled          ? DIAL_SSH
                              : options->peer == PEER_LOCAL ? DIAL_FORK
                                                            : DIAL_TCP;
    coordinator_open(coordinator, 1 + peers, false, options, report);
    coordinator->members->state = MEMBER_PRESENT;
    struct node *local = coordinator->all.nodes;
    local->host = xmalloc(sizeof(*local->host));
    host_describe(local->host, "client");
    identity_copy(&local->identity, identity_own());
    FOR_EACH_NODE (node, &coordinator->all)
        node->memory = options->memory[node->side];
    for (size_t i = 1; i <= peers; i++) {
        struct member *peer = &coordinator->members[i];
        peer->way = way;
        peer->chain_host = chain != NULL ? chain->hosts[i - 1] : NULL;
        peer->spare_login = chain != NULL ? &peer->chain_host->login : options->early_login;
        peer->address = chain != NULL ? peer->chain_host->address : options->address;
    }
    if (peers > 1)
        fd_raise_limit(2 * peers + SPARE_DESCRIPTORS);
}

int session_connect(struct coordinator *coordinator, struct chain *chain,
                    const struct session_options *options, struct report *report,
                    struct msg_request request, struct error *err)
{
    struct client client = {coordinator, request, NEVER};
    const struct meeting meeting = {.hello = MSG_ACCEPTED,
                                    .is_unattended = options->has_many_hosts,
                                    .context = &client,
                                    .serve = serve_here,
                                    .greet = send_request,
                                    .admit = admit_peer};
    open_coordinator(coordinator, chain, options, report);
    client.request.command = report->data.command;
    coordinator->tolerates_loss = chain != NULL;
    const int result = dial_members(coordinator, &meeting, NEVER, err);
    coordinator->tolerates_loss = false;
    if (chain != NULL)
        keep_willing_hosts(coordinator, chain);
    return result != 0 || coordinator->all.count == 1 ? result : introduce_peers(coordinator, err);
}

/* Without a peer, nothing else starts UCX. So this checks that UCX accepts the given settings. */
static int try_settings(struct coordinator *coordinator, struct error *err)
{
    if (devices_choose(&coordinator->all, coordinator->all.nodes, err) != 0)
        return -1;
    if (cJSON_GetArraySize(coordinator->all.nodes->settings) == 0)
        return 0;
    if (order_start_runners(coordinator, 1, NULL, err) != 0 ||
        ORDER_ALL(coordinator, err, MSG_TRY) != 0)
        return -1;
    return order_stop_runners(coordinator, err);
}

int session_settle(struct coordinator *coordinator, struct job *job, struct error *err)
{
    const struct node_set *set = &coordinator->all;
    const struct session_options *options = set->options;
    FOR_EACH_NODE (node, set) {
        node->own_settings = cJSON_Duplicate(options->own_settings[node->side], true);
        node_begin(node, options->settings, options->cpus[node->side]);
        placement_prepare(node);
    }
    if (order_describe(coordinator, job, options->lists_gpus, err) != 0 ||
        named_settings_confirm(set, err) != 0)
        return -1;
    return set->count == 1 ? try_settings(coordinator, err) : pairs_settle(set, err);
}

int session_open(struct coordinator *coordinator, const struct session_options *options,
                 struct report *report, struct msg_request request, struct error *err)
{
    if (session_connect(coordinator, NULL, options, report, request, err) != 0)
        return -1;
    return session_settle(coordinator, NULL, err);
}

/* The result stands whether or not the listener gets to log it. */
static void send_results(struct coordinator *coordinator, size_t index,
                         const struct result_list *rows, const struct error *outcome)
{
    struct event_loop *loop = &coordinator->loop;
    const struct node_set *set = &coordinator->all;
    cJSON *hosts = cJSON_CreateArray();
    cJSON_AddItemToArray(hosts, report_host_to_json(set->nodes[SIDE_LOCAL].host));
    cJSON_AddItemToArray(hosts, report_host_to_json(set->nodes[index].host));
    FOR_EACH (row, rows) {
        cJSON *json = result_to_json(row);
        event_loop_send(loop, index, MSG_ENCODE(MSG_RESULT, .result.row = json));
        cJSON_Delete(json);
    }
    cJSON *warnings = texts_to_json(&set->report->data.warnings);
    cJSON *finish = MSG_ENCODE(MSG_FINISH, .finish = {.hosts = hosts, .warnings = warnings});
    event_loop_send(loop, index, msg_with_error(finish, outcome));
    cJSON_Delete(warnings);
    cJSON_Delete(hosts);
}

/* A run that has only missed a check, or left one undecided, still has results. */
static bool has_results(const struct coordinator *coordinator, const struct error *outcome)
{
    return outcome->kind == ERROR_NONE || outcome->kind == ERROR_CHECK ||
           (outcome->kind == ERROR_UNSETTLED && coordinator->all.report->data.results.count > 0);
}

static void send_outcome(struct coordinator *coordinator, size_t index, const struct error *outcome)
{
    const struct chain_host *host = coordinator->members[index].chain_host;
    const struct error none = {0};
    if (host == NULL && has_results(coordinator, outcome))
        send_results(coordinator, index, &coordinator->all.report->data.results, outcome);
    else if (host != NULL && host->row != NULL)
        send_results(coordinator, index, &(const struct result_list){host->row, 1}, &none);
    else if (host == NULL || (outcome->node == 0 && !chain_may_be_echo(outcome)))
        event_loop_send_error(&coordinator->loop, index, outcome);
    else
        send_reason(&coordinator->loop, index, "another host or a link between two has failed");
}

void session_close(struct coordinator *coordinator, struct error *outcome)
{
    struct event_loop *loop = &coordinator->loop;
    const int64_t deadline = clean_up_deadline(coordinator);
    struct chain_host *blamed = coordinator->members[outcome->node].chain_host;
    if (blamed != NULL && !chain_may_be_echo(outcome))
        error_copy(&blamed->failure, outcome);
    explain(coordinator, MIN(MAX(outcome->node, 1), loop->count - 1), outcome);
    for (size_t i = 1; i < loop->count; i++)
        if (loop->connections[i].channel.is_open)
            send_outcome(coordinator, i, outcome);
    event_loop_kill_runners(loop);
    for (size_t i = 1; i < loop->count; i++) {
        struct channel *channel = &loop->connections[i].channel;
        if (coordinator->members[i].chain_host != NULL)
            release_host(coordinator, i, deadline);
        else if (channel->is_open && has_results(coordinator, outcome))
            channel_await_close(channel, clock_ns() + GOODBYE_NS);
    }
    coordinator_close(coordinator, outcome);
}
