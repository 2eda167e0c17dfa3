/* Every rank's input has a block for each rank. Every rank gets its own block from all of them. */
#include <string.h>
#include <sys/param.h>

#include "lib/coll/algorithms.h"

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

static struct coll_origin origin(const struct coll_call *call, uint32_t rank, uint32_t ranks,
                                 uint32_t block)
{
    return (struct coll_origin){block, rank * (call->count / ranks)};
}

static int run(struct team *team, const struct coll_call *call)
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

const struct collective collective_all_to_all = {
    .name = "all_to_all",
    .gathers = true,
    .links_all_ranks = true,
    .origin = origin,
    .bus_factor = coll_others_share,
    .run = run,
};
