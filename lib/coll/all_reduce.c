/* Every rank gets the reduction of all inputs. */
#include "lib/coll/algorithms.h"

/* A ring needs one step for each rank. That is worthwhile from this many bytes per rank. */
enum {
    RING_SHARE = 8 << 10
};

static struct coll_origin origin(const struct coll_call *call, uint32_t rank, uint32_t ranks,
                                 uint32_t block)
{
    (void)call, (void)rank, (void)block;
    return (struct coll_origin){ranks, 0};
}

static double bus_factor(uint32_t ranks)
{
    return 2 * coll_others_share(ranks);
}

static int run(struct team *team, const struct coll_call *call)
{
    const size_t bytes = call->count * coll_type_size(call->type);
    if (team->size > 1 && bytes / team->size >= RING_SHARE)
        return ring_run(team, call);
    return doubling_all_reduce(team, call->in, call->out, bytes,
                               reduce_find(call->type, call->reduce));
}

const struct collective collective_all_reduce = {
    .name = "all_reduce",
    .reduces = true,
    .origin = origin,
    .bus_factor = bus_factor,
    .run = run,
};
