#include "src/host/machine.h"

#include <math.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/param.h>

#include "lib/clock.h"

#define TIMEOUT_NS (2 * NS_PER_MS)

/* Each probe is tried several times, and the fastest try counts, since it was not interrupted. */
enum {
    TRIES = 4,
    ROUND_TRIPS = 50,
    POLLS_PER_CLOCK = 4096,
    SYSTEM_CALLS = 50,
    COPY_BYTES = 256 << 10,
};

/* The prober writes odd numbers, and the other thread answers each with the next. */
struct cache_line {
    _Alignas(128) atomic_int number;
    _Alignas(128) int64_t deadline;
};

static bool await_number(const struct cache_line *line, int number)
{
    for (unsigned polls = 1; atomic_load_explicit(&line->number, memory_order_acquire) != number;
         polls++)
        if (polls % POLLS_PER_CLOCK == 0 && clock_ns() > line->deadline)
            return false;
    return true;
}

static void *answer(void *context)
{
    struct cache_line *line = context;
    for (int number = 1; number < 2 * TRIES * ROUND_TRIPS && await_number(line, number);
         number += 2)
        atomic_store_explicit(&line->number, number + 1, memory_order_release);
    return NULL;
}

/* The thread runs on the nearest other CPU that this process may use, and takes no signal. */
static bool start_answering(pthread_t *thread, struct cache_line *line)
{
    const size_t own = (size_t)sched_getcpu();
    size_t other = own;
    cpu_set_t cpus;
    if (sched_getaffinity(0, sizeof(cpus), &cpus) != 0 || CPU_COUNT(&cpus) < 2)
        return false;
    do
        other = (other + 1) % CPU_SETSIZE;
    while (!CPU_ISSET(other, &cpus));
    CPU_ZERO(&cpus);
    CPU_SET(other, &cpus);

    pthread_attr_t attributes;
    sigset_t all;
    sigset_t usual;
    sigfillset(&all);
    pthread_attr_init(&attributes);
    pthread_attr_setaffinity_np(&attributes, sizeof(cpus), &cpus);
    pthread_sigmask(SIG_SETMASK, &all, &usual);
    const bool has_started = pthread_create(thread, &attributes, answer, line) == 0;
    pthread_sigmask(SIG_SETMASK, &usual, NULL);
    pthread_attr_destroy(&attributes);
    return has_started;
}

static double time_cache_line(void)
{
    struct cache_line line = {.deadline = clock_ns() + TIMEOUT_NS};
    pthread_t thread;
    int64_t fastest = NEVER;
    bool is_answered = true;
    if (!start_answering(&thread, &line))
        return (double)NAN;
    for (int try = 0, number = 1; try < TRIES && is_answered; try++) {
        const int64_t start = clock_ns();
        for (int trip = 0; trip < ROUND_TRIPS && is_answered; trip++, number += 2) {
            atomic_store_explicit(&line.number, number, memory_order_release);
            is_answered = await_number(&line, number + 1);
        }
        const int64_t took = clock_ns() - start;
        fastest = MIN(fastest, took);
    }
    pthread_join(thread, NULL);
    return is_answered ? (double)fastest / (2 * ROUND_TRIPS) : (double)NAN;
}

static double time_copy(void)
{
    static char buffers[2][COPY_BYTES];
    int64_t fastest = NEVER;
    for (int try = 0; try < 2 * TRIES; try++) {
        const int64_t start = clock_ns();
        memcpy(buffers[try % 2], buffers[1 - try % 2], COPY_BYTES);
        __asm__ volatile("" : : "r"(buffers) : "memory");
        const int64_t took = clock_ns() - start;
        fastest = MIN(fastest, took);
    }
    return (double)COPY_BYTES * NS_PER_S / (double)MAX(fastest, 1);
}

static double time_system_call(void)
{
    int64_t fastest = NEVER;
    for (int try = 0; try < TRIES; try++) {
        const int64_t start = clock_ns();
        for (int i = 0; i < SYSTEM_CALLS; i++)
            sched_getscheduler(0);
        const int64_t took = clock_ns() - start;
        fastest = MIN(fastest, took);
    }
    return (double)fastest / SYSTEM_CALLS;
}

struct result_machine machine_probe(void)
{
    struct result_machine speed = {0};
    RECORD_SET(&speed, cache_line_ns, time_cache_line());
    RECORD_SET(&speed, copy_bytes_per_s, time_copy());
    RECORD_SET(&speed, system_call_ns, time_system_call());
    return speed;
}
