#include "src/cluster/coordinator.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "lib/clock.h"
#include "src/base/process.h"
#include "src/base/text.h"
#include "src/base/units.h"
#include "src/cluster/nat.h"
#include "src/cluster/parts.h"
#include "src/host/diagnose.h"

/* How long the processes that it has started get to end by themselves. */
#define GOODBYE_NS NS_PER_S

enum {
    RANKS_NAMED = 4
};

void coordinator_open(struct coordinator *coordinator, size_t size, bool is_group,
                      const struct session_options *options, struct report *report)
{
    struct member *members = xmalloc(size * sizeof(*members));
    struct node *nodes = xmalloc(size * sizeof(*nodes));
    *coordinator = (struct coordinator){
        .members = members,
        .all = {nodes, size, is_group, options, report, .runners = 1},
        .sets = &coordinator->all,
        .set_count = 1,
        .stall_limit = options->timeout,
    };
    event_loop_open(&coordinator->loop, size, options->timeout);
    for (uint32_t i = 0; i < size; i++) {
        const enum side side = i == 0 ? SIDE_LOCAL : SIDE_PEER;
        members[i] = (struct member){.set = &coordinator->all, .node = &nodes[i], .set_count = 1};
        nodes[i] = (struct node){is_group ? members[i].name : side_name(side), side, .member = i};
    }
}

/* A launcher kills rank 0 when another rank exits, so those connections stay open until it has. */
void coordinator_close(struct coordinator *coordinator, struct error *outcome)
{
    struct event_loop *loop = &coordinator->loop;
    const bool is_group = coordinator->all.is_group;
    const bool has_lost_peer =
        outcome->kind == ERROR_PEER || !loop->connections[loop->count - 1].channel.is_open;
    const int64_t deadline = clock_ns() + (has_lost_peer ? GOODBYE_NS / 4 : GOODBYE_NS);
    event_loop_kill_runners(loop);
    for (size_t i = 0; i < loop->count; i++) {
        if (is_group && coordinator->members[i].pid == 0 && coordinator->members[i].ssh.pid == 0)
            loop->connections[i].channel.is_open = false;
        channel_close(&loop->connections[i].channel);
    }
    for (size_t i = 0; i < loop->count; i++) {
        struct member *member = &coordinator->members[i];
        if (member->pid != 0)
            process_reap(member->pid, deadline);
        ssh_close(&member->ssh, is_group && loop->connections[i].is_raw ? 0 : deadline,
                  is_group ? &(struct error){0} : outcome);
        node_close(&coordinator->all.nodes[i]);
    }
    event_loop_close(loop);
    free(coordinator->members);
    free(coordinator->all.nodes);
}

pid_t coordinator_fork(struct coordinator *coordinator, size_t index, struct error *err)
{
    struct connection *connections = coordinator->loop.connections;
    int fd = -1;
    const pid_t pid = process_fork(&fd, err);
    if (pid < 0)
        return -1;
    for (size_t other = 0; other < index && pid == 0; other++)
        channel_close(&connections[other].channel);
    channel_open(&connections[index].channel, fd, CHANNEL_LIMIT);
    coordinator->members[index].pid = pid;
    coordinator->members[index].interface = interface_between("", "");
    return pid;
}

void coordinator_name_rank(struct coordinator *coordinator, size_t rank, const char *hostname)
{
    struct member *member = &coordinator->members[rank];
    snprintf(member->hostname, sizeof(member->hostname), "%s", hostname);
    snprintf(member->name, sizeof(member->name), "rank %zu (%.255s)", rank,
             hostname[0] == '\0' ? "host unknown" : hostname);
}

static void stop_awaiting(struct coordinator *coordinator, struct member *member)
{
    coordinator->awaited -= member->awaited;
    member->awaited = 0;
}

static void abort_link(struct coordinator *coordinator, const struct node_set *link)
{
    FOR_EACH_NODE (node, link) {
        struct member *member = &coordinator->members[node->member];
        if (member->set != link)
            continue;
        stop_awaiting(coordinator, member);
        member->set = NULL;
        if (coordinator_is_own(coordinator, node))
            event_loop_kill_runners(&coordinator->loop);
        if (member->state != MEMBER_PRESENT || coordinator_is_own(coordinator, node))
            continue;
        member->aborted_at = clock_ns();
        member->aborted_for = link;
        coordinator->awaited++;
        event_loop_send(&coordinator->loop, node->member, MSG_ENCODE(MSG_ABORT));
    }
}

