/*
 * `coll`: measures collectives among the ranks of a group. collective.c has both ends of that: the
 * coordinator's orders, and what a runner does on each.
 */
#ifndef SRC_MEASURE_COLLECTIVE_H
#define SRC_MEASURE_COLLECTIVE_H

#include "lib/coll/coll.h"
#include "src/cluster/coordinator.h"
#include "src/measure/plan.h"

struct collective_options {
    enum coll_op ops[COLL_OPS];
    size_t op_count;
    const struct engine *engine;
    enum coll_type type;
    enum coll_reduce reduce;
    uint64_t root;
    const char *trace;  /* a path, or NULL */
    uint64_t split_by;  /* the N of --split, or 0 */
    bool splits_by_mod; /* and not by div */
    char *const *logs;  /* the paths of --from, ended by NULL, or NULL */
    bool is_dry_run;
    bool names_calls; /* an option was given that says what the logs would say */
};

/* Fails with ERROR_USAGE unless the ranks make equal groups. */
int collective_split(const struct collective_options *options, uint32_t ranks, struct split *split,
                     struct error *err);

/* Reports the mix in the logs, and measures nothing. */
int collective_list_mix(const struct collective_options *options, const struct plan *plan,
                        struct memory_choice memory, struct report *report, struct error *err);

/* The plan's modes and tests are not used. */
int collective_run(const struct collective_options *options, const struct plan *plan,
                   struct coordinator *coordinator, struct error *err);

/* Makes a new runner one rank of a collective, and gives it the orders for that. */
int handle_coll_open(void *role, const struct message *order, struct error *err);

#endif
