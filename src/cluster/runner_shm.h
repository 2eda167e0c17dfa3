/* How a runner is started, and the memory that it shares with its parent. */
#ifndef SRC_CLUSTER_RUNNER_SHM_H
#define SRC_CLUSTER_RUNNER_SHM_H

#include <stdatomic.h>
#include <stdint.h>
#include <sys/types.h>

#include "src/fs/job.h"

#define RUNNER_COMMAND "--runner"

/* The descriptors that a runner starts with. Those of a job keep their numbers. */
enum {
    RUNNER_ORDERS_FD = 3,
    RUNNER_SHM_FD = 4,
};

/* The parent can read it even after the runner has crashed. */
struct runner_shm {
    _Atomic uint64_t progress; /* changes whenever communication advances */
    /* Until this time on clock_ns(), a lack of progress does not count as a stall. */
    _Atomic int64_t busy_until;
    atomic_uint log_count; /* of UCX's warnings and errors; `log` has the first few */
    char log[4][512];
    atomic_bool lacks_buffers;    /* UCX has failed to get buffers; the parent clears it */
    char device[32], address[64]; /* of the control connection, or ""; the parent sets them */
    /* The rest is for a transfer. The parent sets the first two. */
    struct job job;
    size_t index;                /* of this runner */
    atomic_bool is_idle;         /* it waits for nothing that the peer must send */
    atomic_bool has_moved;       /* all its share, which has been checked */
    atomic_bool has_committed;   /* it has carried out the order to commit */
    atomic_int commit;           /* an enum commit_state */
    _Atomic uint64_t bytes;      /* of payload done */
    _Atomic pid_t handler_group; /* of the processes that must end before this one does, or 0 */
};

#endif
