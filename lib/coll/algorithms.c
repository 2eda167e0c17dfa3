#include "lib/coll/algorithms.h"

#include <string.h>
#include <sys/param.h>

static int receive_now(struct team *team, uint32_t peer, void *data, size_t length)
{
    return team_await(team, team_receive(team, peer, data, length));
}

/*
 * Adds a peer's part to this rank's part. Before the first addition, this rank's part is at `in`.
 */
static int add_peer_part(struct team *team, uint32_t peer, const uint8_t *in, const uint8_t **own,
                         uint8_t *out, size_t bytes, reducer *reduce)
{
    const bool first = *own != out;
    if (receive_now(team, peer, first ? out : team->work.data, bytes) != 0 ||
        (!first && team_await_sends(team) != 0))
        return -1;
    if (bytes > 0)
        reduce(out, first ? in : team->work.data, bytes);
    *own = out;
    return 0;
}

/*
 * Each rank beyond the largest power of two sends its part to a lower rank, and later gets the
 * result from that rank.
 */
int doubling_all_reduce(struct team *team, const uint8_t *in, uint8_t *out, size_t bytes,
                        reducer *reduce)
{
    const uint32_t core = 1U << (31 - __builtin_clz(team->size));
    const uint32_t rank = team->rank;
    const bool has_extra = rank + core < team->size;
    const uint8_t *own = in;
    if (rank >= core) {
        if (team_send(team, rank - core, in, bytes) != 0 ||
            receive_now(team, rank - core, out, bytes) != 0)
            return -1;
        return team_await_sends(team);
    }
    if (has_extra && add_peer_part(team, rank + core, in, &own, out, bytes, reduce) != 0)
        return -1;
    for (uint32_t bit = 1; bit < core; bit *= 2)
        if (team_send(team, rank ^ bit, own, bytes) != 0 ||
            add_peer_part(team, rank ^ bit, in, &own, out, bytes, reduce) != 0)
            return -1;
    if (own != out)
        memcpy(out, in, bytes);
    if (has_extra && team_send(team, rank + core, out, bytes) != 0)
        return -1;
    return team_await_sends(team);
}

/* Bruck's algorithm. Each share stays at its final offset, so a range of shares may wrap around. */
int doubling_all_gather(struct team *team, const uint8_t *in, uint8_t *out, size_t share)
{
    const uint32_t size = team->size;
    const uint32_t rank = team->rank;
    memcpy(out + rank * share, in, share);
    for (uint32_t have = 1; have < size; have *= 2) {
        const uint32_t count = MIN(have, size - have);
        const uint32_t to = (rank + size - have) % size;
        const uint32_t from = (rank + have) % size;
        const uint32_t sent = MIN(count, size - rank);
        const uint32_t taken = MIN(count, size - from);
        if (team_send(team, to, out + rank * share, sent * share) != 0 ||
            (sent < count && team_send(team, to, out, (count - sent) * share) != 0) ||
            receive_now(team, from, out + from * share, taken * share) != 0 ||
            (taken < count && receive_now(team, from, out, (count - taken) * share) != 0))
            return -1;
    }
    return team_await_sends(team);
}

/* A binomial tree, with the largest branch served first. */
int tree_broadcast(struct team *team, uint8_t *data, size_t bytes, uint32_t root)
{
    const uint32_t size = team->size;
    const uint32_t place = (team->rank + size - root) % size;
    const uint32_t reach = place == 0 ? TEAM_MAX_RANKS : place & -place;
    if (place != 0 && receive_now(team, (team->rank + size - reach) % size, data, bytes) != 0)
        return -1;
    for (uint32_t step = reach / 2; step > 0; step /= 2)
        if (place + step < size && team_send(team, (team->rank + step) % size, data, bytes) != 0)
            return -1;
    return team_await_sends(team);
}

int algorithm_barrier(struct team *team)
{
    return doubling_all_reduce(team, team->work.data, team->work.data, 0, NULL);
}

/*
 * The data is cut into a block for each rank. At step s a rank sends block rank - s - 1 onward, and
 * gets the one before it. It adds its own part in the first n - 1 steps, after which it has block
 * `rank` complete. The next n - 1 steps pass the complete blocks round.
 */

#define LONGEST_SEGMENT ((size_t)1 << 20)

enum {
    AHEAD = 4,       /* segments in flight */
    MOST_AHEAD = 64, /* of a broadcast, whose segments may be short */
};

struct ring {
    struct team *team;
    const struct coll_call *call;
    const struct collective *op;
    size_t element, segment;
    size_t first_step, steps;
    size_t segments; /* in a step; at least 1 */
};

/* A segment of a block. Those past the end of a short block are empty. */
struct piece {
    size_t step, offset, within, length;
};

