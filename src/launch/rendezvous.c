#include "src/launch/rendezvous.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "lib/clock.h"
#include "src/base/process.h"
#include "src/base/text.h"
#include "src/base/units.h"
#include "src/control/agent.h"
#include "src/control/hello.h"
#include "src/launch/rendezvous_file.h"
#include "src/net/preauth.h"
#include "src/net/tcp.h"

enum {
    /* By default, sshd drops some of the connections beyond ten that are logging in. */
    LOGINS_PER_HOST = 8,
    MISSING_NAMED = 8,
    ARRIVALS_AT_ONCE = 16, /* between two heartbeats */
};

_Static_assert(1 + PREAUTH_SLOTS <= HUB_MAX_WATCHED, "the hub can watch a lobby");

struct rendezvous {
    struct hub *hub;
    const struct rank_layout *layout;
    char hub_name[300];
    int socket_fd;
    struct preauth preauth;
    struct rendezvous_file file;
    struct error refusal; /* the last */
};

static int start_here(struct hub *hub, uint32_t rank, struct error *err)
{
    struct seat *seat = &hub->seats[rank];
    int fd = -1;
    const pid_t pid = process_fork(&fd, err);
    if (pid < 0)
        return -1;
    seat->hub_interface = address_interface_of("");
    channel_open(&seat->channel, fd, CHANNEL_LIMIT);
    if (pid == 0) {
        for (uint32_t other = 0; other < rank; other++)
            channel_close(&hub->seats[other].channel);
        agent_enlist(&seat->channel, &seat->hub_interface, hub->timeout, err);
        _exit(EXIT_SUCCESS);
    }
    seat->pid = pid;
    seat->state = SEAT_CALLED;
    seat->heard_at = clock_ns();
    return 0;
}

static int start_by_ssh(struct hub *hub, struct error *err)
{
    const char *host = "";
    size_t logins = 0;
    for (struct seat *seat = hub->seats; seat < hub->seats + hub->size; seat++) {
        struct address address;
        if (seat->state > SEAT_STARTING)
            continue;
        logins = strcmp(seat->hostname, host) == 0 ? logins + 1 : 1;
        host = seat->hostname;
        if (seat->state != SEAT_EMPTY || logins > LOGINS_PER_HOST)
            continue;
        if (address_parse(&address, host, err) != 0 ||
            ssh_start(&seat->ssh, &seat->channel, &hub->options->end.ssh, &address, true, err) != 0)
            return -1;
        seat->state = SEAT_STARTING;
        seat->heard_at = clock_ns();
    }
    return 0;
}

/* A name may stand for loopback on its own host, so only a number narrows where it listens. */
static int open_door(struct rendezvous *rendezvous, struct error *err)
{
    const struct rank_layout *layout = rendezvous->layout;
    const bool by_file = layout->gathering == GATHER_BY_FILE;
    struct address address = layout->place;
    if (by_file)
        address = layout->one_machine ? (struct address){.host = "127.0.0.1"} : (struct address){0};
    else if (strcmp(address.host, "localhost") == 0)
        snprintf(address.host, sizeof(address.host), "127.0.0.1");
    else if (!address_is_numeric(address.host))
        address.host[0] = '\0';
    if (preauth_open(&rendezvous->preauth, rendezvous->hub->timeout, rendezvous->hub->size, err) !=
            0 ||
        key_load(&rendezvous->preauth.key, &rendezvous->hub->options->end.key, err) != 0)
        return -1;
    struct error failure = {0};
    if ((rendezvous->socket_fd = tcp_listen(&address, &failure)) < 0) {
        *strchrnul(failure.message, ';') = '\0';
        return fail(err, failure.kind,
                    "rank 0 %s; give --rendezvous with an address of its host and a free port",
                    failure.message);
    }
    return by_file ? rendezvous_file_post(&rendezvous->file, layout,
                                          address_of_socket(rendezvous->socket_fd, SIDE_LOCAL).port,
                                          err)
                   : 0;
}

