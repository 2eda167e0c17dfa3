#include "src/cluster/event_loop.h"

#include <assert.h>
#include <string.h>
#include <sys/param.h>

#include "lib/clock.h"
#include "src/base/log.h"
#include "src/base/process.h"
#include "src/base/signals.h"
#include "src/base/units.h"
#include "src/cluster/message.h"

#define STOP_NS (2 * NS_PER_S)

/*
 * When one node fails, the others' runners lose their connections, or crash inside UCX. Such a
 * failure is held back, so that the node with the cause is heard first. A crash is held for less
 * time, since it may be the cause itself.
 */
#define CRASH_HOLD_NS (200 * NS_PER_MS)
#define LOSS_HOLD_NS (600 * NS_PER_MS)

enum {
    MISSED_HEARTBEATS = 4 /* after which a process counts as having been stopped */
};

static void restart_timers(struct activity *activity, int64_t now)
{
    activity->heard_at = activity->moved_at = activity->ran_at = now;
}

static void restart_all_timers(struct event_loop *loop)
{
    const int64_t now = loop->heartbeat_at = clock_ns();
    restart_timers(&loop->own, now);
    for (size_t i = 0; i < loop->count; i++)
        restart_timers(&loop->connections[i].activity, now);
}

void event_loop_open(struct event_loop *loop, size_t connections, int64_t timeout)
{
    memset(loop, 0, sizeof(*loop));
    loop->connections = xcalloc(connections, sizeof(struct connection));
    loop->count = connections;
    loop->held_until = loop->stamp_at = NEVER;
    event_loop_set_limits(loop, timeout, timeout);
    if (connections == 0)
        loop->heartbeat_at = NEVER;
}

void event_loop_close(struct event_loop *loop)
{
    event_loop_kill_runners(loop);
    for (size_t i = 0; i < loop->count; i++)
        spans_clear(&loop->connections[i].outage_watch.outages);
    free(loop->connections);
    free(loop->polled);
}

void event_loop_set_limits(struct event_loop *loop, int64_t silence, int64_t peer_silence)
{
    loop->silence_limit = silence;
    loop->interval = MAX(NS_PER_MS, MIN(NS_PER_S, MIN(silence, peer_silence) / 10));
    restart_all_timers(loop);
}

void event_loop_use_stamps(struct event_loop *loop, int64_t period, bool sends)
{
    loop->stamp_period = MAX(NS_PER_MS, period);
    loop->stamp_at = clock_ns();
    loop->sends_stamps = sends;
}

void event_loop_watch(struct event_loop *loop, size_t index, bool gets_heartbeats)
{
    loop->connections[index].is_watched = true;
    loop->connections[index].gets_heartbeats = gets_heartbeats;
    restart_timers(&loop->connections[index].activity, clock_ns());
}

static void hold_failure(struct event_loop *loop, const struct error *failure)
{
    const bool may_be_effect = failure->cause == CAUSE_CRASHED || failure->cause == CAUSE_UCX;
    const int64_t until = clock_ns() + (failure->kind == ERROR_PEER ? LOSS_HOLD_NS
                                        : may_be_effect             ? CRASH_HOLD_NS
                                                                    : 0);
    if (until >= loop->held_until)
        return;
    loop->held = *failure;
    loop->held_until = until;
}

/* In a group, a node that does not read may hold the others up only for a few heartbeats. */
static void send_frame(struct event_loop *loop, size_t index, cJSON *frame)
{
    struct connection *connection = &loop->connections[index];
    const int64_t patience = loop->count > SIDE_COUNT ? 3 * loop->interval : loop->silence_limit;
    struct error failure = {0};
    if (!connection->channel.is_open || connection->is_broken)
        cJSON_Delete(frame);
    else
        channel_send(&connection->channel, frame,
                     connection->is_watched ? clock_ns() + patience : 0, &failure);
    if (failure.kind == ERROR_SYSTEM)
        hold_failure(loop, &failure);
    else
        connection->is_broken |= failure.kind != ERROR_NONE;
}

void event_loop_send(struct event_loop *loop, size_t index, cJSON *frame)
{
    send_frame(loop, index, frame);
    loop->connections[index].activity.moved_at = clock_ns();
}

void event_loop_send_error(struct event_loop *loop, size_t index, const struct error *error)
{
    struct error told = *error;
    /* To another node, a runner that was killed is a lost peer. */
    if (told.cause == CAUSE_KILLED)
        told.kind = ERROR_PEER;
    send_frame(loop, index, msg_error_frame(&told));
}

