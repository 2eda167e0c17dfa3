#include "src/cluster/chain.h"

#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "lib/clock.h"
#include "src/base/fd.h"
#include "src/base/identity.h"
#include "src/base/signals.h"
#include "src/base/units.h"
#include "src/cluster/parts.h"
#include "src/host/host.h"

/* A listener that is slow to answer must not use up the time of the others. */
#define FIRST_PATIENCE_NS (20 * NS_PER_MS)
#define LONGEST_PATIENCE_NS (900 * NS_PER_MS)

#define POLL_NS (20 * NS_PER_MS)
#define HEARTBEAT_NS (100 * NS_PER_MS)
#define GOODBYE_NS (5 * NS_PER_S)

/* A login that has taken longer no longer counts toward LOGINS_AT_ONCE. */
#define LOGIN_NS NS_PER_S

enum {
    /* All logins may pass one jump host, whose sshd by default drops some of those beyond ten. */
    LOGINS_AT_ONCE = 8,
    SPARE_DESCRIPTORS = 128,
};

enum step {
    STEP_NEW,
    STEP_LOGGING_IN,
    STEP_ASKED,
    STEP_ACCEPTED,
    STEP_DROPPED,
};

struct candidate {
    struct chain_host *host;
    enum step step;
    int64_t began_at, heard_at, patience;
    struct channel channel;
    struct ssh ssh;
    struct interface interface;
    struct message accepted;
};

struct connector {
    struct candidate *each;
    struct chain *chain;
    const struct session_options *options;
    struct msg_request request;
};

static void ask(struct connector *connector, struct candidate *candidate, struct error *failure)
{
    const int64_t timeout = connector->options->timeout;
    connector->request.hello.path = path_describe(&candidate->interface, timeout);
    candidate->step = STEP_ASKED;
    candidate->heard_at = clock_ns();
    channel_send(&candidate->channel, MSG_ENCODE(MSG_REQUEST, .request = connector->request),
                 clock_ns() + timeout, failure);
}

static void try_listener(struct connector *connector, struct candidate *candidate,
                         struct error *failure)
{
    struct error attempt = {0};
    if (candidate->began_at == 0)
        candidate->began_at = clock_ns();
    candidate->patience = MIN(LONGEST_PATIENCE_NS, MAX(FIRST_PATIENCE_NS, 2 * candidate->patience));
    if (session_join_listener(&candidate->channel, connector->options, &candidate->host->address,
                              candidate->patience, &attempt) == 0) {
        candidate->interface = interface_of_socket(candidate->channel.fd);
        ask(connector, candidate, failure);
        return;
    }
    channel_close(&candidate->channel);
    if (attempt.kind != ERROR_PEER ||
        clock_ns() - candidate->began_at >= connector->options->timeout)
        error_copy(failure, &attempt);
}

static void start_login(const struct connector *connector, struct candidate *candidate,
                        struct error *failure)
{
    size_t logins = 0;
    for (size_t i = 0; i < connector->chain->count; i++)
        logins += connector->each[i].step == STEP_LOGGING_IN &&
                  clock_ns() - connector->each[i].began_at < LOGIN_NS;
    if (logins >= LOGINS_AT_ONCE)
        return;
    ssh_start(&candidate->ssh, &candidate->channel, &connector->options->ssh,
              &candidate->host->address, true, failure);
    candidate->step = STEP_LOGGING_IN;
    candidate->began_at = clock_ns();
}

static void read_login(struct connector *connector, struct candidate *candidate,
                       struct error *failure)
{
    const struct session_options *options = connector->options;
    if (ssh_read_ready(&candidate->ssh, &candidate->channel, options->timeout, failure) <= 0 ||
        channel_send(&candidate->channel, session_serve_frame(&candidate->ssh, options, true),
                     clock_ns() + options->timeout, failure) != 0)
        return;
    candidate->interface = candidate->ssh.own_interface;
    ask(connector, candidate, failure);
}

/* Takes the frame over. */
static void take_answer(const struct connector *connector, struct candidate *candidate,
                        cJSON *frame, struct error *failure)
{
    const struct msg_accepted *accepted = &candidate->accepted.accepted;
    if (msg_is(frame, MSG_ERROR)) {
        msg_unexpected(frame, failure);
    } else if (candidate->step == STEP_ASKED && !msg_is(frame, MSG_BEAT) &&
               msg_decode(&candidate->accepted, MSG_ACCEPTED, frame, failure) == 0) {
        candidate->step = STEP_ACCEPTED;
        if (!accepted->terms.wants_file_list ||
            accepted->terms.stripes != connector->request.transfer.stripes)
            msg_unexpected(frame, failure);
        candidate->host->is_deferred =
            connector->chain->may_defer && accepted->terms.has_other_writer;
        return;
    }
    cJSON_Delete(frame);
}

