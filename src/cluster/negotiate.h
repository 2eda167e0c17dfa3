/*
 * Settles how the nodes will talk, before they connect: UCX settings on which they agree, the
 * settings of --tuned and --like, and the cipher of each link of a transfer.
 */
#ifndef SRC_CLUSTER_NEGOTIATE_H
#define SRC_CLUSTER_NEGOTIATE_H

#include "src/cluster/node.h"

/* Chooses compatible UCX settings from the nodes' capabilities, before the nodes connect. */
int negotiate(const struct node_set *set, struct error *err);

/* Takes the transports of `family` out of UCX_TLS. Returns false if no transport would be left. */
bool negotiate_rule_out(struct node *node, const char *family);

/* The settings of --tuned. ucxtool-performance(7) shows how much they help. */
enum tuning_use {
    TUNING_FOR_BENCH = 1,  /* messages of any size, in host memory or staged through it */
    TUNING_FOR_CHUNKS = 2, /* the same for the chunks of a transfer or a collective */
    TUNING_FOR_GPU = 4,    /* UCX is given GPU memory */
    TUNING_FOR_SMALL = 8,  /* a transfer whose start takes longer than its data */
};

/*
 * Tunes for the transport that UCX will choose, and overrides nothing that a user has set. Unless
 * `only_transport` is NULL, it applies only the settings of that transport.
 */
void tuning_apply(const struct node_set *set, enum tuning_use use, const char *only_transport);

/* Whether UCX will choose tcp for the links between machines. */
bool tuning_expects_tcp(const struct node_set *set);

/* A profile is how another library sets UCX up. With it, `--like` measures what its users get. */
int profile_parse(const char *name, const struct profile **profile, struct error *err);

/* Gives the options their profile's error handling, unless the user has chosen one. */
void profile_finish(struct session_options *options);

/* Adds the profile's settings. As the libraries do, it leaves those alone that are already set. */
void profile_apply(const struct node_set *set);

/* Appends to a row's id what sets it apart from a row without a profile or error handling. */
void profile_name_row(const struct session_options *options, char *id, size_t size);

/* These set "like" and "error_handling", if either was asked for. */
void profile_describe_result(const struct session_options *options, struct result *result);
void profile_describe_plan(const struct session_options *options, struct report_plan *plan);

/* If peer error handling rules out shared memory, returns a sentence that says so. Else NULL. */
const char *profile_find_cost(const struct node_set *set);

/* What the options of one end ask for. */
enum encryption encryption_wish(const struct session_options *options);

/*
 * Adds the ciphers that this process has to a runner's capabilities, each with its speed. A small
 * transfer would not win that time back, so it gets the cipher that TLS needs too.
 */
void encryption_describe(struct capabilities *capabilities, bool is_small);

/*
 * Decides whether each link is encrypted, and with which cipher, from the wishes of its ends, their
 * settings and their capabilities. Call it once the transports and the devices are settled.
 */
int encryption_settle(const struct node_set *set, struct error *err);

#endif
