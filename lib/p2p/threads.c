#include "lib/p2p/threads.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <unistd.h>

#include "lib/clock.h"

#define FIRST_SLEEP_NS (100 * NS_PER_US)

/* The first failure ends the waits of the other threads, whose peers may never answer now. */
static void carry_out(struct p2p_thread *thread, thread_task *task)
{
    struct p2p_threads *all = thread->all;
    struct p2p_thread *none = NULL;
    if (task(thread, all->argument, &thread->err) == 0 ||
        !atomic_compare_exchange_strong(&all->failed, &none, thread))
        return;
    for (size_t i = 0; i < all->count; i++)
        worker_fail(&all->each[i].bench.worker, UCS_ERR_CANCELED);
}

static int close_bench(struct p2p_thread *thread, const void *argument, struct error *err)
{
    (void)argument, (void)err;
    p2p_bench_close(&thread->bench);
    return 0;
}

/* Between two tasks, the peer may still need this worker. */
static void *serve(void *argument)
{
    struct p2p_thread *thread = argument;
    for (thread_task *task = NULL; task != close_bench;) {
        eventfd_t count = 0;
        if (task != NULL && thread->bench.endpoint.handle != NULL)
            worker_sleep_until_readable(&thread->bench.worker, thread->wake_fd, FIRST_SLEEP_NS);
        if (eventfd_read(thread->wake_fd, &count) != 0)
            continue;
        task = thread->task;
        carry_out(thread, task);
        thread->task = NULL;
        eventfd_write(thread->all->done_fd, 1);
    }
    return NULL;
}

/* It sleeps, so that its CPU is free for those that still work. */
static void await_thread(struct p2p_threads *threads, const struct p2p_thread *thread)
{
    struct worker *worker = &threads->each->bench.worker;
    struct pollfd done = {.fd = threads->done_fd, .events = POLLIN};
    for (uint64_t seen = thread->progress; thread->task != NULL;) {
        eventfd_t count = 0;
        if (poll(&done, 1, 1) > 0)
            eventfd_read(done.fd, &count);
        if (threads->each->bench.endpoint.handle != NULL)
            worker_poll(worker);
        const uint64_t progress = thread->progress;
        if (progress != seen)
            worker_note_progress(worker);
        seen = progress;
    }
}

/* Runs the task on the threads from `first` to `end` - 1, all at once. */
static int run_on(struct p2p_threads *threads, size_t first, size_t end, thread_task *task,
                  const void *argument, struct error *err)
{
    threads->argument = argument;
    for (size_t i = MAX(first, 1); i < end; i++) {
        threads->each[i].task = task;
        eventfd_write(threads->each[i].wake_fd, 1);
    }
    if (first == 0)
        carry_out(threads->each, task);
    for (size_t i = MAX(first, 1); i < end; i++)
        await_thread(threads, &threads->each[i]);
    return threads->failed == NULL ? 0 : error_copy(err, &threads->failed->err);
}

static int run_on_all(struct p2p_threads *threads, thread_task *task, const void *argument,
                      struct error *err)
{
    return run_on(threads, 0, threads->count, task, argument, err);
}

static int open_bench(struct p2p_thread *thread, const void *argument, struct error *err)
{
    struct p2p_bench_options options = *(const struct p2p_bench_options *)argument;
    options.thread = thread->index;
    if (thread->index > 0) {
        options.first_worker = &thread->all->each->bench.worker;
        options.progress = &thread->progress;
    }
    return p2p_bench_open(&thread->bench, &options, err);
}

static int start_thread(struct p2p_thread *thread, struct error *err)
{
    if (thread->index == 1)
        thread->all->done_fd = eventfd(0, EFD_CLOEXEC);
    thread->wake_fd = eventfd(0, EFD_CLOEXEC);
    if (thread->all->done_fd >= 0 && thread->wake_fd >= 0 &&
        (errno = pthread_create(&thread->id, NULL, serve, thread)) == 0)
        return 0;
    return fail(err, ERROR_SYSTEM, "cannot start thread %zu: %m", thread->index + 1);
}

/* They open one by one, each on its own thread, which so gets its own context of the GPU. */
int p2p_threads_open(struct p2p_threads *threads, const struct p2p_bench_options *options,
                     struct error *err)
{
    *threads = (struct p2p_threads){.each = calloc(options->threads, sizeof(*threads->each))};
    if (threads->each == NULL)
        return fail(err, ERROR_SYSTEM, "out of memory");
    for (size_t i = 0; i < options->threads; i++) {
        threads->each[i].all = threads;
        threads->each[i].index = i;
        if (i > 0 && start_thread(&threads->each[i], err) != 0)
            return -1;
        threads->count++;
        if (run_on(threads, i, i + 1, open_bench, options, err) != 0)
            return -1;
    }
    return 0;
}

static int open_endpoint(struct p2p_thread *thread, const void *argument, struct error *err)
{
    const struct p2p_peer *peer = (const struct p2p_peer *)argument + thread->index;
    return endpoint_open(&thread->bench.endpoint, &thread->bench.worker, peer->worker, err);
}

