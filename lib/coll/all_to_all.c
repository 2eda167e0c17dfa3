/* Every rank's input has a block for each rank. Every rank gets its own block from all of them. */
#include <string.h>
#include <sys/param.h>

#include "lib/coll/algorithms.h"

/*
 * At step s a rank sends to the rank s places ahead, so each rank receives from one other. Short
 * blocks go many steps ahead, to hide the latency. Long blocks go only two, because many senders
 * at once would overflow a receiver's switch port.
 */
enum {
    SHORT_BLOCK = 16 << 10,
    STEPS_AHEAD_SHORT = 32,
    STEPS_AHEAD_LONG = 2,
};

static struct coll_origin origin(const struct coll_call *call, uint32_t rank, uint32_t ranks,
                                 uint32_t block)
{
    return (struct coll_origin){block, rank * (call->count / ranks)};
}

static int run(struct team *team, const struct coll_call *call)
{
    const size_t block = call->count * coll_type_size(call->type) / team->size;
    const uint32_t ahead = block <= SHORT_BLOCK ? STEPS_AHEAD_SHORT : STEPS_AHEAD_LONG;
    ucs_status_ptr_t posted[STEPS_AHEAD_SHORT] = {NULL};
    for (uint32_t step = 0, started = 1; step < team->size; step++) {
        for (; started < MIN(team->size, step + ahead); started++) {
            const uint32_t from = (team->rank + team->size - started) % team->size;
            const uint32_t to = (team->rank + started) % team->size;
            posted[started % ahead] = team_receive(team, from, call->out + from * block, block);
            if (team_send(team, to, call->in + to * block, block) != 0)
                return -1;
        }
        if (step == 0)
            memcpy(call->out + team->rank * block, call->in + team->rank * block, block);
        else if (team_await(team, posted[step % ahead]) != 0)
            return -1;
    }
    return team_await_sends(team);
}

const struct collective collective_all_to_all = {
    .name = "all_to_all",
    .gathers = true,
    .links_all_ranks = true,
    .origin = origin,
    .bus_factor = coll_others_share,
    .run = run,
};
