/* Every rank gets its own share of the reduction of all inputs. */
#include <string.h>

#include "lib/coll/algorithms.h"

/* A ring needs one step for each rank. That is worthwhile from this many bytes per rank. */
enum {
    RING_SHARE = 512
};

_Static_assert(2 * RING_SHARE * TEAM_MAX_RANKS <= TEAM_LEAST_WORK,
               "a small reduction fits in the scratch buffer");

static struct coll_origin origin(const struct coll_call *call, uint32_t rank, uint32_t ranks,
                                 uint32_t block)
{
    (void)block;
    return (struct coll_origin){ranks, rank * (call->count / ranks)};
}

static int run(struct team *team, const struct coll_call *call)
{
    const size_t share = call->count * coll_type_size(call->type) / team->size;
    uint8_t *whole = team->work.data + TEAM_LEAST_WORK / 2;
    if (team->size == 1)
        return collective_all_reduce.run(team, call);
    if (team->size <= RING_FEW_RANKS || share >= RING_SHARE)
        return ring_run(team, call);
    if (doubling_all_reduce(team, call->in, whole, share * team->size,
                            reduce_find(call->type, call->reduce)) != 0)
        return -1;
    memcpy(call->out, whole + team->rank * share, share);
    return 0;
}

const struct collective collective_reduce_scatter = {
    .name = "reduce_scatter",
    .reduces = true,
    .out_is_share = true,
    .origin = origin,
    .bus_factor = coll_others_share,
    .run = run,
};
