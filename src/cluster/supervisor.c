#include "src/cluster/supervisor.h"

#include <sys/param.h>

#include "lib/clock.h"
#include "src/base/units.h"
#include "src/cluster/message.h"
#include "src/cluster/node.h"
#include "src/host/hardware.h"
#include "src/host/host.h"
#include "src/host/settings.h"

/* How often a listener's transfer is looked at, and for how long after a chunk it is moving. */
#define BOARD_TICK_NS (50 * NS_PER_MS)
#define MOVING_NS NS_PER_S

enum supervisor_state {
    STATE_NEW = 1 << 0,    /* a client has yet to make its request */
    STATE_ASKING = 1 << 1, /* the listener has yet to say whether the client must wait */
    STATE_QUEUED = 1 << 2, /* the listener has yet to give it a turn */
    STATE_SERVING = 1 << 3,
    STATE_RANK = 1 << 4,
    STATE_DONE = 1 << 5,
    ACTIVE = STATE_SERVING | STATE_RANK,
};

struct supervisor {
    const struct supervisor_options *options;
    enum supervisor_state state;
    struct event_loop loop; /* whose one connection is to the coordinator */
    struct error *outcome;
    /* The rest is a server's. */
    int64_t stall_limit;
    struct report *report;
    struct job *job; /* NULL unless a transfer has been admitted */
    struct msg_terms terms;
    size_t row_bytes;
    bool has_started_job, has_opened_job;
    uint64_t posted_bytes; /* that its transfer had moved at the last look */
    int64_t ordered_at;    /* when the last order went to a runner */
};

static void tell_listener(const struct supervisor *supervisor, const struct message *message)
{
    if (supervisor->options->listener != NULL)
        channel_send(supervisor->options->listener, msg_encode(message), 0, &(struct error){0});
}

static bool posts_transfer(const struct supervisor *supervisor)
{
    return supervisor->options->board != NULL && supervisor->has_started_job;
}

static void post_transfer(struct supervisor *supervisor)
{
    const struct supervisor_options *options = supervisor->options;
    const uint64_t bytes = runner_set_bytes(&supervisor->loop.runners);
    if (bytes > supervisor->posted_bytes)
        options->board->moving_until[options->place] = clock_ns() + MOVING_NS;
    supervisor->posted_bytes = bytes;
}

static void end_posted_transfer(const struct supervisor_options *options)
{
    _Atomic int64_t *until = &options->board->moving_until[options->place];
    const int64_t now = clock_ns();
    if (*until > now)
        *until = now;
}

/* Whether another client's transfer has moved since the last order. */
static bool is_beside_transfer(const struct supervisor *supervisor)
{
    const struct supervisor_options *options = supervisor->options;
    for (size_t place = 0; options->board != NULL && place < SUPERVISOR_BOARD_PLACES; place++)
        if (place != options->place && options->board->moving_until[place] > supervisor->ordered_at)
            return true;
    return false;
}

static void accept_client(struct supervisor *supervisor, bool is_queued)
{
    const struct supervisor_options *options = supervisor->options;
    const struct interface interface = options->interface != NULL ? *options->interface
                                           : interface_of_socket(supervisor->loop.connections->channel.fd);
    const struct report_host *host = &supervisor->report->data.hosts.each[SIDE_PEER];
    cJSON *accepted = MSG_ENCODE(MSG_ACCEPTED, .accepted = {.is_queued = is_queued,
                                                            .terms = supervisor->terms,
                                                            .has_terms = supervisor->job != NULL});
    event_loop_send(&supervisor->loop, 0, hello_add(accepted, host, &interface, options->timeout));
    supervisor->state = is_queued ? STATE_QUEUED : STATE_SERVING;
}

static int handle_request(void *role, const struct message *message, struct error *err)
{
    struct supervisor *supervisor = role;
    const struct supervisor_options *options = supervisor->options;
    const struct msg_request *request = &message->request;
    const int64_t client_timeout = msg_path_timeout(&request->hello.path);
    event_loop_set_limits(&supervisor->loop, MIN(options->timeout, client_timeout), client_timeout);
    /* The client knows more about a stall, so it gets the time to find one first. */
    supervisor->stall_limit = MIN(options->timeout, client_timeout + client_timeout / 2);
    /* In a chain only the client can tell, since the delay may be at any receiver. */
    if (request->transfer.policy.in_chain)
        supervisor->stall_limit = NEVER;
    RECORD_SET(&supervisor->report->data.client, command, request->command);
    /* The client's entry comes before this host's. */
    struct report_host_list *hosts = &supervisor->report->data.hosts;
    struct report_host *last = LIST_ADD(hosts);
    *last = hosts->each[0];
    report_host_from_json(&hosts->each[0], request->hello.host);
    if (options->hooks != NULL &&
        options->hooks->admit(options->context, &supervisor->loop, request, &supervisor->job,
                              &supervisor->terms, err) != 0)
        return -1;
    if (request->measures && options->listener != NULL) {
        supervisor->state = STATE_ASKING;
        tell_listener(supervisor,
                      &(const struct message){MSG_WANT_TURN, .want_turn = {request->turn_token}});
    } else {
        accept_client(supervisor, false);
    }
    return 0;
}