static void read_answers(const struct connector *connector, struct candidate *candidate,
                         struct error *failure)
{
    for (cJSON *frame = NULL;
         failure->kind == ERROR_NONE && channel_read(&candidate->channel, &frame, failure) > 0;) {
        candidate->heard_at = clock_ns();
        take_answer(connector, candidate, frame, failure);
    }
    if (clock_ns() - candidate->heard_at >= connector->options->timeout)
        error_set_because(failure, ERROR_PEER, CAUSE_TIMED_OUT,
                          "timed out: " THE_PEER " was silent for %s",
                          units_duration((double)connector->options->timeout).text);
}

static cJSON *make_error(const char *reason)
{
    struct error error = {0};
    error_set(&error, ERROR_PEER, "%s", reason);
    return parts_error_frame(&error);
}

static void drop(struct candidate *candidate)
{
    struct chain_host *host = candidate->host;
    const bool is_healthy = host->failure.kind == ERROR_NONE;
    if (is_healthy && candidate->step >= STEP_ASKED) {
        channel_send(&candidate->channel, make_error("the transfer to this host is put off"), 0,
                     &(struct error){0});
        channel_await_close(&candidate->channel, clock_ns() + GOODBYE_NS);
    }
    channel_close(&candidate->channel);
    ssh_close(&candidate->ssh, clock_ns() + (candidate->step >= STEP_ASKED ? HEARTBEAT_NS : 0),
              &host->failure);
    if (candidate->step == STEP_ACCEPTED)
        cJSON_Delete(candidate->accepted.frame);
    candidate->step = STEP_DROPPED;
    host->is_deferred &= is_healthy;
}

static void advance(struct connector *connector, struct candidate *candidate)
{
    struct chain_host *host = candidate->host;
    if (candidate->step == STEP_DROPPED)
        return;
    if (candidate->step == STEP_NEW && connector->options->ssh.enabled)
        start_login(connector, candidate, &host->failure);
    else if (candidate->step == STEP_NEW)
        try_listener(connector, candidate, &host->failure);
    else if (candidate->step == STEP_LOGGING_IN)
        read_login(connector, candidate, &host->failure);
    else
        read_answers(connector, candidate, &host->failure);
    if (host->failure.kind != ERROR_NONE || host->is_deferred)
        drop(candidate);
}

static void send_heartbeats(const struct connector *connector, int64_t *due)
{
    if (clock_ns() < *due)
        return;
    *due = clock_ns() + MIN(HEARTBEAT_NS, connector->options->timeout / 10);
    for (struct candidate *each = connector->each; each < connector->each + connector->chain->count;
         each++)
        if (each->step == STEP_ASKED || each->step == STEP_ACCEPTED)
            channel_send(&each->channel, MSG_ENCODE(MSG_BEAT, .beat.progress = (uint64_t)*due),
                         *due, &(struct error){0});
}

static int ask_all(struct connector *connector, struct error *err)
{
    const size_t count = connector->chain->count;
    struct pollfd *watched = xmalloc(count * sizeof(*watched));
    int64_t heartbeat_at = 0;
    for (bool is_settled = false; !is_settled && err->kind == ERROR_NONE;) {
        is_settled = true;
        for (size_t i = 0; i < count && signals_check(err) == 0; i++) {
            struct candidate *candidate = &connector->each[i];
            advance(connector, candidate);
            send_heartbeats(connector, &heartbeat_at);
            is_settled &= candidate->step >= STEP_ACCEPTED;
            watched[i] =
                (struct pollfd){candidate->channel.is_open ? candidate->channel.fd : -1, POLLIN, 0};
        }
        if (!is_settled && err->kind == ERROR_NONE)
            signals_poll(watched, count, clock_ns() + POLL_NS, err);
    }
    free(watched);
    return err->kind == ERROR_NONE ? 0 : -1;
}

static void add_member(struct coordinator *coordinator, size_t index,
                       const struct candidate *candidate, struct error *err)
{
    struct member *member = &coordinator->members[index];
    struct node *node = member->node;
    struct error failure = {0};
    snprintf(member->name, sizeof(member->name), "%s", candidate->host->name);
    member->ssh = candidate->ssh;
    member->interface = candidate->interface;
    member->state = MEMBER_PRESENT;
    node->name = member->name;
    node_clear_replies(node, 1);
    *node->replies = candidate->accepted;
    coordinator->loop.connections[index].channel = candidate->channel;
    event_loop_watch(&coordinator->loop, index, true);
    if (node_introduce(node, &node->replies->accepted.hello, coordinator->all.report, &failure) ==
        0)
        return;
    failure.node = (uint32_t)index;
    error_copy(err, &failure);
}