static int connect_bench(struct p2p_thread *thread, const void *argument, struct error *err)
{
    const struct p2p_peer *peer = (const struct p2p_peer *)argument + thread->index;
    return p2p_bench_connect(&thread->bench, peer->address, peer->key, err);
}

/* UCX pairs the endpoints between two shared workers by the order in which they were made. */
int p2p_threads_connect(struct p2p_threads *threads, const struct p2p_peer *peers,
                        struct error *err)
{
    for (size_t i = 0; i < threads->count; i++)
        if (run_on(threads, i, i + 1, open_endpoint, peers, err) != 0)
            return -1;
    return run_on_all(threads, connect_bench, peers, err);
}

/* Each thread has data of its own, so a message that reaches another one is found. */
static int begin_row(struct p2p_thread *thread, const void *argument, struct error *err)
{
    struct p2p_bench_row row = *(const struct p2p_bench_row *)argument;
    row.seed = row.seed * thread->all->count + thread->index;
    return p2p_bench_begin_row(&thread->bench, &row, err);
}

int p2p_threads_begin_row(struct p2p_threads *threads, const struct p2p_bench_row *row,
                          struct error *err)
{
    return run_on_all(threads, begin_row, row, err);
}

static int run_share(struct p2p_thread *thread, const void *argument, struct error *err)
{
    const bool *checks_all = argument;
    return *checks_all ? p2p_bench_run_checked(&thread->bench, &thread->batch, err)
                       : p2p_bench_run(&thread->bench, &thread->batch, &thread->ticks, err);
}

/* Goes through the marks of all threads by time, and keeps one in as many as there are threads. */
static void merge_marks(struct p2p_threads *threads)
{
    size_t taken[MAX_THREADS] = {0};
    struct marks merged = {0};
    for (uint64_t done = 0, seen = 1;; seen++) {
        const struct mark *first = NULL;
        size_t owner = 0;
        for (size_t i = 0; i < threads->count; i++) {
            const struct marks *marks = &threads->each[i].bench.marks;
            if (taken[i] < marks->count && (first == NULL || marks->each[taken[i]].at < first->at))
                first = &marks->each[taken[owner = i]];
        }
        if (first == NULL)
            break;
        done += first->done - (taken[owner]++ > 0 ? first[-1].done : 0);
        if (seen % threads->count == 0)
            merged.each[merged.count++] = (struct mark){done, first->at};
    }
    threads->each->bench.marks = merged;
}

int p2p_threads_run(struct p2p_threads *threads, struct batch *batch, bool checks_all,
                    struct error *err)
{
    struct p2p_thread *first = threads->each;
    const size_t count = threads->count;
    if (batch->count % count != 0 || batch->peer_count % count != 0)
        return fail(err, ERROR_REFUSED, "the operations do not divide among %zu threads", count);
    for (size_t i = 0; i < count; i++)
        first[i].batch = (struct batch){.count = batch->count / count,
                                        .peer_count = batch->peer_count / count,
                                        .stride = howmany(batch->stride, count),
                                        .gap_ns = batch->gap_ns};
    if (run_on_all(threads, run_share, &checks_all, err) != 0)
        return -1;
    batch->start = first->batch.start;
    batch->end = first->batch.end;
    for (const struct p2p_thread *other = first + 1; other < first + count; other++) {
        batch->start = MIN(batch->start, other->batch.start);
        batch->end = MAX(batch->end, other->batch.end);
        histogram_merge(&first->ticks, &other->ticks);
        histogram_merge(&first->bench.blocks.post_ticks, &other->bench.blocks.post_ticks);
    }
    if (count > 1)
        merge_marks(threads);
    return 0;
}

static int check_batch(struct p2p_thread *thread, const void *argument, struct error *err)
{
    (void)argument;
    return p2p_bench_check_batch(&thread->bench, err);
}

int p2p_threads_check_batch(struct p2p_threads *threads, struct error *err)
{
    return run_on_all(threads, check_batch, NULL, err);
}

uint64_t p2p_threads_take_checked(struct p2p_threads *threads)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < threads->count; i++)
        bytes += p2p_bench_take_checked(&threads->each[i].bench);
    return bytes;
}

static int verify(struct p2p_thread *thread, const void *argument, struct error *err)
{
    (void)argument;
    return p2p_bench_verify(&thread->bench, &thread->route, err);
}

int p2p_threads_verify(struct p2p_threads *threads, struct error *err)
{
    return run_on_all(threads, verify, NULL, err);
}

static int drain(struct p2p_thread *thread, const void *argument, struct error *err)
{
    (void)argument;
    return p2p_bench_drain(&thread->bench, err);
}

int p2p_threads_drain(struct p2p_threads *threads, struct error *err)
{
    return run_on_all(threads, drain, NULL, err);
}

/* The first thread owns UCX's context, so it closes last. */
void p2p_threads_close(struct p2p_threads *threads)
{
    for (size_t i = threads->count; i-- > 0;) {
        struct error none = {0};
        run_on(threads, i, i + 1, close_bench, NULL, &none);
        if (i == 0)
            break;
        pthread_join(threads->each[i].id, NULL);
        close(threads->each[i].wake_fd);
    }
    if (threads->count > 1)
        close(threads->done_fd);
    free(threads->each);
    *threads = (struct p2p_threads){0};
}
