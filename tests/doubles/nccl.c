/*
 * A double of NCCL and RCCL, on top of a GPU runtime's double. Its ranks meet in a file of the
 * working directory. A result lands only when the stream is waited for, and every partial result is
 * rounded to the type, as on a GPU. $NCCL_FAULT may be "drop", which leaves the last rank out of
 * sums and of all-to-all.
 *
 * What makes the real one slow makes this one fail. With $NCCL_ALIGNED, it refuses a share that is
 * no multiple of 16 bytes. With $NCCL_PROXY, it must be preloaded, and refuses a process that would
 * starve the proxy thread: one that has a single CPU, or that waits for a call without yielding.
 * As RCCL, it needs ROCm to have started with HSA_NO_SCRATCH_RECLAIM=1, and refuses an all-to-all
 * that is made of sends.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <math.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "lib/coll/nccl_api.h"

#define DECLARE(result, name, parameters) result name parameters;
NCCL_CALLS(DECLARE)
RCCL_CALLS(DECLARE)

enum {
    MOST_RANKS = 8,
    MOST_BYTES = 1 << 20,
    VERSION = 22803,
    BAD_ARGUMENT = 4,
    COPY_BY_ADDRESS = 4,
};

struct table {
    atomic_uint arrivals;
    uint8_t parts[MOST_RANKS][MOST_BYTES];
};

struct ncclComm {
    struct table *table;
    unsigned rank, ranks, meetings;
    void *runtime;
    uint8_t result[MOST_BYTES];
};

static bool proxy_has_work;

int sched_yield(void)
{
    proxy_has_work = false;
    return (int)syscall(SYS_sched_yield);
}

static bool starves_proxy(void)
{
    cpu_set_t cpus;
    return getenv("NCCL_PROXY") != NULL &&
           (proxy_has_work || sched_getaffinity(0, sizeof(cpus), &cpus) != 0 ||
            CPU_COUNT(&cpus) < 2);
}

static bool is_bad_share(size_t length)
{
    return getenv("NCCL_ALIGNED") != NULL && length % 16 != 0;
}

static void meet(struct ncclComm *comm)
{
    comm->table->arrivals++;
    for (comm->meetings++; comm->table->arrivals < comm->meetings * comm->ranks;)
        sched_yield();
}

static void copy(const struct ncclComm *comm, void *to, const void *from, size_t length,
                 void *stream)
{
    unsigned (*cuda)(void *, const void *, size_t, void *) = dlsym(comm->runtime, "cuMemcpyAsync");
    unsigned (*hip)(void *, const void *, size_t, unsigned, void *) =
        dlsym(comm->runtime, "hipMemcpyAsync");
    if ((cuda != NULL ? cuda(to, from, length, stream)
                      : hip(to, from, length, COPY_BY_ADDRESS, stream)) != 0)
        abort();
}

static void share(struct ncclComm *comm, const void *data, size_t length, void *stream)
{
    unsigned (*finish)(void *) = dlsym(comm->runtime, "cuStreamSynchronize");
    if (finish == NULL)
        finish = dlsym(comm->runtime, "hipStreamSynchronize");
    meet(comm);
    if (data != NULL)
        copy(comm, comm->table->parts[comm->rank], data, length, stream);
    finish(stream);
    meet(comm);
}

static size_t size_of(unsigned type)
{
    if (type == NCCL_TYPE_FLOAT16 || type == NCCL_TYPE_BFLOAT16)
        return 2;
    if (type == NCCL_TYPE_INT8)
        return 1;
    return type == NCCL_TYPE_INT32 || type == NCCL_TYPE_FLOAT32 ? 4 : 8;
}

union element {
    int8_t int8;
    uint16_t narrow;
    int32_t int32;
    int64_t int64;
    float float32;
    double float64;
};

static double load(const uint8_t *from, unsigned type)
{
    const int digits = type == NCCL_TYPE_FLOAT16 ? 10 : 7;
    union element element = {0};
    memcpy(&element, from, size_of(type));
    if (type == NCCL_TYPE_INT8)
        return element.int8;
    if (size_of(type) == 4)
        return type == NCCL_TYPE_INT32 ? element.int32 : (double)element.float32;
    if (size_of(type) == 8)
        return type == NCCL_TYPE_INT64 ? (double)element.int64 : element.float64;
    const int exponent = ((element.narrow & 0x7fff) >> digits) - ((1 << (14 - digits)) - 1);
    const double size = ldexp((1 << digits) + element.narrow % (1 << digits), exponent - digits);
    return element.narrow == 0 ? 0 : element.narrow >> 15 ? -size : size;
}

static void store(uint8_t *to, double value, unsigned type)
{
    const int digits = type == NCCL_TYPE_FLOAT16 ? 10 : 7;
    union element element = {0};
    int exponent = 0;
    const double fraction = frexp(fabs(value), &exponent);
    if (type == NCCL_TYPE_INT8)
        element.int8 = (int8_t)value;
    else if (type == NCCL_TYPE_INT32)
        element.int32 = (int32_t)value;
    else if (type == NCCL_TYPE_INT64)
        element.int64 = (int64_t)value;
    else if (type == NCCL_TYPE_FLOAT32)
        element.float32 = (float)value;
    else if (type == NCCL_TYPE_FLOAT64)
        element.float64 = value;
    else if (value != 0)
        element.narrow =
            (uint16_t)((value < 0) << 15 | (exponent - 2 + (1 << (14 - digits))) << digits) +
            (uint16_t)lrint(ldexp(2 * fraction - 1, digits));
    memcpy(to, &element, size_of(type));
}

static double rounded(double value, unsigned type)
{
    uint8_t bytes[sizeof(union element)];
    store(bytes, value, type);
    return load(bytes, type);
}

/* For an average, NCCL scales each floating-point input, and divides the sum of integers. */
static unsigned reduce(const void *in, void *out, size_t all, size_t first, size_t count,
                       unsigned type, unsigned op, struct ncclComm *comm, void *stream)
{
    const size_t size = size_of(type);
    const unsigned ranks = comm->ranks - (getenv("NCCL_FAULT") != NULL);
    const bool is_float = type >= NCCL_TYPE_FLOAT16;
    const double scale = op == NCCL_OP_AVG && is_float ? rounded(1.0 / comm->ranks, type) : 1;
    if (all * size > MOST_BYTES || starves_proxy())
        return BAD_ARGUMENT;
    share(comm, in, all * size, stream);
    for (size_t i = 0; i < count; i++)
        store(comm->result + i * size,
              scale * load(comm->table->parts[0] + (first + i) * size, type), type);
    for (unsigned rank = 1; rank < ranks; rank++) {
        for (size_t i = 0; i < count; i++) {
            const double a = load(comm->result + i * size, type);
            const double b =
                rounded(scale * load(comm->table->parts[rank] + (first + i) * size, type), type);
            const double results[] = {[NCCL_OP_SUM] = a + b,
                                      [NCCL_OP_PROD] = a * b,
                                      [NCCL_OP_MAX] = fmax(a, b),
                                      [NCCL_OP_MIN] = fmin(a, b),
                                      [NCCL_OP_AVG] = a + b};
            store(comm->result + i * size, results[op], type);
        }
    }
    for (size_t i = 0; i < count && op == NCCL_OP_AVG && !is_float; i++)
        store(comm->result + i * size, load(comm->result + i * size, type) / comm->ranks, type);
    copy(comm, out, comm->result, count * size, stream);
    proxy_has_work = true;
    return 0;
}

