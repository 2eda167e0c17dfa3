/* How many stripes a transfer has, and which network devices each of them takes. */
#ifndef SRC_TRANSFER_STRIPE_PLAN_H
#define SRC_TRANSFER_STRIPE_PLAN_H

#include "src/cluster/devices.h"
#include "src/fs/job.h"

/* Lowers `most` to what this end's limits on memory, processes and open files leave room for. */
uint32_t stripe_plan_fit_limits(uint32_t most);

/* All that the choice depends on. */
struct stripe_facts {
    /* Of the job: */
    uint64_t bytes, entries;
    double most_bytes_per_s; /* or 0 */
    uint32_t most;           /* stripes */
    bool is_forced;          /* the user has asked for that many */
    /* Of the nodes: */
    bool is_tcp;
    double cores; /* that are free on the node that has fewest */
    size_t rail_count;
    double rail_rates[MAX_RAILS]; /* of the slowest port of each, in bytes a second; or 0 */
};

struct stripe_plan {
    uint32_t count;
    size_t rail_of[JOB_MAX_STRIPES];
};

/* Returns the plan that should end the transfer soonest. It reads nothing but `facts`. */
struct stripe_plan stripe_plan_choose(const struct stripe_facts *facts);

/*
 * Adds the facts of the settled nodes to those of the job, and returns the number of stripes. If
 * there are several, and the nodes have rails, it fills each node's `stripe_devices`.
 */
uint32_t stripe_plan_make(const struct node_set *set, struct stripe_facts facts);

/* Returns a copy of the node's settings that keeps UCX to the device of that stripe. */
cJSON *stripe_plan_settings(const struct node *node, size_t stripe);

/* How many more cores each of the node's stripes may use, besides its own. */
size_t stripe_plan_spare_cores(const struct node *node, uint32_t stripes);

/* Tells the stripe the NUMA node of its device, if that is known. */
void stripe_plan_place(const struct node *node, size_t stripe, struct msg_open_stripe *order);

#endif
