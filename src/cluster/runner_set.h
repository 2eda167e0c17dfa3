/* How a parent starts and watches the runners of its node, and the memory that they share. */
#ifndef SRC_CLUSTER_RUNNER_SET_H
#define SRC_CLUSTER_RUNNER_SET_H

#include <stdatomic.h>
#include <sys/types.h>

#include "src/cluster/channel.h"
#include "src/cluster/interface.h"
#include "src/fs/commit.h"
#include "src/fs/job.h"
#include "src/report/record.h"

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
    atomic_bool lacks_buffers;  /* UCX has failed to get buffers; the parent clears it */
    struct interface interface; /* of the control connection; the parent sets it */
    bool needs_all_modules;     /* of UCX, even those for GPUs; the parent sets it */
    /* The rest is for a transfer. The parent sets the first two. */
    struct job job;
    size_t index;                /* of this runner */
    atomic_bool is_idle;         /* it waits for nothing that the peer must send */
    atomic_bool has_moved;       /* all its share, which has been checked */
    atomic_bool has_committed;   /* it has carried out the order to commit */
    atomic_int commit;           /* an enum commit_state */
    _Atomic uint64_t bytes;      /* of payload sent or received */
    _Atomic uint64_t left_out;   /* of files, since the receiver has them or they are holes */
    _Atomic pid_t handler_group; /* of the processes that must end before this one does, or 0 */
};

struct process {
    pid_t pid;
    uint64_t checked_progress;
    int64_t blocked_since;  /* it has been at one step of work on files since then; or 0 */
    unsigned failed_checks; /* in a row, at which UCX lacked buffers and had made no progress */
    bool has_failed;
    struct channel channel;
    struct runner_shm *shm;
};

struct runner_set {
    bool has_died;              /* runner_set_read() has found a runner dead */
    struct interface interface; /* for the next runners */
    bool need_all_modules;      /* the same */
    size_t count;
    struct process processes[MAX_RUNNERS];
};

/*
 * Each runner is a fresh program, with `settings` in its environment. `cpus` may be "", and `job`
 * NULL. The runners take the job's input and output over, and share the rest. Until a job's
 * runners have the order to open, a further call may raise their count, which is its `stripes`.
 */
int runner_set_start(struct runner_set *runners, size_t count, const cJSON *settings,
                     const char *cpus, struct job *job, struct error *err);

/* Lets the runners clean up until `deadline`, and then kills them. Fails on a bad exit status. */
int runner_set_stop(struct runner_set *runners, int64_t deadline, struct error *err);

/* Kills them at once, unless a commit is running. It waits for that. */
void runner_set_kill(struct runner_set *runners);

/*
 * Keeps a commit from beginning. If one is running, it waits a moment and returns COMMIT_RUNNING,
 * and should be called again.
 */
enum commit_state runner_set_forbid_commit(const struct runner_set *runners);

/*
 * Reads from a runner as channel_read() does. A runner's failure or death becomes the error, with
 * what UCX logged.
 */
int runner_set_read(struct runner_set *runners, size_t index, cJSON **reply, struct error *err);

/*
 * Call it once a heartbeat. Fails if UCX is stuck for lack of memory, which it tells only its log.
 */
int runner_set_check(struct runner_set *runners, struct error *err);

/* The longest time for which one has been at one step of work on files, as of the last check. */
int64_t runner_set_blocked_for(const struct runner_set *runners);

bool runner_set_has_stopped(const struct runner_set *runners);

/* Changes whenever a runner gets on with its work. */
uint64_t runner_set_progress(const struct runner_set *runners);

/* The processor time that they have used, in nanoseconds. */
uint64_t runner_set_cpu_time(const struct runner_set *runners);

/* Whether every runner of a transfer is waiting for input, or for the peer to have some. */
bool runner_set_is_idle(const struct runner_set *runners);

/* How much of a transfer's payload is done. */
uint64_t runner_set_bytes(const struct runner_set *runners);
uint64_t runner_set_left_out(const struct runner_set *runners);

/* The different lines that UCX has logged so far. The caller closes them. */
struct texts runner_set_log(const struct runner_set *runners);

/* Adds the same to an error's message. */
void runner_set_explain(const struct runner_set *runners, struct error *err);

#endif
