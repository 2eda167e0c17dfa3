/* How many ranks there are, which rank this process is, and how the ranks find each other. */
#ifndef SRC_CLUSTER_RANK_LAYOUT_H
#define SRC_CLUSTER_RANK_LAYOUT_H

#include "src/base/json.h"
#include "src/cluster/session_options.h"

enum {
    DEFAULT_RENDEZVOUS_PORT = 13371
};

struct group_options {
    struct session_options end; /* its local side is every rank's */
    uint64_t rank, ranks;       /* `ranks` is 0 if it was not given */
    bool has_rank;
    const char *hosts;
    struct address rendezvous;
};

enum rank_source {
    RANKS_HERE, /* this process starts them all */
    RANKS_BY_SSH,
    RANKS_AT_ADDRESS, /* they are already running, and connect to rank 0 */
    RANKS_BY_FILE,
};

struct rank_layout {
    enum rank_source rank_source;
    uint32_t rank, ranks;
    struct address place; /* of RANKS_AT_ADDRESS */
    bool one_machine, listens_everywhere;
    bool may_be_alone; /* see struct launch */
    bool also_by_file; /* for ranks that cannot resolve the place */
    char job[512];
    cJSON *hosts; /* of each rank, as far as they are known beforehand */
};

/* It sets the rank even when it fails. */
int rank_layout_open(struct rank_layout *layout, const struct group_options *options,
                     uint32_t most_ranks, struct error *err);
void rank_layout_close(struct rank_layout *layout);

#endif