static int check_settings(const struct supervisor *supervisor, const cJSON *settings,
                          struct error *err)
{
    return settings_check_remote(settings, supervisor->options->trusts,
                                 supervisor->options->allowed_settings, err);
}

static int handle_start(void *role, const struct message *message, struct error *err)
{
    struct supervisor *supervisor = role;
    const struct msg_start *start = &message->start;
    struct job *job = start->has_job ? supervisor->job : NULL;
    if (check_settings(supervisor, start->settings, err) != 0)
        return -1;
    const bool fits_job = job != NULL && start->count <= supervisor->terms.stripes;
    const bool may_add =
        job != NULL && !supervisor->has_opened_job && supervisor->loop.runners.count > 0;
    if ((supervisor->has_started_job && !may_add) || (start->has_job && !fits_job))
        return msg_unexpected(message->frame, err);
    supervisor->has_started_job = job != NULL;
    if (job != NULL)
        supervisor->loop.meter =
            meter_start(supervisor->options->shows_progress && !job_uses_terminal(job), job->size);
    supervisor->loop.runners.interface = path_interface(&start->path);
    supervisor->loop.runners.need_all_modules = start->needs_all_modules;
    return runner_set_start(&supervisor->loop.runners, start->count, start->settings,
                            or_empty(start->cpus), job, err);
}

static int handle_stop(void *role, const struct message *message, struct error *err)
{
    (void)message;
    struct supervisor *supervisor = role;
    cJSON *stopped = event_loop_stop_runners(&supervisor->loop, err);
    if (stopped == NULL)
        return -1;
    event_loop_send(&supervisor->loop, 0, stopped);
    return 0;
}

static int handle_abort(void *role, const struct message *message, struct error *err)
{
    struct supervisor *supervisor = role;
    struct error log = {0};
    if (supervisor->job != NULL)
        return msg_unexpected(message->frame, err);
    runner_set_explain(&supervisor->loop.runners, &log);
    cJSON *aborted = MSG_ENCODE(
        MSG_ABORTED, .aborted = {runner_set_has_stopped(&supervisor->loop.runners), log.message});
    progress_watch_report(&supervisor->loop.watch, &supervisor->loop.runners, aborted);
    event_loop_kill_runners(&supervisor->loop);
    event_loop_send(&supervisor->loop, 0, aborted);
    return 0;
}

static int handle_send_stamps(void *role, const struct message *message, struct error *err)
{
    (void)err;
    struct supervisor *supervisor = role;
    event_loop_use_stamps(&supervisor->loop, (int64_t)message->send_stamps.period_ns, true);
    return 0;
}

static int handle_read_counters(void *role, const struct message *message, struct error *err)
{
    (void)err;
    struct supervisor *supervisor = role;
    struct texts devices = texts_from_json(message->read_counters.devices);
    struct report_counter_list totals = {0};
    counters_take(&totals, &devices);
    cJSON *array = report_counter_list_to_json(&totals);
    event_loop_send(&supervisor->loop, 0, MSG_ENCODE(MSG_COUNTERS, .counters = {array}));
    cJSON_Delete(array);
    report_counter_list_close(&totals);
    texts_close(&devices);
    return 0;
}

static int handle_result(void *role, const struct message *message, struct error *err)
{
    struct supervisor *supervisor = role;
    /* Even an empty row takes memory. */
    supervisor->row_bytes +=
        MAX(supervisor->loop.connections->channel.length, sizeof(struct result));
    if (supervisor->row_bytes > SUPERVISOR_MAX_ROW_BYTES)
        return fail(err, ERROR_REFUSED, "the client's rows are over the limit of %s",
                    units_size(SUPERVISOR_MAX_ROW_BYTES).text);
    result_from_json(RECORD_ADD(&supervisor->report->data, results), message->result.row);
    return 0;
}

