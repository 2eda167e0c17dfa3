#include "src/control/agent.h"

#include <sys/param.h>

#include "lib/clock.h"
#include "src/base/process.h"
#include "src/base/signals.h"
#include "src/base/units.h"
#include "src/config/host.h"
#include "src/control/heartbeat.h"
#include "src/control/hello.h"
#include "src/control/runner_set.h"
#include "src/mesh/pairing.h"

#define STOP_NS (2 * NS_PER_S)

struct agent {
    struct channel *hub;
    const char *hub_name;
    int64_t timeout, heard_at;
    struct heartbeat heartbeat;
    struct runner_set runners;
    pid_t pair; /* the process of a pair session, or 0 */
    struct channel to_pair;
    bool owes_result, is_over;
};

cJSON *agent_hello(const struct interface *interface, int64_t timeout)
{
    cJSON *host = host_describe("rank");
    cJSON *hello = hello_new("join", interface, host, timeout);
    cJSON_Delete(host);
    return hello;
}

/* The hub's words need no turning round, unlike a peer's. */
static void take_outcome(const cJSON *frame, struct error *err)
{
    if (json_get(frame, "kind") != NULL)
        error_set(err, error_kind_named(json_text(frame, "kind")), "%s",
                  json_text(frame, "message"));
}

cJSON *agent_apply(struct channel *hub, cJSON *hello, int64_t timeout, struct error *err)
{
    const int64_t deadline = clock_ns() + timeout;
    cJSON *answer = NULL;
    if (channel_send(hub, hello, deadline, err) != 0 ||
        channel_await(hub, deadline, &answer, err) <= 0)
        error_set(err, ERROR_PEER, "it took the connection, but did not answer");
    else if (frame_is(answer, "admitted"))
        return answer;
    take_outcome(answer, err);
    frame_unexpected(answer, err);
    cJSON_Delete(answer);
    return NULL;
}

/* If it cannot be sent, the next read says why. */
static void tell_hub(struct agent *agent, cJSON *frame)
{
    struct error unsent = {0};
    channel_send(agent->hub, frame, clock_ns() + agent->timeout, &unsent);
}

/* It stays until the end, since a launcher kills all ranks when one exits with a failure. */
static void confess(struct agent *agent, const struct error *failure)
{
    cJSON *frame = frame_of_error(failure);
    json_set_flag(frame, "crashed", runner_set_failure_may_be_echo(&agent->runners, failure));
    json_set_flag(frame, "killed", agent->runners.death == DEATH_KILLED);
    tell_hub(agent, frame);
    runner_set_kill(&agent->runners);
}

static void end_pair(struct agent *agent)
{
    channel_close(&agent->to_pair);
    if (agent->pair > 0)
        process_reap(agent->pair, 0);
    agent->pair = 0;
    agent->owes_result = false;
}

static int start_pair(struct agent *agent, const cJSON *order, struct error *err)
{
    int fd = -1;
    end_pair(agent);
    agent->pair = process_fork(&fd, err);
    if (agent->pair < 0)
        return -1;
    if (agent->pair == 0) {
        channel_close(agent->hub);
        pairing_run(order, fd);
    }
    channel_open(&agent->to_pair, fd, CHANNEL_LIMIT);
    agent->owes_result = json_flag(order, "leads");
    return 0;
}

static int stop_runner_set(struct agent *agent, struct error *err)
{
    cJSON *stopped = frame_new("stopped");
    runner_set_collect_log(&agent->runners, json_set(stopped, "log", cJSON_CreateArray()));
    const int result =
        runner_set_stop(&agent->runners, clock_ns() + MIN(STOP_NS, agent->timeout / 2), err);
    if (result == 0)
        tell_hub(agent, stopped);
    else
        cJSON_Delete(stopped);
    return result;
}

/* A process that is gone cannot be written to, and the next read of it says why. */
static void pass_on(const struct agent *agent, struct channel *channel, const cJSON *frame)
{
    struct error unsent = {0};
    if (channel->is_open && frame != NULL)
        channel_send(channel, cJSON_Duplicate(frame, true), clock_ns() + agent->timeout / 2,
                     &unsent);
}

static void obey(struct agent *agent, const cJSON *frame, struct error *outcome)
{
    struct error failure = {0};
    if (frame_is(frame, "outcome")) {
        agent->is_over = true;
        take_outcome(frame, outcome);
    } else if (frame_is(frame, "start")) {
        runner_set_start(&agent->runners, 1, json_get(frame, "settings"), json_text(frame, "cpus"),
                         NULL, &failure);
    } else if (frame_is(frame, "stop")) {
        stop_runner_set(agent, &failure);
    } else if (frame_is(frame, "pair")) {
        start_pair(agent, frame, &failure);
    } else if (frame_is(frame, "relay")) {
        pass_on(agent, &agent->to_pair, json_get(frame, "frame"));
    } else if (frame_is(frame, "unpair")) {
        end_pair(agent);
        tell_hub(agent, frame_new("unpaired"));
    } else if (!frame_is(frame, "beat")) {
        pass_on(agent, &agent->runners.processes[0].channel, frame);
    }
    if (failure.kind != ERROR_NONE)
        confess(agent, &failure);
}

