/* What srun, mpirun or torchrun tells a process that it has started. */
#ifndef SRC_LAUNCH_LAUNCHER_H
#define SRC_LAUNCH_LAUNCHER_H

#include "lib/error.h"
#include "src/base/json.h"

struct launch {
    const char *launcher; /* NULL if there is none */
    uint32_t rank, ranks;
    char job[512];        /* the same for all ranks, and as far as can be for no other job */
    char first_host[256]; /* that of rank 0, or "" */
    bool one_machine;
    cJSON *hosts; /* of each rank, or NULL. The caller deletes it */
};

int launcher_read(struct launch *launch, struct error *err);

/* Open MPI gives each rank a terminal, wherever its own output goes. Whether that is not known to
 * be one. */
bool launcher_fakes_terminal(void);

#endif
