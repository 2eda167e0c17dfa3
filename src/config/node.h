/* The ends of a session, or the ranks of a group, as the process that leads them knows them. */
#ifndef SRC_CONFIG_NODE_H
#define SRC_CONFIG_NODE_H

#include "src/report/report.h"

struct node {
    const char *name; /* in messages */
    enum side side;
    cJSON *host;  /* its entry in the report, which owns it */
    cJSON *hello; /* its "identity", and the "interface" of the control connection */
    cJSON *capabilities;
    cJSON *settings; /* what its runners get, on top of its environment */
};

/* Nodes whose runners will talk to each other. */
struct node_set {
    struct node *nodes;
    size_t count;
    bool sleeps;
    struct report *report;
};

/* Starts its settings with those for all and then its own. Either may be NULL. */
void node_begin(struct node *node, const cJSON *shared, const cJSON *own);
void node_close(struct node *node);

/* The value that its runners will see, or NULL. */
const char *node_setting(const struct node *node, const char *name);
void node_set(struct node *node, const char *name, const char *value);

/* Whether its UCX is release 1.`minor` or later. */
bool node_has_ucx(const struct node *node, unsigned minor);

bool node_shares_machine(const struct node *left, const struct node *right);

/* Whether UCX_TLS and UCX_NET_DEVICES leave it a transport of `family`. */
bool node_may_use(const struct node *node, const char *family);

/* The same for all of them. For "shm", some two must also share a machine. */
bool node_set_may_use(const struct node_set *set, const char *family);

/* The first node on the same machine as `node`, which may be itself. */
const struct node *node_set_neighbour(const struct node_set *set, const struct node *node);

size_t node_set_machines(const struct node_set *set);

#endif