int event_loop_order(struct event_loop *loop, size_t runner, cJSON *frame, struct error *err)
{
    if (runner >= loop->runners.count) {
        cJSON_Delete(frame);
        return fail(err, ERROR_REFUSED, "there is no worker process %zu", runner);
    }
    const int64_t least_stall = (int64_t)json_count(frame, "least_stall_ns");
    if (least_stall > 0)
        progress_watch_begin(&loop->watch, &loop->runners, least_stall);
    channel_send(&loop->runners.processes[runner].channel, frame, clock_ns() + loop->silence_limit,
                 &(struct error){0});
    loop->own.moved_at = clock_ns();
    return 0;
}

/* Progress is sampled once a heartbeat, so a change may be that old. */
static void note_progress(const struct event_loop *loop, struct activity *activity,
                          const struct msg_beat *beat)
{
    if (beat->progress != activity->progress)
        activity->moved_at = MAX(activity->moved_at, activity->heard_at - loop->interval);
    if (beat->cpu_time != activity->cpu_time)
        activity->ran_at = activity->heard_at;
    activity->progress = beat->progress;
    activity->cpu_time = beat->cpu_time;
    activity->blocked_ns = beat->blocked_ns;
}

/* Takes a heartbeat or a stamp, which are no events. Returns false for any other frame. */
static bool take_heartbeat(const struct event_loop *loop, struct connection *connection,
                           struct event *event)
{
    const enum msg_type type = msg_is(event->frame, MSG_BEAT) ? MSG_BEAT : MSG_STAMP;
    struct message message;
    if (!msg_is(event->frame, type))
        return false;
    const bool is_valid = msg_decode(&message, type, event->frame, &event->failure) == 0;
    if (is_valid && type == MSG_BEAT)
        note_progress(loop, &connection->activity, &message.beat);
    else if (is_valid)
        outage_watch_take(&connection->outage_watch, message.stamp.sent_at);
    cJSON_Delete(event->frame);
    event->frame = NULL;
    return true;
}

static int64_t silent_at(const struct event_loop *loop, const struct connection *connection)
{
    return connection->is_raw ? connection->raw_deadline
                              : connection->activity.heard_at + loop->silence_limit;
}

/* Returns whether there is an event. A peer's last frames are read before a failed send counts. */
static bool read_connection(struct event_loop *loop, size_t index, struct event *event)
{
    struct connection *connection = &loop->connections[index];
    struct activity *activity = &connection->activity;
    const bool is_readable = loop->polled[index].revents != 0;
    const bool is_silent = clock_ns() >= silent_at(loop, connection);
    if (!connection->is_watched || !(is_readable || is_silent))
        return false;
    *event = (struct event){.kind = connection->is_raw ? EVENT_RAW : EVENT_FRAME, .index = index};
    if (connection->is_raw)
        return true;
    if (channel_read(&connection->channel, &event->frame, &event->failure) > 0) {
        activity->heard_at = clock_ns();
        if (!take_heartbeat(loop, connection, event)) {
            activity->moved_at = activity->heard_at;
            return true;
        }
    } else if (is_silent || connection->is_broken) {
        error_set_because(&event->failure, ERROR_PEER, CAUSE_TIMED_OUT,
                          is_silent ? "timed out: " THE_PEER " was silent for %s"
                                    : "timed out: " THE_PEER
                                      " did not read what was sent to it within %s",
                          units_duration((double)loop->silence_limit).text);
    }
    event->kind = EVENT_LOST;
    connection->is_watched = event->failure.kind == ERROR_NONE;
    return !connection->is_watched;
}

static bool read_runner(struct event_loop *loop, size_t runner, struct event *event)
{
    if (loop->polled[loop->count + runner].revents == 0 || runner >= loop->runners.count)
        return false;
    *event = (struct event){.kind = EVENT_REPLY, .index = runner};
    const int result = runner_set_read(&loop->runners, runner, &event->frame, &event->failure);
    if (result != 0)
        loop->own.moved_at = clock_ns();
    if (result < 0)
        hold_failure(loop, &event->failure);
    if (result > 0)
        progress_watch_report(&loop->watch, &loop->runners, event->frame);
    return result > 0;
}

static void send_heartbeats(struct event_loop *loop, int64_t now, bool claims_progress)
{
    struct error failure = {0};
    loop->heartbeat_at = now + loop->interval;
    if (runner_set_check(&loop->runners, &failure) != 0)
        hold_failure(loop, &failure);
    const struct msg_beat beat = {
        claims_progress ? (uint64_t)now : runner_set_progress(&loop->runners),
        runner_set_cpu_time(&loop->runners), (uint64_t)runner_set_blocked_for(&loop->runners)};
    loop->own.heard_at = now;
    note_progress(loop, &loop->own, &beat);
    if (!loop->ignores_idleness && runner_set_is_idle(&loop->runners))
        loop->own.moved_at = now;
    for (size_t i = 0; i < loop->count; i++)
        if (loop->connections[i].gets_heartbeats)
            send_frame(loop, i, MSG_ENCODE(MSG_BEAT, .beat = beat));
}