unsigned ncclAllReduce(const void *in, void *out, size_t count, unsigned type, unsigned op,
                       struct ncclComm *comm, struct CUstream_st *stream)
{
    return reduce(in, out, count, 0, count, type, op, comm, stream);
}

unsigned ncclReduceScatter(const void *in, void *out, size_t count, unsigned type, unsigned op,
                           struct ncclComm *comm, struct CUstream_st *stream)
{
    if (is_bad_share(count * size_of(type)))
        return BAD_ARGUMENT;
    return reduce(in, out, count * comm->ranks, count * comm->rank, count, type, op, comm, stream);
}

unsigned ncclBroadcast(const void *in, void *out, size_t count, unsigned type, int root,
                       struct ncclComm *comm, struct CUstream_st *stream)
{
    const size_t length = count * size_of(type);
    if (length > MOST_BYTES)
        return BAD_ARGUMENT;
    share(comm, in, length, stream);
    memcpy(comm->result, comm->table->parts[root], length);
    copy(comm, out, comm->result, length, stream);
    return 0;
}

unsigned ncclAllGather(const void *in, void *out, size_t count, unsigned type,
                       struct ncclComm *comm, struct CUstream_st *stream)
{
    const size_t length = count * size_of(type);
    if (length * comm->ranks > MOST_BYTES || is_bad_share(length))
        return BAD_ARGUMENT;
    share(comm, in, length, stream);
    for (unsigned rank = 0; rank < comm->ranks; rank++)
        memcpy(comm->result + rank * length, comm->table->parts[rank], length);
    copy(comm, out, comm->result, length * comm->ranks, stream);
    return 0;
}