static int handle_finish(void *role, const struct message *message, struct error *err)
{
    struct supervisor *supervisor = role;
    const struct msg_finish *finish = &message->finish;
    struct report *report = supervisor->report;
    const cJSON *warning = NULL;
    const struct supervisor_options *options = supervisor->options;
    const bool is_committed =
        supervisor->job != NULL && options->hooks->is_committed(options->context);
    if (finish->error == NULL && supervisor->job != NULL && !is_committed)
        return msg_unexpected(message->frame, err);
    supervisor->state = STATE_DONE;
    cJSON_ArrayForEach (warning, finish->warnings)
        report_warn(report, "the client warns: %s", json_as_text(warning));
    /* The client's entries have the settings that were used. */
    if (cJSON_GetArraySize(finish->hosts) == SIDE_COUNT) {
        report_host_list_close(&report->data.hosts);
        report_host_list_from_json(&report->data.hosts, finish->hosts);
    }
    if (finish->error == NULL || (options->is_receiver && is_committed))
        return 0;
    return msg_fail_as_peer(finish->error, err);
}

static int handle_list_again(void *role, const struct message *message, struct error *err)
{
    struct supervisor *supervisor = role;
    const struct supervisor_options *options = supervisor->options;
    struct msg_terms terms = {0};
    if (!supervisor->has_started_job)
        return msg_unexpected(message->frame, err);
    if (options->hooks->list_again(options->context, message, &terms, err) != 0)
        return -1;
    event_loop_send(&supervisor->loop, 0, MSG_ENCODE(MSG_LISTED, .listed.terms = terms));
    return 0;
}

static int handle_outcome(void *role, const struct message *message, struct error *err)
{
    (void)err;
    struct supervisor *supervisor = role;
    supervisor->state = STATE_DONE;
    if (message->outcome.error != NULL)
        msg_fail_as_sender(message->outcome.error, supervisor->outcome);
    return 0;
}

static int handle_join(void *role, const struct message *message, struct error *err)
{
    (void)role, (void)message;
    return fail(err, ERROR_PEER,
                "a rank has come to the port of a listener; give --rendezvous the port of rank 0");
}

static const struct msg_handler handlers[] = {
    {MSG_JOIN, STATE_NEW, handle_join},
    {MSG_REQUEST, STATE_NEW, handle_request},
    {MSG_START, ACTIVE, handle_start},
    {MSG_STOP, ACTIVE, handle_stop},
    {MSG_ABORT, ACTIVE, handle_abort},
    {MSG_SEND_STAMPS, STATE_RANK, handle_send_stamps},
    {MSG_READ_COUNTERS, ACTIVE, handle_read_counters},
    {MSG_LIST_AGAIN, STATE_SERVING, handle_list_again},
    {MSG_RESULT, STATE_SERVING, handle_result},
    {MSG_FINISH, STATE_SERVING, handle_finish},
    {MSG_OUTCOME, STATE_RANK, handle_outcome},
    {0},
};

/* A frame with the member "runner" is an order for that runner, which decodes the rest. */
static int take_frame(struct supervisor *supervisor, cJSON *frame, struct error *err)
{
    const struct supervisor_options *options = supervisor->options;
    struct message order;
    if (json_get(frame, "runner") == NULL || (supervisor->state & ACTIVE) == 0)
        return msg_dispatch(handlers, supervisor->state, supervisor, frame, err);
    if (msg_decode(&order, MSG_ENVELOPE, frame, err) != 0 ||
        check_settings(supervisor, order.envelope.settings, err) != 0)
        return -1;
    if (supervisor->has_started_job &&
        options->hooks->see_order(options->context, order.envelope.runner, frame, err) != 0)
        return -1;
    supervisor->has_opened_job |= msg_is(frame, MSG_OPEN_STRIPE);
    supervisor->ordered_at = clock_ns();
    return event_loop_order(&supervisor->loop, order.envelope.runner, cJSON_Duplicate(frame, true),
                            err);
}

static void read_listener(struct supervisor *supervisor, struct error *err)
{
    cJSON *frame = NULL;
    if (channel_read(supervisor->options->listener, &frame, &(struct error){0}) < 0) {
        error_set(err, ERROR_SYSTEM, "the listener has ended");
    } else if (frame != NULL && supervisor->state == STATE_ASKING) {
        accept_client(supervisor, !msg_is(frame, MSG_TURN));
    } else if (msg_is(frame, MSG_TURN)) {
        event_loop_send(&supervisor->loop, 0, MSG_ENCODE(MSG_TURN));
        supervisor->state = STATE_SERVING;
    }
    cJSON_Delete(frame);
}