void event_loop_beat_if_due(struct event_loop *loop)
{
    const int64_t now = clock_ns();
    if (now < loop->heartbeat_at)
        return;
    restart_all_timers(loop);
    send_heartbeats(loop, now, true);
}

static void beat_on_step(void *loop)
{
    event_loop_beat_if_due(loop);
}

void event_loop_beat_on_steps(struct event_loop *loop)
{
    process_watch_steps(loop == NULL ? NULL : beat_on_step, loop);
}

/* Returns whether there is an event. */
static bool keep_time(struct event_loop *loop, struct event *event)
{
    const int64_t now = clock_ns();
    if (now >= meter_due(&loop->meter))
        meter_show(&loop->meter, runner_set_bytes(&loop->runners),
                   runner_set_left_out(&loop->runners));
    if (now >= progress_watch_due(&loop->watch))
        progress_watch_sample(&loop->watch, &loop->runners);
    if (now >= loop->stamp_at) {
        loop->stamp_at = now + loop->stamp_period;
        if (loop->sends_stamps)
            send_frame(loop, 0, MSG_ENCODE(MSG_STAMP, .stamp = {(uint64_t)now}));
    }
    if (now >= loop->held_until) {
        *event = (struct event){.kind = EVENT_RUNNER_FAILED, .failure = loop->held};
        loop->held_until = NEVER;
        return true;
    }
    *event = (struct event){.kind = EVENT_WOKEN};
    if (now < loop->heartbeat_at)
        return false;
    send_heartbeats(loop, now, loop->is_paused);
    return true;
}

static bool needs_no_poll(const struct connection *connection)
{
    return connection->is_watched &&
           (connection->is_broken || channel_has_pending(&connection->channel));
}

/* Lists the connections and the runners for poll(2). Returns when a timer is due. */
static int64_t list_own(struct event_loop *loop)
{
    struct pollfd *next = loop->polled;
    int64_t due = MIN(loop->heartbeat_at, MIN(loop->held_until, meter_due(&loop->meter)));
    due = MIN(due, MIN(progress_watch_due(&loop->watch), loop->stamp_at));
    for (size_t i = 0; i < loop->count; i++) {
        const struct connection *each = &loop->connections[i];
        const int fd = each->is_watched && each->channel.is_open ? each->channel.fd : -1;
        *next++ = (struct pollfd){fd, (short)(each->is_raw ? each->raw_events : POLLIN), 0};
        if (each->is_watched)
            due = MIN(due, needs_no_poll(each) ? 0 : silent_at(loop, each));
    }
    for (size_t i = 0; i < loop->runners.count; i++) {
        const struct process *process = &loop->runners.processes[i];
        *next++ = (struct pollfd){process->has_failed ? -1 : process->channel.fd, POLLIN, 0};
    }
    return due;
}

static int poll_all(struct event_loop *loop, struct pollfd *fds, size_t count, int64_t deadline,
                    struct error *err)
{
    loop->next_polled = loop->polled_count = loop->count + loop->runners.count;
    size_t total = loop->polled_count + count;
    if (loop->capacity < total + PREAUTH_MAX_WATCHED) {
        loop->capacity = total + PREAUTH_MAX_WATCHED;
        free(loop->polled);
        loop->polled = xmalloc(loop->capacity * sizeof(struct pollfd));
    }
    struct pollfd *next = loop->polled + loop->polled_count;
    const int64_t due = list_own(loop);
    deadline = MIN(deadline, due);
    for (size_t i = 0; i < count; i++)
        next[i] = fds[i];
    loop->preauth_polled = loop->preauth == NULL ? NULL : next + count;
    if (loop->preauth != NULL)
        total += preauth_watch(loop->preauth, loop->preauth_polled, &deadline);
    loop->polled_at = clock_ns();
    if (signals_poll(loop->polled, total, deadline, err) < 0)
        return -1;
    for (size_t i = 0; i < count; i++)
        fds[i] = next[i];
    for (size_t i = 0; i < loop->count; i++) {
        if (needs_no_poll(&loop->connections[i]))
            loop->polled[i].revents = POLLIN;
        if (loop->polled[i].revents == 0)
            loop->connections[i].outage_watch.quiet_at = loop->polled_at;
    }
    loop->next_polled = 0;
    return 0;
}

static bool accept_next(struct event_loop *loop, struct event *event)
{
    if (loop->preauth == NULL || loop->preauth_polled == NULL ||
        !preauth_next(loop->preauth, loop->preauth_polled, &event->accepted))
        return false;
    event->kind = EVENT_ACCEPTED;
    return true;
}

