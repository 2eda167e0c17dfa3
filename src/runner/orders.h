/* What a runner can be told to do. Each kind of work has a file, with a table of its orders. */
#ifndef SRC_RUNNER_ORDERS_H
#define SRC_RUNNER_ORDERS_H

#include "lib/coll/coll_bench.h"
#include "lib/p2p/p2p_bench.h"
#include "src/cat/connection.h"
#include "src/proto/parts.h"
#include "src/proto/runner_shm.h"
#include "src/transfer/stripe.h"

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
    cJSON *reply;          /* to the current order; a plain MSG_DONE unless its handler sets one */
    struct clock_mark mark;
    struct histogram ticks;
    /* It uses one of these four. */
    struct p2p_bench p2p;
    struct coll_bench *coll;
    struct stripe stripe;
    struct cat_connection cat;
};

/* A runner with no job starts with p2p_orders. MSG_COLL_OPEN changes that to coll_orders. */
extern const struct msg_handler p2p_orders[], coll_orders[], transfer_orders[], cat_orders[];

int handle_describe(void *role, const struct message *order, struct error *err);
int handle_take_turns(void *role, const struct message *order, struct error *err);
int handle_coll_open(void *role, const struct message *order, struct error *err);

/* Allows time to open devices and to register `bytes`. Those calls to UCX show no progress. */
void runner_allow_time(const struct runner *runner, size_t bytes);

/* These set the reply. `exposed`, the buffer that the peer may access, can be NULL. */
int runner_reply_opened(struct runner *runner, const struct worker *worker,
                        const struct buffer *exposed, const struct memory *memory,
                        struct error *err);
void runner_reply_verified(struct runner *runner, const struct route *route);

/* The result points into `route` and to `*transports`, which the caller deletes. */
struct msg_route runner_describe_route(const struct runner *runner, const struct route *route,
                                       cJSON **transports);

/* Decodes hex. Invalid hex gives a length of 0. The caller frees the bytes with cJSON_free(). */
struct blob runner_read_blob(const char *hex);

/* The same for a worker's address. It fails if the address is missing or invalid. */
int runner_read_worker(struct blob *worker, const char *hex, struct error *err);

#endif
