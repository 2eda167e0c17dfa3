#include "src/cluster/rendezvous.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "lib/clock.h"
#include "src/base/text.h"
#include "src/base/units.h"
#include "src/base/version.h"
#include "src/cluster/join.h"
#include "src/cluster/parts.h"
#include "src/cluster/rendezvous_file.h"
#include "src/cluster/tcp.h"

enum {
    /* By default, sshd drops some of the connections beyond ten that are logging in. */
    LOGINS_PER_HOST = 8,
    LOGINS_AT_ONCE = 16, /* in all, since they may pass one jump host; slow ones do not count */
    MISSING_NAMED = 8,
    ARRIVALS_AT_ONCE = 16, /* between two heartbeats */
};

#define SLOW_LOGIN_NS NS_PER_S

struct rendezvous {
    struct coordinator *coordinator;
    const struct rank_layout *layout;
    int64_t timeout;
    char leader[300];
    struct preauth preauth;
    struct rendezvous_file file;
};

static int start_here(struct rendezvous *rendezvous, uint32_t rank, struct error *err)
{
    struct coordinator *coordinator = rendezvous->coordinator;
    struct member *member = &coordinator->members[rank];
    const pid_t pid = coordinator_fork(coordinator, rank, err);
    if (pid == 0) {
        join_starter(&coordinator->loop.connections[rank].channel, &member->interface,
                     rendezvous->timeout, err);
        _exit(EXIT_SUCCESS);
    }
    member->state = MEMBER_STARTING;
    event_loop_watch(&coordinator->loop, rank, false);
    return pid < 0 ? -1 : 0;
}

static int start_by_ssh(struct coordinator *coordinator, struct error *err)
{
    const char *host = "";
    size_t logins = 0;
    size_t recent = 0;
    for (size_t rank = 0; rank < coordinator->all.count && recent < LOGINS_AT_ONCE; rank++) {
        struct member *member = &coordinator->members[rank];
        struct connection *connection = &coordinator->loop.connections[rank];
        struct address address;
        if (member->state != MEMBER_ABSENT &&
            !(member->state == MEMBER_STARTING && connection->is_raw))
            continue;
        logins = strcmp(member->hostname, host) == 0 ? logins + 1 : 1;
        host = member->hostname;
        if (member->state != MEMBER_ABSENT)
            recent += clock_ns() - member->ssh.started_at < SLOW_LOGIN_NS;
        if (member->state != MEMBER_ABSENT || logins > LOGINS_PER_HOST)
            continue;
        recent++;
        if (address_parse(&address, host, err) != 0 ||
            ssh_start(&member->ssh, &connection->channel, &coordinator->all.options->ssh, &address,
                      true, err) != 0)
            return -1;
        member->state = MEMBER_STARTING;
        connection->is_raw = true;
        event_loop_watch(&coordinator->loop, rank, false);
    }
    return 0;
}

static void read_ssh(struct rendezvous *rendezvous, size_t rank)
{
    struct coordinator *coordinator = rendezvous->coordinator;
    struct member *member = &coordinator->members[rank];
    struct connection *connection = &coordinator->loop.connections[rank];
    struct error failure = {0};
    const int ready =
        ssh_read_ready(&member->ssh, &connection->channel, rendezvous->timeout, &failure);
    if (ready == 0) {
        connection->activity.heard_at =
            ssh_deadline(&member->ssh, rendezvous->timeout) - coordinator->loop.silence_limit;
    } else if (ready > 0) {
        connection->is_raw = false;
        member->interface = member->ssh.own_interface;
        event_loop_watch(&coordinator->loop, rank, false);
        event_loop_send(
            &coordinator->loop, rank,
            MSG_ENCODE(MSG_ENLIST, .enlist.path = path_describe(&member->ssh.peer_interface,
                                                                rendezvous->timeout)));
    } else {
        channel_close(&connection->channel);
        ssh_close(&member->ssh, 0, &failure);
        coordinator_lose(coordinator, rank, failure.kind, "is missing: %s", failure.message);
    }
}

/* A host's own name may resolve to loopback there, so for a name rank 0 listens everywhere. */
static int listen_for_ranks(struct rendezvous *rendezvous, struct error *err)
{
    const struct rank_layout *layout = rendezvous->layout;
    const bool by_file = layout->rank_source == RANKS_BY_FILE;
    struct preauth *preauth = &rendezvous->preauth;
    struct address address = layout->place;
    if (by_file)
        address = layout->one_machine ? (struct address){.host = "127.0.0.1"} : (struct address){0};
    else if (!layout->listens_everywhere && strcmp(address.host, "localhost") == 0)
        snprintf(address.host, sizeof(address.host), "127.0.0.1");
    else if (layout->listens_everywhere || !address_is_numeric(address.host))
        address.host[0] = '\0';
    if (preauth_open(preauth, rendezvous->timeout, layout->ranks, err) != 0 ||
        key_load(&preauth->key, &rendezvous->coordinator->all.options->key, err) != 0)
        return -1;
    struct error failure = {0};
    if ((preauth->socket_fd = tcp_listen(&address, &failure)) < 0)
        return fail(err, failure.kind,
                    "rank 0 %s; give --rendezvous with an address of its host and a free port",
                    failure.message);
    if (!by_file && !layout->also_by_file)
        return 0;
    /* If the file is only a fallback, a failure to write it is ignored. */
    rendezvous_file_write(&rendezvous->file, layout,
                          address_of_socket(preauth->socket_fd, SIDE_LOCAL).port,
                          by_file ? err : &failure);
    return err->kind == ERROR_NONE ? 0 : -1;
}

