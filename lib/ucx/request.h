/* Operations in flight. They complete later, in a callback, and are waited for as a group. */
#ifndef LIB_UCX_REQUEST_H
#define LIB_UCX_REQUEST_H

#include "lib/ucx/worker.h"

struct requests {
    _Atomic int64_t pending; /* only requests_count() changes it */
    struct worker *worker;
    bool is_shared; /* its callbacks may run on other threads, at any time */
};

/* A single thread does not pay for a locked instruction. */
static ALWAYS_INLINE void requests_count(struct requests *group, int64_t change)
{
    if (unlikely(group->is_shared))
        group->pending += change;
    else
        atomic_store_explicit(&group->pending,
                              atomic_load_explicit(&group->pending, memory_order_relaxed) + change,
                              memory_order_relaxed);
}

enum request_kind {
    REQUEST_SEND, /* also for put, get and atomic */
    REQUEST_TAG_RECV,
    REQUEST_STREAM_RECV,
    REQUEST_AM_RECV,
};

/* Parameters for operations that complete into `group`. Prepare them before the clock starts. */
ucp_request_param_t requests_params(struct requests *group, enum request_kind kind);

/* Adds an operation to the group. `posted` is the result of the call that started it. */
static ALWAYS_INLINE int requests_add(struct requests *group, ucs_status_ptr_t posted)
{
    if (likely(posted == NULL))
        return 0;
    if (unlikely(UCS_PTR_IS_ERR(posted)))
        return worker_fail(group->worker, UCS_PTR_STATUS(posted));
    requests_count(group, 1);
    return 0;
}

/* Waits until no more than `allowed` are pending. */
static ALWAYS_INLINE int requests_wait(struct requests *group, int64_t allowed)
{
    for (uint32_t idle = 0; group->pending > allowed;)
        if (unlikely(worker_step(group->worker, &idle, true) != 0))
            return -1;
    return 0;
}

/* Waits for one operation that was posted with no callback. */
int request_await(struct worker *worker, ucs_status_ptr_t posted);

/* Like request_await(), and also frees the request. */
int request_finish(struct worker *worker, ucs_status_ptr_t posted);

#endif
