#include "src/control/session.h"

#include <string.h>

#include "lib/clock.h"
#include "src/base/cpus.h"
#include "src/base/process.h"
#include "src/config/devices.h"
#include "src/config/diagnose.h"
#include "src/config/host.h"
#include "src/config/negotiate.h"
#include "src/config/placement.h"
#include "src/config/tuning.h"
#include "src/control/hello.h"
#include "src/launch/reach.h"

#define GOODBYE_NS NS_PER_S

/* Releases of UCX that do not understand each other often just wait, so by default a stall ends
 * sooner. */
#define MIXED_STALL_NS (5 * NS_PER_S)

static bool mixes_ucx(const struct session *session)
{
    const cJSON *peer = session->node[SIDE_PEER].host;
    return peer != NULL && !json_is(session->node[SIDE_LOCAL].host, "ucx", json_text(peer, "ucx"));
}

/* Waits for a frame of `type` from the peer, while the runners have nothing to say. */
static cJSON *expect(struct session *session, const char *type, struct error *err)
{
    struct event event;
    if (end_await(&session->end, -1, &event, err) != 0)
        return NULL;
    if (event.source == FROM_PEER && frame_is(event.frame, type))
        return event.frame;
    frame_unexpected(event.frame, err);
    cJSON_Delete(event.frame);
    return NULL;
}

static int await_turn(struct session *session, struct error *err)
{
    const int64_t since = clock_ns();
    const int64_t stall_limit = session->end.stall_limit;
    report_warn(session->report, "queued: the listener is measuring for another client; waiting");
    report_flush_warnings(session->report);
    session->end.stall_limit = NEVER;
    cJSON *turn = expect(session, "turn", err);
    session->end.stall_limit = stall_limit;
    json_set_real(session->report->root, "queued_seconds", (double)(clock_ns() - since) / NS_PER_S);
    cJSON_Delete(turn);
    return turn == NULL ? -1 : 0;
}

static int introduce(struct session *session, bool measures, struct error *err)
{
    const int64_t timeout = session->options->timeout;
    struct node *local = &session->node[SIDE_LOCAL];
    struct node *peer = &session->node[SIDE_PEER];
    local->hello = hello_new("request", &session->interface, local->host, timeout);
    json_set_text(local->hello, "command", json_text(session->report->root, "command"));
    json_set_flag(local->hello, "measures", measures);
    if (session->options->transfer != NULL)
        json_set_copy(local->hello, "transfer", session->options->transfer);
    if (end_tell_peer(&session->end, cJSON_Duplicate(local->hello, true), err) != 0 ||
        (peer->hello = expect(session, "accepted", err)) == NULL)
        return -1;
    if (!cJSON_IsObject(json_get(json_get(peer->hello, "host"), "ucx_config")))
        return frame_unexpected(peer->hello, err);

    peer->host =
        report_add_host(session->report, cJSON_Duplicate(json_get(peer->hello, "host"), true));
    const bool stalls_sooner = mixes_ucx(session) && !session->options->timeout_given;
    end_set_limits(&session->end, timeout, stalls_sooner ? MIXED_STALL_NS : timeout,
                   hello_timeout(peer->hello));
    session->same_machine = node_shares_machine(local, peer);
    return json_flag(peer->hello, "queued") ? await_turn(session, err) : 0;
}

static int capabilities(struct session *session, struct job *job, struct error *err)
{
    for (enum side side = SIDE_LOCAL; side < session->sides; side++) {
        node_begin(&session->node[side], session->options->settings,
                   session->options->own_settings[side]);
        placement_prepare(&session->node[side], session->memory[side]);
    }
    if (session_start_runners(session, job == NULL ? 1 : job->stripes, job, err) != 0)
        return -1;
    cJSON *order = frame_new("survey");
    json_set_flag(order, "gpus", session->options->lists_gpus);
    if (session_order_all(session, order, err) != 0)
        return -1;
    for (enum side side = SIDE_LOCAL; side < session->sides; side++) {
        struct node *node = &session->node[side];
        cpu_set_t cpus;
        char text[CPUS_TEXT_SIZE];
        node->capabilities = cJSON_Duplicate(session->replies[side][0], true);
        if (session->options->cpus[side] != NULL &&
            cpus_parse(session->options->cpus[side], &cpus, err) == 0)
            json_set_text(node->host, "affinity", cpus_format(&cpus, text));
    }
    return job != NULL ? 0 : session_stop_runners(session, err);
}

