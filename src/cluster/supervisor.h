/*
 * The process that starts and watches a node's runners, and passes a coordinator's orders on. It is
 * the same whether a listener, ssh, a launcher or the coordinator has started it. It calls no UCX.
 */
#ifndef SRC_CLUSTER_SUPERVISOR_H
#define SRC_CLUSTER_SUPERVISOR_H

#include "src/cluster/event_loop.h"
#include "src/cluster/message.h"
#include "src/report/report.h"

enum {
    SUPERVISOR_BOARD_PLACES = 4096
};

/* Of the rows that a client sends for the report. */
#define SUPERVISOR_MAX_ROW_BYTES ((size_t)256 << 20)

/*
 * Memory that the supervisors of one listener share. Each says until when, on clock_ns(), its
 * transfer counts as moving. The time runs out by itself, so one that is killed leaves no trace.
 */
struct transfer_board {
    _Atomic int64_t moving_until[SUPERVISOR_BOARD_PLACES];
};

/* How a server takes part in the transfers of its clients. */
struct supervisor_hooks {
    /* Refuses a request, or accepts it. If it is for a transfer, this sets `*job` and `*terms`. */
    int (*admit)(void *context, struct event_loop *loop, const struct msg_request *request,
                 struct job **job, struct msg_terms *terms, struct error *err);
    /* Lists the sources of its job again, and sets `*terms` anew. */
    int (*list_again)(void *context, const struct message *order, struct msg_terms *terms,
                      struct error *err);
    /* These see each order before it goes to the job's runner, and each reply that comes back. */
    int (*see_order)(void *context, size_t runner, cJSON *order, struct error *err);
    void (*see_reply)(void *context, size_t runner);
    bool (*is_committed)(const void *context);
    /* Is called before the client hears of a failure, while the runners are still there. */
    void (*settle)(void *context, struct error *outcome);
};

struct supervisor_options {
    int64_t timeout;
    bool trusts;                   /* the coordinator has started this process itself */
    const cJSON *allowed_settings; /* that this node's own user has given, or NULL */
    /* The rest is for a server. */
    const struct interface *interface;    /* that leads to the client, if not the socket's own */
    struct channel *listener;             /* to the listener that forked this process, or NULL */
    struct transfer_board *board;         /* of that listener, or NULL */
    size_t place;                         /* on that board */
    const struct supervisor_hooks *hooks; /* NULL if it serves no transfers */
    void *context;
    bool is_receiver; /* a command of its own, which fails only if its transfer does */
    bool shows_progress;
};

/*
 * Serves a client, and fills `report`, which has its "client" already. The caller closes the
 * channel.
 */
void supervisor_serve_client(struct channel *channel, const struct supervisor_options *options,
                             struct report *report, struct error *outcome);

/* Serves as a rank of a group, until `leader` tells how the whole run has ended. */
void supervisor_serve_group(struct channel *channel, const struct supervisor_options *options,
                            const char *leader, struct error *outcome);

#endif