/* Takes `hello` over. */
static void seat_rank(struct rendezvous *rendezvous, uint32_t rank, cJSON *hello)
{
    struct hub *hub = rendezvous->hub;
    struct seat *seat = &hub->seats[rank];
    if (seat->state == SEAT_TAKEN || !frame_is(hello, "join") ||
        !cJSON_IsObject(json_get(json_get(hello, "host"), "ucx_config"))) {
        hub_lose(hub, rank, ERROR_PEER, "sent an unexpected '%.40s' frame",
                 json_text(hello, "type"));
        cJSON_Delete(hello);
        return;
    }
    hub->nodes[rank].hello = hello;
    /* One that ssh has reached keeps the name that it was given by. */
    if (seat->ssh.pid == 0)
        hub_name_seat(hub, rank, json_text(json_get(hello, "host"), "hostname"));
    seat->state = SEAT_TAKEN;
    seat->heard_at = seat->ran_at = clock_ns();
    cJSON *admitted = frame_new("admitted");
    hello_tell_way(admitted, &seat->hub_interface, hub->timeout);
    json_set_text(admitted, "hub", rendezvous->hub_name);
    hub_tell(hub, rank, admitted);
}

static int check_arrival(const struct rendezvous *rendezvous, const cJSON *hello, struct error *err)
{
    const struct hub *hub = rendezvous->hub;
    const char *command = json_text(hub->report->root, "command");
    const char *host = json_text(json_get(hello, "host"), "hostname");
    const uint64_t rank = json_count(hello, "rank");
    if (!frame_is(hello, "join") || !json_is(hello, "job", rendezvous->layout->job) ||
        !json_is(hello, "token", rendezvous->file.token))
        return fail(err, ERROR_PEER, "the ranks of another job are meeting there");
    if (json_count(hello, "ranks") != hub->size || !json_is(hello, "command", command))
        return fail(err, ERROR_USAGE,
                    "rank 0 runs %s with %u ranks, and rank %" PRIu64
                    " (%.255s) %.40s with %" PRIu64,
                    command, hub->size, rank, host, json_text(hello, "command"),
                    json_count(hello, "ranks"));
    if (rank >= hub->size || hub->seats[rank].state != SEAT_EMPTY)
        return fail(err, ERROR_USAGE, "a process on %.255s is a second rank %" PRIu64, host, rank);
    return 0;
}

/* One that is slow to introduce itself is dropped, and comes again. */
static void receive_arrival(struct rendezvous *rendezvous, struct channel *channel)
{
    struct hub *hub = rendezvous->hub;
    struct error refusal = {0};
    cJSON *hello = NULL;
    if (channel_await(channel, clock_ns() + 3 * hub->heartbeat.interval, &hello, &refusal) <= 0) {
        channel_close(channel);
    } else if (check_arrival(rendezvous, hello, &refusal) != 0) {
        if (refusal.kind == ERROR_USAGE)
            rendezvous->refusal = refusal;
        preauth_turn_away(&rendezvous->preauth, channel, &refusal);
        cJSON_Delete(hello);
    } else {
        const uint32_t rank = (uint32_t)json_count(hello, "rank");
        hub->seats[rank].channel = *channel;
        hub->seats[rank].hub_interface = address_interface(channel->fd);
        seat_rank(rendezvous, rank, hello);
    }
}

