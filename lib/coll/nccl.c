/* The engine of NCCL, or of RCCL for ROCm memory. The library is loaded on first use. */
#include <dlfcn.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/coll/coll.h"
#include "lib/coll/nccl_api.h"
#include "lib/mem/runtime.h"

enum {
    FIRST_WIDE_VERSION = 20900, /* from which the minor number has two digits */
};

struct calls {
    NCCL_CALLS(RUNTIME_POINTER)
    NCCL_LATER_CALLS(RUNTIME_POINTER)
    RCCL_CALLS(RUNTIME_POINTER)
};

struct state {
    struct calls calls;
    const char *title;
    struct ncclComm *communicator;
};

static int check(const struct state *state, unsigned code, const char *activity, struct error *err)
{
    if (code == 0)
        return 0;
    const char *detail =
        state->calls.ncclGetLastError == NULL ? NULL : state->calls.ncclGetLastError(NULL);
    error_set(err, code == NCCL_REMOTE_FAILURE ? ERROR_PEER : ERROR_SYSTEM, "%s cannot %s: %s",
              state->title, activity, state->calls.ncclGetErrorString(code));
    if (detail != NULL && detail[0] != '\0')
        error_append(err, " (%.400s)", detail);
    if (detail != NULL && strstr(detail, "Duplicate GPU") != NULL)
        error_append(err, "; each rank needs a GPU of its own");
    else if (code == NCCL_BAD_USAGE)
        error_append(err, "; NCCL_DEBUG=WARN shows why");
    return -1;
}

static int load(struct state *state, bool is_rocm, struct error *err)
{
    const char *missing = NULL;
    state->title = is_rocm ? "RCCL" : "NCCL";
    void *library = dlopen(is_rocm ? "librccl.so.1" : "libnccl.so.2", RTLD_NOW);
    if (library == NULL && is_rocm)
        library = dlopen("/opt/rocm/lib/librccl.so.1", RTLD_NOW);
    if (library == NULL)
        return fail(err, ERROR_SYSTEM, "there is no %s: %s; add its directory to LD_LIBRARY_PATH",
                    state->title, dlerror());
    state->calls = (struct calls){NCCL_CALLS(RUNTIME_BIND)};
    state->calls.ncclGetLastError = dlsym(library, "ncclGetLastError");
    if (is_rocm)
        state->calls.ncclAllToAll = dlsym(library, "ncclAllToAll");
    if (missing != NULL)
        return fail(err, ERROR_SYSTEM, "%s is too old: it has no %s", state->title, missing);
    return 0;
}

static int open_engine(struct engine_use *use, struct error *err)
{
    struct team *team = use->team;
    struct state *state = use->state = calloc(1, sizeof(*state));
    ncclUniqueId id = {{0}};
    int version = 0;
    if (state == NULL)
        return fail(err, ERROR_SYSTEM, "out of memory");
    if (load(state, use->memory->choice.type == MEMORY_ROCM, err) != 0 ||
        check(state, state->calls.ncclGetVersion(&version), "tell its version", err) != 0 ||
        (team->rank == 0 && check(state, state->calls.ncclGetUniqueId(&id), "start", err) != 0))
        return -1;
    const int major = version < FIRST_WIDE_VERSION ? 1000 : 10000;
    snprintf(use->version, sizeof(use->version), "%s %d.%d.%d", state->title, version / major,
             version % major / 100, version % 100);
    /* The NCCL call blocks, so UCX must finish all its sends first. */
    if (tree_broadcast(team, (uint8_t *)&id, sizeof(id), 0) != 0 || algorithm_barrier(team) != 0)
        return worker_check(&team->worker, "connecting", err);
    return check(
        state,
        state->calls.ncclCommInitRank(&state->communicator, (int)team->size, id, (int)team->rank),
        "join the ranks", err);
}

/*
 * RCCL has a call for it, with algorithms of its own. Only the newest releases of NCCL have one, so
 * this groups sends and receives there, as nccl-tests does.
 */
static unsigned enqueue_all_to_all(const struct engine_use *use, const struct coll_call *call,
                                   unsigned type, struct CUstream_st *stream)
{
    const struct state *state = use->state;
    const size_t share = call->count / use->team->size;
    if (state->calls.ncclAllToAll != NULL)
        return state->calls.ncclAllToAll(call->in, call->out, share, type, state->communicator,
                                         stream);
    unsigned code = state->calls.ncclGroupStart();
    for (uint32_t peer = 0; peer < use->team->size && code == 0; peer++) {
        const size_t offset = peer * share * coll_type_size(call->type);
        code = state->calls.ncclSend(call->in + offset, share, type, (int)peer, state->communicator,
                                     stream);
        if (code == 0)
            code = state->calls.ncclRecv(call->out + offset, share, type, (int)peer,
                                         state->communicator, stream);
    }
    return code != 0 ? code : state->calls.ncclGroupEnd();
}