/* Returns the piece that is sent in turn `turn` or, if `behind` is 1, the piece received. */
static struct piece piece_of(const struct ring *ring, size_t turn, size_t behind)
{
    const size_t ranks = ring->team->size;
    const size_t step = ring->first_step + turn / ring->segments;
    const size_t block = (ring->team->rank + 2 * ranks - step - 1 - behind) % ranks;
    const size_t begin = ring->call->count * block / ranks * ring->element;
    const size_t length = ring->call->count * (block + 1) / ranks * ring->element - begin;
    const size_t within = MIN(length, turn % ring->segments * ring->segment);
    return (struct piece){step, begin + within, within, MIN(ring->segment, length - within)};
}

/* Where a piece is received at `step`. The next step sends it from the same place. */
static uint8_t *buffer_of(const struct ring *ring, const struct piece *piece, size_t step)
{
    if (!ring->op->out_is_share)
        return ring->call->out + piece->offset;
    return step + 2 == ring->team->size ? ring->call->out + piece->within
                                        : ring->team->work.data + piece->offset;
}

static int send_piece(const struct ring *ring, size_t turn)
{
    const struct piece piece = piece_of(ring, turn, 0);
    const uint8_t *data = ring->call->in + (ring->op->in_is_share ? piece.within : piece.offset);
    if (piece.step != ring->first_step)
        data = buffer_of(ring, &piece, piece.step - 1);
    return team_send(ring->team, (ring->team->rank + 1) % ring->team->size, data, piece.length);
}

static ucs_status_ptr_t expect_piece(const struct ring *ring, size_t turn)
{
    struct team *team = ring->team;
    const struct piece piece = piece_of(ring, turn, 1);
    return team_receive(team, (team->rank + team->size - 1) % team->size,
                        buffer_of(ring, &piece, piece.step), piece.length);
}

int ring_run(struct team *team, const struct coll_call *call)
{
    const struct collective *op = collectives[call->op];
    const size_t element = coll_type_size(call->type);
    const size_t share = call->count * element / team->size;
    const size_t longest_segment = team->over_tcp ? RING_SEGMENT : LONGEST_SEGMENT;
    const size_t segment =
        MAX(RING_SEGMENT, MIN(longest_segment, share / 2 / RING_SEGMENT * RING_SEGMENT));
    const size_t longest = howmany(call->count, team->size) * element;
    const struct ring ring = {
        .team = team,
        .call = call,
        .op = op,
        .element = element,
        .segment = segment,
        .first_step = !op->reduces ? team->size - 1 : 0,
        .steps = (size_t)(team->size - 1) * (op->reduces && !op->out_is_share ? 2 : 1),
        .segments = MAX(1, howmany(longest, segment)),
    };
    reducer *reduce = reduce_find(call->type, call->reduce);
    const size_t turns = ring.steps * ring.segments;
    ucs_status_ptr_t posted[AHEAD] = {NULL};
    for (size_t turn = 0, sent = 0, expected = 0; turn < turns; turn++) {
        const size_t horizon = MIN(turns, turn + MIN(AHEAD, ring.segments));
        for (; sent < horizon; sent++)
            if (send_piece(&ring, sent) != 0)
                return -1;
        for (; expected < horizon; expected++)
            posted[expected % AHEAD] = expect_piece(&ring, expected);
        /* The rank's own share is copied while the first step's messages are on their way. */
        if (op->in_is_share && turn < ring.segments) {
            const struct piece own = piece_of(&ring, turn, 0);
            memcpy(call->out + own.offset, call->in + own.within, own.length);
        }
        if (team_await(team, posted[turn % AHEAD]) != 0)
            return -1;
        const struct piece piece = piece_of(&ring, turn, 1);
        if (piece.step + 1 < team->size)
            reduce(buffer_of(&ring, &piece, piece.step), call->in + piece.offset, piece.length);
    }
    return team_await_sends(team);
}

int ring_broadcast(struct team *team, uint8_t *data, size_t bytes, uint32_t root, size_t segment)
{
    const uint32_t next = (team->rank + 1) % team->size;
    const uint32_t previous = (team->rank + team->size - 1) % team->size;
    const size_t turns = howmany(bytes, segment);
    const size_t ahead = MIN(MOST_AHEAD, AHEAD * howmany(RING_SEGMENT, segment));
    ucs_status_ptr_t posted[MOST_AHEAD] = {NULL};
    for (size_t turn = 0, expected = 0; turn < turns; turn++) {
        for (; team->rank != root && expected < MIN(turns, turn + ahead); expected++)
            posted[expected % MOST_AHEAD] = team_receive(team, previous, data + expected * segment,
                                                         MIN(segment, bytes - expected * segment));
        if (team_await(team, posted[turn % MOST_AHEAD]) != 0 ||
            (next != root && team_send(team, next, data + turn * segment,
                                       MIN(segment, bytes - turn * segment)) != 0))
            return -1;
    }
    return team_await_sends(team);
}