void coordinator_abort(struct coordinator *coordinator, const struct node_set *link)
{
    for (size_t i = 0; i < coordinator->set_count; i++)
        if (coordinator->sets[i].failure == link->failure)
            abort_link(coordinator, &coordinator->sets[i]);
}

void coordinator_lose(struct coordinator *coordinator, size_t rank, enum error_kind kind,
                      const char *format, ...)
{
    struct member *member = &coordinator->members[rank];
    char text[sizeof(member->fault.message)];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof(text), format, args);
    va_end(args);
    error_set_on(&member->fault, kind == ERROR_PEER || rank != 0 ? SIDE_PEER : SIDE_LOCAL, kind,
                 "%s %s", member->name, text);
    member->fault.node = (uint32_t)rank;
    if (member->state == MEMBER_PRESENT)
        member->lost_at = coordinator->loop.connections[rank].activity.heard_at;
    member->state = MEMBER_LOST;
    coordinator->loop.connections[rank].is_watched = false;
    coordinator->awaited -= member->aborted_for != NULL;
    member->aborted_for = NULL;
    stop_awaiting(coordinator, member);
}

/* The event has the failure that the rank reported, or says that its connection is lost. */
static void lose_rank(struct coordinator *coordinator, size_t rank, const struct event *event)
{
    static const char *const names[SIDE_COUNT] = {"this rank", "another rank"};
    const struct error *failure = &event->failure;
    const bool is_dead = failure->cause == CAUSE_KILLED || failure->kind == ERROR_INTERRUPTED;
    struct error *fault = &coordinator->members[rank].fault;
    if (event->kind == EVENT_LOST && failure->cause == CAUSE_TIMED_OUT) {
        coordinator_lose(coordinator, rank, ERROR_PEER, "is stuck: it was silent for %s",
                         units_duration((double)coordinator->loop.silence_limit).text);
    } else if (event->kind == EVENT_LOST) {
        coordinator_lose(coordinator, rank, ERROR_PEER, "is dead: %s", failure->message);
    } else {
        coordinator_lose(coordinator, rank, is_dead ? ERROR_PEER : failure->kind,
                         is_dead ? "is dead: " : "failed: ");
        error_append_from(fault, failure, names);
        diagnose_failure(coordinator->all.nodes[rank].capabilities, fault);
    }
}

static void lose_receiver(struct coordinator *coordinator, const struct event *event,
                          const struct msg_error *told, struct error *err)
{
    struct member *member = &coordinator->members[event->index];
    if (told->message != NULL)
        parts_fail_as_peer(told, &member->fault);
    error_copy(&member->fault, &event->failure);
    member->fault.node = (uint32_t)event->index;
    member->state = MEMBER_LOST;
    coordinator->loop.connections[event->index].is_watched = false;
    stop_awaiting(coordinator, member);
    if (!coordinator->tolerates_loss)
        error_copy(err, &member->fault);
}

bool coordinator_take_failure(struct coordinator *coordinator, struct event *event,
                              struct error *err)
{
    struct message told = {0};
    if (event->kind == EVENT_FRAME && msg_is(event->frame, MSG_ERROR) &&
        msg_decode(&told, MSG_ERROR, event->frame, &event->failure) == 0)
        event->failure = parts_read_error(&told.error);
    if (event->failure.kind == ERROR_NONE)
        return false;

    struct member *member =
        &coordinator->members[event->kind == EVENT_RUNNER_FAILED ? 0 : event->index];
    const bool is_group = coordinator->all.is_group;
    const struct node_set *set = is_group ? member->set : &coordinator->all;
    struct error *failure = is_group && set != NULL && set->failure != NULL ? set->failure : err;
    const bool is_lost = event->kind == EVENT_LOST || event->failure.kind == ERROR_INTERRUPTED;
    if (coordinator->is_chain && event->kind != EVENT_RUNNER_FAILED) {
        lose_receiver(coordinator, event, &told.error, err);
    } else if (is_group && (is_lost || set == &coordinator->all)) {
        lose_rank(coordinator, event->index, event);
        if (failure != err || !coordinator->tolerates_loss)
            error_copy(failure, &member->fault);
    } else if (set != NULL && told.error.message != NULL && member->node->side == SIDE_PEER) {
        parts_fail_as_peer(&told.error, failure);
    } else if (set != NULL) {
        error_copy(failure, &event->failure);
    }
    if (failure != err)
        coordinator_abort(coordinator, set);
    cJSON_Delete(event->frame);
    return true;
}

