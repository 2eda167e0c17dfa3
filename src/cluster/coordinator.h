/*
 * The process that gives every order: the user's command, or rank 0. A pair is a group of two,
 * whose first member is the coordinator itself.
 */
#ifndef SRC_CLUSTER_COORDINATOR_H
#define SRC_CLUSTER_COORDINATOR_H

#include "src/cluster/event_loop.h"
#include "src/cluster/node.h"
#include "src/cluster/stall_finder.h"
#include "src/report/progress.h"

enum member_state {
    MEMBER_ABSENT,
    MEMBER_STARTING, /* its process is on the way, and has yet to introduce itself */
    MEMBER_PRESENT,
    MEMBER_LOST,
};

/* A node's supervisor. Its control connection has the same index in the event loop. */
struct member {
    enum member_state state;
    char hostname[256]; /* "" if it is not known */
    char name[300];     /* such as "rank 3 (node2)" */
    pid_t pid;          /* if it is the coordinator's own child */
    struct ssh ssh;
    struct interface interface; /* by which the coordinator reaches it */
    struct error fault;         /* why it is lost */
    int64_t lost_at;            /* when it was last heard, or 0 if it never was */
    struct node_set *set;       /* that it works in now, or NULL */
    struct node *node;          /* in that set */
    size_t set_count; /* more than 1 if it is the second node of the sets that follow too */
    size_t awaited;   /* replies */
    struct clock_offset clock_offset;
    /* Until it confirms an MSG_ABORT: when that was sent, and the link that has failed. */
    int64_t aborted_at;
    const struct node_set *aborted_for;
};

struct coordinator {
    struct event_loop loop;
    struct member *members;
    struct node_set all;   /* a node for each member */
    struct node_set *sets; /* that get the orders: `all`, unless the group is split */
    size_t set_count;
    size_t awaited; /* replies and confirmations, of all members */
    int64_t stall_limit;
    bool is_chain;            /* it is like a pair, with many peers, each of which can be lost */
    bool is_connecting;       /* the current order makes UCX connect */
    bool tolerates_loss;      /* of a rank */
    struct progress progress; /* if it is shown, it tells of a stall while that lasts */
    char activity[128];       /* for a failure's message, or "" */
};

/* Every set that gets the orders, and has not failed. */
#define FOR_EACH_LIVE_SET(each, coordinator)                                \
    for (struct node_set * (each) = (coordinator)->sets;                    \
         (each) < (coordinator)->sets + (coordinator)->set_count; (each)++) \
        if ((each)->failure == NULL || (each)->failure->kind == ERROR_NONE)

/* Whether the node's runners are the coordinator's own children, with no supervisor between. */
static inline bool coordinator_is_own(const struct coordinator *coordinator,
                                      const struct node *node)
{
    return !coordinator->all.is_group && node->member == 0;
}

void coordinator_open(struct coordinator *coordinator, size_t size, bool is_group,
                      const struct session_options *options, struct report *report);

/*
 * Ends the runners and the processes that it has started. What ssh has said may go into `outcome`.
 */
void coordinator_close(struct coordinator *coordinator, struct error *outcome);

/* Forks the supervisor of a member. Returns as fork(2) does. */
pid_t coordinator_fork(struct coordinator *coordinator, size_t index, struct error *err);

void coordinator_name_rank(struct coordinator *coordinator, size_t rank, const char *hostname);

/* The message follows the rank's name. */
void coordinator_lose(struct coordinator *coordinator, size_t rank, enum error_kind kind,
                      const char *format, ...) __attribute__((format(printf, 4, 5)));

/*
 * If the event is a failure, it deletes the frame and returns true. The failure goes to the link of
 * a group that is split, and else to `err`, unless the group tolerates the loss of a rank.
 */
bool coordinator_take_failure(struct coordinator *coordinator, struct event *event,
                              struct error *err);

/* Fails every set that awaits a reply and has made no progress for too long. */
void coordinator_check_stalls(struct coordinator *coordinator, struct error *err);

/* Has the nodes of a link that has failed kill their runners, and those that share its failure. */
void coordinator_abort(struct coordinator *coordinator, const struct node_set *link);

#endif
