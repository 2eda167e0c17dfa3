#include "src/control/end.h"

#include <string.h>
#include <sys/param.h>

#include "lib/clock.h"
#include "lib/ucx/worker.h"
#include "src/base/log.h"
#include "src/base/signals.h"
#include "src/base/units.h"

#define STOP_NS (2 * NS_PER_S)

/*
 * When one end fails, the other's runners lose their connection, or fail inside UCX. Such a
 * failure waits this long for the peer to name the cause. The second kind waits less, as it may be
 * it.
 */
#define CRASH_GRACE_NS (200 * NS_PER_MS)
#define LOSS_GRACE_NS (600 * NS_PER_MS)

void end_set_limits(struct end *end, int64_t silence, int64_t stall, int64_t peer_silence)
{
    end->silence_limit = silence;
    end->stall_limit = stall;
    end->heartbeat = heartbeat_start(MIN(silence, peer_silence));
    end->heard_at = end->moved_at = clock_ns();
}

/* A write fails before the frame in which the peer said why it left is read. */
static void prefer_peer_news(struct end *end, int64_t grace, struct error *err)
{
    const int64_t deadline = clock_ns() + grace;
    struct error news = {0};
    cJSON *frame = NULL;
    while (end->control.is_open && news.kind == ERROR_NONE &&
           channel_await(&end->control, deadline, &frame, &news) > 0) {
        if (frame_is(frame, "error"))
            frame_fail(frame, &news);
        cJSON_Delete(frame);
    }
    if (news.kind != ERROR_NONE)
        *err = news;
}

int end_tell_peer(struct end *end, cJSON *frame, struct error *err)
{
    if (channel_send(&end->control, frame, clock_ns() + end->silence_limit, err) == 0)
        return 0;
    prefer_peer_news(end, 0, err);
    return -1;
}

int end_tell_runner(struct end *end, size_t runner, cJSON *frame, struct error *err)
{
    if (runner >= end->runners.count) {
        cJSON_Delete(frame);
        return fail(err, ERROR_REFUSED, "there is no worker process %zu", runner);
    }
    /* If the runner has died, the next wait says how. */
    struct error unsent = {0};
    channel_send(&end->runners.processes[runner].channel, frame, clock_ns() + end->stall_limit,
                 &unsent);
    end->moved_at = clock_ns();
    return 0;
}

/* A progress is sampled once a heartbeat, so a change may be that old. */
static void note_progress(struct end *end, uint64_t *last, uint64_t progress)
{
    if (progress != *last)
        end->moved_at = MAX(end->moved_at, clock_ns() - end->heartbeat.interval);
    *last = progress;
}

/* Returns 1 with a frame for the caller. */
static int read_peer(struct end *end, struct event *event, struct error *err)
{
    cJSON *frame = NULL;
    const int result = channel_read(&end->control, &frame, err);
    if (result <= 0)
        return result;
    end->heard_at = clock_ns();
    if (frame_is(frame, "beat")) {
        note_progress(end, &end->peer_progress, json_u64(frame, "pulse"));
    } else if (frame_is(frame, "error")) {
        frame_fail(frame, err);
    } else {
        end->moved_at = end->heard_at;
        *event = (struct event){.source = FROM_PEER, .frame = frame};
        return 1;
    }
    cJSON_Delete(frame);
    return err->kind == ERROR_NONE ? 0 : -1;
}

static int read_runner(struct end *end, size_t runner, struct event *event, struct error *err)
{
    *event = (struct event){.source = FROM_RUNNER, .runner = runner};
    const int result = runner_set_read(&end->runners, runner, &event->frame, err);
    if (result > 0)
        end->moved_at = clock_ns();
    if (result < 0 &&
        (err->kind == ERROR_PEER || runner_set_failure_may_be_echo(&end->runners, err)))
        prefer_peer_news(end, err->kind == ERROR_PEER ? LOSS_GRACE_NS : CRASH_GRACE_NS, err);
    return result;
}

static int fail_for_stall(struct end *end, struct error *err)
{
    const bool is_ours = runner_set_has_stopped(&end->runners);
    end->stalled = true;
    error_set_on(err, is_ours ? SIDE_LOCAL : SIDE_PEER, ERROR_PEER,
                 "timed out: UCX made no progress for %s%s",
                 units_duration((double)end->stall_limit).text,
                 is_ours ? ", because a worker process on this end is stopped" : "");
    runner_set_explain(&end->runners, err);
    return -1;
}

static cJSON *new_beat(const struct end *end)
{
    cJSON *beat = frame_new("beat");
    json_set_u64(beat, "pulse", end->progress);
    return beat;
}

