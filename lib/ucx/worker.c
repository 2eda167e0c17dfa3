#include "lib/ucx/worker.h"

#include <glob.h>
#include <poll.h>
#include <sched.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <ucs/async/async_fwd.h>

#include "lib/clock.h"
#include "lib/ucx/conf.h"

enum {
    IDLE_POLLS_OWN_CORE = 2048,
    IDLE_POLLS_SHARED_CORE = 4,
    TIMED_POLLS = 8,
    /* Some events may not wake a sleeping worker, such as new room in a shared-memory queue. */
    MAX_SLEEP_MS = 10,
};

/* If a yield lasts this long, the CPU went to an unrelated process and not to the peer. */
#define LONG_YIELD_NS (200 * NS_PER_US)

/* Spinning between two orders keeps the process on the same core, with warm caches. */
#define SPIN_BETWEEN_ORDERS_NS (100 * NS_PER_MS)

/* A worker that UCX cannot wake sleeps this long between polls. */
static const struct timespec brief_sleep = {.tv_nsec = 100 * NS_PER_US};

/* The transports of AWS's EFA cannot wake a worker, so UCX drops them if it is asked for that. */
static bool has_efa(void)
{
    glob_t found = {0};
    const bool has = glob("/sys/bus/pci/drivers/efa/*/infiniband", GLOB_NOSORT, NULL, &found) == 0;
    globfree(&found);
    return has;
}

static int open_context(struct worker *worker, const struct worker_options *options,
                        struct error *err)
{
    const ucp_params_t params = {
        .field_mask = UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_MT_WORKERS_SHARED |
                      UCP_PARAM_FIELD_ESTIMATED_NUM_EPS,
        .estimated_num_eps = MAX(options->peers, 1),
        .mt_workers_shared = options->has_threads,
        .features = options->features | (worker->can_wake ? UCP_FEATURE_WAKEUP : 0),
    };
    const ucs_status_t status = ucp_init(&params, NULL, &worker->context);
    if (status == UCS_OK)
        return 0;
    worker->context = NULL;
    if (status == UCS_ERR_INVALID_PARAM || status == UCS_ERR_NO_DEVICE || status == UCS_ERR_NO_ELEM)
        return fail(err, ERROR_USAGE,
                    "UCX cannot start with these settings: %s; 'ucxtool info' lists what " THIS_END
                    " has",
                    ucs_status_string(status));
    return fail(err, ERROR_SYSTEM, "UCX cannot start: %s", ucs_status_string(status));
}

static bool is_locked(const struct worker *worker)
{
    ucp_worker_attr_t attributes = {.field_mask = UCP_WORKER_ATTR_FIELD_THREAD_MODE};
    return ucp_worker_query(worker->handle, &attributes) == UCS_OK &&
           attributes.thread_mode == UCS_THREAD_MODE_MULTI;
}

/* Another thread may take the event that a thread waits for, so a shared worker is never armed. */
int worker_open(struct worker *worker, const struct worker_options *options, struct error *err)
{
    *worker = (struct worker){
        .progress = options->progress,
        .params = options->params,
        .can_wake = options->params.sleeps && !options->params.shares_worker && !has_efa(),
        .is_first = options->first == NULL,
        .idle_polls = options->params.sleeps ? 1 : IDLE_POLLS_OWN_CORE,
        .max_idle_polls = IDLE_POLLS_OWN_CORE,
    };
    if (options->first != NULL)
        worker->context = options->first->context;
    else if (conf_check(err) != 0 || open_context(worker, options, err) != 0)
        return -1;
    if (options->first != NULL && worker->params.shares_worker) {
        worker->handle = options->first->handle;
        worker->address = options->first->address;
        return 0;
    }

    const ucp_worker_params_t params = {
        .field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE | UCP_WORKER_PARAM_FIELD_CLIENT_ID,
        .thread_mode =
            worker->params.shares_worker ? UCS_THREAD_MODE_MULTI : UCS_THREAD_MODE_SINGLE,
        .client_id = options->client_id,
    };
    ucp_address_t *address = NULL;
    ucs_status_t status = ucp_worker_create(worker->context, &params, &worker->handle);
    if (status == UCS_OK)
        status = ucp_worker_get_address(worker->handle, &address, &worker->address.length);
    worker->address.bytes = address;
    if (status == UCS_OK && worker->can_wake)
        status = ucp_worker_get_efd(worker->handle, &worker->event_fd);
    if (status != UCS_OK)
        return fail(err, status == UCS_ERR_INVALID_PARAM ? ERROR_USAGE : ERROR_SYSTEM,
                    "UCX cannot open its transports: %s", ucs_status_string(status));
    if (worker->params.shares_worker && !is_locked(worker))
        return fail(
            err, ERROR_USAGE,
            "--shared-worker needs a UCX that was built with --enable-mt, and that of " THIS_END
            " was not");
    return 0;
}

