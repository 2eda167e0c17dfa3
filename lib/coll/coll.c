#include "lib/coll/coll.h"

#include <string.h>
#include <sys/param.h>

#include "lib/clock.h"
#include "lib/coll/algorithms.h"

/* In bytes a second. An all_reduce moves its data twice, so this is a link of 100 Mbit/s. */
#define SLOWEST_RATE 6e6

/* A ring needs one step for each rank. That is worthwhile from this many bytes per rank. */
enum {
    ALL_REDUCE_RING_SHARE = 8 << 10,
    ALL_GATHER_RING_SHARE = 32 << 10,
    REDUCE_SCATTER_RING_SHARE = 512,
};

const char *const coll_type_names[COLL_TYPES] = {"float32", "float64", "int32",
                                                 "int64",   "float16", "bfloat16"};
const char *const coll_reduce_names[COLL_REDUCES] = {"sum", "min", "max", "prod"};

size_t coll_type_size(enum coll_type type)
{
    static const size_t sizes[COLL_TYPES] = {4, 8, 4, 8, 2, 2};
    return sizes[type];
}

uint64_t coll_fit_size(enum coll_op op, enum coll_type type, uint32_t ranks, uint64_t bytes)
{
    const bool has_shares = collectives[op]->gathers || collectives[op]->out_is_share;
    const uint64_t unit = coll_type_size(type) * (has_shares ? ranks : 1);
    return bytes < unit ? unit : bytes - bytes % unit;
}

/* The share of the data that crosses each link once. */
static double others_share(uint32_t ranks)
{
    return (double)(ranks - 1) / ranks;
}

static struct coll_origin all_reduce_origin(const struct coll_call *call, uint32_t rank,
                                            uint32_t ranks, uint32_t block)
{
    (void)call, (void)rank, (void)block;
    return (struct coll_origin){ranks, 0};
}

static double all_reduce_bus_factor(uint32_t ranks)
{
    return 2 * others_share(ranks);
}

/* Every rank gets the reduction of all inputs. */
static int all_reduce_run(struct team *team, const struct coll_call *call)
{
    const size_t bytes = call->count * coll_type_size(call->type);
    if (team->size > 1 && bytes / team->size >= ALL_REDUCE_RING_SHARE)
        return ring_run(team, call);
    return doubling_all_reduce(team, call->in, call->out, bytes,
                               reduce_find(call->type, call->reduce));
}

static struct coll_origin broadcast_origin(const struct coll_call *call, uint32_t rank,
                                           uint32_t ranks, uint32_t block)
{
    (void)rank, (void)ranks, (void)block;
    return (struct coll_origin){call->root, 0};
}

static double broadcast_bus_factor(uint32_t ranks)
{
    (void)ranks;
    return 1;
}

/* Each hop adds the time of one segment. Over tcp, segments are sized to keep that under 2%. */
static size_t segment_for(const struct team *team, size_t bytes)
{
    const size_t unit = (size_t)8 << 10;
    const size_t fitting = bytes / 64 / MAX(1, team->size - 2) / unit * unit;
    return team->over_tcp ? MIN(RING_SEGMENT, MAX(2 * unit, fitting)) : RING_SEGMENT;
}

/* A tree sends all the data once per level. A ring sends it once, plus one segment per hop. */
static bool is_ring_faster(uint32_t ranks, size_t segments)
{
    return ranks > 2 && ranks - 2 + segments < segments * (size_t)(32 - __builtin_clz(ranks - 1));
}

/* Every rank gets the root's input. */
static int broadcast_run(struct team *team, const struct coll_call *call)
{
    const size_t bytes = call->count * coll_type_size(call->type);
    const size_t segment = segment_for(team, bytes);
    return is_ring_faster(team->size, howmany(bytes, segment))
               ? ring_broadcast(team, call->out, bytes, call->root, segment)
               : tree_broadcast(team, call->out, bytes, call->root);
}

static struct coll_origin all_gather_origin(const struct coll_call *call, uint32_t rank,
                                            uint32_t ranks, uint32_t block)
{
    (void)call, (void)rank, (void)ranks;
    return (struct coll_origin){block, 0};
}

/* Every rank gets the inputs of all ranks, in order. */
static int all_gather_run(struct team *team, const struct coll_call *call)
{
    const size_t share = call->count * coll_type_size(call->type) / team->size;
    if (team->size == 1 || (team->size > RING_FEW_RANKS && share < ALL_GATHER_RING_SHARE))
        return doubling_all_gather(team, call->in, call->out, share);
    return ring_run(team, call);
}

_Static_assert(2 * REDUCE_SCATTER_RING_SHARE * TEAM_MAX_RANKS <= TEAM_LEAST_WORK,
               "a small reduction fits in the scratch buffer");

static struct coll_origin reduce_scatter_origin(const struct coll_call *call, uint32_t rank,
                                                uint32_t ranks, uint32_t block)
{
    (void)block;
    return (struct coll_origin){ranks, rank * (call->count / ranks)};
}