static void open_coordinator(struct coordinator *coordinator, const struct connector *connector,
                             size_t asked, struct report *report, struct error *err)
{
    struct chain *chain = connector->chain;
    int64_t peers_timeout = connector->options->timeout;
    coordinator_open(coordinator, chain->count + 1, false, connector->options, report);
    coordinator->is_chain = coordinator->loop.ignores_idleness = true;
    coordinator->members->state = MEMBER_PRESENT;
    coordinator->all.nodes->host = report->hosts->child;
    coordinator->all.nodes->identity = cJSON_Duplicate(identity_own(), true);
    for (size_t i = 0, index = 1; i < asked; i++) {
        if (connector->each[i].step != STEP_ACCEPTED)
            continue;
        add_member(coordinator, index++, &connector->each[i], err);
        peers_timeout =
            MIN(peers_timeout, parts_timeout(&connector->each[i].accepted.accepted.hello.path));
    }
    if (chain->count > 0) {
        struct node *nodes = coordinator->all.nodes;
        nodes[0].interface = coordinator->members[1].interface;
        interface_note_translation(&nodes[1].interface, &nodes[0].interface);
    }
    node_set_count_neighbours(&coordinator->all);
    event_loop_set_limits(&coordinator->loop, connector->options->timeout, peers_timeout);
}

int chain_connect(struct coordinator *coordinator, struct chain *chain,
                  const struct session_options *options, struct report *report,
                  struct msg_request request, struct error *err)
{
    const size_t asked = chain->count;
    struct connector connector = {xmalloc(asked * sizeof(struct candidate)), chain, options,
                                  request};
    connector.request.hello.host = report_add_host(report, host_describe("client"));
    connector.request.hello.identity = identity_own();
    connector.request.command = json_text(report->root, "command");
    fd_raise_limit(2 * asked + SPARE_DESCRIPTORS);
    for (size_t i = 0; i < asked; i++) {
        connector.each[i] = (struct candidate){.host = chain->hosts[i]};
        chain->hosts[i]->is_deferred = false;
    }
    ask_all(&connector, err);
    chain->count = 0;
    for (struct candidate *each = connector.each; each < connector.each + asked; each++) {
        if (each->step == STEP_ACCEPTED)
            chain->hosts[chain->count++] = each->host;
        else if (each->step != STEP_DROPPED)
            drop(each);
    }
    open_coordinator(coordinator, &connector, asked, report, err);
    free(connector.each);
    return err->kind == ERROR_NONE ? 0 : -1;
}

bool chain_may_be_echo(const struct error *failure)
{
    return failure->kind == ERROR_INTEGRITY || failure->cause == CAUSE_UCX ||
           failure->cause == CAUSE_STALLED || failure->cause == CAUSE_CRASHED;
}

/* Several hosts may have failed for one reason, such as a full disk, and only one was heard. */
static void await_close(struct channel *channel, int64_t deadline, struct error *failure)
{
    struct message told;
    for (cJSON *frame = NULL; channel_await(channel, deadline, &frame, &(struct error){0}) > 0 &&
                              clock_ns() < deadline + GOODBYE_NS;
         cJSON_Delete(frame)) {
        struct error own = {0};
        if (failure != NULL && msg_is(frame, MSG_ERROR) &&
            msg_decode(&told, MSG_ERROR, frame, &(struct error){0}) == 0 && !told.error.is_yours)
            parts_fail_as_peer(&told.error, &own);
        if (own.kind != ERROR_NONE && own.kind != ERROR_PEER && !chain_may_be_echo(&own))
            error_copy(failure, &own);
    }
}

static void say_goodbye(struct event_loop *loop, size_t index, const struct chain_host *host,
                        const struct error *outcome)
{
    if (host->row != NULL) {
        event_loop_send(loop, index, MSG_ENCODE(MSG_RESULT, .result.row = host->row));
        event_loop_send(loop, index, MSG_ENCODE(MSG_FINISH));
    } else if (outcome->node == 0 && !chain_may_be_echo(outcome)) {
        event_loop_send_error(loop, index, outcome);
    } else {
        event_loop_send(loop, index, make_error("another host or a link between two has failed"));
    }
}

void chain_close(struct coordinator *coordinator, const struct chain *chain,
                 const struct error *outcome)
{
    struct event_loop *loop = &coordinator->loop;
    const int64_t deadline = clock_ns() + MIN(GOODBYE_NS, loop->silence_limit);
    if (outcome->node > 0 && !chain_may_be_echo(outcome))
        error_copy(&chain->hosts[outcome->node - 1]->failure, outcome);
    for (size_t i = 1; i <= chain->count; i++)
        if (coordinator->members[i].state == MEMBER_PRESENT)
            say_goodbye(loop, i, chain->hosts[i - 1], outcome);
    event_loop_kill_runners(loop);
    for (size_t i = 1; i <= chain->count; i++) {
        struct chain_host *host = chain->hosts[i - 1];
        struct member *member = &coordinator->members[i];
        if (member->fault.cause != CAUSE_TIMED_OUT)
            await_close(&loop->connections[i].channel, deadline,
                        host->row == NULL ? &host->failure : NULL);
        channel_close(&loop->connections[i].channel);
    }
    for (size_t i = 1; i <= chain->count; i++)
        ssh_close(&coordinator->members[i].ssh,
                  coordinator->members[i].state == MEMBER_PRESENT ? deadline
                                                                  : clock_ns() + HEARTBEAT_NS,
                  &chain->hosts[i - 1]->failure);
    coordinator_close(coordinator, &(struct error){0});
}