void worker_close(struct worker *worker)
{
    const bool owns_handle = worker->is_first || !worker->params.shares_worker;
    if (owns_handle && worker->address.bytes != NULL)
        ucp_worker_release_address(worker->handle, worker->address.bytes);
    if (owns_handle && worker->handle != NULL)
        ucp_worker_destroy(worker->handle);
    if (worker->is_first && worker->context != NULL)
        ucp_cleanup(worker->context);
    *worker = (struct worker){0};
}

int worker_on_am(struct worker *worker, unsigned id, ucp_am_recv_callback_t handler, void *context,
                 struct error *err)
{
    const ucp_am_handler_param_t params = {
        .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_FLAGS |
                      UCP_AM_HANDLER_PARAM_FIELD_CB | UCP_AM_HANDLER_PARAM_FIELD_ARG,
        .id = id,
        .flags = UCP_AM_FLAG_WHOLE_MSG,
        .cb = handler,
        .arg = context,
    };
    const ucs_status_t status = ucp_worker_set_am_recv_handler(worker->handle, &params);
    if (status != UCS_OK)
        return fail(err, ERROR_SYSTEM, "UCX cannot set a message handler: %s",
                    ucs_status_string(status));
    return 0;
}

static void ignore_event(int fd, ucs_event_set_types_t events, void *context)
{
    (void)fd, (void)events, (void)context;
}

/*
 * UCX's thread would report a failed accept() after the shutdown, so its handler is removed first.
 * An idle handler replaces it, because UCX warns if it finds none to remove when the worker closes.
 * A socket filter would be simpler, but recent kernels allow one only to privileged processes.
 */
int worker_close_port(int fd, struct error *err)
{
    ucs_status_t status = ucs_async_remove_handler(fd, 1);
    /* UCX has no handler for a socket that belongs to another library. */
    if (status == UCS_ERR_NO_ELEM)
        return 0;
    if (status == UCS_OK)
        status = ucs_async_set_event_handler(UCS_ASYNC_MODE_POLL, fd, 0, ignore_event, NULL, NULL);
    if (status != UCS_OK)
        return fail(err, ERROR_SYSTEM, "cannot close UCX's tcp port: %s",
                    ucs_status_string(status));
    if (shutdown(fd, SHUT_RDWR) != 0)
        return fail(err, ERROR_SYSTEM, "cannot close UCX's tcp port: %m");
    return 0;
}

int worker_fail(struct worker *worker, ucs_status_t status)
{
    ucs_status_t none = UCS_OK;
    atomic_compare_exchange_strong(&worker->status, &none, status);
    return -1;
}

int worker_check(const struct worker *worker, const char *activity, struct error *err)
{
    const ucs_status_t status = worker->status;
    if (status == UCS_OK)
        return 0;
    if (worker->cause.kind != ERROR_NONE)
        return error_copy(err, &worker->cause);
    const bool lost = UCS_IS_LINK_ERROR(status) || UCS_IS_ENDPOINT_ERROR(status) ||
                      status == UCS_ERR_CONNECTION_RESET || status == UCS_ERR_UNREACHABLE ||
                      status == UCS_ERR_NOT_CONNECTED || status == UCS_ERR_TIMED_OUT;
    return fail_because(err, lost ? ERROR_PEER : ERROR_SYSTEM, CAUSE_UCX, "%s failed in UCX: %s",
                        activity, ucs_status_string(status));
}

/*
 * Returns how many polls take well under LONG_YIELD_NS. Over tcp each poll is a system call. If
 * this end spun for IDLE_POLLS_OWN_CORE of them, a peer on the same core would mistake it for an
 * unrelated process.
 */
