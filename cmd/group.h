/* What `coll` and `mesh` share: where their ranks come from, and how a run of them ends. */
#ifndef CMD_GROUP_H
#define CMD_GROUP_H

#include "cmd/output.h"
#include "src/cluster/group.h"

struct group_arguments {
    struct group_options options;
    struct output output;
};

/* Input: struct group_arguments, zeroed. */
extern const struct argp options_group;

struct group_command {
    const char *name;
    uint32_t most_ranks;
    bool needs_all;
    /* Call this before starting or waiting for any rank. Only rank 0 has a report. */
    int (*prepare)(const void *options, const struct session_options *end, uint32_t ranks,
                   struct report *report, struct error *err);
    int (*run)(const void *options, struct coordinator *coordinator, struct error *err);
};

/* Leads the ranks, or joins rank 0. Returns the exit status. */
int group_finish(struct group_arguments *arguments, const struct group_command *command,
                 const void *options);

#endif