static void hear_runner(struct agent *agent)
{
    struct error failure = {0};
    cJSON *reply = NULL;
    const int result = runner_set_read(&agent->runners, 0, &reply, &failure);
    if (result > 0)
        tell_hub(agent, reply);
    else if (result < 0)
        confess(agent, &failure);
}

static void hear_pair(struct agent *agent)
{
    struct error closed = {0};
    cJSON *frame = NULL;
    const int result = channel_read(&agent->to_pair, &frame, &closed);
    if (result < 0 && agent->owes_result) {
        const struct error ended = {.kind = ERROR_SYSTEM,
                                    .message = "the measuring process of this end was ended"};
        frame = frame_new("measured");
        json_set(frame, "error", frame_of_error(&ended));
    }
    if (frame_is(frame, "measured")) {
        agent->owes_result = false;
        tell_hub(agent, frame);
    } else if (frame != NULL) {
        cJSON *relay = frame_new("relay");
        json_set(relay, "frame", frame);
        tell_hub(agent, relay);
    }
    if (result < 0)
        end_pair(agent);
}

static void hear_hub(struct agent *agent, struct error *outcome)
{
    struct error lost = {0};
    cJSON *frame = NULL;
    if (channel_read(agent->hub, &frame, &lost) < 0)
        error_set(outcome, ERROR_PEER, "%s is gone", agent->hub_name);
    if (frame == NULL)
        return;
    agent->heard_at = clock_ns();
    obey(agent, frame, outcome);
    cJSON_Delete(frame);
}

static void keep_time(struct agent *agent, struct error *outcome)
{
    const int64_t now = clock_ns();
    if (heartbeat_was_away(&agent->heartbeat, now))
        agent->heard_at = now;
    if (!heartbeat_take(&agent->heartbeat, now))
        return;
    if (now - agent->heard_at >= agent->timeout)
        error_set(outcome, ERROR_PEER, "%s is stuck: it was silent for %s", agent->hub_name,
                  units_duration((double)agent->timeout).text);
    struct error failure = {0};
    if (runner_set_check(&agent->runners, &failure) != 0)
        confess(agent, &failure);
    cJSON *beat = frame_new("beat");
    json_set_u64(beat, "pulse", runner_set_progress(&agent->runners));
    json_set_u64(beat, "cpu", runner_set_cpu_time(&agent->runners));
    tell_hub(agent, beat);
}

void agent_serve(struct channel *hub, cJSON *admitted, struct error *outcome)
{
    enum {
        HUB,
        RUNNER,
        PAIR,
        WATCHED
    };
    struct agent agent = {
        .hub = hub, .hub_name = json_text(admitted, "hub"), .timeout = hello_timeout(admitted)};
    agent.heard_at = clock_ns();
    agent.heartbeat = heartbeat_start(agent.timeout);
    while (!agent.is_over && outcome->kind == ERROR_NONE) {
        struct pollfd fds[WATCHED] = {
            {hub->fd, POLLIN, 0},
            {agent.runners.count > 0 ? agent.runners.processes[0].channel.fd : -1, POLLIN, 0},
            {agent.to_pair.is_open ? agent.to_pair.fd : -1, POLLIN, 0},
        };
        if (signals_poll(fds, WATCHED, agent.heartbeat.due_at, outcome) < 0)
            confess(&agent, outcome);
        else if (fds[RUNNER].revents != 0)
            hear_runner(&agent);
        else if (fds[PAIR].revents != 0)
            hear_pair(&agent);
        else if (fds[HUB].revents != 0)
            hear_hub(&agent, outcome);
        keep_time(&agent, outcome);
    }
    runner_set_kill(&agent.runners);
    end_pair(&agent);
    /* The hub closes once its report is out. */
    struct error closed = {0};
    cJSON *frame = NULL;
    for (const int64_t deadline = clock_ns() + agent.timeout;
         agent.is_over && channel_await(hub, deadline, &frame, &closed) > 0;)
        cJSON_Delete(frame);
    cJSON_Delete(admitted);
}

void agent_enlist(struct channel *hub, const struct interface *interface, int64_t timeout,
                  struct error *outcome)
{
    /* The hub may have many others to start first, and ends this one if it gives up. */
    cJSON *admitted = agent_apply(hub, agent_hello(interface, timeout), 10 * timeout, outcome);
    if (admitted != NULL)
        agent_serve(hub, admitted, outcome);
}
