/*
 * Watches control connections and this process's own runners together. Waiting here sends the
 * heartbeats, accepts connections, and notices one that is closed or silent, a failed runner, and a
 * signal.
 */
#ifndef SRC_CLUSTER_EVENT_LOOP_H
#define SRC_CLUSTER_EVENT_LOOP_H

#include "src/cluster/incidents.h"
#include "src/cluster/preauth.h"
#include "src/report/progress.h"

/* When a node last sent a frame, made progress, and had its runners use the processor. */
struct activity {
    int64_t heard_at, moved_at, ran_at;
    uint64_t progress, cpu_time;
    uint64_t blocked_ns; /* see runner_set_blocked_for() */
};

struct connection {
    struct channel channel;
    struct activity activity;
    struct outage_watch outage_watch;
    bool is_watched, gets_heartbeats;
    bool is_broken; /* a frame could not be sent */
    /* While it is being dialled it has no frames, and its owner says what to wait for. */
    bool is_raw;
    short raw_events;
    int64_t raw_deadline;
};

struct event_loop {
    struct connection *connections;
    size_t count;
    struct preauth *preauth; /* whose connections it accepts, or NULL */
    struct runner_set runners;
    struct activity own;
    struct progress_watch watch;
    struct meter meter;              /* of a transfer */
    int64_t silence_limit, interval; /* the second is the time between two heartbeats */
    int64_t heartbeat_at;
    int64_t stamp_period, stamp_at; /* 0 and NEVER, unless stamps are sent or expected */
    bool sends_stamps;
    int64_t polled_at; /* when the last poll began */
    bool is_paused;    /* on purpose, so its heartbeats tell of progress although there is none */
    bool ignores_idleness; /* of its own runners, which then is no progress */
    struct error held;     /* a runner's failure, which waits until `held_until` */
    int64_t held_until;
    struct pollfd *polled; /* connections, runners, the caller's descriptors, and the preauth's */
    size_t capacity;
    size_t next_polled, polled_count; /* of the connections and runners */
    struct pollfd *preauth_polled;    /* or NULL */
};

enum event_kind {
    EVENT_FRAME,
    EVENT_LOST,     /* a connection, which is no longer watched */
    EVENT_RAW,      /* a raw connection is ready, or its time is up */
    EVENT_ACCEPTED, /* a connection has proved the key */
    EVENT_REPLY,
    EVENT_RUNNER_FAILED,
    EVENT_WOKEN, /* by a heartbeat, the deadline, or one of the caller's descriptors */
};

struct event {
    enum event_kind kind;
    size_t index;            /* of the connection or the runner */
    cJSON *frame;            /* the caller deletes it */
    struct channel accepted; /* the caller takes it over */
    struct error failure;
};

void event_loop_open(struct event_loop *loop, size_t connections, int64_t timeout);

/* Kills the runners. It leaves the channels open. */
void event_loop_close(struct event_loop *loop);

/* Heartbeats go often enough for both this process's limit and the other end's. */
void event_loop_set_limits(struct event_loop *loop, int64_t silence, int64_t peer_silence);

/* See incidents.h. The end that expects the stamps looks for them as often as they are sent. */
void event_loop_use_stamps(struct event_loop *loop, int64_t period, bool sends);

/* Starts to watch a connection whose channel is open. */
void event_loop_watch(struct event_loop *loop, size_t index, bool gets_heartbeats);

/* Fails only on a signal. */
int event_loop_wait(struct event_loop *loop, struct pollfd *fds, size_t count, int64_t deadline,
                    struct event *event, struct error *err);

/* For a process that waits for nothing else: returns the next connection that proves the key. */
int event_loop_accept(struct preauth *preauth, struct channel *proven, struct error *err);

/* For long work outside the loop. That time counts as progress, and not as a node's silence. */
void event_loop_beat_if_due(struct event_loop *loop);

/* Has each process_note_step() do that, until this is called with NULL. */
void event_loop_beat_on_steps(struct event_loop *loop);

/* These send a frame and delete it. If they cannot, a later event gives the cause. */
void event_loop_send(struct event_loop *loop, size_t index, cJSON *frame);
void event_loop_send_error(struct event_loop *loop, size_t index, const struct error *error);
int event_loop_order(struct event_loop *loop, size_t runner, cJSON *frame, struct error *err);

/* How long a node has made no progress. It is 0 for a silent node, which gets a better error. */
int64_t event_loop_stalled_for(const struct event_loop *loop, const struct activity *activity);
int event_loop_fail_for_stall(const struct event_loop *loop, int64_t limit, struct error *err);

/* Lets the runners clean up and end. Returns an MSG_STOPPED, or NULL. */
cJSON *event_loop_stop_runners(struct event_loop *loop, struct error *err);
void event_loop_kill_runners(struct event_loop *loop);

/* Lets a commit that is running finish, whatever signals come, while the heartbeats go on. */
enum commit_state event_loop_finish_commit(struct event_loop *loop);

/* Says what to do about a lost or silent peer, unless the error has a hint. */
void event_loop_add_remedy(struct error *err);

#endif