/* Takes the message's frame over. */
static void admit_rank(struct rendezvous *rendezvous, size_t rank, const struct message *message)
{
    struct coordinator *coordinator = rendezvous->coordinator;
    struct member *member = &coordinator->members[rank];
    struct error failure = {0};
    node_clear_replies(member->node, 1);
    *member->node->replies = *message;
    if (node_introduce(member->node, &message->join.hello, coordinator->all.report, &failure) !=
        0) {
        coordinator_lose(coordinator, rank, failure.kind, "failed: %s", failure.message);
        return;
    }
    /* A rank that ssh has started keeps the name from --hosts, and is not connected to rank 0. */
    if (member->ssh.pid == 0) {
        coordinator_name_rank(coordinator, rank, json_text(member->node->host, "hostname"));
        interface_note_translation(&member->node->interface, &member->interface);
    }
    member->state = MEMBER_PRESENT;
    event_loop_watch(&coordinator->loop, rank, true);
    event_loop_send(&coordinator->loop, rank,
                    MSG_ENCODE(MSG_ADMITTED,
                               .admitted = {path_describe(&member->interface, rendezvous->timeout),
                                            rendezvous->leader}));
}

/* This is the first frame of a rank that the coordinator has started itself. */
static void take_frame(struct rendezvous *rendezvous, struct event *event)
{
    struct message message;
    if (rendezvous->coordinator->members[event->index].state != MEMBER_STARTING)
        msg_unexpected(event->frame, &event->failure);
    else if (msg_decode(&message, MSG_JOIN, event->frame, &event->failure) == 0)
        admit_rank(rendezvous, event->index, &message);
}

static int check_arrival(const struct rendezvous *rendezvous, struct message *message, cJSON *frame,
                         struct error *err)
{
    struct coordinator *coordinator = rendezvous->coordinator;
    const struct msg_join *join = &message->join;
    if (!msg_is(frame, MSG_JOIN))
        return fail(err, ERROR_PEER,
                    "the ranks of a coll or a mesh meet on this port; give the port of a listener");
    if (msg_decode(message, MSG_JOIN, frame, err) != 0)
        return -1;
    const char *command = json_text(coordinator->all.report->root, "command");
    const char *host = json_text(join->hello.host, "hostname");
    if (strcmp(or_empty(join->job), rendezvous->layout->job) != 0 ||
        (rendezvous->layout->rank_source == RANKS_BY_FILE &&
         strcmp(or_empty(join->token), rendezvous->file.token) != 0))
        return fail(err, ERROR_PEER, "the ranks of another job are meeting there");
    if (join->ranks != coordinator->all.count || strcmp(or_empty(join->command), command) != 0)
        return fail(err, ERROR_USAGE,
                    "rank 0 runs %s with %zu ranks, and rank %" PRIu64
                    " (%.255s) %.40s with %" PRIu64,
                    command, coordinator->all.count, join->rank, host, or_empty(join->command),
                    join->ranks);
    if (join->rank >= coordinator->all.count ||
        coordinator->members[join->rank].state != MEMBER_ABSENT)
        return fail(err, ERROR_USAGE, "a process on %.255s is a second rank %" PRIu64, host,
                    join->rank);
    return 0;
}

/* A rank that is slow to introduce itself is dropped. It then connects again. */
static void receive_arrival(struct rendezvous *rendezvous, struct channel *proven)
{
    struct coordinator *coordinator = rendezvous->coordinator;
    const int64_t patience = 3 * coordinator->loop.interval;
    struct error refusal = {0};
    struct message message;
    cJSON *frame = NULL;
    if (handshake_welcome(proven, patience, &refusal) != 0 ||
        channel_await(proven, clock_ns() + patience, &frame, &refusal) <= 0) {
        channel_close(proven);
    } else if (check_arrival(rendezvous, &message, frame, &refusal) != 0) {
        preauth_refuse(&rendezvous->preauth, proven, &refusal);
        cJSON_Delete(frame);
    } else {
        coordinator->loop.connections[message.join.rank].channel = *proven;
        coordinator->members[message.join.rank].interface = interface_of_socket(proven->fd);
        admit_rank(rendezvous, message.join.rank, &message);
    }
}

