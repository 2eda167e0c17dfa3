/*
 * How many ranks there are, which rank this process is, and how the ranks find each other. That
 * comes from the options, and from what srun, mpirun or torchrun tells a process that it has
 * started.
 */
#ifndef SRC_CLUSTER_LAUNCHER_H
#define SRC_CLUSTER_LAUNCHER_H

#include "src/cluster/address.h"
#include "src/report/record.h"

enum {
    DEFAULT_RENDEZVOUS_PORT = 13371
};

struct group_options {
    uint64_t rank, ranks; /* `ranks` is 0 if it was not given */
    bool has_rank;
    bool is_one_per_gpu; /* of this machine; `ranks` is set once they have been counted */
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
    const char *launcher; /* NULL if there is none */
    uint32_t rank, ranks;
    struct address place; /* of RANKS_AT_ADDRESS */
    bool one_machine;
    bool listens_everywhere; /* other ranks may know the place by another address */
    bool also_by_file;       /* the place has Slurm's name for it, which may not resolve */
    bool may_be_alone;       /* it may run in an interactive shell, whose other tasks have ended */
    char job[512];           /* the same for all ranks, and as unique to the job as possible */
    struct texts hosts;      /* of each rank, as far as they are known beforehand */
};

/* Whether neither the options nor a launcher of several tasks say which ranks there are. */
bool ranks_are_left_open(const struct group_options *options);

/* It sets the rank even when it fails. */
int rank_layout_open(struct rank_layout *layout, const struct group_options *options,
                     uint32_t most_ranks, struct error *err);
void rank_layout_close(struct rank_layout *layout);

/* Returns "" if the rank's host is not known beforehand. */
const char *rank_layout_host(const struct rank_layout *layout, size_t rank);

/* Replaces a node's name with its NodeAddr from Slurm. Returns whether the name has changed. */
bool launcher_find_node(struct address *node);

/*
 * Open MPI gives each rank a terminal, even when mpirun's own output is redirected. Returns true
 * under Open MPI unless that output is known to be a terminal.
 */
bool launcher_fakes_terminal(void);

#endif
