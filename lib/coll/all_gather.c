/* Every rank gets the inputs of all ranks, in order. */
#include "lib/coll/algorithms.h"

/* A ring needs one step for each rank. That is worthwhile from this many bytes per rank. */
enum {
    RING_SHARE = 32 << 10
};

static struct coll_origin origin(const struct coll_call *call, uint32_t rank, uint32_t ranks,
                                 uint32_t block)
{
    (void)call, (void)rank, (void)ranks;
    return (struct coll_origin){block, 0};
}

static int run(struct team *team, const struct coll_call *call)
{
    const size_t share = call->count * coll_type_size(call->type) / team->size;
    if (team->size == 1 || (team->size > RING_FEW_RANKS && share < RING_SHARE))
        return doubling_all_gather(team, call->in, call->out, share);
    return ring_run(team, call);
}

const struct collective collective_all_gather = {
    .name = "all_gather",
    .in_is_share = true,
    .gathers = true,
    .origin = origin,
    .bus_factor = coll_others_share,
    .run = run,
};
