/*
 * The process that gives every order: the user's command, or rank 0. In a group, every member has a
 * supervisor. In a session, the first member is the coordinator itself, and its peers follow.
 */
#ifndef SRC_CLUSTER_COORDINATOR_H
#define SRC_CLUSTER_COORDINATOR_H

#include "src/cluster/event_loop.h"
#include "src/cluster/incidents.h"
#include "src/cluster/node.h"
#include "src/report/progress.h"

enum dial_way {
    DIAL_NONE, /* it comes by itself */
    DIAL_FORK,
    DIAL_TCP,
    DIAL_SSH,
};

enum member_state {
    MEMBER_ABSENT,
    MEMBER_STARTING, /* its process is on the way, and has yet to introduce itself */
    MEMBER_PRESENT,
    MEMBER_LOST,
};

/* A node's supervisor. Its control connection has the same index in the event loop. */
struct member {
    enum member_state state;
    enum dial_way way;
    struct address address;     /* that is dialled */
    struct interface interface; /* by which the coordinator reaches it */
    char hostname[256];         /* "" if it is not known */
    char name[300];             /* such as "rank 3 (node2)" */
    pid_t pid;                  /* if it is the coordinator's own child */
    struct ssh ssh;
    struct spare_login *spare_login; /* that it may use, or NULL */
    struct chain_host *chain_host;   /* if it succeeds or fails alone, or else NULL */
    struct error fault;              /* why it is lost */
    int64_t lost_at;                 /* when it was last heard, or 0 if it never was */
    struct node_set *set;            /* that it works in now, or NULL */
    struct node *node;               /* in that set */
    size_t set_count; /* more than 1 if it has the same side in the sets that follow too */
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
    int64_t disk_limit;       /* for one step of a peer's work on files, or NEVER */
    bool is_connecting;       /* the current order makes UCX connect */
    bool tolerates_loss;      /* of a member */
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
 * Ends the runners and the processes that it has started, and adds the hosts to the report. What
 * ssh has said may go into `outcome`.
 */
void coordinator_close(struct coordinator *coordinator, struct error *outcome);

/* Closes one member's connection, and gives its process until `deadline` to end. */
void coordinator_release(struct coordinator *coordinator, size_t index, int64_t deadline,
                         struct error *outcome);

/* Forgets the peers that are not present, which must have been released. The others move up. */
void coordinator_keep_present(struct coordinator *coordinator);

void coordinator_name_rank(struct coordinator *coordinator, size_t rank, const char *hostname);

/* The message follows the rank's name. */
void coordinator_lose(struct coordinator *coordinator, size_t rank, enum error_kind kind,
                      const char *format, ...) __attribute__((format(printf, 4, 5)));

/*
 * If the event is a failure, it deletes the frame and returns true. The failure goes to the link of
 * a group that is split, and else to `err`, unless the loss of a member is tolerated.
 */
bool coordinator_take_failure(struct coordinator *coordinator, struct event *event,
                              struct error *err);

/* Has the nodes of a link that has failed kill their runners, and those that share its failure. */
void coordinator_abort(struct coordinator *coordinator, const struct node_set *link);

/*
 * How a coordinator gives orders. Each goes to all nodes of every live set at once, and returns
 * when all have replied or failed. They fail only if the command must end.
 */

/* The runner that an order is being made for. The nodes' replies are still the last ones. */
struct recipient {
    const struct node_set *set;
    const struct node *node;
    size_t set_index, runner;
};

struct order {
    enum msg_type type;
    /* Returns the frame, or NULL for every runner of a set that has nothing to do. */
    cJSON *(*make)(const struct recipient *to, const void *context);
    const void *context;
    /* Adds a hint to a set's failure. May be NULL. */
    void (*explain)(const struct node_set *set, struct error *failure);
};

/* Afterwards each node that is present has the replies of its runners. */
int order_each(struct coordinator *coordinator, const struct order *order, struct error *err);

/*
 * The same, but a set that has not answered within `patience` fails with CAUSE_OVERDUE, and loses
 * its runners. Every set must have a `failure`.
 */
int order_each_within(struct coordinator *coordinator, const struct order *order, int64_t patience,
                      struct error *err);

int order_all(struct coordinator *coordinator, const struct message *message, struct error *err);

/* For example, ORDER_ALL(coordinator, err, MSG_DRAIN). */
#define ORDER_ALL(coordinator, err, msg_type, ...) \
    order_all(coordinator, &(const struct message){.type = msg_type, __VA_ARGS__}, err)

/* Sends each node's supervisor what `make` returns, and makes its answer the node's reply. */
int order_supervisors(struct coordinator *coordinator, cJSON *(*make)(const struct node *node),
                      enum msg_type reply, struct error *err);

/* Waits for a message from the peer of a pair. It becomes that node's reply. */
int order_await_peer(struct coordinator *coordinator, enum msg_type type, struct error *err);

/* Gives no orders until `fd` is readable. Nodes that fail meanwhile are noticed. */
int order_pause(struct coordinator *coordinator, int fd, struct error *err);

/* The same for a time. */
int order_rest(struct coordinator *coordinator, int64_t ns, struct error *err);

/* With a `job`, which may be NULL, the peer's runners get theirs too. */
int order_start_runners(struct coordinator *coordinator, size_t count, struct job *job,
                        struct error *err);
int order_stop_runners(struct coordinator *coordinator, struct error *err);

/* Learns what each node's UCX has. With a job, its runners do that, and keep running. */
int order_describe(struct coordinator *coordinator, struct job *job, bool lists_gpus,
                   struct error *err);

/*
 * Gives the orders to these pairs, which each have a `failure`. Those that share a rank follow each
 * other, and have it on the same side, the same `failure`, and one runner each.
 */
void order_split(struct coordinator *coordinator, struct node_set *links, size_t count);

/* Waits until the links that have failed are clean, and gives the orders to the group again. */
int order_regroup(struct coordinator *coordinator, struct error *err);

#endif