static uint32_t measure_max_idle_polls(struct worker *worker)
{
    int64_t quickest = LONG_YIELD_NS;
    for (int i = 0; i < TIMED_POLLS; i++) {
        const int64_t start = clock_ns();
        worker_poll(worker);
        const int64_t took = clock_ns() - start;
        quickest = MIN(quickest, MAX(took, 1));
    }
    return (uint32_t)MAX(IDLE_POLLS_SHARED_CORE,
                         MIN(IDLE_POLLS_OWN_CORE, LONG_YIELD_NS / 4 / quickest));
}

/*
 * Yields the CPU, and adjusts how often to do so. If another process ran briefly, the peer probably
 * shares this core and polling only delays it, so yield more often. Otherwise yield less often.
 */
static void yield(struct worker *worker)
{
    const int64_t start = clock_ns();
    sched_yield();
    const int64_t away = clock_ns() - start;
    if (worker->params.sleeps)
        return;

    struct rusage usage;
    getrusage(RUSAGE_THREAD, &usage);
    const bool was_preempted = usage.ru_nivcsw != worker->preemptions;
    if (was_preempted && away >= LONG_YIELD_NS)
        worker->max_idle_polls = measure_max_idle_polls(worker);
    if (was_preempted && away < LONG_YIELD_NS)
        worker->idle_polls = worker->idle_polls > 4 * IDLE_POLLS_SHARED_CORE
                                 ? worker->idle_polls / 4
                                 : IDLE_POLLS_SHARED_CORE;
    else
        worker->idle_polls = MIN(2 * worker->idle_polls, worker->max_idle_polls);
    worker->preemptions = usage.ru_nivcsw;
}

int worker_idle(struct worker *worker, bool may_sleep)
{
    if (worker->status != UCS_OK)
        return -1;
    if (worker->params.sleeps && may_sleep && !worker->can_wake) {
        nanosleep(&brief_sleep, NULL);
        return 0;
    }
    if (worker->params.sleeps && may_sleep) {
        const ucs_status_t status = ucp_worker_arm(worker->handle);
        if (status == UCS_OK) {
            struct pollfd event = {.fd = worker->event_fd, .events = POLLIN};
            poll(&event, 1, MAX_SLEEP_MS);
            return 0;
        }
        if (status != UCS_ERR_BUSY)
            return worker_fail(worker, status);
    }
    if (!worker->owns_cpu)
        yield(worker);
    return 0;
}

void worker_await(struct worker *worker, struct pollfd *fds, size_t count, int64_t linger_ns,
                  int64_t longest_ns)
{
    const int64_t spin_until = clock_ns() + (worker->params.sleeps ? linger_ns : longest_ns);
    while (clock_ns() < spin_until) {
        if (worker_poll(worker) || worker->status != UCS_OK ||
            (count > 0 && poll(fds, count, 0) > 0))
            return;
        sched_yield();
    }
    if (worker->params.sleeps && !worker->can_wake)
        ppoll(fds, count, &brief_sleep, NULL);
    if (!worker->can_wake)
        return;
    const ucs_status_t status = ucp_worker_arm(worker->handle);
    fds[count] = (struct pollfd){.fd = worker->event_fd, .events = POLLIN};
    if (status == UCS_OK)
        poll(fds, count + 1, (int)MAX(1, longest_ns / NS_PER_MS));
    else if (status == UCS_ERR_BUSY)
        sched_yield();
    else
        worker_fail(worker, status);
}

void worker_serve_until_readable(struct worker *worker, int fd)
{
    const int64_t spin_until = worker->params.sleeps ? 0 : clock_ns() + SPIN_BETWEEN_ORDERS_NS;
    struct pollfd watched = {.fd = fd, .events = POLLIN};
    while (poll(&watched, 1, clock_ns() < spin_until ? 0 : MAX_SLEEP_MS) <= 0) {
        ucp_worker_progress(worker->handle);
        sched_yield();
    }
}

void worker_sleep_until_readable(struct worker *worker, int fd, int64_t first_ns)
{
    struct pollfd watched = {.fd = fd, .events = POLLIN};
    for (int64_t ns = first_ns;
         ppoll(&watched, 1, &(const struct timespec){ns / NS_PER_S, ns % NS_PER_S}, NULL) <= 0;)
        ns = ucp_worker_progress(worker->handle) != 0 ? first_ns : MIN(4 * ns, NS_PER_S);
}
