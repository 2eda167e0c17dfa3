#include "src/base/thread_pool.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/param.h>

#include "lib/clock.h"
#include "src/base/json.h"

/* Waking a thread takes about as long as a small batch, so a thread polls this long first. */
#define POLL_NS (200 * NS_PER_US)

enum {
    MAX_WIDTH = 16
};

struct thread_pool {
    pthread_t threads[MAX_WIDTH];
    size_t thread_count;
    /* A thread holds it for reading while it works, so the batch changes only between items. */
    pthread_rwlock_t batch_lock;
    void (*work)(void *context, size_t index);
    void *context;
    size_t count;
    atomic_size_t next, done;
    pthread_mutex_t sleep_lock;
    pthread_cond_t wakeup;
    atomic_uint batches;
    atomic_bool is_closing;
};

size_t thread_pool_width(void)
{
    cpu_set_t cpus;
    return sched_getaffinity(0, sizeof(cpus), &cpus) != 0
               ? 1
               : (size_t)MIN(CPU_COUNT(&cpus), MAX_WIDTH);
}

static void take_items(struct thread_pool *pool)
{
    size_t done = 0;
    pthread_rwlock_rdlock(&pool->batch_lock);
    for (size_t index = 0; (index = pool->next++) < pool->count; done++)
        pool->work(pool->context, index);
    pool->done += done;
    pthread_rwlock_unlock(&pool->batch_lock);
}

static void *serve(void *context)
{
    struct thread_pool *pool = context;
    for (unsigned seen = 0; !pool->is_closing;) {
        const int64_t deadline = clock_ns() + POLL_NS;
        while (pool->batches == seen && clock_ns() < deadline)
            sched_yield();
        pthread_mutex_lock(&pool->sleep_lock);
        while (pool->batches == seen)
            pthread_cond_wait(&pool->wakeup, &pool->sleep_lock);
        seen = pool->batches;
        pthread_mutex_unlock(&pool->sleep_lock);
        take_items(pool);
    }
    return NULL;
}

/* Signals stay with the thread that waits for them. */
static struct thread_pool *open_pool(void)
{
    struct thread_pool *pool = xcalloc(1, sizeof(*pool));
    const size_t width = thread_pool_width();
    sigset_t all;
    sigset_t before;
    pthread_rwlock_init(&pool->batch_lock, NULL);
    pthread_mutex_init(&pool->sleep_lock, NULL);
    pthread_cond_init(&pool->wakeup, NULL);
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    while (pool->thread_count + 1 < width &&
           pthread_create(&pool->threads[pool->thread_count], NULL, serve, pool) == 0)
        pool->thread_count++;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return pool;
}

static void wake_threads(struct thread_pool *pool)
{
    pthread_mutex_lock(&pool->sleep_lock);
    pool->batches++;
    pthread_cond_broadcast(&pool->wakeup);
    pthread_mutex_unlock(&pool->sleep_lock);
}

void thread_pool_run(struct thread_pool **pool_pointer, size_t count,
                     void (*work)(void *context, size_t index), void *context)
{
    if (count == 1) {
        work(context, 0);
        return;
    }
    struct thread_pool *pool = *pool_pointer = *pool_pointer == NULL ? open_pool() : *pool_pointer;
    pthread_rwlock_wrlock(&pool->batch_lock);
    pool->work = work;
    pool->context = context;
    pool->count = count;
    pool->next = pool->done = 0;
    pthread_rwlock_unlock(&pool->batch_lock);
    wake_threads(pool);
    take_items(pool);
    const int64_t deadline = clock_ns() + POLL_NS;
    while (pool->done < count && clock_ns() < deadline)
        sched_yield();
    /* All items have been taken, so the lock is free once the last is done. */
    pthread_rwlock_wrlock(&pool->batch_lock);
    pthread_rwlock_unlock(&pool->batch_lock);
}

void thread_pool_close(struct thread_pool *pool)
{
    if (pool == NULL)
        return;
    pool->is_closing = true;
    wake_threads(pool);
    while (pool->thread_count > 0)
        pthread_join(pool->threads[--pool->thread_count], NULL);
    free(pool);
}