/* Sends a heartbeat if one is due, and fails if a limit has passed. */
static int keep_time(struct end *end, struct error *err)
{
    const int64_t now = clock_ns();
    if (heartbeat_was_away(&end->heartbeat, now))
        end->heard_at = end->moved_at = now;

    if (end->control.is_open && now - end->heard_at >= end->silence_limit)
        return fail(err, ERROR_PEER, "timed out: the peer was silent for %s",
                    units_duration((double)end->silence_limit).text);
    if (now >= meter_due(&end->meter))
        meter_show(&end->meter, runner_set_bytes(&end->runners));
    if (!heartbeat_take(&end->heartbeat, now))
        return 0;

    if (runner_set_check(&end->runners, err) != 0)
        return -1;
    note_progress(end, &end->progress, runner_set_progress(&end->runners));
    if (runner_set_is_idle(&end->runners))
        end->moved_at = now;
    /* If the peer has gone quiet, that is the better explanation, and its own limit is near. */
    const bool peer_alive =
        !end->control.is_open || now - end->heard_at < 4 * end->heartbeat.interval;
    if (end->stall_limit != NEVER && now - end->moved_at >= end->stall_limit && peer_alive)
        return fail_for_stall(end, err);
    return end->control.is_open ? end_tell_peer(end, new_beat(end), err) : 0;
}

int end_await(struct end *end, int doorbell, struct event *event, struct error *err)
{
    enum {
        CONTROL,
        DOORBELL,
        RUNNERS
    };
    struct pollfd fds[RUNNERS + RUNNER_SET_MAX];
    fds[CONTROL] = (struct pollfd){end->control.is_open ? end->control.fd : -1, POLLIN, 0};
    fds[DOORBELL] = (struct pollfd){doorbell, POLLIN, 0};
    for (size_t i = 0; i < end->runners.count; i++)
        fds[RUNNERS + i] = (struct pollfd){end->runners.processes[i].channel.fd, POLLIN, 0};

    int result = 0;
    while (result == 0) {
        if (keep_time(end, err) != 0)
            return -1;
        const int64_t deadline =
            end->control.is_open ? MIN(end->heartbeat.due_at, end->heard_at + end->silence_limit)
                                 : end->heartbeat.due_at;
        const int ready = signals_poll(fds, RUNNERS + end->runners.count,
                                       MIN(deadline, meter_due(&end->meter)), err);
        if (ready <= 0) {
            result = ready;
            continue;
        }
        if (fds[CONTROL].revents != 0)
            result = read_peer(end, event, err);
        for (size_t i = 0; i < end->runners.count && result == 0; i++)
            if (fds[RUNNERS + i].revents != 0)
                result = read_runner(end, i, event, err);
        if (result == 0 && fds[DOORBELL].revents != 0) {
            *event = (struct event){.source = FROM_DOORBELL};
            result = 1;
        }
    }
    return result < 0 ? -1 : 0;
}

enum commit_state end_finish_commit(struct end *end)
{
    enum commit_state state = runner_set_forbid_commit(&end->runners);
    if (state == COMMIT_RUNNING)
        say("the files are being put in place; waiting until all of them are");
    for (; state == COMMIT_RUNNING; state = runner_set_forbid_commit(&end->runners)) {
        struct error lost = {0};
        cJSON *frame = NULL;
        if (!end->control.is_open || !heartbeat_take(&end->heartbeat, clock_ns()))
            continue;
        while (channel_read(&end->control, &frame, &lost) > 0)
            cJSON_Delete(frame);
        end->progress++;
        if (lost.kind != ERROR_NONE || channel_send(&end->control, new_beat(end), 0, &lost) != 0)
            channel_close(&end->control);
    }
    return state;
}

int end_stop_runner_set(struct end *end, struct error *err)
{
    return runner_set_stop(&end->runners, clock_ns() + MIN(STOP_NS, 4 * end->heartbeat.interval),
                           err);
}

void end_add_remedy(struct error *err)
{
    if (err->kind != ERROR_PEER || strchr(err->message, ';') != NULL ||
        strstr(err->message, "interrupted") != NULL)
        return;
    if (strstr(err->message, WORKER_FAILED) != NULL)
        error_append(err, "; see the peer's stderr, and the path with 'ucxtool info HOST'");
    else if (strstr(err->message, "timed out") != NULL)
        error_append(err, "; check the link and both hosts' load, or raise --timeout");
    else
        error_append(err, "; see the peer's stderr, and its kernel's log");
}

void end_abandon(struct end *end, const struct error *err)
{
    /* The peer hears first, so that its runners' lost connections do not look like the cause. */
    if (err->kind != ERROR_NONE && end->control.is_open) {
        struct error unsent = {0};
        struct error told = *err;
        /* To the other end, a runner that was killed is a lost peer. */
        if (end->runners.death == DEATH_KILLED)
            told.kind = ERROR_PEER;
        channel_send(&end->control, frame_of_error(&told), 0, &unsent);
    }
    runner_set_kill(&end->runners);
}
