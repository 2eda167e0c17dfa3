/* Every rank gets the root's input. */
#include <sys/param.h>

#include "lib/coll/algorithms.h"

static struct coll_origin origin(const struct coll_call *call, uint32_t rank, uint32_t ranks,
                                 uint32_t block)
{
    (void)rank, (void)ranks, (void)block;
    return (struct coll_origin){call->root, 0};
}

static double bus_factor(uint32_t ranks)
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

static int run(struct team *team, const struct coll_call *call)
{
    const size_t bytes = call->count * coll_type_size(call->type);
    const size_t segment = segment_for(team, bytes);
    return is_ring_faster(team->size, howmany(bytes, segment))
               ? ring_broadcast(team, call->out, bytes, call->root, segment)
               : tree_broadcast(team, call->out, bytes, call->root);
}

const struct collective collective_broadcast = {
    .name = "broadcast",
    .alias = "bcast",
    .has_root = true,
    .origin = origin,
    .bus_factor = bus_factor,
    .run = run,
};
