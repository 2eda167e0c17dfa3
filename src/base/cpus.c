#include "src/base/cpus.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "lib/clock.h"
#include "src/base/alloc.h"
#include "src/base/file.h"
#include "src/base/text.h"
#include "src/base/units.h"

int cpus_parse(const char *text, cpu_set_t *cpus, struct error *err)
{
    CPU_ZERO(cpus);
    const char *rest = text;
    for (char item[32]; text_next_item(&rest, item, sizeof(item));) {
        char *dash = strchr(item, '-');
        if (dash != NULL)
            *dash = '\0';
        uint64_t first = 0;
        uint64_t last = 0;
        struct error ignored = {0};
        if (units_parse_count(item, 0, CPU_SETSIZE - 1, &first, &ignored) != 0 ||
            units_parse_count(dash == NULL ? item : dash + 1, first, CPU_SETSIZE - 1, &last,
                              &ignored) != 0)
            return fail(err, ERROR_USAGE,
                        "'%s' is not a list of CPUs from 0 to %d; write one like 2 or 0-3,8", text,
                        CPU_SETSIZE - 1);
        for (uint64_t cpu = first; cpu <= last; cpu++)
            CPU_SET(cpu, cpus);
    }
    return 0;
}

const char *cpus_format(const cpu_set_t *cpus, char text[static CPUS_TEXT_SIZE])
{
    text[0] = '\0';
    for (size_t cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (!CPU_ISSET(cpu, cpus))
            continue;
        const size_t first = cpu;
        while (cpu + 1 < CPU_SETSIZE && CPU_ISSET(cpu + 1, cpus))
            cpu++;
        text_append(text, CPUS_TEXT_SIZE, "%s%zu", text[0] == '\0' ? "" : ",", first);
        if (cpu > first)
            text_append(text, CPUS_TEXT_SIZE, "-%zu", cpu);
    }
    return text;
}

static cpu_set_t current(void)
{
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    sched_getaffinity(0, sizeof(cpus), &cpus);
    return cpus;
}

const char *cpus_current(char text[static CPUS_TEXT_SIZE])
{
    const cpu_set_t cpus = current();
    return cpus_format(&cpus, text);
}

/* The kernel silently drops unavailable CPUs, and fails only when none is left. */
static int pin_exactly(const cpu_set_t *wanted, struct error *err)
{
    if (sched_setaffinity(0, sizeof(*wanted), wanted) == 0) {
        const cpu_set_t granted = current();
        if (CPU_EQUAL(&granted, wanted))
            return 0;
    }
    cpu_set_t every;
    memset(&every, 0xff, sizeof(every));
    sched_setaffinity(0, sizeof(every), &every);
    char wanted_text[CPUS_TEXT_SIZE];
    char usable_text[CPUS_TEXT_SIZE];
    return fail(err, ERROR_USAGE, "cannot pin " THIS_END " to CPU %s; the usable CPUs are %s",
                cpus_format(wanted, wanted_text), cpus_current(usable_text));
}

static void keep_share(cpu_set_t *cpus, size_t index, size_t count)
{
    if (count == 1 || (size_t)CPU_COUNT(cpus) < count)
        return;
    for (size_t cpu = 0, seen = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, cpus) && seen++ != index)
            CPU_CLR(cpu, cpus);
}

const char *cpus_share(const char *list, size_t index, size_t count,
                       char text[static CPUS_TEXT_SIZE])
{
    struct error invalid = {0};
    cpu_set_t cpus;
    if (cpus_parse(list, &cpus, &invalid) != 0)
        return list;
    keep_share(&cpus, index, count);
    return cpus_format(&cpus, text);
}

bool cpus_pick(const char *list, size_t from, size_t skipped, size_t count, size_t needed,
               char text[static CPUS_TEXT_SIZE])
{
    cpu_set_t cpus;
    if (cpus_parse(list, &cpus, &(struct error){0}) != 0 || (size_t)CPU_COUNT(&cpus) < needed)
        return false;
    for (size_t step = 0, seen = 0; step < CPU_SETSIZE; step++) {
        const size_t cpu = (from + step) % CPU_SETSIZE;
        if (CPU_ISSET(cpu, &cpus) && (seen++ < skipped || seen > skipped + count))
            CPU_CLR(cpu, &cpus);
    }
    cpus_format(&cpus, text);
    return true;
}

int cpus_pin(const char *list, size_t index, size_t count, struct error *err)
{
    cpu_set_t cpus;
    if (cpus_parse(list, &cpus, err) != 0 || pin_exactly(&cpus, err) != 0)
        return -1;
    keep_share(&cpus, index, count);
    return pin_exactly(&cpus, err);
}

void cpus_leave(size_t cpu)
{
    const cpu_set_t allowed = current();
    cpu_set_t others = allowed;
    CPU_CLR(cpu, &others);
    if (sched_setaffinity(0, sizeof(others), &others) == 0)
        sched_setaffinity(0, sizeof(allowed), &allowed);
}

/* The fourth field counts the threads that can run. Two of them may be this one and its peer. */
size_t cpus_count_idle(void)
{
    char text[128];
    char running[16] = "";
    sscanf(file_read_start(text, sizeof(text), "/proc/loadavg"), "%*s %*s %*s %15[0-9]", running);
    return (size_t)MAX(1, sysconf(_SC_NPROCESSORS_ONLN) - MAX(0, strtol(running, NULL, 10) - 2));
}

void cpus_keep_to_node(size_t node, size_t neighbours)
{
    const cpu_set_t allowed = current();
    char list[CPUS_TEXT_SIZE];
    cpu_set_t cpus;
    file_read_start(list, sizeof(list), "/sys/devices/system/node/node%zu/cpulist", node);
    cpus_parse(list, &cpus, &(struct error){0});
    CPU_AND(&cpus, &cpus, &allowed);
    if ((size_t)CPU_COUNT(&cpus) > neighbours)
        sched_setaffinity(0, sizeof(cpus), &cpus);
}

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
    const cpu_set_t cpus = current();
    return (size_t)MAX(1, MIN(CPU_COUNT(&cpus), MAX_WIDTH));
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