/* With no peer to start UCX for, this finds out whether it takes the settings that were given. */
static int try_settings(struct session *session, struct error *err)
{
    if (devices_choose(&session->node[SIDE_LOCAL], err) != 0)
        return -1;
    if (cJSON_GetArraySize(session->node[SIDE_LOCAL].settings) == 0)
        return 0;
    if (session_start_runners(session, 1, NULL, err) != 0 ||
        session_order_all(session, frame_new("try"), err) != 0)
        return -1;
    return session_stop_runners(session, err);
}

int session_meet(struct session *session, const struct session_options *options,
                 struct report *report, bool measures, struct error *err)
{
    memset(session, 0, sizeof(*session));
    session->options = options;
    session->report = report;
    memcpy(session->memory, options->memory, sizeof(session->memory));
    session->sides = options->peer == PEER_NONE ? 1 : SIDE_COUNT;
    session->node[SIDE_LOCAL].host = report_add_host(report, host_describe("client"));
    session->set = (struct node_set){session->node, session->sides, options->sleeps, report};
    for (enum side side = SIDE_LOCAL; side < SIDE_COUNT; side++) {
        session->node[side].name = side_name(side);
        session->node[side].side = side;
    }
    if (options->peer != PEER_NONE && reach_peer(session, err) != 0)
        return -1;
    end_set_limits(&session->end, options->timeout, options->timeout, options->timeout);
    return options->peer == PEER_NONE ? 0 : introduce(session, measures, err);
}

int session_settle(struct session *session, struct job *job, struct error *err)
{
    if (capabilities(session, job, err) != 0)
        return -1;
    if (session->sides == 1)
        return try_settings(session, err);
    if (negotiate(&session->set, err) != 0)
        return -1;
    placement_settle(session);
    if (session->options->tuned)
        tuning_apply(&session->set, placement_is_direct(session, &mode_tag));
    return 0;
}

int session_open(struct session *session, const struct session_options *options,
                 struct report *report, bool measures, struct error *err)
{
    if (session_meet(session, options, report, measures, err) != 0)
        return -1;
    return session_settle(session, NULL, err);
}

static const char *cpus_of(const struct session *session, enum side side)
{
    return session->options->cpus[side] == NULL ? "" : session->options->cpus[side];
}

int session_start_runners(struct session *session, size_t pairs, struct job *job, struct error *err)
{
    session->pairs = pairs;
    if (session->sides == SIDE_COUNT) {
        cJSON *frame = frame_new("start");
        json_set_count(frame, "count", pairs);
        json_set_flag(frame, "transfer", job != NULL);
        json_set_copy(frame, "settings", session->node[SIDE_PEER].settings);
        json_set_text(frame, "cpus", cpus_of(session, SIDE_PEER));
        if (end_tell_peer(&session->end, frame, err) != 0)
            return -1;
    }
    return runner_set_start(&session->end.runners, pairs, session->node[SIDE_LOCAL].settings,
                            cpus_of(session, SIDE_LOCAL), job, err);
}

static void warn_of_log(struct session *session, enum side side, const cJSON *lines)
{
    const cJSON *line = NULL;
    cJSON_ArrayForEach (line, lines)
        report_warn(session->report, "UCX on %s: %s", side_name(side), json_as_text(line));
}

int session_stop_runners(struct session *session, struct error *err)
{
    cJSON *lines = cJSON_CreateArray();
    runner_set_collect_log(&session->end.runners, lines);
    warn_of_log(session, SIDE_LOCAL, lines);
    cJSON_Delete(lines);
    if (session->sides == 1)
        return end_stop_runner_set(&session->end, err);

    if (end_tell_peer(&session->end, frame_new("stop"), err) != 0 ||
        end_stop_runner_set(&session->end, err) != 0)
        return -1;
    cJSON *stopped = expect(session, "stopped", err);
    warn_of_log(session, SIDE_PEER, json_get(stopped, "log"));
    cJSON_Delete(stopped);
    return stopped == NULL ? -1 : 0;
}

static void forget_replies(struct session *session)
{
    for (size_t side = 0; side < SIDE_COUNT; side++) {
        for (size_t pair = 0; pair < RUNNER_SET_MAX; pair++) {
            cJSON_Delete(session->replies[side][pair]);
            session->replies[side][pair] = NULL;
        }
    }
}