/* Every rank gets its own share of the reduction of all inputs. */
static int reduce_scatter_run(struct team *team, const struct coll_call *call)
{
    const size_t share = call->count * coll_type_size(call->type) / team->size;
    uint8_t *whole = team->work.data + TEAM_LEAST_WORK / 2;
    if (team->size == 1)
        return all_reduce_run(team, call);
    if (team->size <= RING_FEW_RANKS || share >= REDUCE_SCATTER_RING_SHARE)
        return ring_run(team, call);
    if (doubling_all_reduce(team, call->in, whole, share * team->size,
                            reduce_find(call->type, call->reduce)) != 0)
        return -1;
    memcpy(call->out, whole + team->rank * share, share);
    return 0;
}

/*
 * At step s a rank sends to the rank s places ahead, so each rank receives from one other. Short
 * pieces go many steps ahead, to hide the latency. Long ones go only two, because many senders at
 * once would overflow a receiver's switch port. Over tcp a piece is part of a block, and the steps
 * repeat for each piece, so that no link stands idle while another finishes a long block.
 */
enum {
    SHORT_PIECE = 16 << 10,
    TCP_PIECE = 32 << 10,
    AHEAD_SHORT = 32,
    AHEAD_TCP = 8,
    AHEAD_LONG = 2,
};

static struct coll_origin all_to_all_origin(const struct coll_call *call, uint32_t rank,
                                            uint32_t ranks, uint32_t block)
{
    return (struct coll_origin){block, rank * (call->count / ranks)};
}

/* Every rank's input has a block for each rank. Every rank gets its own block from all of them. */
static int all_to_all_run(struct team *team, const struct coll_call *call)
{
    const size_t block = call->count * coll_type_size(call->type) / team->size;
    const size_t piece = team->over_tcp ? MIN(block, TCP_PIECE) : block;
    const size_t steps = team->size - 1;
    const size_t turns = steps * howmany(block, piece);
    const size_t ahead = piece <= SHORT_PIECE ? AHEAD_SHORT
                         : team->over_tcp     ? AHEAD_TCP
                                              : AHEAD_LONG;
    ucs_status_ptr_t posted[AHEAD_SHORT] = {NULL};
    for (size_t turn = 0, started = 0; turn <= turns; turn++) {
        for (; started < MIN(turns, turn + ahead - 1); started++) {
            const uint32_t step = 1 + (uint32_t)(started % steps);
            const size_t offset = started / steps * piece;
            const size_t length = MIN(piece, block - offset);
            const uint32_t from = (team->rank + team->size - step) % team->size;
            const uint32_t to = (team->rank + step) % team->size;
            posted[started % ahead] =
                team_receive(team, from, call->out + from * block + offset, length);
            if (team_send(team, to, call->in + to * block + offset, length) != 0)
                return -1;
        }
        if (turn == 0)
            memcpy(call->out + team->rank * block, call->in + team->rank * block, block);
        else if (team_await(team, posted[(turn - 1) % ahead]) != 0)
            return -1;
    }
    return team_await_sends(team);
}

const struct collective *const collectives[COLL_OPS] = {
    [COLL_ALL_REDUCE] =
        &(const struct collective){
            .name = "all_reduce",
            .reduces = true,
            .origin = all_reduce_origin,
            .bus_factor = all_reduce_bus_factor,
            .run = all_reduce_run,
        },
    [COLL_BROADCAST] =
        &(const struct collective){
            .name = "broadcast",
            .alias = "bcast",
            .has_root = true,
            .origin = broadcast_origin,
            .bus_factor = broadcast_bus_factor,
            .run = broadcast_run,
        },
    [COLL_ALL_GATHER] =
        &(const struct collective){
            .name = "all_gather",
            .in_is_share = true,
            .gathers = true,
            .origin = all_gather_origin,
            .bus_factor = others_share,
            .run = all_gather_run,
        },
    [COLL_REDUCE_SCATTER] =
        &(const struct collective){
            .name = "reduce_scatter",
            .reduces = true,
            .out_is_share = true,
            .origin = reduce_scatter_origin,
            .bus_factor = others_share,
            .run = reduce_scatter_run,
        },
    [COLL_ALL_TO_ALL] =
        &(const struct collective){
            .name = "all_to_all",
            .gathers = true,
            .links_all_ranks = true,
            .origin = all_to_all_origin,
            .bus_factor = others_share,
            .run = all_to_all_run,
        },
};

const struct engine *const engines[ENGINE_COUNT] = {&engine_ucx, &engine_ucc, &engine_nccl};

int engine_check(const struct engine *engine, struct memory_choice memory, enum coll_type type,
                 struct error *err)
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
    if (coll_type_size(type) == 2 && !engine->has_16_bits)
        return fail(err, ERROR_USAGE, "the engine %s has no %s; choose nccl or ucc", engine->name,
                    coll_type_names[type]);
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

/* The built-in engine, which runs the algorithm that each operation chooses. */
static int run_built_in(struct engine_use *use, const struct coll_call *call, uint32_t times,
                        struct error *err)
{
    for (uint32_t i = 0; i < times; i++)
        if (unlikely(collectives[call->op]->run(use->team, call) != 0))
            return worker_check(&use->team->worker, collectives[call->op]->name, err);
    return 0;
}

const struct engine engine_ucx = {.name = "ucx", .on_host = true, .run = run_built_in};
