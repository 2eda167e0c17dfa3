#include "src/cluster/coordinator.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/param.h>

#include "lib/clock.h"
#include "src/base/process.h"
#include "src/base/units.h"
#include "src/host/capabilities.h"

/* Through NAT, UCX either connects at once or waits for ever. */
#define CONNECT_STALL_NS (3 * NS_PER_S)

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
        .disk_limit = NEVER,
    };
    event_loop_open(&coordinator->loop, size, options->timeout);
    for (uint32_t i = 0; i < size; i++) {
        const enum side side = i == 0 ? SIDE_LOCAL : SIDE_PEER;
        members[i] = (struct member){.set = &coordinator->all, .node = &nodes[i], .set_count = 1};
        nodes[i] = (struct node){is_group ? members[i].name : side_name(side), side, .member = i};
    }
}

void coordinator_release(struct coordinator *coordinator, size_t index, int64_t deadline,
                         struct error *outcome)
{
    struct member *member = &coordinator->members[index];
    struct connection *connection = &coordinator->loop.connections[index];
    channel_close(&connection->channel);
    connection->is_watched = false;
    if (member->pid != 0)
        process_reap(member->pid, deadline);
    member->pid = 0;
    ssh_close(&member->ssh, connection->is_raw ? 0 : deadline, outcome);
}

void coordinator_keep_present(struct coordinator *coordinator)
{
    struct event_loop *loop = &coordinator->loop;
    struct node *nodes = coordinator->all.nodes;
    uint32_t kept = 0;
    for (size_t i = 0; i < loop->count; i++) {
        if (coordinator->members[i].state != MEMBER_PRESENT) {
            node_close(&nodes[i]);
            continue;
        }
        loop->connections[kept] = loop->connections[i];
        coordinator->members[kept] = coordinator->members[i];
        coordinator->members[kept].node = &nodes[kept];
        nodes[kept] = nodes[i];
        nodes[kept].member = kept;
        kept++;
    }
    coordinator->all.count = loop->count = kept;
    loop->polled_count = 0;
}

/* A launcher kills rank 0 when another rank exits, so those connections stay open until it has. */
void coordinator_close(struct coordinator *coordinator, struct error *outcome)
{
    struct event_loop *loop = &coordinator->loop;
    const bool has_lost_peer =
        outcome->kind == ERROR_PEER || !loop->connections[loop->count - 1].channel.is_open;
    const int64_t deadline = clock_ns() + (has_lost_peer ? GOODBYE_NS / 4 : GOODBYE_NS);
    event_loop_kill_runners(loop);
    for (size_t i = 0; i < loop->count; i++) {
        if (coordinator->members[i].way == DIAL_NONE)
            loop->connections[i].channel.is_open = false;
        channel_close(&loop->connections[i].channel);
    }
    for (size_t i = 0; i < loop->count; i++) {
        /* What ssh has said of one rank is no part of a group's outcome, so it goes to stderr. */
        struct error none = {0};
        coordinator_release(coordinator, i, deadline, coordinator->all.is_group ? &none : outcome);
        struct node *node = &coordinator->all.nodes[i];
        if (node->host != NULL)
            report_host_copy(RECORD_ADD(&coordinator->all.report->data, hosts), node->host);
        node_close(node);
    }
    event_loop_close(loop);
    free(coordinator->members);
    free(coordinator->all.nodes);
}

void coordinator_name_rank(struct coordinator *coordinator, size_t rank, const char *hostname)
{
    struct member *member = &coordinator->members[rank];
    snprintf(member->hostname, sizeof(member->hostname), "%s", hostname);
    snprintf(member->name, sizeof(member->name), "rank %zu (%.255s)", rank,
             hostname[0] == '\0' ? "host unknown" : hostname);
}

