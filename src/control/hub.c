#include "src/control/hub.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "lib/clock.h"
#include "src/base/process.h"
#include "src/base/signals.h"

#include "src/base/fd.h"
#include "src/base/units.h"
#include "src/control/hello.h"

#define GOODBYE_NS NS_PER_S

enum {
    SPARE_DESCRIPTORS = 32
};

static int raise_descriptor_limit(uint32_t ranks, bool by_ssh, struct error *err)
{
    const size_t needed = (by_ssh ? 2 : 1) * (size_t)ranks + SPARE_DESCRIPTORS;
    const size_t limit = fd_raise_limit(needed + HUB_MAX_WATCHED);
    if (limit >= needed)
        return 0;
    return fail(err, ERROR_SYSTEM,
                "the limit of %zu open files is too low for %u ranks; raise 'ulimit -n'", limit,
                ranks);
}

int hub_open(struct hub *hub, const struct group_options *options, const struct rank_layout *layout,
             struct report *report, struct error *err)
{
    *hub = (struct hub){
        .options = options,
        .report = report,
        .seats = calloc(layout->ranks, sizeof(struct seat)),
        .nodes = calloc(layout->ranks, sizeof(struct node)),
        .polled = calloc(layout->ranks + HUB_MAX_WATCHED, sizeof(struct pollfd)),
        .timeout = options->end.timeout,
        .heartbeat = heartbeat_start(options->end.timeout),
    };
    if (hub->seats == NULL || hub->nodes == NULL || hub->polled == NULL)
        return fail(err, ERROR_SYSTEM, "out of memory");
    hub->size = hub->next_polled = layout->ranks;
    const cJSON *host = layout->hosts->child;
    for (uint32_t rank = 0; rank < hub->size; rank++, host = host == NULL ? NULL : host->next) {
        hub_name_seat(hub, rank, json_as_text(host));
        hub->nodes[rank].name = hub->seats[rank].name;
        hub->nodes[rank].side = rank == 0 ? SIDE_LOCAL : SIDE_PEER;
    }
    return raise_descriptor_limit(hub->size, layout->gathering == GATHER_BY_SSH, err);
}

void hub_name_seat(struct hub *hub, uint32_t rank, const char *hostname)
{
    struct seat *seat = &hub->seats[rank];
    snprintf(seat->hostname, sizeof(seat->hostname), "%s", hostname);
    snprintf(seat->name, sizeof(seat->name), "rank %u (%.255s)", rank,
             hostname[0] == '\0' ? "host unknown" : hostname);
}

/* A rank that does not read may hold the others up only for a heartbeat or two. */
void hub_tell(struct hub *hub, uint32_t rank, cJSON *frame)
{
    struct seat *seat = &hub->seats[rank];
    const int64_t patience = seat->state == SEAT_LOST ? 0 : 3 * hub->heartbeat.interval;
    struct error unsent = {0};
    if (!seat->channel.is_open)
        cJSON_Delete(frame);
    else if (channel_send(&seat->channel, frame, clock_ns() + patience, &unsent) != 0)
        shutdown(seat->channel.fd, SHUT_WR);
}

void hub_lose(struct hub *hub, uint32_t rank, enum error_kind kind, const char *format, ...)
{
    struct seat *seat = &hub->seats[rank];
    char text[sizeof(seat->fault.message)];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof(text), format, args);
    va_end(args);
    error_set_on(&seat->fault, kind == ERROR_PEER ? SIDE_PEER : hub->nodes[rank].side, kind,
                 "%s %s", seat->name, text);
    seat->state = SEAT_LOST;
    seat->blame = BLAME_CERTAIN;
}

static void take_confession(struct hub *hub, uint32_t rank, const cJSON *frame)
{
    static const char *const names[SIDE_COUNT] = {"this rank", "another rank"};
    const enum error_kind kind = error_kind_named(json_text(frame, "kind"));
    const bool ended = json_flag(frame, "killed") || kind == ERROR_INTERRUPTED;
    char message[sizeof(hub->seats->fault.message)];
    frame_name_sides(message, sizeof(message), json_text(frame, "message"), names);
    hub_lose(hub, rank, ended ? ERROR_PEER : kind, "%s: %s", ended ? "is dead" : "failed", message);
    if (json_flag(frame, "crashed"))
        hub->seats[rank].blame = BLAME_CRASH;
    else if (kind == ERROR_PEER)
        hub->seats[rank].blame = BLAME_LOST_PEER;
}

static void take_beat(struct hub *hub, struct seat *seat, const cJSON *beat)
{
    if (json_u64(beat, "pulse") != seat->progress)
        hub->moved_at = seat->heard_at;
    if (json_u64(beat, "cpu") != seat->cpu_time)
        seat->ran_at = seat->heard_at;
    seat->progress = json_u64(beat, "pulse");
    seat->cpu_time = json_u64(beat, "cpu");
}

/* Returns whether the rank is lost. */
static bool hear_ssh(struct hub *hub, uint32_t rank)
{
    struct seat *seat = &hub->seats[rank];
    struct error failure = {0};
    const int ready = ssh_hear(&seat->ssh, &seat->channel, seat->heard_at + hub->timeout, &failure);
    if (ready > 0) {
        seat->state = SEAT_CALLED;
        seat->heard_at = clock_ns();
        seat->hub_interface = seat->ssh.own_interface;
        cJSON *frame = frame_new("enlist");
        hello_tell_way(frame, &seat->ssh.peer_interface, hub->timeout);
        hub_tell(hub, rank, frame);
    } else if (ready < 0) {
        channel_close(&seat->channel);
        ssh_close(&seat->ssh, 0, &failure);
        hub_lose(hub, rank, failure.kind, "is missing: %s", failure.message);
    }
    return ready < 0;
}