/* The open group. Every rank has one, with at most one send to each rank, all of the same length.
 */
static struct {
    struct ncclComm *comm;
    void *stream;
    size_t length;
    unsigned sends;
    const void *sent[MOST_RANKS];
    void *received[MOST_RANKS];
} group;

unsigned ncclGroupStart(void)
{
    memset(&group, 0, sizeof(group));
    return 0;
}

unsigned ncclSend(const void *in, size_t count, unsigned type, int peer, struct ncclComm *comm,
                  struct CUstream_st *stream)
{
    group.comm = comm;
    group.stream = stream;
    group.length = count * size_of(type);
    group.sent[peer] = in;
    group.sends++;
    return group.length * comm->ranks > MOST_BYTES ? BAD_ARGUMENT : 0;
}

unsigned ncclRecv(void *out, size_t count, unsigned type, int peer, struct ncclComm *comm,
                  struct CUstream_st *stream)
{
    group.received[peer] = out;
    return comm == group.comm && stream == group.stream && count * size_of(type) == group.length
               ? 0
               : BAD_ARGUMENT;
}

static unsigned run_group(struct ncclComm *comm)
{
    if (group.sent[comm->rank] != NULL && comm->ranks > 1 && is_bad_share(group.length))
        return BAD_ARGUMENT;
    for (unsigned to = 0; to < comm->ranks; to++) {
        share(comm, group.sent[to], group.length, group.stream);
        for (unsigned from = 0; from < comm->ranks && to == comm->rank; from++)
            memcpy(comm->result + from * group.length, comm->table->parts[from], group.length);
    }
    for (unsigned from = 0; from < comm->ranks - (getenv("NCCL_FAULT") != NULL); from++)
        if (group.received[from] != NULL)
            copy(comm, group.received[from], comm->result + from * group.length, group.length,
                 group.stream);
    return 0;
}

static bool is_rccl(const struct ncclComm *comm)
{
    return dlsym(comm->runtime, "hipInit") != NULL;
}

unsigned ncclGroupEnd(void)
{
    return is_rccl(group.comm) && group.sends > 1 ? BAD_ARGUMENT : run_group(group.comm);
}

unsigned ncclAllToAll(const void *in, void *out, size_t count, unsigned type, struct ncclComm *comm,
                      struct CUstream_st *stream)
{
    unsigned code = is_rccl(comm) ? ncclGroupStart() : BAD_ARGUMENT;
    for (unsigned peer = 0; peer < comm->ranks && code == 0; peer++) {
        const size_t offset = peer * count * size_of(type);
        code = ncclSend((const uint8_t *)in + offset, count, type, (int)peer, comm, stream);
        group.received[peer] = (uint8_t *)out + offset;
    }
    return code != 0 ? code : run_group(comm);
}

unsigned ncclGetVersion(int *version)
{
    *version = VERSION;
    return 0;
}

const char *ncclGetErrorString(unsigned code)
{
    return code == BAD_ARGUMENT ? "invalid argument" : "the double says no";
}

unsigned ncclGetUniqueId(ncclUniqueId *id)
{
    snprintf(id->internal, sizeof(id->internal), "nccl-%d", getpid());
    return 0;
}

unsigned ncclCommInitRank(struct ncclComm **made, int ranks, ncclUniqueId id, int rank)
{
    static struct ncclComm comm;
    const int fd = open(id.internal, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (ranks > MOST_RANKS || ftruncate(fd, sizeof(struct table)) != 0)
        return BAD_ARGUMENT;
    comm.table = mmap(NULL, sizeof(struct table), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    comm.rank = (unsigned)rank;
    comm.ranks = (unsigned)ranks;
    /* UCX may have loaded the CUDA driver for itself. */
    comm.runtime = dlopen("libamdhip64.so", RTLD_NOW | RTLD_NOLOAD);
    if (comm.runtime == NULL)
        comm.runtime = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
    close(fd);
    const bool *keeps_scratch = dlsym(comm.runtime, "hip_keeps_scratch");
    if (keeps_scratch != NULL && !*keeps_scratch)
        return NCCL_BAD_USAGE;
    meet(&comm);
    unlink(id.internal);
    *made = &comm;
    return 0;
}

unsigned ncclCommGetAsyncError(struct ncclComm *comm, unsigned *failure)
{
    (void)comm;
    *failure = 0;
    return 0;
}

unsigned ncclCommDestroy(struct ncclComm *comm)
{
    munmap(comm->table, sizeof(struct table));
    return 0;
}
