/* The runners of one end, as their parent sees them. */
#ifndef SRC_RUNNER_CREW_H
#define SRC_RUNNER_CREW_H

#include <sys/types.h>

#include "src/peer/channel.h"
#include "src/runner/runner.h"

enum {
    CREW_MAX = 256
};

struct member {
    pid_t pid;
    uint64_t checked_pulse;
    unsigned starved_beats; /* in a row, in which UCX failed to get buffers and did nothing else */
    struct channel channel;
    struct board *board;
};

enum casualty {
    CASUALTY_NONE,
    CASUALTY_CRASHED, /* of a fault inside the process */
    CASUALTY_KILLED,
};

struct crew {
    enum casualty casualty; /* set when crew_read() finds a runner dead */
    size_t count;
    struct member members[CREW_MAX];
};

/*
 * Each runner is a fresh program, with `settings` in its environment. `cpus` may be "", and `job`
 * NULL. The runners take the job's input and output over, and share the rest.
 */
int crew_start(struct crew *crew, size_t count, const cJSON *settings, const char *cpus,
               struct job *job, struct error *err);

/* Lets the runners clean up until `deadline`, and then kills them. Fails on a bad exit status. */
int crew_stop(struct crew *crew, int64_t deadline, struct error *err);

/* Kills them at once, unless a commit is running. It waits for that. */
void crew_kill(struct crew *crew);

/*
 * Keeps a commit from beginning. If one is running, it waits a moment and returns COMMIT_RUNNING,
 * and should be called again.
 */
enum commit_state crew_forbid_commit(const struct crew *crew);

/*
 * Reads from a runner as channel_read() does. A runner's failure or death becomes the error, with
 * what UCX logged.
 */
int crew_read(struct crew *crew, size_t index, cJSON **reply, struct error *err);

/* Call it once a heartbeat. Fails if UCX is stuck for lack of memory, which it tells only its log.
 */
int crew_check(struct crew *crew, struct error *err);

/* Whether the failure that crew_read() gave is one that UCX also has when a peer has vanished. */
bool crew_failure_may_be_echo(const struct crew *crew, const struct error *err);

bool crew_has_stopped_member(const struct crew *crew);

/* Changes whenever a runner gets on with its work. */
uint64_t crew_pulse(const struct crew *crew);

/* The processor time that they have used, in nanoseconds. */
uint64_t crew_cpu_time(const struct crew *crew);

/* Whether every runner of a transfer is waiting for input, or for the peer to have some. */
bool crew_at_ease(const struct crew *crew);

/* How much of a transfer's payload is done. */
uint64_t crew_bytes(const struct crew *crew);

/* Adds what UCX has logged so far to an array of strings. */
void crew_collect_log(const struct crew *crew, cJSON *lines);

/* Adds the same to an error's message. */
void crew_explain(const struct crew *crew, struct error *err);

#endif
