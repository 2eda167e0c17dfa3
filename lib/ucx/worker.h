/* A UCP context and worker as one thread uses them, and the two ways to wait on the worker. */
#ifndef LIB_UCX_WORKER_H
#define LIB_UCX_WORKER_H

#include <poll.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include <ucp/api/ucp.h>

#include "lib/compiler.h"
#include "lib/error.h"
#include "lib/ucx/params.h"

/* Opaque bytes that the peer needs: a worker's address or a remote key. */
struct blob {
    void *bytes;
    size_t length;
};

struct worker_options {
    uint64_t features; /* UCP_FEATURE_* */
    struct ucx_params params;
    /*
     * This word changes whenever work advances. Another process watches it, and ends this one if it
     * stalls. Waits in this library have no deadline, because UCX can also block or abort inside a
     * call.
     */
    _Atomic uint64_t *progress;
    uint64_t client_id; /* a ucp_listener that it connects to can read this */
    uint32_t peers;     /* 0 means 1; above 256, UCX prefers dc and ud to rc */
    bool has_threads;   /* other threads use its context */
    /* If not NULL, it takes the context of this one, and with `shares_worker` UCX's worker too. */
    const struct worker *first;
};

struct worker {
    ucp_worker_h handle;
    _Atomic uint64_t *progress;
    uint32_t idle_polls; /* idle polls before giving up the CPU */
    uint32_t max_idle_polls;
    _Atomic ucs_status_t status; /* the first failure of a request or an endpoint */
    int event_fd;                /* valid if it can wake */
    struct ucx_params params;
    bool can_wake;
    bool is_first; /* it closes the context, and a shared worker */
    bool owns_cpu; /* no peer needs it, so a wait does not yield it to an unrelated process */
    long preemptions;
    ucp_context_h context;
    struct blob address;
    struct error cause; /* set if the first failure happened outside UCX */
};

/* UCX takes its settings from the environment. */
int worker_open(struct worker *worker, const struct worker_options *options, struct error *err);
void worker_close(struct worker *worker);

/* Registers `handler` for the active message `id`. It receives whole messages. */
int worker_on_am(struct worker *worker, unsigned id, ucp_am_recv_callback_t handler, void *context,
                 struct error *err);

/*
 * Closes the port of one of UCX's listening TCP sockets. Accepted connections continue, and UCX
 * still owns the descriptor.
 */
int worker_close_port(int fd, struct error *err);

/* Records a failure, which ends the current wait and every later one. Returns -1. */
int worker_fail(struct worker *worker, ucs_status_t status) __attribute__((cold));

/* Turns the recorded failure, if any, into an error about `activity`. */
int worker_check(const struct worker *worker, const char *activity, struct error *err);

/*
 * The slow path of a wait. It sleeps if the worker and the caller allow that, and otherwise yields.
 */
int worker_idle(struct worker *worker, bool may_sleep) __attribute__((cold));

static ALWAYS_INLINE void worker_set_progress(struct worker *worker, uint64_t value)
{
    atomic_store_explicit(worker->progress, value, memory_order_relaxed);
}

static ALWAYS_INLINE void worker_note_progress(struct worker *worker)
{
    worker_set_progress(worker, atomic_load_explicit(worker->progress, memory_order_relaxed) + 1);
}

/* Advances communication without waiting. Returns whether anything happened. */
static ALWAYS_INLINE bool worker_poll(struct worker *worker)
{
    if (ucp_worker_progress(worker->handle) == 0)
        return false;
    worker_note_progress(worker);
    return true;
}

/* One iteration of a wait loop. `idle` starts at 0. Returns -1 once the worker has failed. */
static ALWAYS_INLINE int worker_step(struct worker *worker, uint32_t *idle, bool may_sleep)
{
    if (worker_poll(worker)) {
        *idle = 0;
        return 0;
    }
    if (likely(++*idle < worker->idle_polls))
        return 0;
    *idle = 0;
    return worker_idle(worker, may_sleep);
}

/*
 * Waits until UCX may have work, one of `fds` is ready, or `longest_ns` have passed. `fds` must
 * have room for `count` + 1 entries. A worker that sleeps first polls for `linger_ns`.
 */
void worker_await(struct worker *worker, struct pollfd *fds, size_t count, int64_t linger_ns,
                  int64_t longest_ns);

/* Polls the worker until `fd` is readable. It spins for a while, and then sleeps between polls. */
void worker_serve_until_readable(struct worker *worker, int fd);

/* The same, but it never spins. Its sleeps start at `first_ns`, and grow while nothing happens. */
void worker_sleep_until_readable(struct worker *worker, int fd, int64_t first_ns);

#endif