/* A rank that waits for another keeps using the processor, and one that is stuck does not. */
static void fail_stalled_group(struct coordinator *coordinator, struct error *err)
{
    const struct figure waited = units_duration((double)coordinator->stall_limit);
    char names[1000] = "";
    uint32_t waiting = 0;
    for (size_t rank = 0; rank < coordinator->all.count; rank++) {
        const struct member *member = &coordinator->members[rank];
        const int64_t ran_at = coordinator->loop.connections[rank].activity.ran_at;
        if (member->awaited == 0)
            continue;
        if (coordinator->tolerates_loss) {
            coordinator_lose(coordinator, rank, ERROR_PEER,
                             "is stuck: its worker process did not answer");
        } else if (clock_ns() - ran_at > coordinator->stall_limit / 2) {
            coordinator_lose(
                coordinator, rank, ERROR_PEER,
                "is stuck: nothing moved for %s, and its worker process is stopped, or is "
                "blocked in connecting; 'ucxtool mesh' finds a dead link, and --data-ports helps "
                "behind a firewall",
                waited.text);
            error_copy(err, &member->fault);
        } else if (waiting++ < RANKS_NAMED) {
            text_append(names, sizeof(names), "%s%s", waiting == 1 ? "" : ", ", member->name);
        }
    }
    if (waiting > 0)
        error_set_because(
            err, ERROR_PEER, CAUSE_STALLED,
            "timed out: all ranks answer, but nothing moved for %s in %s%s; 'ucxtool mesh' finds "
            "a dead link or an MTU that is too small, --data-ports helps behind a firewall, and a "
            "long operation of UCC or NCCL needs a longer --timeout",
            waited.text, names, waiting > RANKS_NAMED ? " and more" : "");
}

/* For how long a set that awaits a reply has made no progress. */
static int64_t stalled_for(const struct coordinator *coordinator, const struct node_set *set)
{
    const struct event_loop *loop = &coordinator->loop;
    int64_t shortest = NEVER;
    size_t awaited = 0;
    FOR_EACH_NODE (node, set) {
        const struct member *member = &coordinator->members[node->member];
        const struct activity *activity = coordinator_is_own(coordinator, node)
                                              ? &loop->own
                                              : &loop->connections[node->member].activity;
        if (member->state == MEMBER_PRESENT)
            shortest = MIN(shortest, event_loop_stalled_for(loop, activity));
        awaited += member->awaited;
    }
    return awaited > 0 ? shortest : 0;
}

/* The peer cannot be asked during a cut, so this goes by the coordinator's own runners. */
static void show_stall(const struct coordinator *coordinator)
{
    const struct event_loop *loop = &coordinator->loop;
    const int64_t still = clock_ns() - loop->own.moved_at;
    char text[64] = "";
    text_append(text, sizeof(text), "nothing has moved for %.0f s", (double)still / NS_PER_S);
    if (coordinator->awaited > 0 && still > NS_PER_S + loop->interval)
        progress_show(&coordinator->progress, (double)NAN, text);
}

void coordinator_check_stalls(struct coordinator *coordinator, struct error *err)
{
    show_stall(coordinator);
    for (size_t rank = 0; rank < coordinator->all.count; rank++) {
        const struct member *member = &coordinator->members[rank];
        if (member->aborted_for == NULL ||
            clock_ns() - member->aborted_at <= 2 * coordinator->loop.silence_limit)
            continue;
        if (coordinator->all.is_group)
            coordinator_lose(coordinator, rank, ERROR_PEER,
                             "is stuck: it did not end its worker processes");
        else
            error_set(err, ERROR_PEER, THE_PEER " did not end its worker processes");
    }
    FOR_EACH_LIVE_SET (set, coordinator) {
        const bool blames_nat = coordinator->is_connecting && nat_is_seen(set);
        const int64_t limit =
            blames_nat ? nat_stall_limit(set, coordinator->stall_limit) : coordinator->stall_limit;
        if (stalled_for(coordinator, set) < limit)
            continue;
        if (set->is_group && !blames_nat)
            fail_stalled_group(coordinator, err);
        else
            event_loop_fail_for_stall(&coordinator->loop, limit,
                                      set->failure != NULL ? set->failure : err);
        if (set->failure != NULL)
            coordinator_abort(coordinator, set);
    }
}
