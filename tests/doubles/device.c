#include "tests/doubles/device.h"

#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    MAX_ALLOCATIONS = 512,
    MAX_STREAMS = 256,
    MAX_EVENTS = 4096,
    QUEUE_LENGTH = 64,
    LARGE = 4096,
    COPIES_BEFORE_FAULT = 3,
};

struct copy {
    void *to;
    const void *from;
    size_t length;
};

struct stream {
    uint64_t queued, done;
    struct copy queue[QUEUE_LENGTH];
};

struct event {
    struct stream *stream;
    uint64_t after;
    bool asked;
};

struct shared {
    pid_t pid;
    int fd, device;
    size_t length;
};

static struct allocation allocations[MAX_ALLOCATIONS];
static struct stream streams[MAX_STREAMS];
static size_t used_bytes;
static pid_t started_in;

static pthread_mutex_t mutex = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;

static void unlock(const int *held)
{
    (void)held;
    pthread_mutex_unlock(&mutex);
}

/* As a real driver does, this serves any thread. The lock is held until the function returns. */
#define LOCK() __attribute__((cleanup(unlock), unused)) const int held = pthread_mutex_lock(&mutex)

static bool fault_is(const char *name)
{
    const char *fault = getenv("GPU_FAULT");
    return fault != NULL && strcmp(fault, name) == 0;
}

static const char *visible_devices(void)
{
    const char *list = getenv("GPU_VISIBLE");
    return list == NULL ? "0,1" : list;
}

int device_count(void)
{
    return (int)(strlen(visible_devices()) + 1) / 2;
}

int device_in_node(int device)
{
    return device >= 0 && device < device_count() ? visible_devices()[2 * (size_t)device] - '0' : 0;
}

int *device_current(void)
{
    static _Thread_local int current = -1;
    return &current;
}

const char *device_explain(unsigned code)
{
    if (code == DEVICE_NO_DEVICE)
        return "no device is detected";
    return code == DEVICE_OUT_OF_MEMORY ? "out of memory" : "the double says no";
}

/* Like the real runtimes, it does not survive fork(2). */
unsigned device_start(void)
{
    if (started_in != 0 && started_in != getpid())
        return DEVICE_BROKEN;
    started_in = getpid();
    return fault_is("no-device") ? DEVICE_NO_DEVICE : 0;
}

unsigned device_pci_address(char *text, int size, int device)
{
    snprintf(text, (size_t)size, "0000:%02X:00.0", 0x1a + device_in_node(device));
    return 0;
}

/* Another job has $GPU_TAKEN_MIB of the device. */
size_t device_free_bytes(void)
{
    const char *taken = getenv("GPU_TAKEN_MIB");
    return DEVICE_BYTES - used_bytes - (taken == NULL ? 0 : strtoul(taken, NULL, 10) << 20);
}

const struct allocation *device_find(const void *address)
{
    LOCK();
    for (const struct allocation *each = allocations; each < allocations + MAX_ALLOCATIONS; each++)
        if (each->address != NULL && (uintptr_t)address - (uintptr_t)each->address < each->length)
            return each;
    return NULL;
}

static unsigned keep(struct allocation allocation)
{
    for (struct allocation *each = allocations; each < allocations + MAX_ALLOCATIONS; each++) {
        if (each->address == NULL) {
            *each = allocation;
            return 0;
        }
    }
    return DEVICE_OUT_OF_MEMORY;
}

static unsigned map(void **address, struct allocation made)
{
    made.contents = mmap(NULL, made.length, PROT_READ | PROT_WRITE, MAP_SHARED, made.fd, 0);
    made.address = made.kind == ALLOCATION_MANAGED
                       ? made.contents
                       : mmap(NULL, made.length, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (made.contents == MAP_FAILED || made.address == MAP_FAILED)
        return DEVICE_INVALID_VALUE;
    /* Fresh memory is not promised to be zeros. */
    if (made.kind != ALLOCATION_IMPORTED)
        memset(made.contents, 0xdd, made.length);
    *address = made.address;
    return keep(made);
}

static void log_cpus(void)
{
    const char *path = getenv("GPU_CPUS");
    FILE *log = path == NULL ? NULL : fopen(path, "ae");
    cpu_set_t cpus;
    if (log == NULL)
        return;
    sched_getaffinity(0, sizeof(cpus), &cpus);
    fprintf(log, "GPU %d:", device_in_node(*device_current()));
    for (size_t cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &cpus))
            fprintf(log, " %zu", cpu);
    fputc('\n', log);
    fclose(log);
}

unsigned device_allocate(void **address, size_t length, bool managed)
{
    LOCK();
    if (*device_current() < 0)
        return DEVICE_NO_CONTEXT;
    if (length > device_free_bytes())
        return DEVICE_OUT_OF_MEMORY;
    log_cpus();
    const int fd = memfd_create("gpu-double", MFD_CLOEXEC);
    if (ftruncate(fd, (off_t)length) != 0)
        return DEVICE_OUT_OF_MEMORY;
    used_bytes += length;
    return map(address,
               (struct allocation){.length = length,
                                   .fd = fd,
                                   .device = *device_current(),
                                   .kind = managed ? ALLOCATION_MANAGED : ALLOCATION_DEVICE});
}

void device_give_fabric_handle(const void *address)
{
    LOCK();
    allocations[device_find(address) - allocations].has_fabric_handle = true;
}

