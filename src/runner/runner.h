/*
 * A runner is a process that calls UCX, on orders from the process that started it. No other
 * process does: UCX may block or abort when a peer dies, and someone must be left to say so.
 */
#ifndef SRC_RUNNER_RUNNER_H
#define SRC_RUNNER_RUNNER_H

#include <stdatomic.h>
#include <stdint.h>
#include <sys/types.h>

#include "src/fs/job.h"

#define RUNNER_COMMAND "--runner"

/* The descriptors that a runner starts with. */
enum {
    RUNNER_ORDERS_FD = 3,
    RUNNER_RUNNER_SHM_FD = 4,
};

/* How far the files of a transfer have landed. A parent does not kill a runner in mid-commit. */
enum commit_state {
    COMMIT_NONE,       /* not begun, or undone */
    COMMIT_FORBIDDEN,  /* by the parent, which is about to kill the runner */
    COMMIT_RUNNING,    /* the renames are under way */
    COMMIT_UNFINISHED, /* they were cut short, and not undone */
    COMMIT_UNSYNCED,   /* they are done, and what follows them failed */
    COMMIT_DONE,
};

/* Memory that a runner shares with its parent, who can read it even after an abort. */
struct runner_shm {
    _Atomic uint64_t progress;  /* changes whenever communication advances */
    _Atomic int64_t busy_until; /* on clock_ns(): until then, no progress is no stall */
    atomic_uint log_count;      /* of UCX's warnings and errors; `log` has the first few */
    char log[4][512];
    atomic_bool is_starved; /* UCX has failed to get buffers; the parent clears it */
    /* Of a transfer. The parent sets the first two. */
    struct job job;
    size_t index;                /* of this runner */
    atomic_bool is_idle;         /* it waits for nothing that the peer owes it */
    atomic_int commit;           /* an enum commit_state */
    _Atomic uint64_t bytes;      /* of payload done */
    _Atomic pid_t handler_group; /* of the processes that must end before this one does, or 0 */
};

/* Carries out orders until the parent closes the socket. Returns the exit status. */
int runner_main(void);

#endif