static unsigned enqueue_sendrecv(const struct engine_use *use, const struct coll_call *call,
                                 unsigned type, struct CUstream_st *stream)
{
    const struct state *state = use->state;
    const int rank = (int)use->team->rank;
    const int ranks = (int)use->team->size;
    unsigned code = state->calls.ncclGroupStart();
    if (code == 0)
        code = state->calls.ncclSend(call->in, call->count, type, (rank + 1) % ranks,
                                     state->communicator, stream);
    if (code == 0)
        code = state->calls.ncclRecv(call->out, call->count, type, (rank + ranks - 1) % ranks,
                                     state->communicator, stream);
    return code != 0 ? code : state->calls.ncclGroupEnd();
}

/* The switch has no default, so that the compiler warns about a missing operation. */
static unsigned enqueue(const struct engine_use *use, const struct coll_call *call)
{
    static const unsigned types[COLL_TYPES] = {
        NCCL_TYPE_FLOAT32, NCCL_TYPE_FLOAT64,  NCCL_TYPE_INT32, NCCL_TYPE_INT64,
        NCCL_TYPE_FLOAT16, NCCL_TYPE_BFLOAT16, NCCL_TYPE_INT8};
    static const unsigned reduces[COLL_REDUCES] = {NCCL_OP_SUM, NCCL_OP_MIN, NCCL_OP_MAX,
                                                   NCCL_OP_PROD, NCCL_OP_AVG};
    const struct state *state = use->state;
    const size_t share = call->count / use->team->size;
    const unsigned type = types[call->type];
    const unsigned reduce = reduces[call->reduce];
    struct ncclComm *ranks = state->communicator;
    struct CUstream_st *stream = gpu_stream(use->memory->gpu, GPU_OUTWARD);
    switch (call->op) {
    case COLL_ALL_REDUCE:
        return state->calls.ncclAllReduce(call->in, call->out, call->count, type, reduce, ranks,
                                          stream);
    case COLL_BROADCAST:
        return state->calls.ncclBroadcast(call->out, call->out, call->count, type, (int)call->root,
                                          ranks, stream);
    case COLL_ALL_GATHER:
        return state->calls.ncclAllGather(call->in, call->out, share, type, ranks, stream);
    case COLL_REDUCE_SCATTER:
        return state->calls.ncclReduceScatter(call->in, call->out, share, type, reduce, ranks,
                                              stream);
    case COLL_ALL_TO_ALL:
        return enqueue_all_to_all(use, call, type, stream);
    case COLL_SENDRECV:
        return enqueue_sendrecv(use, call, type, stream);
    case COLL_OPS:
        break;
    }
    return NCCL_BAD_USAGE;
}

/* After a link fails, the stream waits for ever. Only the communicator reports the error. */
static int run(struct engine_use *use, const struct coll_call *call, uint32_t times,
               struct error *err)
{
    const struct state *state = use->state;
    struct gpu *gpu = use->memory->gpu;
    const char *activity = "run a collective";
    for (uint32_t i = 0; i < times; i++)
        if (check(state, enqueue(use, call), activity, err) != 0)
            return -1;
    int done = gpu_mark(gpu, GPU_OUTWARD, 0, err);
    struct engine_wait wait = {0};
    while (done == 0 && (done = gpu_copy_done(gpu, GPU_OUTWARD, 0, err)) == 0) {
        unsigned failure = 0;
        /* NCCL's proxy thread drives the network, and may be waiting for this CPU. */
        sched_yield();
        const int yielded = engine_wait_step(&wait, use->team, call, times);
        if (yielded < 0)
            return worker_check(&use->team->worker, collectives[call->op].name, err);
        if (yielded == 0)
            continue;
        worker_poll(&use->team->worker);
        if (check(state, state->calls.ncclCommGetAsyncError(state->communicator, &failure),
                  activity, err) != 0 ||
            check(state, failure, activity, err) != 0)
            return -1;
    }
    return done < 0 ? -1 : 0;
}

static void close_engine(struct engine_use *use)
{
    struct state *state = use->state;
    state->calls.ncclCommDestroy(state->communicator);
    free(state);
}

const struct engine engine_nccl = {
    .name = "nccl",
    .on_gpu = true,
    .open = open_engine,
    .run = run,
    .close = close_engine,
};
