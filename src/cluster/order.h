/*
 * How a coordinator gives orders. Each goes to all nodes of every live set at once, and returns
 * when all have replied or failed. They fail only if the command must end.
 */
#ifndef SRC_CLUSTER_ORDER_H
#define SRC_CLUSTER_ORDER_H

#include "src/cluster/coordinator.h"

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
int order_survey(struct coordinator *coordinator, struct job *job, bool lists_gpus,
                 struct error *err);

/*
 * Gives the orders to these pairs, which each have a `failure`. They share no rank, or else all
 * have the same second rank and the same `failure`, and one runner each.
 */
void order_split(struct coordinator *coordinator, struct node_set *links, size_t count);

/* Waits until the links that have failed are clean, and gives the orders to the group again. */
int order_regroup(struct coordinator *coordinator, struct error *err);

#endif
