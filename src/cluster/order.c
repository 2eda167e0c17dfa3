#include "src/cluster/order.h"

#include "lib/clock.h"
#include "src/cluster/nat.h"
#include "src/cluster/parts.h"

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
        node = &set->nodes[SIDE_PEER];
        runner = 0;
    }
    if (member->awaited == 0 || runner >= node->reply_count || node->replies[runner].frame != NULL)
        return msg_unexpected(event->frame, &event->failure);
    if (msg_decode(&reply, type, event->frame, &event->failure) != 0)
        return -1;
    node->replies[runner] = reply;
    if (set->stall_finder != NULL)
        stall_finder_read(set->stall_finder, &member->clock_offset, event->frame);
    member->awaited--;
    coordinator->awaited--;
    return 0;
}

/* Whatever a rank sends before it confirms an abort belongs to the link that has failed. */
static void take_confirmation(struct coordinator *coordinator, struct member *member, cJSON *frame)
{
    struct message message;
    if (msg_decode(&message, MSG_ABORTED, frame, &(struct error){0}) != 0)
        return;
    const struct node_set *link = member->aborted_for;
    if (link->failure->cause == CAUSE_STALLED) {
        if (message.aborted.was_stopped)
            error_append(link->failure, "; a worker process of %s is stopped", member->name);
        error_append(link->failure, "%s", message.aborted.log);
    }
    if (link->stall_finder != NULL)
        stall_finder_read(link->stall_finder, &member->clock_offset, frame);
    member->aborted_for = NULL;
    coordinator->awaited--;
}

static void take_frame(struct coordinator *coordinator, enum msg_type type, struct event *event,
                       struct error *err)
{
    struct member *member = &coordinator->members[event->kind == EVENT_REPLY ? 0 : event->index];
    if (member->aborted_for != NULL) {
        take_confirmation(coordinator, member, event->frame);
        cJSON_Delete(event->frame);
    } else if (take_reply(coordinator, member, type, event) != 0) {
        event->kind = event->kind == EVENT_REPLY ? EVENT_RUNNER_FAILED : EVENT_LOST;
        coordinator_take_failure(coordinator, event, err);
    }
}

static void take_event(struct coordinator *coordinator, enum msg_type type, struct event *event,
                       struct error *err)
{
    if (event->kind == EVENT_WOKEN)
        coordinator_check_stalls(coordinator, err);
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
        if (coordinator->members[to.node->member].state != MEMBER_PRESENT)
            continue;
        cJSON *frame = order->make(&to, order->context);
        if (frame == NULL)
            return false;
        json_set_count(frame, "runner", to.node->first_runner + to.runner);
        if (is_watched(set, order->type))
            json_set_count(frame, "least_stall_ns", (uint64_t)set->stall_finder->least);
        if (coordinator_is_own(coordinator, to.node))
            event_loop_order(&coordinator->loop, to.runner, frame, err);
        else
            event_loop_send(&coordinator->loop, to.node->member, frame);
    }
    return true;
}

static void explain(const struct coordinator *coordinator, const struct order *order,
                    const struct node_set *set, struct error *failure)
{
    if (!(coordinator->is_connecting && nat_explain(set, failure)) && order->explain != NULL)
        order->explain(set, failure);
    if (coordinator->activity[0] != '\0')
        error_append(failure, " (in %s)", coordinator->activity);
}

/* A coordinator that ends for a failure can still ask its own runners when they last moved. */
static void read_own_watch(struct coordinator *coordinator, struct stall_finder *finder)
{
    cJSON *frame = cJSON_CreateObject();
    progress_watch_report(&coordinator->loop.watch, &coordinator->loop.runners, frame);
    stall_finder_read(finder, &coordinator->members->clock_offset, frame);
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
            if (coordinator->members[node->member].state == MEMBER_PRESENT)
                await_replies(coordinator, node, set->runners);
    }
    const int result = collect_until(coordinator, msg_reply_type(order->type),
                                     patience == NEVER ? NEVER : clock_ns() + patience, err);
    if (result != 0)
        explain(coordinator, order, coordinator->sets, err);
    for (size_t i = 0; i < coordinator->set_count; i++) {
        const struct node_set *set = &coordinator->sets[i];
        if (result != 0 && is_watched(set, order->type))
            read_own_watch(coordinator, set->stall_finder);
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
        if (coordinator->members[node->member].state != MEMBER_PRESENT ||
            coordinator_is_own(coordinator, node))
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
                                         path_describe(&node->interface, set->options->timeout)}));
        }
    }
    if (!coordinator_is_own(coordinator, own))
        return 0;
    coordinator->loop.runners.interface = own->interface;
    return runner_set_start(&coordinator->loop.runners, count, own->settings, or_empty(own->cpus),
                            job, err);
}

/* A line that many ranks have logged is a warning only once. */
static void warn_of_log(const struct node_set *set)
{
    cJSON *told = cJSON_CreateArray();
    FOR_EACH_NODE (node, set) {
        const cJSON *line = NULL;
        if (node->reply_count == 0 || node->replies->type != MSG_STOPPED)
            continue;
        cJSON_ArrayForEach (line, node->replies->stopped.log) {
            if (!set->is_group || !json_has_text(told, json_as_text(line)))
                report_warn(set->report, REPORT_UCX_LOG "%s: %s", node->name, json_as_text(line));
            json_push_unique(told, json_as_text(line));
        }
    }
    cJSON_Delete(told);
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

int order_survey(struct coordinator *coordinator, struct job *job, bool lists_gpus,
                 struct error *err)
{
    if (order_start_runners(coordinator, job == NULL ? 1 : job->stripes, job, err) != 0 ||
        ORDER_ALL(coordinator, err, MSG_DESCRIBE, .describe.lists_gpus = lists_gpus) != 0)
        return -1;
    FOR_EACH_NODE (node, &coordinator->all)
        if (node->reply_count > 0)
            node->capabilities = cJSON_Duplicate(node->replies->frame, true);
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
