#include "src/host/host.h"

#include <math.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "lib/clock.h"
#include "lib/ucx/library.h"
#include "src/base/cpus.h"
#include "src/base/file.h"
#include "src/base/text.h"
#include "src/base/version.h"
#include "src/host/settings.h"

RECORD_DEFINE(identity, IDENTITY_FIELDS);

static void add_cpu(struct report_host *host, const char *architecture)
{
    char info[4096];
    file_read_start(info, sizeof(info), "/proc/cpuinfo");
    char *line = strstr(info, "model name");
    char *colon = line == NULL ? NULL : strchr(line, ':');
    if (colon != NULL)
        *strchrnul(colon, '\n') = '\0';
    RECORD_SET(host, cpu, colon == NULL ? architecture : text_trim(colon + 1));
}

void host_describe(struct report_host *host, const char *role)
{
    struct utsname system = {0};
    char cpus[CPUS_TEXT_SIZE];
    uname(&system);
    *host = (struct report_host){0};
    RECORD_SET(host, role, role);
    RECORD_SET(host, hostname, system.nodename);
    RECORD_SET(host, ucxtool, UCXTOOL_VERSION);
    RECORD_SET(host, ucx, inventory_ucx_version());
    RECORD_SET(host, kernel, system.release);
    add_cpu(host, system.machine);
    RECORD_SET(host, affinity, cpus_current(cpus));
    host->ucx_config = settings_in_force(&host->ucx_config_files);
}

bool host_has_ucx(const struct report_host *host, unsigned minor)
{
    char *rest = NULL;
    const unsigned long major = strtoul(host->ucx, &rest, 10);
    return major > 1 || (*rest == '.' && strtoul(rest + 1, NULL, 10) >= minor);
}

static uint64_t read_namespace(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 ? status.st_ino : 0;
}

const struct identity *identity_own(void)
{
    static char boot[64];
    static struct identity own;
    if (own.boot != NULL)
        return &own;
    file_read_start(boot, sizeof(boot), "/proc/sys/kernel/random/boot_id");
    own = (struct identity){.boot = boot,
                            .uid = geteuid(),
                            .gid = getegid(),
                            .ipc = read_namespace("/proc/self/ns/ipc"),
                            .pid = read_namespace("/proc/self/ns/pid"),
                            .net = read_namespace("/proc/self/ns/net")};
    return &own;
}

bool identity_shares_machine(const struct identity *left, const struct identity *right)
{
    return or_empty(left->boot)[0] != '\0' && text_is(right->boot, left->boot);
}

bool identity_shares_network(const struct identity *left, const struct identity *right)
{
    return identity_shares_machine(left, right) && left->net == right->net;
}

#define PROBE_TIMEOUT_NS (2 * NS_PER_MS)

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
    struct cache_line line = {.deadline = clock_ns() + PROBE_TIMEOUT_NS};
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
