#include "src/cluster/session.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "lib/clock.h"
#include "src/base/identity.h"
#include "src/base/signals.h"
#include "src/cluster/devices.h"
#include "src/cluster/parts.h"
#include "src/cluster/placement.h"
#include "src/cluster/supervisor.h"
#include "src/cluster/tcp.h"
#include "src/host/host.h"

#define GOODBYE_NS NS_PER_S
#define LEAST_HANDSHAKE_NS (3 * NS_PER_S)

/* Releases of UCX that do not understand each other often just wait, so that stall ends sooner. */
#define MIXED_STALL_NS (5 * NS_PER_S)

static struct channel *peer_channel(const struct coordinator *coordinator)
{
    return &coordinator->loop.connections[SIDE_PEER].channel;
}

static int start_local_peer(struct coordinator *coordinator, struct error *err)
{
    const pid_t pid = coordinator_fork(coordinator, SIDE_PEER, err);
    if (pid != 0)
        return pid < 0 ? -1 : 0;
    const struct supervisor_options options = {.timeout = coordinator->all.options->timeout,
                                               .trusts = true};
    struct report unseen;
    report_open_served(&unseen, "");
    supervisor_serve_client(peer_channel(coordinator), &options, &unseen, err);
    _exit(err->kind == ERROR_NONE ? EXIT_SUCCESS : EXIT_FAILURE);
}

int session_join_listener(struct channel *channel, const struct session_options *options,
                          const struct address *address, int64_t patience, struct error *err)
{
    struct key key;
    const int fd =
        key_load(&key, &options->key, err) != 0 ? -1 : tcp_connect(address, patience, err);
    if (fd >= 0) {
        channel_open(channel, fd, CHANNEL_PREAUTH_LIMIT);
        handshake_join(channel, &key, MAX(patience, MIN(options->timeout, LEAST_HANDSHAKE_NS)),
                       err);
    }
    explicit_bzero(&key, sizeof(key));
    if (err->kind == ERROR_NONE && options->encryption == ENCRYPTION_REQUIRED &&
        channel->tls == NULL)
        error_set(err, ERROR_REFUSED,
                  "--encrypt needs an encrypted control connection to carry its keys, and " THE_PEER
                  " has no key; leave out --no-auth at both ends");
    return err->kind == ERROR_NONE ? 0 : -1;
}

static int connect_to_listener(struct coordinator *coordinator, struct error *err)
{
    const struct session_options *options = coordinator->all.options;
    struct channel *channel = peer_channel(coordinator);
    if (session_join_listener(channel, options, &options->address, options->timeout, err) != 0)
        return -1;
    coordinator->members[SIDE_PEER].interface = interface_of_socket(channel->fd);
    return 0;
}

cJSON *session_serve_frame(const struct ssh *ssh, const struct session_options *options,
                           bool has_transfer)
{
    const char *directory = options->ssh.directory == NULL ? "." : options->ssh.directory;
    return MSG_ENCODE(MSG_SERVE, .serve = {path_describe(&ssh->peer_interface, options->timeout),
                                           has_transfer ? directory : NULL});
}

static int start_remote_peer(struct coordinator *coordinator, const struct msg_request *request,
                             struct error *err)
{
    const struct session_options *options = coordinator->all.options;
    struct member *peer = &coordinator->members[SIDE_PEER];
    struct channel *channel = peer_channel(coordinator);
    const bool has_begun =
        options->early_login != NULL && ssh_take_early(options->early_login, &peer->ssh, channel);
    int ready = has_begun
                    ? 0
                    : ssh_start(&peer->ssh, channel, &options->ssh, &options->address, false, err);
    while (ready == 0 && (ready = ssh_read_ready(&peer->ssh, channel, options->timeout, err)) == 0)
        ready = signals_poll(&(struct pollfd){channel->fd, POLLIN, 0}, 1,
                             ssh_deadline(&peer->ssh, options->timeout), err) < 0
                    ? -1
                    : 0;
    if (ready < 0)
        return -1;
    peer->interface = peer->ssh.own_interface;
    return channel_send(channel, session_serve_frame(&peer->ssh, options, request->has_transfer),
                        clock_ns() + options->timeout, err);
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
    json_set_real(report->root, "queued_seconds", (double)(clock_ns() - since) / NS_PER_S);
    return result;
}