static int await_arrivals(struct rendezvous *rendezvous, int64_t deadline, struct error *err)
{
    struct preauth *preauth = &rendezvous->preauth;
    struct pollfd watched[1 + PREAUTH_SLOTS] = {{rendezvous->socket_fd, POLLIN, 0}};
    struct channel proven;
    struct news news;
    deadline = MIN(deadline, preauth_expire(preauth));
    preauth_watch(preauth, watched + 1);
    const int result = hub_wait(rendezvous->hub, watched, 1 + preauth->slots, deadline, &news, err);
    if (result > 0 && news.frame != NULL)
        seat_rank(rendezvous, news.rank, news.frame);
    if (result != 0)
        return result < 0 ? -1 : 0;
    for (size_t i = 0, arrivals = 0; i < preauth->slots && arrivals < ARRIVALS_AT_ONCE; i++) {
        if (watched[1 + i].revents != 0 &&
            preauth_hear(preauth, &preauth->connections[i], &proven)) {
            receive_arrival(rendezvous, &proven);
            arrivals++;
        }
    }
    if (watched[0].revents != 0)
        preauth_admit(preauth, rendezvous->socket_fd);
    return 0;
}

static void give_up(struct rendezvous *rendezvous, struct error *err)
{
    struct hub *hub = rendezvous->hub;
    const struct figure waited = units_duration((double)hub->timeout);
    char names[1000] = "";
    uint32_t missing = 0;
    for (uint32_t rank = 0; rank < hub->size; rank++) {
        if (hub->seats[rank].state != SEAT_EMPTY)
            continue;
        hub_lose(hub, rank, ERROR_PEER, "is missing: it did not come within %s", waited.text);
        if (missing++ < MISSING_NAMED)
            text_append(names, sizeof(names), "%s%s", missing == 1 ? "" : ", ",
                        hub->seats[rank].name);
    }
    if (missing == 0)
        return;
    error_set(err, ERROR_PEER, "%u of %u ranks did not come within %s: %s%s", missing, hub->size,
              waited.text, names, missing > MISSING_NAMED ? " and more" : "");
    if (rendezvous->refusal.kind != ERROR_NONE)
        error_append(err, "; one was turned away: %s", rendezvous->refusal.message);
}

static int await_all(struct rendezvous *rendezvous, bool needs_all, struct error *err)
{
    struct hub *hub = rendezvous->hub;
    int64_t deadline = rendezvous->socket_fd >= 0 ? clock_ns() + hub->timeout : NEVER;
    for (;;) {
        struct error tolerated = {0};
        bool complete = true;
        if (clock_ns() >= deadline) {
            give_up(rendezvous, needs_all ? err : &tolerated);
            deadline = NEVER;
        }
        for (const struct seat *seat = hub->seats; seat < hub->seats + hub->size; seat++) {
            if (seat->state == SEAT_LOST && needs_all)
                return fail_on(err, seat->fault.side, seat->fault.kind, "%s", seat->fault.message);
            complete &= seat->state >= SEAT_TAKEN;
        }
        if (complete)
            return 0;
        if ((rendezvous->layout->gathering == GATHER_BY_SSH && start_by_ssh(hub, err) != 0) ||
            await_arrivals(rendezvous, deadline, err) != 0)
            return -1;
    }
}

int rendezvous(struct hub *hub, const struct rank_layout *layout, bool needs_all, struct error *err)
{
    struct rendezvous rendezvous = {.hub = hub, .layout = layout, .socket_fd = -1};
    const bool meets =
        layout->gathering == GATHER_AT_ADDRESS || layout->gathering == GATHER_BY_FILE;
    char hostname[256] = "";
    gethostname(hostname, sizeof(hostname) - 1);
    snprintf(rendezvous.hub_name, sizeof(rendezvous.hub_name), "rank 0 (%s)", hostname);
    int result = 0;
    for (uint32_t rank = 0;
         rank < (layout->gathering == GATHER_HERE ? hub->size : meets) && result == 0; rank++) {
        hub_name_seat(hub, rank, hostname);
        result = start_here(hub, rank, err);
    }
    if (result == 0 && meets)
        result = open_door(&rendezvous, err);
    if (result == 0)
        result = await_all(&rendezvous, needs_all, err);
    rendezvous_file_remove(&rendezvous.file);
    preauth_close(&rendezvous.preauth);
    if (rendezvous.socket_fd >= 0)
        close(rendezvous.socket_fd);
    return result;
}
