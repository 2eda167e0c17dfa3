#include "src/cluster/dial.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "src/base/log.h"
#include "src/base/process.h"
#include "src/base/signals.h"
#include "src/base/units.h"

#define RETRY_NS (50 * NS_PER_MS)
#define FIRST_ATTEMPT_NS NS_PER_S

/* A login that has taken longer no longer counts toward LOGINS_AT_ONCE. */
#define SLOW_LOGIN_NS NS_PER_S

enum {
    /* By default, sshd drops some of the connections beyond ten that are logging in. */
    LOGINS_PER_HOST = 8,
    LOGINS_AT_ONCE = 16, /* in all, since they may pass one jump host */
};

/*
 * A connection over TCP that is being made. It tries each address of the host in turn, again and
 * again, so that a client may start before its listener.
 */
struct call {
    const struct address *address;
    struct key *key;
    int64_t timeout, handshake_timeout;
    int64_t tell_at; /* when to tell the user that there is no answer yet */
    struct lookup *lookup;
    struct addrinfo *targets;
    const struct addrinfo *target; /* that is being tried; NULL between two rounds */
    int64_t patience;              /* with one target */
    int cause;                     /* the most telling errno value so far */
    bool is_connected;
    int64_t deadline; /* for connecting, and then for the current step of the handshake */
    int64_t wake_at;  /* when it must be advanced, even if its socket is not ready */
};

struct dialer {
    struct coordinator *coordinator;
    const struct meeting *meeting;
    struct call *calls; /* by member */
    struct key key;
};

static struct call call_begin(const struct address *address, struct key *key, int64_t timeout,
                              bool is_unattended)
{
    const bool tells = !is_unattended && isatty(STDERR_FILENO);
    return (struct call){
        .address = address,
        .key = key,
        .timeout = timeout,
        .handshake_timeout = timeout,
        .tell_at = tells ? clock_ns() + FIRST_ATTEMPT_NS : NEVER,
        /* An address that drops packets must not use up the time of the name's other addresses. */
        .patience = MIN(FIRST_ATTEMPT_NS, timeout / 2),
        .cause = ETIMEDOUT,
        .deadline = clock_ns() + timeout,
    };
}

static void call_end(struct call *call)
{
    if (call->lookup != NULL)
        lookup_finish(call->lookup, 0, &call->targets, &(struct error){0});
    if (call->targets != NULL)
        freeaddrinfo(call->targets);
}

/* This and the other steps of a call return 1 when they are done, 0 if they must wait, or -1. */
static int resolve(struct call *call, struct error *err)
{
    const char *host = call->address->host;
    if (address_is_link_local(host) && strchr(host, '%') == NULL)
        return fail(err, ERROR_USAGE,
                    "%s is a link-local address, which needs a zone, as in %s%%eth0", host, host);
    if (call->lookup == NULL)
        call->lookup = lookup_start(call->address);
    const int result = lookup_finish(call->lookup, call->deadline, &call->targets, err);
    if (result != 0)
        call->lookup = NULL;
    call->target = call->targets;
    call->wake_at = clock_ns() + LOOKUP_POLL_NS;
    return result;
}

/* Begins or goes on with the attempt on the current target. Returns as tcp_connect_result(). */
static int attempt(struct call *call, struct channel *channel)
{
    if (!channel->is_open) {
        const int fd = tcp_connect_start(call->target);
        if (fd < 0)
            return errno;
        channel_open(channel, fd, CHANNEL_PREAUTH_LIMIT);
        call->wake_at = MIN(call->deadline, clock_ns() + call->patience);
    }
    const int problem = tcp_connect_result(channel->fd);
    return problem == EINPROGRESS && clock_ns() >= call->wake_at ? ETIMEDOUT : problem;
}

static int begin_round(struct call *call, struct error *err)
{
    const struct figure timeout = units_duration((double)call->timeout);
    char place[ADDRESS_TEXT_SIZE];
    address_format(call->address, place);
    if (clock_ns() >= call->deadline)
        return fail(err, ERROR_PEER, "cannot connect to %s within %s: %s; %s", place, timeout.text,
                    strerror(call->cause),
                    call->cause == ECONNREFUSED ? "is ucxtool listening there?"
                                                : "check the address, the route and any firewall");
    if (clock_ns() >= call->tell_at) {
        say("no answer from %s yet (%s); trying for %s", place, strerror(call->cause),
            timeout.text);
        call->tell_at = NEVER;
    }
    call->target = call->targets;
    return 0;
}

