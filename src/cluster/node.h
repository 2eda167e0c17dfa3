/* A client and its peer, or the ranks of a group, as their coordinator knows them. */
#ifndef SRC_CLUSTER_NODE_H
#define SRC_CLUSTER_NODE_H

#include "src/cluster/message.h"
#include "src/cluster/session_options.h"
#include "src/host/capabilities.h"
#include "src/host/host.h"
#include "src/report/report.h"

struct node {
    const char *name; /* in messages */
    enum side side;
    uint32_t member;                  /* its index in the coordinator */
    uint32_t local_rank, local_ranks; /* among the nodes of its set that are on its machine */
    enum encryption encryption;       /* that it asks for in a transfer */
    bool is_surveyed;
    bool has_device_item; /* the user has named its devices, which are on the checklist */
    size_t device_item;
    /* Those that UCX could have taken for its large messages so far, and those that it took. */
    struct texts offered_devices, busy_devices;
    size_t first_runner; /* among its member's, which may have those of other links, or a load's */
    struct report_host *host; /* its entry for the report; NULL until it has introduced itself */
    struct identity identity;
    struct capabilities capabilities; /* empty until it is surveyed */
    struct texts visible_gpus;        /* the UUIDs of those that its current runner sees */
    struct interface interface;       /* of its control connection */
    cJSON *own_settings;              /* that the user has given for it alone */
    cJSON *settings;                  /* what its runners get, on top of its environment */
    char *cpus;                       /* or NULL */
    struct memory_choice memory;
    /* Of an end of a link in a mesh. Its runners keep to the GPU's NUMA node, if that has room. */
    struct {
        bool is_for_rail, has_numa_node;
        uint64_t numa_node, ends_there; /* that are measured at the same time */
    } gpu;
    /* Of a transfer's link from the node before this one. One of the two is NULL. */
    struct {
        const char *cipher, *unencrypted_reason;
    } link;
    struct texts stripe_devices; /* by stripe; empty if UCX chooses among the node's devices */
    struct message *replies;     /* to the last order, by runner */
    size_t reply_count;
};

/* Nodes whose runners talk to each other. */
struct node_set {
    struct node *nodes;
    size_t count;
    bool is_group; /* else it is a pair, whose messages speak of "this end" and "the peer" */
    const struct session_options *options;
    struct report *report;
    size_t runners;                    /* on each node */
    int64_t round_trip;                /* of the current runners' connection, in nanoseconds */
    struct stall_finder *stall_finder; /* NULL unless its stalls are to be dated */
    /* Of a link, or of all links of an incast. It is NULL if a failure ends the command. */
    struct error *failure;
};

#define FOR_EACH_NODE(each, set) \
    for (struct node * (each) = (set)->nodes; (each) < (set)->nodes + (set)->count; (each)++)

/* Fills in the hello of a frame, in which this process introduces itself. Returns the frame. */
cJSON *hello_add(cJSON *frame, const struct report_host *host, const struct interface *interface,
                 int64_t timeout);

/* Stores what the node said in its hello message. */
int node_introduce(struct node *node, const struct msg_hello *hello, struct error *err);

/* Gives the node copies of both. */
void node_describe(struct node *node, const struct report_host *host,
                   const struct identity *identity);

/* Stores the GPU that its first runner has opened, if any, and those that the runner sees. */
void node_take_gpu(struct node *node);

/*
 * Starts the node's settings with the shared ones, and then adds the node's own. `shared` and
 * `cpus` may be NULL.
 */
void node_begin(struct node *node, const cJSON *shared, const char *cpus);

/* Deletes its replies, and leaves room for `count` new ones. */
void node_clear_replies(struct node *node, size_t count);
void node_close(struct node *node);

/* Starts an error with the node's name. Append the rest of the sentence. */
void node_begin_error(const struct node_set *set, const struct node *node, enum error_kind kind,
                      struct error *err);

struct msg_path path_describe(const struct interface *interface, int64_t timeout);
struct interface path_interface(const struct msg_path *path);

/* The value that its runners will see, or NULL. */
const char *node_setting(const struct node *node, const char *name);
void node_set(struct node *node, const char *name, const char *value);

static inline const char *node_stripe_device(const struct node *node, size_t stripe)
{
    return stripe < node->stripe_devices.count ? node->stripe_devices.each[stripe] : NULL;
}

bool node_shares_machine(const struct node *left, const struct node *right);

/* Whether UCX_TLS allows a transport of RDMA, whatever the devices. */
bool node_allows_rdma(const struct node *node);

/* Whether UCX_TLS and UCX_NET_DEVICES leave it a transport of `family`. */
bool node_may_use(const struct node *node, const char *family);

/* The same on one device, or on any if that is NULL. */
bool node_may_use_on(const struct node *node, const char *family, const char *device);

/* The same for all nodes. For "shm", some two must also share a machine. */
bool node_set_may_use(const struct node_set *set, const char *family);

/* Whether all that have introduced themselves have one network stack. */
bool node_set_shares_network(const struct node_set *set);

/* The first node on the same machine as `node`, which may be itself. */
const struct node *node_set_neighbour(const struct node_set *set, const struct node *node);

/* Sets each node's local_rank and local_ranks. */
void node_set_count_neighbours(const struct node_set *set);
size_t node_set_machines(const struct node_set *set);

#endif