static int serve_event(struct rendezvous *rendezvous, int64_t deadline, struct error *err)
{
    struct pollfd watched[PREAUTH_MAX_WATCHED];
    struct channel proven;
    struct event event;
    const size_t count = preauth_watch(&rendezvous->preauth, watched, &deadline);
    if (event_loop_wait(&rendezvous->coordinator->loop, watched, count, deadline, &event, err) != 0)
        return -1;
    if (event.kind == EVENT_RAW)
        read_ssh(rendezvous, event.index);
    if (event.kind == EVENT_FRAME && !msg_is(event.frame, MSG_ERROR))
        take_frame(rendezvous, &event);
    coordinator_take_failure(rendezvous->coordinator, &event, err);
    for (size_t i = 0; i < ARRIVALS_AT_ONCE && preauth_next(&rendezvous->preauth, watched, &proven);
         i++)
        receive_arrival(rendezvous, &proven);
    return err->kind == ERROR_NONE ? 0 : -1;
}

static void give_up(struct rendezvous *rendezvous, struct error *err)
{
    struct coordinator *coordinator = rendezvous->coordinator;
    const struct figure waited = units_duration((double)rendezvous->timeout);
    char names[1000] = "";
    char refusal[sizeof(err->message)] = "";
    uint32_t missing = 0;
    if (rendezvous->preauth.refusal.kind != ERROR_NONE)
        text_append(refusal, sizeof(refusal), "; one was turned away: %s",
                    rendezvous->preauth.refusal.message);
    else if (rendezvous->preauth.has_had_silent_caller)
        text_append(refusal, sizeof(refusal),
                    "; something connected and left, as a rank of another release than "
                    "ucxtool " UCXTOOL_VERSION " does; run one release on all ranks");
    for (size_t rank = 0; rank < coordinator->all.count; rank++) {
        if (coordinator->members[rank].state != MEMBER_ABSENT)
            continue;
        coordinator_lose(coordinator, rank, ERROR_PEER, "is missing: it did not come within %s%s",
                         waited.text, refusal);
        if (missing++ < MISSING_NAMED)
            text_append(names, sizeof(names), "%s%s", missing == 1 ? "" : ", ",
                        coordinator->members[rank].name);
    }
    if (missing > 0 && !coordinator->tolerates_loss)
        error_set(err, ERROR_PEER, "%u of %zu ranks did not come within %s: %s%s%s", missing,
                  coordinator->all.count, waited.text, names,
                  missing > MISSING_NAMED ? " and more" : "", refusal);
}

static int await_all(struct rendezvous *rendezvous, struct error *err)
{
    struct coordinator *coordinator = rendezvous->coordinator;
    int64_t deadline = rendezvous->preauth.socket_fd > 0 ? clock_ns() + rendezvous->timeout : NEVER;
    for (;;) {
        bool is_complete = true;
        if (clock_ns() >= deadline) {
            give_up(rendezvous, err);
            deadline = NEVER;
        }
        for (const struct member *member = coordinator->members;
             member < coordinator->members + coordinator->all.count; member++) {
            if (member->state == MEMBER_LOST && !coordinator->tolerates_loss)
                return error_copy(err, &member->fault);
            is_complete &= member->state >= MEMBER_PRESENT;
        }
        if (is_complete)
            return 0;
        if ((rendezvous->layout->rank_source == RANKS_BY_SSH &&
             start_by_ssh(coordinator, err) != 0) ||
            serve_event(rendezvous, deadline, err) != 0)
            return -1;
    }
}

int rendezvous(struct coordinator *coordinator, const struct rank_layout *layout, struct error *err)
{
    struct rendezvous rendezvous = {
        .coordinator = coordinator, .layout = layout, .timeout = coordinator->all.options->timeout};
    const bool listens =
        layout->rank_source == RANKS_AT_ADDRESS || layout->rank_source == RANKS_BY_FILE;
    const uint32_t started_here = layout->rank_source == RANKS_HERE ? layout->ranks : listens;
    char hostname[256] = "";
    gethostname(hostname, sizeof(hostname) - 1);
    snprintf(rendezvous.leader, sizeof(rendezvous.leader), "rank 0 (%s)", hostname);
    int result = 0;
    for (uint32_t rank = 0; rank < started_here && result == 0; rank++) {
        coordinator_name_rank(coordinator, rank, hostname);
        result = start_here(&rendezvous, rank, err);
    }
    if (result == 0 && listens)
        result = listen_for_ranks(&rendezvous, err);
    if (result == 0)
        result = await_all(&rendezvous, err);
    rendezvous_file_remove(&rendezvous.file);
    preauth_close(&rendezvous.preauth);
    return result;
}