static bool is_present(const struct coordinator *coordinator, const struct node *node)
{
    return coordinator->members[node->member].state == MEMBER_PRESENT;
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

static void mark_lost(struct coordinator *coordinator, size_t index)
{
    struct member *member = &coordinator->members[index];
    struct connection *connection = &coordinator->loop.connections[index];
    member->fault.node = (uint32_t)index;
    if (member->state == MEMBER_PRESENT)
        member->lost_at = connection->activity.heard_at;
    member->state = MEMBER_LOST;
    connection->is_watched = false;
    coordinator->awaited -= member->aborted_for != NULL;
    member->aborted_for = NULL;
    stop_awaiting(coordinator, member);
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
    mark_lost(coordinator, rank);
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
        capabilities_explain(&coordinator->all.nodes[rank].capabilities, fault);
    }
}

/* A peer that has sent an error calls the ends the other way round. */
static void fail_for_peer(const struct event *event, struct error *err)
{
    if (msg_is(event->frame, MSG_ERROR))
        msg_fail_as_peer(event->frame, err);
    error_copy(err, &event->failure);
}

static void take_session_failure(struct coordinator *coordinator, const struct event *event,
                                 struct error *err)
{
    if (event->kind == EVENT_RUNNER_FAILED) {
        error_copy(err, &event->failure);
        return;
    }
    struct error *fault = &coordinator->members[event->index].fault;
    fail_for_peer(event, fault);
    mark_lost(coordinator, event->index);
    if (!coordinator->tolerates_loss)
        error_copy(err, fault);
}

/* While the group is split, a rank that reports a failure fails only its link, and stays. */
static void take_group_failure(struct coordinator *coordinator, const struct event *event,
                               struct error *err)
{
    const struct member *member = &coordinator->members[event->index];
    const struct node_set *set = member->set;
    const bool has_link = set != NULL && set->failure != NULL;
    struct error *failure = has_link ? set->failure : err;
    if (event->kind == EVENT_LOST || event->failure.kind == ERROR_INTERRUPTED ||
        set == &coordinator->all) {
        lose_rank(coordinator, event->index, event);
        if (has_link || !coordinator->tolerates_loss)
            error_copy(failure, &member->fault);
    } else if (set != NULL && member->node->side == SIDE_PEER) {
        fail_for_peer(event, failure);
    } else if (set != NULL) {
        error_copy(failure, &event->failure);
    }
    if (has_link)
        coordinator_abort(coordinator, set);
}

