/* The client's hold on both ends: it starts their runners, and gives every order. */
#ifndef SRC_CONTROL_SESSION_H
#define SRC_CONTROL_SESSION_H

#include "lib/mem/memory.h"
#include "src/config/node.h"
#include "src/control/end.h"
#include "src/launch/ssh.h"
#include "src/net/address.h"
#include "src/net/key.h"

enum peer_kind {
    PEER_NONE,
    PEER_LOCAL,  /* a child process, reached through a socket that no one else has */
    PEER_REMOTE, /* a listener, or with ssh.enabled a process that is started there */
    PEER_GIVEN,  /* whoever is at the other end of `given_fd` */
};

struct expectations {
    const char *transport; /* or NULL */
    bool direct;
};

struct session_options {
    enum peer_kind peer;
    struct address address;
    struct ssh_options ssh;
    int given_fd;
    struct interface given_interface;
    struct key_options key;
    int64_t timeout;
    bool timeout_given;              /* some waits are shorter unless the user has chosen */
    cJSON *settings;                 /* for both ends */
    cJSON *own_settings[SIDE_COUNT]; /* for one end: devices and ports */
    const char *cpus[SIDE_COUNT];    /* NULL leaves the affinity alone */
    struct memory_choice memory[SIDE_COUNT];
    bool memory_given[SIDE_COUNT];
    bool staged;     /* even where UCX could reach the GPU */
    bool lists_gpus; /* in the capabilities */
    bool sleeps;
    bool tuned;
    struct expectations expected;
    const cJSON *transfer; /* what is asked of the listener, or NULL */
};

struct session {
    const struct session_options *options;
    struct report *report;
    struct end end;
    pid_t local_peer;
    struct ssh ssh;
    struct interface interface; /* by which this end reaches the peer */
    size_t sides;               /* 1 when there is no peer */
    bool same_machine;
    struct node node[SIDE_COUNT];
    struct node_set set;                     /* of those */
    struct memory_choice memory[SIDE_COUNT]; /* the options', unless the server has its own */
    size_t pairs;
    int64_t round_trip; /* of the current runners' connection, in nanoseconds */
    cJSON *replies[SIDE_COUNT][RUNNER_SET_MAX]; /* to the last orders */
};

/* Connects, waits for its turn if it `measures`, surveys both ends and settles their settings. */
int session_open(struct session *session, const struct session_options *options,
                 struct report *report, bool measures, struct error *err);

/*
 * The same in two halves, for a transfer. To save a start, the job's own runners take the
 * capabilities, and so must be given the settled settings in their "open" order.
 */
int session_meet(struct session *session, const struct session_options *options,
                 struct report *report, bool measures, struct error *err);
int session_settle(struct session *session, struct job *job, struct error *err);

/* Gives the peer the report's rows and the outcome, and adds known causes to a failure. */
void session_close(struct session *session, struct error *err);

/* With a `job`, which may be NULL, the peer's runners get theirs too. */
int session_start_runners(struct session *session, size_t pairs, struct job *job,
                          struct error *err);
int session_stop_runners(struct session *session, struct error *err);

/* Makes the order for one runner. It may read session->replies, which are still the last ones. */
typedef cJSON *order_maker(const struct session *session, enum side side, size_t pair,
                           const void *context);

/* Gives each runner an order, and waits until session->replies has every answer. */
int session_order(struct session *session, order_maker *make, const void *context,
                  struct error *err);

/* The same, with one order for all, which it deletes. */
int session_order_all(struct session *session, cJSON *order, struct error *err);

#endif
