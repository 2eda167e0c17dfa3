/*
 * One end of a session: the control connection and this end's runners, watched together. Waiting
 * here sends heartbeats, and notices a lost or silent peer, a failed runner, a stall and a signal.
 */
#ifndef SRC_CONTROL_END_H
#define SRC_CONTROL_END_H

#include "src/control/heartbeat.h"
#include "src/control/runner_set.h"
#include "src/report/meter.h"

struct end {
    struct channel control; /* stays closed when there is no peer */
    struct runner_set runners;
    struct heartbeat heartbeat;
    int64_t silence_limit, stall_limit;
    int64_t heard_at, moved_at;
    uint64_t progress, peer_progress;
    bool stalled;       /* the error was a stall */
    struct meter meter; /* of a transfer */
};

enum event_source {
    FROM_PEER,
    FROM_RUNNER,
    FROM_DOORBELL,
};

struct event {
    enum event_source source;
    size_t runner;
    cJSON *frame; /* the caller deletes it */
};

/* Heartbeats go often enough for both this end's limit and the peer's. */
void end_set_limits(struct end *end, int64_t silence, int64_t stall, int64_t peer_silence);

/* Waits for a frame, or until `doorbell`, a descriptor or -1, is readable. */
int end_await(struct end *end, int doorbell, struct event *event, struct error *err);

/* These send `frame` and delete it. */
int end_tell_peer(struct end *end, cJSON *frame, struct error *err);
int end_tell_runner(struct end *end, size_t runner, cJSON *frame, struct error *err);

/* Lets a commit that is running finish, whatever signals come, while the heartbeats go on. */
enum commit_state end_finish_commit(struct end *end);

/* Stops the runners in order. */
int end_stop_runner_set(struct end *end, struct error *err);

/* Says what to do about a lost or silent peer, unless the message has more than its cause. */
void end_add_remedy(struct error *err);

/* Tells the peer of `err`, if it is set, and kills the runners. */
void end_abandon(struct end *end, const struct error *err);

#endif
