#include "lib/coll/coll.h"

#include "lib/clock.h"

/* In bytes a second. An all_reduce moves its data twice, so this is a link of 100 Mbit/s. */
#define SLOWEST_RATE 6e6
#define GPU_SHARE_UNIT 16

const char *const coll_type_names[COLL_TYPES] = {"float32", "float64",  "int32", "int64",
                                                 "float16", "bfloat16", "int8"};
const char *const coll_reduce_names[COLL_REDUCES] = {"sum", "min", "max", "prod", "avg"};

const struct collective collectives[COLL_OPS] = {
    [COLL_ALL_REDUCE] = {"all_reduce", .reduces = true},
    [COLL_BROADCAST] = {"broadcast", "bcast", .has_root = true},
    [COLL_ALL_GATHER] = {"all_gather", .in_is_share = true, .gathers = true},
    [COLL_REDUCE_SCATTER] = {"reduce_scatter", .reduces = true, .out_is_share = true,
                             .scatters = true},
    [COLL_ALL_TO_ALL] = {"all_to_all", .gathers = true, .scatters = true, .links_all_ranks = true},
    [COLL_SENDRECV] = {"sendrecv", .shifts = true},
};

size_t coll_type_size(enum coll_type type)
{
    static const size_t sizes[COLL_TYPES] = {4, 8, 4, 8, 2, 2, 1};
    return sizes[type];
}

uint64_t coll_fit_size(enum coll_op op, enum coll_type type, uint32_t ranks, bool on_gpu,
                       uint64_t bytes)
{
    const bool has_shares = collectives[op].gathers || collectives[op].scatters;
    const uint64_t element = coll_type_size(type);
    const uint64_t unit = has_shares ? (on_gpu ? GPU_SHARE_UNIT : element) * ranks : element;
    return bytes < unit ? unit : bytes - bytes % unit;
}

/* A broadcast and sendrecv send all their data. The others keep a rank's own share at home. */
double coll_bus_factor(enum coll_op op, uint32_t ranks)
{
    const double others_share = (double)(ranks - 1) / ranks;
    const bool sends_all = collectives[op].has_root || collectives[op].shifts;
    return sends_all ? 1 : (op == COLL_ALL_REDUCE ? 2 : 1) * others_share;
}

const struct engine *const engines[ENGINE_COUNT] = {&engine_ucx, &engine_ucc, &engine_nccl};

int engine_check(const struct engine *engine, struct memory_choice memory, struct error *err)
{
    if (engine->absent != NULL)
        return fail(err, ERROR_USAGE, "there is no engine %s: %s", engine->name, engine->absent);
    if (memory_is_gpu(memory) && !engine->on_gpu)
        return fail(err, ERROR_USAGE,
                    "the engine %s works on host memory alone; choose nccl or ucc", engine->name);
    if (!memory_is_gpu(memory) && !engine->on_host)
        return fail(err, ERROR_USAGE,
                    "the engine %s works on GPU memory alone; give --mem cuda or rocm",
                    engine->name);
    return 0;
}

int engine_wait_step(struct engine_wait *wait, struct team *team, const struct coll_call *call,
                     uint32_t times)
{
    struct worker *worker = &team->worker;
    if (++wait->polls < worker->idle_polls)
        return 0;
    const double bytes = (double)(call->count * coll_type_size(call->type)) * times;
    wait->polls = 0;
    if (wait->plausible_until == 0)
        wait->plausible_until = clock_ns() + (int64_t)(bytes / SLOWEST_RATE * NS_PER_S);
    if (clock_ns() < wait->plausible_until)
        worker_note_progress(worker);
    return worker_idle(worker, false) != 0 ? -1 : 1;
}
