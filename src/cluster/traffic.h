/*
 * Which network devices have carried the data. There are two witnesses. UCX names the devices of
 * its route, but not how much each took, and the kernel may send by another. The ports count their
 * bytes, but those of other programs too. So a device counts as used only if both agree.
 */
#ifndef SRC_CLUSTER_TRAFFIC_H
#define SRC_CLUSTER_TRAFFIC_H

#include "src/cluster/node.h"

/* What a runner has read before its first timed batch. It starts zeroed. */
struct traffic_meter {
    cJSON *totals; /* by device, or NULL if it is not counting */
    bool counts_received;
    int64_t began_at, cpu_wait;
};

/* Starts to count, if the order asks for that and it has not yet. It is outside the timed span. */
void traffic_meter_start(struct traffic_meter *meter, const struct msg_run *run);

/* Stops counting, and returns the members that this adds to MSG_VERIFIED. */
cJSON *traffic_meter_stop(struct traffic_meter *meter);

/* Returns the `counted` of an order to run, as a new array. */
cJSON *traffic_counted_devices(const struct node *node);

/* What is known of one node's part in a row. */
struct traffic_evidence {
    struct texts transports; /* empty if the node has started no operation */
    cJSON *bytes;            /* by device, in the direction of the data; may be NULL */
    double payload;          /* that was timed, or 0 if the counters need not have seen it */
};

/* Returns the devices that carried the data, which is none if that is not known. */
struct texts traffic_carriers(const struct traffic_evidence *evidence);

/* How the data of a row has flowed since it was last verified. */
struct traffic_flow {
    bool sends[SIDE_COUNT];     /* by the side of a node */
    double payload[SIDE_COUNT]; /* in the direction that a node of that side counts */
    bool is_large;              /* UCX could spread such a message over several devices */
};

/* What the repeats of a row add up to. It starts zeroed. */
struct traffic {
    cJSON *sent;  /* by device, or NULL if nothing was counted */
    size_t rails; /* the fewest that any repeat used */
    bool has_rails;
    double cpu_wait;
};

/*
 * Takes the set's replies to MSG_VERIFY, and passes or fails the devices that the user has named.
 * `all` has the whole of the command's nodes, and may be `set` itself.
 */
void traffic_note(struct traffic *traffic, const struct node_set *set, const struct node_set *all,
                  const struct traffic_flow *flow);

/* The same for the route of one stripe of a transfer. */
void traffic_note_route(const struct node_set *set, struct node *node,
                        const struct msg_route *route);

void traffic_describe(const struct traffic *traffic, struct result *row);
void traffic_close(const struct traffic *traffic);

/* Warns of the devices that large messages have left idle, while they took another like them. */
void traffic_check_idle(const struct node_set *set);

/* Settles the checklist's item for --expect-rails, by the bandwidth rows of the largest size. */
void traffic_check_rails(struct report *report, size_t item, uint64_t expected);

#endif