static int try_targets(struct call *call, struct channel *channel, struct error *err)
{
    if (call->target == NULL && begin_round(call, err) != 0)
        return -1;
    for (; call->target != NULL; call->target = call->target->ai_next) {
        const int problem = attempt(call, channel);
        if (problem == EINPROGRESS)
            return 0;
        if (problem == 0) {
            call->is_connected = true;
            call->deadline = clock_ns() + call->handshake_timeout;
            return 1;
        }
        channel_close(channel);
        if (problem == ETIMEDOUT)
            call->patience = MIN(2 * call->patience, call->timeout);
        else if (call->cause != ECONNREFUSED)
            call->cause = problem;
    }
    call->wake_at = MIN(call->deadline, clock_ns() + RETRY_NS);
    return 0;
}

static int shake_hands(struct call *call, struct channel *channel, struct error *err)
{
    const enum handshake_step step = handshake_step(channel);
    const int result = handshake_join(channel, call->key, err);
    if (handshake_step(channel) != step)
        call->deadline = clock_ns() + call->handshake_timeout;
    call->wake_at = call->deadline;
    if (result != 0 || clock_ns() < call->deadline)
        return result;
    if (step == HANDSHAKE_PROOF)
        return fail_because(err, ERROR_PEER, CAUSE_TIMED_OUT,
                            "timed out: " THE_PEER " was silent in the TLS handshake");
    return fail_because(err, ERROR_PEER, CAUSE_TIMED_OUT,
                        "timed out: " THE_PEER
                        " took the connection, but said nothing for %s; if another program "
                        "that uses UCX has that port, 'ucxtool cat --probe' can tell",
                        units_duration((double)call->handshake_timeout).text);
}

/* Never blocks. Call it when the channel has call_events(), and at the call's `wake_at`. */
static int call_advance(struct call *call, struct channel *channel, struct error *err)
{
    int result = call->targets == NULL ? resolve(call, err) : 1;
    if (result > 0 && !call->is_connected)
        result = try_targets(call, channel, err);
    return result > 0 ? shake_hands(call, channel, err) : result;
}

static short call_events(const struct call *call)
{
    return call->is_connected ? POLLIN : POLLOUT;
}

int dial_tcp(struct channel *channel, const struct address *address, struct key *key,
             int64_t timeout, int64_t handshake_timeout, struct error *err)
{
    struct call call = call_begin(address, key, timeout, false);
    int result = 0;
    call.handshake_timeout = handshake_timeout;
    while (result == 0 && (result = call_advance(&call, channel, err)) == 0) {
        struct pollfd ready = {channel->is_open ? channel->fd : -1, call_events(&call), 0};
        if (signals_poll(&ready, 1, call.wake_at, err) < 0)
            result = -1;
    }
    call_end(&call);
    if (result > 0)
        return 0;
    channel_close(channel);
    return result;
}

static void lose_member(struct coordinator *coordinator, size_t index, const struct error *failure,
                        struct error *err)
{
    struct event lost = {.kind = EVENT_LOST, .index = index, .failure = *failure};
    channel_close(&coordinator->loop.connections[index].channel);
    if (coordinator->all.is_group) {
        coordinator_release(coordinator, index, 0, &lost.failure);
        coordinator_lose(coordinator, index, failure->kind, "is missing: %s", lost.failure.message);
    } else {
        coordinator_take_failure(coordinator, &lost, err);
    }
}

/* From here on the member's connection has frames, and the event loop reads them. */
static void greet(const struct dialer *dialer, size_t index, struct error *err)
{
    struct event_loop *loop = &dialer->coordinator->loop;
    struct error failure = {0};
    dialer->coordinator->members[index].state = MEMBER_STARTING;
    loop->connections[index].is_raw = false;
    event_loop_watch(loop, index, false);
    dialer->meeting->greet(dialer->meeting->context, index, &failure);
    if (failure.kind != ERROR_NONE)
        lose_member(dialer->coordinator, index, &failure, err);
}

