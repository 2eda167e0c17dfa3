/*
 * A runner is a process that calls UCX, on orders from the process that started it. No other
 * process does: UCX may block or abort when a peer dies, and the parent must survive to report
 * that. Each kind of work has a file, with a table of its orders.
 */
#ifndef SRC_CLUSTER_RUNNER_H
#define SRC_CLUSTER_RUNNER_H

#include "lib/clock.h"
#include "lib/ucx/buffer.h"
#include "lib/ucx/route.h"
#include "src/cluster/message.h"
#include "src/cluster/runner_set.h"
#include "src/cluster/traffic.h"

/* A handler sets the next state. Each state is a bit, so that a table can allow several. */
enum runner_state {
    RUNNER_NEW = 1 << 0,
    RUNNER_DESCRIBED = 1 << 1,
    RUNNER_OPEN = 1 << 2,
    RUNNER_CONNECTED = 1 << 3,
    RUNNER_IN_ROW = 1 << 4,
    RUNNER_PREPARED = 1 << 5,
    RUNNER_MOVED = 1 << 6,
    RUNNER_COMMITTED = 1 << 7,
    RUNNER_DRAINED = 1 << 8,
};

struct runner {
    struct runner_shm *shm;
    const struct msg_handler *orders;
    enum runner_state state;
    struct worker *worker; /* polled between orders, or NULL */
    bool takes_turns;      /* between orders it leaves the processor to another command */
    bool is_synced;        /* the last order ended with a sync, so the peer needs nothing more */
    cJSON *reply;          /* to the current order; an empty one unless its handler sets one */
    struct clock_mark mark;
    struct histogram ticks;
    struct traffic_meter traffic;
    /* If a handler sets it, it is called once after the reply, and works until `fd` is readable. */
    void (*work_on)(int fd);
    void (*close)(const struct runner *runner); /* ends its work, after the last order */
};

int handle_describe(void *role, const struct message *order, struct error *err);
int handle_take_turns(void *role, const struct message *order, struct error *err);

/* Allows time to open devices and to register `bytes`. Those calls to UCX show no progress. */
void runner_allow_time(const struct runner *runner, size_t bytes);

/* These set the reply. `exposed`, the buffer that the peer may access, can be NULL. */
int runner_reply_opened(struct runner *runner, const struct worker *worker,
                        const struct buffer *exposed, const struct memory *memory,
                        struct error *err);
void runner_reply_verified(struct runner *runner, const struct route *route, uint64_t checked_bytes,
                           uint64_t retransmits);

/* The result points into `route` and to `*transports`, which the caller deletes. */
struct msg_route runner_describe_route(const struct runner *runner, const struct route *route,
                                       cJSON **transports);

/* Decodes hex. Invalid hex gives a length of 0. The caller frees the bytes with free(). */
struct blob runner_read_blob(const char *hex);

/* The same for a worker's address. It fails if the address is missing or invalid. */
int runner_read_worker(struct blob *worker, const char *hex, struct error *err);

/*
 * Carries out orders until the parent closes the socket, and returns the exit status. `start` gives
 * the runner its `orders` and its `close`.
 */
int runner_main(void (*start)(struct runner *runner));

#endif
