/* How other libraries set UCX up, so that `bench --like` measures what their users get. */
#ifndef SRC_CLUSTER_PROFILE_H
#define SRC_CLUSTER_PROFILE_H

#include "src/cluster/node.h"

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

#endif