bool coordinator_take_failure(struct coordinator *coordinator, struct event *event,
                              struct error *err)
{
    if (msg_is(event->frame, MSG_ERROR))
        msg_fail_as_sender(event->frame, &event->failure);
    if (event->failure.kind == ERROR_NONE)
        return false;
    if (coordinator->all.is_group)
        take_group_failure(coordinator, event, err);
    else
        take_session_failure(coordinator, event, err);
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

/* UCX connects in both directions, so it cannot work through NAT. Returns a node behind one. */
static const struct node *find_translated(const struct node_set *set)
{
    FOR_EACH_NODE (node, set)
        if (node->interface.translated_own[0] != '\0')
            return node;
    return NULL;
}

/* Such a peer cannot clean up, so it is treated as one that is silent. */
static void drop_hung_disks(struct coordinator *coordinator, struct error *err)
{
    for (size_t i = 1; i < coordinator->all.count && err->kind == ERROR_NONE; i++) {
        if (coordinator->members[i].awaited == 0 ||
            coordinator->loop.connections[i].activity.blocked_ns <
                (uint64_t)coordinator->disk_limit)
            continue;
        struct event hung = {.kind = EVENT_LOST, .index = i};
        error_set_because(&hung.failure, ERROR_PEER, CAUSE_TIMED_OUT,
                          "timed out: the disk of " THE_PEER " did not answer for %s",
                          units_duration((double)coordinator->disk_limit).text);
        error_hint(&hung.failure, "check its mounts, or raise --timeout if it is only slow");
        coordinator_take_failure(coordinator, &hung, err);
    }
}

/* Fails every set that awaits a reply and has made no progress for too long. */
static void check_stalls(struct coordinator *coordinator, struct error *err)
{
    show_stall(coordinator);
    drop_hung_disks(coordinator, err);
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
        const bool blames_nat = coordinator->is_connecting && find_translated(set) != NULL;
        /* A large collective may need longer to start, so a --timeout that is given decides. */
        const bool is_short = blames_nat && !(set->is_group && set->options->timeout_given);
        const int64_t limit = MIN(coordinator->stall_limit, is_short ? CONNECT_STALL_NS : NEVER);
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

static void await_replies(struct coordinator *coordinator, struct node *node, size_t count)
{
    node_clear_replies(node, count);
    coordinator->members[node->member].awaited += count;
    coordinator->awaited += count;
}

/* Takes the frame over unless it fails. */
static int take_reply(struct coordinator *coordinator, struct member *member, enum msg_type type,
                      struct event *event)
{
    size_t runner = event->kind == EVENT_REPLY ? event->index : json_count(event->frame, "runner");
    const struct node_set *set = member->set;
    struct node *node = member->node;
    struct message reply;
    if (member->awaited > 0 && member->set_count > 1 && runner < member->set_count) {
        set += runner;
        node = &set->nodes[node->side];
        runner = 0;
    } else if (member->awaited > 0) {
        runner -= node->first_runner;
    }
    if (member->awaited == 0 || runner >= node->reply_count || node->replies[runner].frame != NULL)
        return msg_unexpected(event->frame, &event->failure);
    if (msg_decode(&reply, type, event->frame, &event->failure) != 0 ||
        stall_finder_read(set->stall_finder, &member->clock_offset, reply.frame, &event->failure) !=
            0)
        return -1;
    node->replies[runner] = reply;
    member->awaited--;
    coordinator->awaited--;
    return 0;
}

/* Whatever a rank sends before it confirms an abort belongs to the link that has failed. */
static int take_confirmation(struct coordinator *coordinator, struct member *member,
                             struct event *event)
{
    const struct node_set *link = member->aborted_for;
    struct message message;
    if (msg_decode(&message, MSG_ABORTED, event->frame, &(struct error){0}) == 0) {
        if (stall_finder_read(link->stall_finder, &member->clock_offset, event->frame,
                              &event->failure) != 0)
            return -1;
        if (link->failure->cause == CAUSE_STALLED && message.aborted.was_stopped)
            error_append(link->failure, "; a worker process of %s is stopped", member->name);
        if (link->failure->cause == CAUSE_STALLED)
            error_append(link->failure, "%s", message.aborted.log);
        member->aborted_for = NULL;
        coordinator->awaited--;
    }
    cJSON_Delete(event->frame);
    return 0;
}

static void take_frame(struct coordinator *coordinator, enum msg_type type, struct event *event,
                       struct error *err)
{
    struct member *member = &coordinator->members[event->kind == EVENT_REPLY ? 0 : event->index];
    if ((member->aborted_for != NULL ? take_confirmation(coordinator, member, event)
                                     : take_reply(coordinator, member, type, event)) != 0) {
        event->kind = event->kind == EVENT_REPLY ? EVENT_RUNNER_FAILED : EVENT_LOST;
        coordinator_take_failure(coordinator, event, err);
    }
}

static void take_event(struct coordinator *coordinator, enum msg_type type, struct event *event,
                       struct error *err)
{
    if (event->kind == EVENT_WOKEN)
        check_stalls(coordinator, err);
    else if (!coordinator_take_failure(coordinator, event, err))
        take_frame(coordinator, type, event, err);
}

static bool awaits_reply(const struct coordinator *coordinator, const struct node_set *set)
{
    FOR_EACH_NODE (node, set)
        if (coordinator->members[node->member].awaited > 0)
            return true;
    return false;
}

static void fail_overdue(struct coordinator *coordinator)
{
    FOR_EACH_LIVE_SET (set, coordinator) {
        if (!awaits_reply(coordinator, set))
            continue;
        error_set_because(set->failure, ERROR_PEER, CAUSE_OVERDUE, "a message did not arrive");
        coordinator_abort(coordinator, set);
    }
}

/* A reply is overdue only if a poll that began after the deadline has not found it. */
static int collect_until(struct coordinator *coordinator, enum msg_type type, int64_t deadline,
                         struct error *err)
{
    struct event event;
    while (coordinator->awaited > 0 && err->kind == ERROR_NONE &&
           event_loop_wait(&coordinator->loop, NULL, 0, deadline, &event, err) == 0) {
        const bool is_overdue =
            event.kind == EVENT_WOKEN && coordinator->loop.polled_at >= deadline;
        take_event(coordinator, type, &event, err);
        if (is_overdue) {
            fail_overdue(coordinator);
            deadline = NEVER;
        }
    }
    return err->kind == ERROR_NONE ? 0 : -1;
}

static int collect(struct coordinator *coordinator, enum msg_type type, struct error *err)
{
    return collect_until(coordinator, type, NEVER, err);
}

static int pause_until(struct coordinator *coordinator, int fd, int64_t deadline, struct error *err)
{
    struct pollfd readable = {fd, POLLIN, 0};
    struct event event;
    coordinator->loop.is_paused = true;
    while (readable.revents == 0 && clock_ns() < deadline && err->kind == ERROR_NONE &&
           event_loop_wait(&coordinator->loop, &readable, 1, deadline, &event, err) == 0)
        take_event(coordinator, MSG_NONE, &event, err);
    coordinator->loop.is_paused = false;
    return err->kind == ERROR_NONE ? 0 : -1;
}

int order_pause(struct coordinator *coordinator, int fd, struct error *err)
{
    return pause_until(coordinator, fd, NEVER, err);
}

int order_rest(struct coordinator *coordinator, int64_t ns, struct error *err)
{
    return pause_until(coordinator, -1, clock_ns() + ns, err);
}

/* Other orders may normally make no progress for a while, as when they fill a buffer. */
static bool is_watched(const struct node_set *set, enum msg_type type)
{
    return set->stall_finder != NULL &&
           (type == MSG_RUN || type == MSG_CONNECT || type == MSG_VERIFY || type == MSG_DRAIN);
}

/* The peer gets its orders first, since they have further to go. Returns whether there were any. */
static bool send_orders(struct coordinator *coordinator, const struct node_set *set,
                        const struct order *order, struct error *err)
{
    if (is_watched(set, order->type))
        stall_finder_begin(set->stall_finder);
    for (size_t i = set->count * set->runners; i-- > 0;) {
        const struct recipient to = {set, &set->nodes[i / set->runners],
                                     (size_t)(set - coordinator->sets), i % set->runners};
        if (!is_present(coordinator, to.node))
            continue;
        cJSON *frame = order->make(&to, order->context);
        if (frame == NULL)
            return false;
        json_set_count(frame, "runner", to.node->first_runner + to.runner);
        if (is_watched(set, order->type))
            json_set_count(frame, "least_stall_ns", (uint64_t)set->stall_finder->least);
        if (coordinator_is_own(coordinator, to.node))
            event_loop_order(&coordinator->loop, to.node->first_runner + to.runner, frame, err);
        else
            event_loop_send(&coordinator->loop, to.node->member, frame);
    }
    return true;
}

/* Adds the cause to a failure to connect, if NAT is seen. Returns whether it did. */
static bool explain_nat(const struct node_set *set, struct error *err)
{
    const struct node *node = find_translated(set);
    if (node == NULL || err->kind != ERROR_PEER ||
        (err->cause != CAUSE_STALLED && err->cause != CAUSE_UCX))
        return false;
    const struct interface *seen = &node->interface;
    error_hint(err, "an address is translated on the way, by NAT or a jump host: ");
    if (set->is_group)
        error_append(err, "%s", node->name);
    else
        error_append(err, node->side == SIDE_LOCAL ? THIS_END : THE_PEER);
    error_append(err,
                 " sees its control connection go from %s to %s, and the other end sees %s and %s; "
                 "UCX connects in both directions, so put the hosts on one routed network, such as "
                 "with --network host for a container, or a VPN",
                 seen->own, seen->peer, seen->translated_own, seen->translated_peer);
    return true;
}

static void explain(const struct coordinator *coordinator, const struct order *order,
                    const struct node_set *set, struct error *failure)
{
    if (!(coordinator->is_connecting && explain_nat(set, failure)) && order->explain != NULL)
        order->explain(set, failure);
    if (coordinator->activity[0] != '\0')
        error_append(failure, " (in %s)", coordinator->activity);
}

/* A coordinator that ends for a failure can still ask its own runners when they last moved. */
static void read_own_watch(struct coordinator *coordinator, struct stall_finder *finder,
                           struct error *err)
{
    cJSON *frame = cJSON_CreateObject();
    progress_watch_report(&coordinator->loop.watch, &coordinator->loop.runners, frame);
    stall_finder_read(finder, &coordinator->members->clock_offset, frame, err);
    cJSON_Delete(frame);
}

int order_each_within(struct coordinator *coordinator, const struct order *order, int64_t patience,
                      struct error *err)
{
    bool was_live[MAX_LINKS] = {false};
    coordinator->is_connecting = order->type == MSG_CONNECT || order->type == MSG_COLL_CONNECT;
    FOR_EACH_LIVE_SET (set, coordinator) {
        was_live[set - coordinator->sets] = true;
        if (!send_orders(coordinator, set, order, err))
            continue;
        FOR_EACH_NODE (node, set)
            if (is_present(coordinator, node))
                await_replies(coordinator, node, set->runners);
    }
    const int result = collect_until(coordinator, msg_reply_type(order->type),
                                     patience == NEVER ? NEVER : clock_ns() + patience, err);
    if (result != 0)
        explain(coordinator, order, coordinator->sets, err);
    for (size_t i = 0; i < coordinator->set_count; i++) {
        const struct node_set *set = &coordinator->sets[i];
        if (result != 0 && is_watched(set, order->type))
            read_own_watch(coordinator, set->stall_finder, err);
        if (was_live[i] && is_watched(set, order->type))
            stall_finder_end(set->stall_finder);
        if (result == 0 && was_live[i] && set->failure != NULL &&
            set->failure->kind != ERROR_NONE && (i == 0 || set->failure != set[-1].failure))
            explain(coordinator, order, set, set->failure);
    }
    coordinator->is_connecting = false;
    return result;
}

int order_each(struct coordinator *coordinator, const struct order *order, struct error *err)
{
    return order_each_within(coordinator, order, NEVER, err);
}

static cJSON *encode(const struct recipient *to, const void *message)
{
    (void)to;
    return msg_encode(message);
}

int order_all(struct coordinator *coordinator, const struct message *message, struct error *err)
{
    return order_each(coordinator, &(const struct order){message->type, encode, message, NULL},
                      err);
}

int order_supervisors(struct coordinator *coordinator, cJSON *(*make)(const struct node *node),
                      enum msg_type reply, struct error *err)
{
    FOR_EACH_NODE (node, &coordinator->all) {
        if (!is_present(coordinator, node) || coordinator_is_own(coordinator, node))
            continue;
        await_replies(coordinator, node, 1);
        event_loop_send(&coordinator->loop, node->member, make(node));
    }
    return collect(coordinator, reply, err);
}

int order_await_peer(struct coordinator *coordinator, enum msg_type type, struct error *err)
{
    await_replies(coordinator, &coordinator->all.nodes[SIDE_PEER], 1);
    return collect(coordinator, type, err);
}

int order_start_runners(struct coordinator *coordinator, size_t count, struct job *job,
                        struct error *err)
{
    const struct node *own = coordinator->all.nodes;
    bool needs_all_modules = coordinator->all.options->lists_gpus;
    FOR_EACH_NODE (node, &coordinator->all)
        needs_all_modules |= memory_is_gpu(node->memory);
    FOR_EACH_LIVE_SET (set, coordinator) {
        set->runners = count;
        FOR_EACH_NODE (node, set) {
            const struct member *member = &coordinator->members[node->member];
            if (member->state == MEMBER_PRESENT && member->node == node &&
                !coordinator_is_own(coordinator, node))
                event_loop_send(
                    &coordinator->loop, node->member,
                    MSG_ENCODE(MSG_START,
                               .start = {count * member->set_count, node->settings,
                                         or_empty(node->cpus), job != NULL,
                                         path_describe(&node->interface, set->options->timeout),
                                         needs_all_modules}));
        }
    }
    if (!coordinator_is_own(coordinator, own))
        return 0;
    coordinator->loop.runners.interface = own->interface;
    coordinator->loop.runners.need_all_modules = needs_all_modules;
    return runner_set_start(&coordinator->loop.runners, count, own->settings, or_empty(own->cpus),
                            job, err);
}

/* A line that many ranks have logged is a warning only once. */
static void warn_of_log(const struct node_set *set)
{
    struct texts told = {0};
    FOR_EACH_NODE (node, set) {
        const cJSON *line = NULL;
        if (node->reply_count == 0 || node->replies->type != MSG_STOPPED)
            continue;
        cJSON_ArrayForEach (line, node->replies->stopped.log) {
            if (!set->is_group || !texts_have(&told, json_as_text(line)))
                report_warn(set->report, REPORT_UCX_LOG "%s: %s", node->name, json_as_text(line));
            texts_add_unique(&told, json_as_text(line));
        }
    }
    texts_close(&told);
}

int order_stop_runners(struct coordinator *coordinator, struct error *err)
{
    FOR_EACH_LIVE_SET (set, coordinator) {
        FOR_EACH_NODE (node, set) {
            const struct member *member = &coordinator->members[node->member];
            if (member->state != MEMBER_PRESENT || member->node != node)
                continue;
            await_replies(coordinator, node, 1);
            event_loop_send(&coordinator->loop, node->member, MSG_ENCODE(MSG_STOP));
        }
    }
    if (coordinator_is_own(coordinator, coordinator->all.nodes)) {
        struct event event = {.kind = EVENT_REPLY,
                              .frame = event_loop_stop_runners(&coordinator->loop, err)};
        if (event.frame != NULL)
            take_frame(coordinator, MSG_STOPPED, &event, err);
    }
    const int result = collect(coordinator, MSG_STOPPED, err);
    FOR_EACH_LIVE_SET (set, coordinator)
        warn_of_log(set);
    return result;
}

int order_describe(struct coordinator *coordinator, struct job *job, bool lists_gpus,
                   struct error *err)
{
    if (order_start_runners(coordinator, job == NULL ? 1 : job->stripes, job, err) != 0 ||
        ORDER_ALL(coordinator, err, MSG_DESCRIBE,
                  .describe = {lists_gpus, coordinator->all.options->is_small}) != 0)
        return -1;
    FOR_EACH_NODE (node, &coordinator->all) {
        node->is_surveyed = node->reply_count > 0;
        if (node->is_surveyed)
            capabilities_from_json(&node->capabilities, node->replies->frame);
    }
    return job != NULL ? 0 : order_stop_runners(coordinator, err);
}

void order_split(struct coordinator *coordinator, struct node_set *links, size_t count)
{
    coordinator->sets = links;
    coordinator->set_count = count;
    for (size_t i = 0; i < coordinator->all.count; i++)
        coordinator->members[i].set = NULL;
    for (struct node_set *set = links; set < links + count; set++) {
        FOR_EACH_NODE (node, set) {
            struct member *member = &coordinator->members[node->member];
            if (member->set == NULL) {
                member->set = set;
                member->node = node;
                member->set_count = 0;
            }
            node->first_runner = member->set_count++;
        }
    }
}

int order_regroup(struct coordinator *coordinator, struct error *err)
{
    const int result = collect(coordinator, MSG_ABORTED, err);
    order_split(coordinator, &coordinator->all, 1);
    return result;
}