int event_loop_wait(struct event_loop *loop, struct pollfd *fds, size_t count, int64_t deadline,
                    struct event *event, struct error *err)
{
    for (bool has_polled = false;; has_polled = true) {
        /* The time in which this process was stopped does not count as a node's silence. */
        if (clock_ns() - loop->heartbeat_at > MISSED_HEARTBEATS * loop->interval)
            restart_all_timers(loop);
        /* What one poll has found is used up first, so that no node waits behind a busy one. */
        while (loop->next_polled < loop->polled_count) {
            const size_t index = loop->next_polled++;
            if (index < loop->count ? read_connection(loop, index, event)
                                    : read_runner(loop, index - loop->count, event))
                return 0;
        }
        bool is_woken = keep_time(loop, event) || (has_polled && clock_ns() >= deadline);
        for (size_t i = 0; i < count && has_polled; i++)
            is_woken |= fds[i].revents != 0;
        if (is_woken)
            return 0;
        if (accept_next(loop, event))
            return 0;
        if (poll_all(loop, fds, count, deadline, err) != 0)
            return -1;
    }
}

int event_loop_accept(struct preauth *preauth, struct channel *proven, struct error *err)
{
    struct event_loop loop;
    struct event event;
    event_loop_open(&loop, 0, preauth->timeout);
    loop.preauth = preauth;
    const int result = event_loop_wait(&loop, NULL, 0, NEVER, &event, err);
    assert(result != 0 || event.kind == EVENT_ACCEPTED);
    *proven = event.accepted;
    event_loop_close(&loop);
    return result;
}

int64_t event_loop_stalled_for(const struct event_loop *loop, const struct activity *activity)
{
    const int64_t now = loop->own.heard_at;
    return now - activity->heard_at >= MISSED_HEARTBEATS * loop->interval
               ? 0
               : now - activity->moved_at;
}

int event_loop_fail_for_stall(const struct event_loop *loop, int64_t limit, struct error *err)
{
    error_set_because(err, ERROR_PEER, CAUSE_STALLED, "timed out: UCX made no progress for %s",
                      units_duration((double)limit).text);
    if (runner_set_has_stopped(&loop->runners)) {
        err->side = SIDE_LOCAL;
        error_append(err, ", because a worker process on " THIS_END " is stopped");
    }
    runner_set_explain(&loop->runners, err);
    return -1;
}

cJSON *event_loop_stop_runners(struct event_loop *loop, struct error *err)
{
    struct texts lines = runner_set_log(&loop->runners);
    cJSON *log = cJSON_CreateArray();
    FOR_EACH (line, &lines)
        json_push_format(log, "%s", *line);
    texts_close(&lines);
    meter_stop(&loop->meter);
    if (loop->held_until != NEVER)
        error_copy(err, &loop->held);
    else
        runner_set_stop(&loop->runners,
                        clock_ns() + MIN(STOP_NS, MISSED_HEARTBEATS * loop->interval), err);
    cJSON *stopped = err->kind == ERROR_NONE ? MSG_ENCODE(MSG_STOPPED, .stopped.log = log) : NULL;
    cJSON_Delete(log);
    return stopped;
}

void event_loop_kill_runners(struct event_loop *loop)
{
    runner_set_kill(&loop->runners);
    progress_watch_reset(&loop->watch);
    loop->held_until = NEVER;
}

enum commit_state event_loop_finish_commit(struct event_loop *loop)
{
    enum commit_state state = runner_set_forbid_commit(&loop->runners);
    if (state != COMMIT_RUNNING)
        return state;
    say("the files are being put in place; waiting until all of them are");
    signals_defer(true);
    for (struct event event; state == COMMIT_RUNNING;
         state = runner_set_forbid_commit(&loop->runners))
        if (event_loop_wait(loop, NULL, 0, 0, &event, &(struct error){0}) == 0)
            cJSON_Delete(event.frame);
    signals_defer(false);
    return state;
}

void event_loop_add_remedy(struct error *err)
{
    if (err->kind != ERROR_PEER || err->has_hint || err->tells_state)
        return;
    if (err->cause == CAUSE_UCX)
        error_hint(err, "see " THE_PEER "'s stderr, and the path with 'ucxtool info HOST'");
    else if (err->cause == CAUSE_TIMED_OUT || err->cause == CAUSE_STALLED)
        error_hint(err, "check the link and both hosts' load, or raise --timeout");
    else if (err->cause == CAUSE_CLOSED || err->cause == CAUSE_KILLED)
        error_hint(err, "see " THE_PEER "'s stderr, and its kernel's log");
}