unsigned device_pin(void *address, size_t length)
{
    LOCK();
    if (device_find(address) != NULL)
        return DEVICE_ALREADY_PINNED;
    return keep((struct allocation){address, address, length, -1, *device_current(),
                                    ALLOCATION_PINNED, false});
}

unsigned device_forget(void *address)
{
    LOCK();
    const struct allocation *found = device_find(address);
    if (found == NULL || found->address != address)
        return DEVICE_INVALID_VALUE;
    const struct allocation gone = *found;
    allocations[found - allocations].address = NULL;
    if (gone.kind == ALLOCATION_PINNED)
        return 0;
    used_bytes -= gone.kind == ALLOCATION_IMPORTED ? 0 : gone.length;
    munmap(gone.contents, gone.length);
    if (gone.address != gone.contents)
        munmap(gone.address, gone.length);
    close(gone.fd);
    return 0;
}

unsigned device_export(char handle[static 64], const void *address)
{
    const struct allocation *found = device_find(address);
    if (found == NULL || found->kind != ALLOCATION_DEVICE)
        return DEVICE_INVALID_VALUE;
    const struct shared shared = {getpid(), found->fd, found->device, found->length};
    memset(handle, 0, 64);
    memcpy(handle, &shared, sizeof(shared));
    return 0;
}

unsigned device_import(void **address, const char handle[static 64])
{
    LOCK();
    struct shared shared;
    char path[64];
    memcpy(&shared, handle, sizeof(shared));
    snprintf(path, sizeof(path), "/proc/%d/fd/%d", shared.pid, shared.fd);
    if (*device_current() < 0 || shared.pid == getpid())
        return DEVICE_NO_CONTEXT;
    return map(address, (struct allocation){.length = shared.length,
                                            .fd = open(path, O_RDWR | O_CLOEXEC),
                                            .device = shared.device,
                                            .kind = ALLOCATION_IMPORTED});
}

/* A copy that runs off the end of an allocation stops the process. */
static uint8_t *contents_at(const void *address, size_t length, const char **kind)
{
    static const char *const kinds[] = {"device", "peer", "managed", "pinned"};
    const struct allocation *found = device_find(address);
    uint8_t *plain = NULL;
    memcpy(&plain, &address, sizeof(plain));
    *kind = found == NULL ? "host" : kinds[found->kind];
    if (found == NULL || found->kind == ALLOCATION_PINNED)
        return plain;
    if (length > found->length - (size_t)(plain - found->address))
        abort();
    return found->contents + (plain - found->address);
}

static void carry_out(struct copy copy)
{
    const char *from_kind = NULL;
    const char *to_kind = NULL;
    const char *log = getenv("GPU_LOG");
    uint8_t *to = contents_at(copy.to, copy.length, &to_kind);
    if (copy.from == NULL) {
        memset(to, 0, copy.length);
        return;
    }
    memmove(to, contents_at(copy.from, copy.length, &from_kind), copy.length);
    if (copy.length < LARGE)
        return;
    if (fault_is("flip") && strcmp(to_kind, "device") == 0)
        to[copy.length / 2] = (uint8_t)~to[copy.length / 2 - 1] | 1;
    if (log != NULL) {
        const int fd = open(log, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
        dprintf(fd, "%s>%s %zu\n", from_kind, to_kind, copy.length);
        close(fd);
    }
}

static void run_until(struct stream *stream, uint64_t count)
{
    while (stream->done < count)
        carry_out(stream->queue[stream->done++ % QUEUE_LENGTH]);
}

struct stream *device_new_stream(void)
{
    static size_t count;
    return &streams[1 + count++ % (MAX_STREAMS - 1)];
}

/* $GPU_DEPTHS gets a line for each large copy, with the number of copies that are then in flight.
 */
static void log_depth(const struct stream *stream)
{
    const char *log = getenv("GPU_DEPTHS");
    if (log == NULL)
        return;
    const int fd = open(log, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    dprintf(fd, "%d\n", (int)(stream->queued - stream->done));
    close(fd);
}

unsigned device_copy(void *to, const void *from, size_t length, struct stream *stream)
{
    LOCK();
    static unsigned large_copies;
    if (fault_is("copy") && length >= LARGE && ++large_copies > COPIES_BEFORE_FAULT)
        return DEVICE_BROKEN;
    stream = stream == NULL ? streams : stream;
    if (stream->queued - stream->done == QUEUE_LENGTH)
        run_until(stream, stream->done + 1);
    stream->queue[stream->queued++ % QUEUE_LENGTH] = (struct copy){to, from, length};
    if (length >= LARGE)
        log_depth(stream);
    return 0;
}

unsigned device_finish(struct stream *stream)
{
    LOCK();
    stream = stream == NULL ? streams : stream;
    run_until(stream, stream->queued);
    return 0;
}

struct event *device_new_event(void)
{
    static struct event events[MAX_EVENTS];
    static size_t count;
    return &events[count++ % MAX_EVENTS];
}

unsigned device_record(struct event *event, struct stream *stream)
{
    LOCK();
    stream = stream == NULL ? streams : stream;
    *event = (struct event){.stream = stream, .after = stream->queued};
    return 0;
}

/* It is never ready the first time. */
unsigned device_query(struct event *event)
{
    LOCK();
    if (event->stream != NULL && !event->asked) {
        event->asked = true;
        return DEVICE_NOT_READY;
    }
    if (event->stream != NULL)
        run_until(event->stream, event->after);
    return 0;
}