static void watch_raw(struct coordinator *coordinator, size_t index, short events, int64_t deadline)
{
    struct connection *connection = &coordinator->loop.connections[index];
    coordinator->members[index].state = MEMBER_STARTING;
    connection->is_watched = connection->is_raw = true;
    connection->raw_events = events;
    connection->raw_deadline = deadline;
}

/* Goes on with a login or a call. */
static void advance(const struct dialer *dialer, size_t index, struct error *err)
{
    struct coordinator *coordinator = dialer->coordinator;
    struct member *member = &coordinator->members[index];
    struct channel *channel = &coordinator->loop.connections[index].channel;
    struct call *call = &dialer->calls[index];
    const int64_t timeout = coordinator->all.options->timeout;
    const bool by_ssh = member->way == DIAL_SSH;
    struct error failure = {0};
    const int result = by_ssh ? ssh_read_ready(&member->ssh, channel, timeout, &failure)
                              : call_advance(call, channel, &failure);
    if (result > 0) {
        member->interface = by_ssh ? member->ssh.own_interface : interface_of_socket(channel->fd);
        greet(dialer, index, err);
    } else if (result < 0) {
        lose_member(coordinator, index, &failure, err);
    } else if (by_ssh) {
        watch_raw(coordinator, index, POLLIN, ssh_deadline(&member->ssh, timeout));
    } else {
        watch_raw(coordinator, index, call_events(call), call->wake_at);
    }
}

static void start_fork(const struct dialer *dialer, size_t index, struct error *err)
{
    struct coordinator *coordinator = dialer->coordinator;
    struct member *member = &coordinator->members[index];
    struct connection *connections = coordinator->loop.connections;
    int fd = -1;
    const pid_t pid = process_fork(&fd, err);
    if (pid < 0)
        return;
    channel_open(&connections[index].channel, fd, CHANNEL_LIMIT);
    member->pid = pid;
    member->interface = interface_between("", "");
    if (pid == 0) {
        for (size_t other = 0; other < index; other++)
            channel_close(&connections[other].channel);
        dialer->meeting->serve(coordinator, index, err);
        _exit(err->kind == ERROR_NONE ? EXIT_SUCCESS : EXIT_FAILURE);
    }
    greet(dialer, index, err);
}

static void start_call(struct dialer *dialer, size_t index, struct error *err)
{
    const struct session_options *options = dialer->coordinator->all.options;
    if (dialer->key.text[0] == '\0' && key_load(&dialer->key, &options->key, err) != 0)
        return;
    dialer->calls[index] = call_begin(&dialer->coordinator->members[index].address, &dialer->key,
                                      options->timeout, dialer->meeting->is_unattended);
    advance(dialer, index, err);
}

static void start_login(const struct dialer *dialer, size_t index, struct error *err)
{
    struct coordinator *coordinator = dialer->coordinator;
    const struct session_options *options = coordinator->all.options;
    struct member *member = &coordinator->members[index];
    struct channel *channel = &coordinator->loop.connections[index].channel;
    const bool has_begun =
        member->spare_login != NULL && ssh_take_spare(member->spare_login, &member->ssh, channel);
    if (has_begun && member->ssh.is_ready)
        advance(dialer, index, err);
    else if (has_begun || ssh_start(&member->ssh, channel, &options->ssh, &member->address,
                                    dialer->meeting->is_unattended, err) == 0)
        watch_raw(coordinator, index, POLLIN, ssh_deadline(&member->ssh, options->timeout));
}