/* Returns whether there is news. */
static bool hear(struct hub *hub, uint32_t rank, struct news *news)
{
    struct seat *seat = &hub->seats[rank];
    struct error lost = {0};
    *news = (struct news){.rank = rank};
    if (seat->state == SEAT_STARTING)
        return hear_ssh(hub, rank);
    const int result = channel_read(&seat->channel, &news->frame, &lost);
    if (result < 0) {
        channel_close(&seat->channel);
        hub_lose(hub, rank, ERROR_PEER, "is dead: %s", lost.message);
    }
    if (result <= 0)
        return result < 0;
    seat->heard_at = clock_ns();
    if (frame_is(news->frame, "beat"))
        take_beat(hub, seat, news->frame);
    else if (frame_is(news->frame, "error"))
        take_confession(hub, rank, news->frame);
    else
        return true;
    cJSON_Delete(news->frame);
    news->frame = NULL;
    return seat->state == SEAT_LOST;
}

static bool is_watched(const struct seat *seat)
{
    return seat->channel.is_open && seat->state != SEAT_LOST;
}

/* Returns whether a rank has been silent for too long. The beats are due until none has. */
static bool keep_time(struct hub *hub, struct news *news)
{
    const int64_t now = clock_ns();
    const bool was_away = heartbeat_was_away(&hub->heartbeat, now);
    if (now < hub->heartbeat.due_at)
        return false;
    if (was_away)
        hub->moved_at = now;
    for (uint32_t rank = 0; rank < hub->size; rank++) {
        struct seat *seat = &hub->seats[rank];
        if (was_away)
            seat->heard_at = seat->ran_at = now;
        if (!is_watched(seat) || now - seat->heard_at < hub->timeout)
            continue;
        *news = (struct news){.rank = rank};
        if (seat->state != SEAT_STARTING)
            hub_lose(hub, rank, ERROR_PEER, "is stuck: it was silent for %s",
                     units_duration((double)hub->timeout).text);
        if (seat->state == SEAT_LOST || hear_ssh(hub, rank))
            return true;
    }
    for (uint32_t rank = 0; rank < hub->size; rank++)
        if (hub->seats[rank].state >= SEAT_TAKEN)
            hub_tell(hub, rank, frame_new("beat"));
    heartbeat_take(&hub->heartbeat, now);
    return false;
}

int hub_wait(struct hub *hub, struct pollfd *fds, size_t count, int64_t deadline, struct news *news,
             struct error *err)
{
    for (bool has_polled = false;; has_polled = true) {
        /* What one poll has found is used up first, so that no rank waits behind a busy one. */
        while (hub->next_polled < hub->size) {
            const uint32_t rank = hub->next_polled++;
            if (hub->polled[rank].revents != 0 && is_watched(&hub->seats[rank]) &&
                hear(hub, rank, news))
                return 1;
        }
        if (keep_time(hub, news))
            return 1;
        for (size_t i = 0; i < count && has_polled; i++)
            if (fds[i].revents != 0)
                return 0;
        if (has_polled && clock_ns() >= deadline)
            return 0;
        for (uint32_t rank = 0; rank < hub->size; rank++)
            hub->polled[rank] = (struct pollfd){
                is_watched(&hub->seats[rank]) ? hub->seats[rank].channel.fd : -1, POLLIN, 0};
        for (size_t i = 0; i < count; i++)
            hub->polled[hub->size + i] = (struct pollfd){fds[i].fd, fds[i].events, 0};
        if (signals_poll(hub->polled, hub->size + count, MIN(deadline, hub->heartbeat.due_at),
                         err) < 0)
            return -1;
        for (size_t i = 0; i < count; i++)
            fds[i].revents = hub->polled[hub->size + i].revents;
        hub->next_polled = 0;
    }
}

static cJSON *frame_of_outcome(const struct hub *hub, const struct error *outcome)
{
    struct error told = *outcome;
    if (outcome->kind == ERROR_INTERRUPTED) {
        told = (struct error){0};
        error_set(&told, ERROR_PEER, "%s was %s", hub->seats->name, outcome->message);
    }
    cJSON *frame = outcome->kind == ERROR_NONE ? frame_new("") : frame_of_error(&told);
    json_set_text(frame, "type", "outcome");
    return frame;
}

void hub_close(struct hub *hub, const struct error *outcome)
{
    const int64_t deadline = clock_ns() + GOODBYE_NS;
    for (uint32_t rank = 0; rank < hub->size; rank++) {
        struct seat *seat = &hub->seats[rank];
        if (seat->state >= SEAT_TAKEN)
            hub_tell(hub, rank, frame_of_outcome(hub, outcome));
        if (seat->pid != 0 || seat->ssh.pid != 0)
            channel_close(&seat->channel);
    }
    for (uint32_t rank = 0; rank < hub->size; rank++) {
        struct seat *seat = &hub->seats[rank];
        struct error none = {0};
        if (seat->pid != 0)
            process_reap(seat->pid, deadline);
        ssh_close(&seat->ssh, seat->state == SEAT_STARTING ? 0 : deadline, &none);
        cJSON_Delete(seat->reply);
        free(seat->channel.body);
        node_close(&hub->nodes[rank]);
    }
    free(hub->seats);
    free(hub->nodes);
    free(hub->polled);
}