static bool has_stalled(const struct supervisor *supervisor)
{
    const struct event_loop *loop = &supervisor->loop;
    return MIN(event_loop_stalled_for(loop, &loop->own),
               event_loop_stalled_for(loop, &loop->connections->activity)) >=
           supervisor->stall_limit;
}

/* Waits for one event, and deals with it. */
static void serve_event(struct supervisor *supervisor, struct error *err)
{
    const bool is_queued = (supervisor->state & (STATE_ASKING | STATE_QUEUED)) != 0;
    struct pollfd listener = {is_queued ? supervisor->options->listener->fd : -1, POLLIN, 0};
    struct event event;
    const int64_t deadline = posts_transfer(supervisor) ? clock_ns() + BOARD_TICK_NS : NEVER;
    if (event_loop_wait(&supervisor->loop, &listener, 1, deadline, &event, err) != 0)
        return;
    if (posts_transfer(supervisor))
        post_transfer(supervisor);
    if (event.kind == EVENT_FRAME) {
        take_frame(supervisor, event.frame, err);
        cJSON_Delete(event.frame);
    } else if (event.kind == EVENT_REPLY) {
        if (supervisor->has_started_job)
            supervisor->options->hooks->see_reply(supervisor->options->context, event.index);
        json_set_count(event.frame, "runner", event.index);
        if (is_beside_transfer(supervisor))
            json_set_flag(event.frame, "beside_transfer", true);
        event_loop_send(&supervisor->loop, 0, event.frame);
    } else if (event.kind != EVENT_WOKEN) {
        error_copy(err, &event.failure);
    } else if (is_queued) {
        read_listener(supervisor, err);
    } else if (has_stalled(supervisor)) {
        event_loop_fail_for_stall(&supervisor->loop, supervisor->stall_limit, err);
    }
}

static void open_loop(struct supervisor *supervisor, const struct channel *channel)
{
    event_loop_open(&supervisor->loop, 1, supervisor->options->timeout);
    supervisor->loop.connections->channel = *channel;
    event_loop_watch(&supervisor->loop, 0, true);
}

void supervisor_serve_client(struct channel *channel, const struct supervisor_options *options,
                             struct report *report, struct error *outcome)
{
    struct supervisor supervisor = {
        .options = options, .state = STATE_NEW, .stall_limit = options->timeout, .report = report};
    struct event_loop *loop = &supervisor.loop;
    report_host_list_close(&report->data.hosts);
    host_describe(RECORD_ADD(&report->data, hosts), "server");
    open_loop(&supervisor, channel);
    while (supervisor.state != STATE_DONE && outcome->kind == ERROR_NONE)
        serve_event(&supervisor, outcome);
    meter_stop(&loop->meter);
    if (posts_transfer(&supervisor))
        end_posted_transfer(options);
    if (options->hooks != NULL && outcome->kind != ERROR_NONE)
        options->hooks->settle(options->context, outcome);
    /* The client hears first, so that its runners' lost connections do not look like the cause. */
    if (outcome->kind != ERROR_NONE)
        event_loop_send_error(loop, 0, outcome);
    *channel = loop->connections->channel;
    event_loop_close(loop);
    event_loop_add_remedy(outcome);
    tell_listener(&supervisor, &(const struct message){.type = MSG_END_TURN});
}

/* A rank stays after a failure, since a launcher kills all ranks when one exits with a failure. */
void supervisor_serve_group(struct channel *channel, const struct supervisor_options *options,
                            const char *leader, struct error *outcome)
{
    struct supervisor supervisor = {
        .options = options, .state = STATE_RANK, .stall_limit = NEVER, .outcome = outcome};
    struct event_loop *loop = &supervisor.loop;
    open_loop(&supervisor, channel);
    while (supervisor.state != STATE_DONE && outcome->kind == ERROR_NONE) {
        struct error failure = {0};
        serve_event(&supervisor, &failure);
        if (failure.kind == ERROR_NONE)
            continue;
        if (failure.kind == ERROR_INTERRUPTED)
            *outcome = failure;
        else if (!loop->connections->is_watched && failure.cause == CAUSE_TIMED_OUT)
            error_set(outcome, ERROR_PEER, "%s is stuck: it was silent for %s", leader,
                      units_duration((double)options->timeout).text);
        else if (!loop->connections->is_watched)
            error_set(outcome, ERROR_PEER, "%s is gone", leader);
        event_loop_send_error(loop, 0, &failure);
        event_loop_kill_runners(loop);
    }
    *channel = loop->connections->channel;
    event_loop_close(loop);
    /* The leader closes the connection once its report is out. */
    if (supervisor.state == STATE_DONE)
        channel_await_close(channel, clock_ns() + options->timeout);
}
