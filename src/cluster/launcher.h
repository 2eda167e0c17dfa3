/* What srun, mpirun or torchrun tells a process that it has started. */
#ifndef SRC_CLUSTER_LAUNCHER_H
#define SRC_CLUSTER_LAUNCHER_H

#include "lib/error.h"
#include "src/base/json.h"
#include "src/cluster/address.h"

struct launch {
    const char *launcher; /* NULL if there is none */
    uint32_t rank, ranks;
    char job[512];        /* the same for all ranks, and as unique to the job as possible */
    char first_host[256]; /* the host of rank 0, or "" */
    bool one_machine;
    bool listens_everywhere; /* other ranks may know the first host by another address */
    bool has_node_names;     /* the host names are Slurm's, and may not resolve */
    bool may_be_alone;       /* it may run in an interactive shell, whose other tasks have ended */
    cJSON *hosts;            /* the host of each rank, or NULL; the caller deletes it */
};

int launcher_read(struct launch *launch, struct error *err);

/* Replaces a node's name with its NodeAddr from Slurm. Returns whether the name has changed. */
bool launcher_find_node(struct address *node);

/*
 * Open MPI gives each rank a terminal, even when mpirun's own output is redirected. Returns true
 * under Open MPI unless that output is known to be a terminal.
 */
bool launcher_fakes_terminal(void);

#endif