/* Starts all absent members, but only as many logins as the limits allow. */
static void start_members(struct dialer *dialer, struct error *err)
{
    const struct coordinator *coordinator = dialer->coordinator;
    const char *host = "";
    size_t on_host = 0;
    size_t recent = 0;
    for (size_t i = 0;
         i < coordinator->all.count && recent < LOGINS_AT_ONCE && err->kind == ERROR_NONE; i++) {
        const struct member *member = &coordinator->members[i];
        const bool is_absent = member->state == MEMBER_ABSENT;
        const bool is_raw =
            member->state == MEMBER_STARTING && coordinator->loop.connections[i].is_raw;
        if (is_absent && member->way == DIAL_FORK)
            start_fork(dialer, i, err);
        else if (is_absent && member->way == DIAL_TCP)
            start_call(dialer, i, err);
        if (member->way != DIAL_SSH || !(is_absent || is_raw))
            continue;
        on_host = strcmp(member->address.host, host) == 0 ? on_host + 1 : 1;
        host = member->address.host;
        if (is_absent && on_host <= LOGINS_PER_HOST)
            start_login(dialer, i, err);
        recent += member->ssh.pid != 0 && !member->ssh.is_ready &&
                  clock_ns() - member->ssh.started_at < SLOW_LOGIN_NS;
    }
}

/* Keeps the frame, unless it leaves a failure in the event. */
static void take_hello(const struct dialer *dialer, struct event *event)
{
    const struct member *member = &dialer->coordinator->members[event->index];
    struct message hello;
    if (member->state != MEMBER_STARTING) {
        msg_unexpected(event->frame, &event->failure);
    } else if (msg_decode(&hello, dialer->meeting->hello, event->frame, &event->failure) == 0) {
        node_clear_replies(member->node, 1);
        *member->node->replies = hello;
        dialer->meeting->admit(dialer->meeting->context, event->index);
    }
}

/* A member that sends only heartbeats is not silent, and must still not be awaited for ever. */
static void check_stalls(struct coordinator *coordinator, struct error *err)
{
    const struct event_loop *loop = &coordinator->loop;
    for (size_t i = 0; i < loop->count; i++) {
        const struct connection *connection = &loop->connections[i];
        if (coordinator->members[i].state != MEMBER_STARTING || connection->is_raw ||
            event_loop_stalled_for(loop, &connection->activity) < coordinator->stall_limit)
            continue;
        struct event stall = {.kind = EVENT_LOST, .index = i};
        event_loop_fail_for_stall(loop, coordinator->stall_limit, &stall.failure);
        coordinator_take_failure(coordinator, &stall, err);
    }
}

static void take_event(const struct dialer *dialer, struct event *event, struct error *err)
{
    if (event->kind == EVENT_RAW)
        advance(dialer, event->index, err);
    else if (event->kind == EVENT_ACCEPTED)
        dialer->meeting->receive(dialer->meeting->context, &event->accepted);
    else if (event->kind == EVENT_WOKEN)
        check_stalls(dialer->coordinator, err);
    else if (event->kind == EVENT_FRAME && !msg_is(event->frame, MSG_ERROR))
        take_hello(dialer, event);
    coordinator_take_failure(dialer->coordinator, event, err);
}

/* A member that is lost fails the meeting, unless that is tolerated. */
static bool is_over(const struct coordinator *coordinator, struct error *err)
{
    bool is_complete = true;
    for (size_t i = 0; i < coordinator->all.count; i++) {
        const struct member *member = &coordinator->members[i];
        if (member->state == MEMBER_LOST && !coordinator->tolerates_loss)
            error_copy(err, &member->fault);
        is_complete &= member->state >= MEMBER_PRESENT;
    }
    return is_complete || err->kind != ERROR_NONE;
}

int dial_members(struct coordinator *coordinator, const struct meeting *meeting, int64_t deadline,
                 struct error *err)
{
    struct event_loop *loop = &coordinator->loop;
    struct dialer dialer = {coordinator, meeting,
                            .calls = xcalloc(loop->count, sizeof(struct call))};
    struct event event;
    start_members(&dialer, err);
    while (!is_over(coordinator, err) && clock_ns() < deadline &&
           event_loop_wait(loop, NULL, 0, deadline, &event, err) == 0) {
        take_event(&dialer, &event, err);
        start_members(&dialer, err);
    }
    for (size_t i = 0; i < loop->count; i++) {
        call_end(&dialer.calls[i]);
        if (err->kind != ERROR_NONE && loop->connections[i].is_raw)
            channel_close(&loop->connections[i].channel);
    }
    free(dialer.calls);
    explicit_bzero(&dialer.key, sizeof(dialer.key));
    return err->kind == ERROR_NONE ? 0 : -1;
}