static int introduce(struct coordinator *coordinator, struct msg_request *request,
                     struct error *err)
{
    const struct node_set *set = &coordinator->all;
    const int64_t timeout = set->options->timeout;
    struct node *local = &set->nodes[SIDE_LOCAL];
    struct node *peer = &set->nodes[SIDE_PEER];
    local->interface = coordinator->members[SIDE_PEER].interface;
    request->hello =
        (struct msg_hello){local->host, local->identity, path_describe(&local->interface, timeout)};
    request->command = json_text(set->report->root, "command");
    coordinator->members[SIDE_PEER].state = MEMBER_PRESENT;
    event_loop_watch(&coordinator->loop, SIDE_PEER, true);
    event_loop_send(&coordinator->loop, SIDE_PEER, MSG_ENCODE(MSG_REQUEST, .request = *request));
    if (order_await_peer(coordinator, MSG_ACCEPTED, err) != 0)
        return -1;
    const struct msg_accepted *accepted = &peer->replies->accepted;
    if (node_introduce(peer, &accepted->hello, set->report, err) != 0)
        return -1;
    interface_note_translation(&peer->interface, &local->interface);
    node_set_count_neighbours(set);
    if (pairs_mix_ucx(set) && !set->options->timeout_given)
        coordinator->stall_limit = MIXED_STALL_NS;
    event_loop_set_limits(&coordinator->loop, timeout, parts_timeout(&accepted->hello.path));
    return accepted->is_queued ? await_turn(coordinator, err) : 0;
}

int session_connect(struct coordinator *coordinator, const struct session_options *options,
                    struct report *report, struct msg_request request, struct error *err)
{
    coordinator_open(coordinator, options->peer == PEER_NONE ? 1 : SIDE_COUNT, false, options,
                     report);
    coordinator->members->state = MEMBER_PRESENT;
    coordinator->all.nodes->host = report_add_host(report, host_describe("client"));
    coordinator->all.nodes->identity = cJSON_Duplicate(identity_own(), true);
    FOR_EACH_NODE (node, &coordinator->all)
        node->memory = options->memory[node->side];
    if (options->peer == PEER_NONE)
        return 0;
    const int result = options->ssh.enabled          ? start_remote_peer(coordinator, &request, err)
                       : options->peer == PEER_LOCAL ? start_local_peer(coordinator, err)
                                                     : connect_to_listener(coordinator, err);
    if (result != 0)
        channel_close(peer_channel(coordinator));
    return result != 0 ? -1 : introduce(coordinator, &request, err);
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
    if (order_survey(coordinator, job, options->lists_gpus, err) != 0)
        return -1;
    return set->count == 1 ? try_settings(coordinator, err) : pairs_settle(set, err);
}

int session_open(struct coordinator *coordinator, const struct session_options *options,
                 struct report *report, struct msg_request request, struct error *err)
{
    if (session_connect(coordinator, options, report, request, err) != 0)
        return -1;
    return session_settle(coordinator, NULL, err);
}

/* The result stands whether or not the listener gets to log it. */
static void say_goodbye(struct coordinator *coordinator, const struct error *outcome)
{
    const struct report *report = coordinator->all.report;
    const cJSON *row = NULL;
    cJSON_ArrayForEach (row, report->results)
        event_loop_send(&coordinator->loop, SIDE_PEER, MSG_ENCODE(MSG_RESULT, .result.row = row));
    event_loop_send(
        &coordinator->loop, SIDE_PEER,
        parts_with_error(MSG_ENCODE(MSG_FINISH, .finish = {.hosts = report->hosts,
                                                           .warnings = report->warnings}),
                         outcome));
    /* The listener closes once it has printed its report. */
    channel_await_close(peer_channel(coordinator), clock_ns() + GOODBYE_NS);
}

void session_close(struct coordinator *coordinator, struct error *err)
{
    const bool has_peer =
        coordinator->all.count == SIDE_COUNT && peer_channel(coordinator)->is_open;
    pairs_explain(&coordinator->all, err);
    if (has_peer && (err->kind == ERROR_NONE || err->kind == ERROR_CHECK))
        say_goodbye(coordinator, err);
    else if (has_peer)
        event_loop_send_error(&coordinator->loop, SIDE_PEER, err);
    coordinator_close(coordinator, err);
}
