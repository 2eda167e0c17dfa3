/* The built-in engine: which algorithm takes which call. */
#include <string.h>
#include <sys/param.h>

#include "lib/coll/algorithms.h"
#include "lib/coll/engine.h"

/* Each segment costs a rendezvous, but with two or more one is reduced while the next travels. */
#define SEGMENT ((size_t)256 << 10)
#define LONGEST_SEGMENT ((size_t)1 << 20)

/* A ring takes a step for each rank, which pays once a rank's share is this long. */
enum {
    RING_SHARE_TO_REDUCE = 8 << 10,
    RING_SHARE_TO_GATHER = 32 << 10,
    RING_SHARE_TO_SCATTER = 512,
    FEW_RANKS = 3, /* for which it takes no more steps than doubling */
};

_Static_assert(RING_SHARE_TO_SCATTER *TEAM_MAX_RANKS * 2 <= TEAM_LEAST_WORK,
               "scatter_small() fits");

int algorithm_barrier(struct team *team)
{
    return doubling_all_reduce(team, team->work.data, team->work.data, 0, NULL);
}

static int scatter_small(struct team *team, const struct coll_call *call, size_t share)
{
    uint8_t *whole = team->work.data + TEAM_LEAST_WORK / 2;
    if (doubling_all_reduce(team, call->in, whole, share * team->size,
                            reduce_find(call->type, call->reduce)) != 0)
        return -1;
    memcpy(call->out, whole + team->rank * share, share);
    return 0;
}

/* A tree sends all the data once a level. A ring sends it once, after a segment for each hop. */
static bool ring_broadcasts_sooner(uint32_t ranks, size_t bytes)
{
    const size_t segments = howmany(bytes, SEGMENT);
    return ranks > 2 && ranks - 2 + segments < segments * (size_t)(32 - __builtin_clz(ranks - 1));
}

int algorithm_run(struct team *team, const struct coll_call *call)
{
    const size_t bytes = call->count * coll_type_size(call->type);
    const size_t share = bytes / team->size;
    if (call->op == COLL_BROADCAST)
        return ring_broadcasts_sooner(team->size, bytes)
                   ? ring_broadcast(team, call->out, bytes, call->root, SEGMENT)
                   : tree_broadcast(team, call->out, bytes, call->root);
    if (team->size == 1 || (call->op == COLL_ALL_REDUCE && share < RING_SHARE_TO_REDUCE))
        return doubling_all_reduce(team, call->in, call->out, bytes,
                                   reduce_find(call->type, call->reduce));
    if (team->size > FEW_RANKS && call->op == COLL_ALL_GATHER && share < RING_SHARE_TO_GATHER)
        return doubling_all_gather(team, call->in, call->out, share);
    if (team->size > FEW_RANKS && call->op == COLL_REDUCE_SCATTER && share < RING_SHARE_TO_SCATTER)
        return scatter_small(team, call, share);
    return ring_run(team, call, MAX(SEGMENT, MIN(LONGEST_SEGMENT, share / 2 / SEGMENT * SEGMENT)));
}

static int run(struct engine_use *use, const struct coll_call *call, uint32_t times,
               struct error *err)
{
    for (uint32_t i = 0; i < times; i++)
        if (unlikely(algorithm_run(use->team, call) != 0))
            return worker_check(&use->team->worker, coll_op_names[call->op], err);
    return 0;
}

const struct engine engine_ucx = {.name = "ucx", .on_host = true, .run = run};