static int collect_reply(struct session *session, struct error *err)
{
    struct event event;
    if (end_await(&session->end, -1, &event, err) != 0)
        return -1;
    const enum side side = event.source == FROM_PEER ? SIDE_PEER : SIDE_LOCAL;
    const size_t pair = side == SIDE_PEER ? json_count(event.frame, "runner") : event.runner;
    if (frame_is(event.frame, "done") && pair < session->pairs &&
        session->replies[side][pair] == NULL) {
        session->replies[side][pair] = event.frame;
        return 0;
    }
    frame_unexpected(event.frame, err);
    cJSON_Delete(event.frame);
    return -1;
}

int session_order(struct session *session, order_maker *make, const void *context,
                  struct error *err)
{
    for (size_t pair = 0; pair < session->pairs && session->sides == SIDE_COUNT; pair++) {
        cJSON *order = make(session, SIDE_PEER, pair, context);
        json_set_count(order, "runner", pair);
        if (end_tell_peer(&session->end, order, err) != 0)
            return -1;
    }
    for (size_t pair = 0; pair < session->pairs; pair++)
        if (end_tell_runner(&session->end, pair, make(session, SIDE_LOCAL, pair, context), err) !=
            0)
            return -1;
    forget_replies(session);
    for (size_t left = session->sides * session->pairs; left > 0; left--)
        if (collect_reply(session, err) != 0)
            return -1;
    return 0;
}

static cJSON *copy_order(const struct session *session, enum side side, size_t pair,
                         const void *order)
{
    (void)session, (void)side, (void)pair;
    return cJSON_Duplicate(order, true);
}

int session_order_all(struct session *session, cJSON *order, struct error *err)
{
    const int result = session_order(session, copy_order, order, err);
    cJSON_Delete(order);
    return result;
}

/* UCX's own messages rarely name these. */
static void add_known_causes(const struct session *session, struct error *err)
{
    if (err->kind != ERROR_PEER && err->kind != ERROR_SYSTEM)
        return;
    if (mixes_ucx(session))
        error_append(err,
                     "; the ends run different UCX versions, %s on this end and %s on the peer",
                     json_text(session->node[SIDE_LOCAL].host, "ucx"),
                     json_text(session->node[SIDE_PEER].host, "ucx"));

    diagnose_failure(session->node[err->side].capabilities, err);
    end_add_remedy(err);
}

/* The result stands whether or not the listener gets to log it. */
static void say_goodbye(struct session *session, const struct error *outcome)
{
    struct error ignored = {0};
    const cJSON *row = NULL;
    cJSON_ArrayForEach (row, session->report->results) {
        cJSON *frame = frame_new("result");
        json_set_copy(frame, "row", row);
        if (end_tell_peer(&session->end, frame, &ignored) != 0)
            return;
    }
    cJSON *frame = frame_new("finish");
    json_set_copy(frame, "hosts", session->report->hosts);
    json_set_copy(frame, "warnings", session->report->warnings);
    if (outcome->kind != ERROR_NONE)
        json_set(frame, "error", frame_of_error(outcome));
    if (end_tell_peer(&session->end, frame, &ignored) != 0)
        return;
    /* The listener closes once it has printed its report. */
    const int64_t deadline = clock_ns() + GOODBYE_NS;
    while (channel_await(&session->end.control, deadline, &frame, &ignored) > 0)
        cJSON_Delete(frame);
}

void session_close(struct session *session, struct error *err)
{
    add_known_causes(session, err);
    /* A given peer keeps no log, and is ended by whoever gave it. */
    if (session->end.control.is_open && session->options->peer != PEER_GIVEN &&
        (err->kind == ERROR_NONE || err->kind == ERROR_CHECK))
        say_goodbye(session, err);
    else
        end_abandon(&session->end, err);
    channel_close(&session->end.control);
    if (session->local_peer != 0)
        process_reap(session->local_peer, clock_ns() + GOODBYE_NS / 2);
    ssh_close(&session->ssh, clock_ns() + GOODBYE_NS, err);
    forget_replies(session);
    for (size_t side = 0; side < SIDE_COUNT; side++)
        node_close(&session->node[side]);
}
