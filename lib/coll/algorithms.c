/* The built-in engine: the algorithms of the collectives on host memory, and the choice of one. */
#include <string.h>
#include <sys/param.h>

#include "lib/coll/coll.h"

/*
 * Each segment costs a rendezvous. But with two or more segments, one can be reduced while the next
 * is being transferred.
 */
#define RING_SEGMENT ((size_t)256 << 10)

/* A ring needs one step for each rank. That is worthwhile from this many bytes per rank. */
enum {
    ALL_REDUCE_RING_SHARE = 8 << 10,
    ALL_GATHER_RING_SHARE = 32 << 10,
    REDUCE_SCATTER_RING_SHARE = 512,
    RING_FEW_RANKS = 3, /* with so few, a ring takes no more steps than doubling does */
};

static int receive_now(struct team *team, uint32_t peer, void *data, size_t length)
{
    return team_await(team, team_receive(team, peer, data, length));
}

/* Turns the reduction of all ranks' parts into the result. */
static void finish(const struct team *team, const struct coll_call *call, void *data, size_t bytes)
{
    if (call->reduce == COLL_AVG)
        reduce_divide(call->type, data, bytes, team->size);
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
 * For small sizes: the steps grow with the logarithm of the ranks. Each rank beyond the largest
 * power of two sends its part to a lower rank, and later gets the result from that rank.
 */
static int doubling_all_reduce(struct team *team, const uint8_t *in, uint8_t *out, size_t bytes,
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
 * For large sizes, segments go around a ring, so that transfers and reductions overlap.
 *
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

static int ring_run(struct team *team, const struct coll_call *call)
{
    const struct collective *op = &collectives[call->op];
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
        if (piece.step + 2 == team->size)
            finish(team, call, buffer_of(&ring, &piece, piece.step), piece.length);
    }
    return team_await_sends(team);
}

static int ring_broadcast(struct team *team, uint8_t *data, size_t bytes, uint32_t root,
                          size_t segment)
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

/* Every rank gets the reduction of all inputs. */
int algorithm_all_reduce(struct team *team, const struct coll_call *call)
{
    const size_t bytes = call->count * coll_type_size(call->type);
    if (team->size > 1 && bytes / team->size >= ALL_REDUCE_RING_SHARE)
        return ring_run(team, call);
    if (doubling_all_reduce(team, call->in, call->out, bytes,
                            reduce_find(call->type, call->reduce)) != 0)
        return -1;
    finish(team, call, call->out, bytes);
    return 0;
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

/* Every rank gets its own share of the reduction of all inputs. */
static int reduce_scatter_run(struct team *team, const struct coll_call *call)
{
    const size_t share = call->count * coll_type_size(call->type) / team->size;
    uint8_t *whole = team->work.data + TEAM_LEAST_WORK / 2;
    if (team->size == 1)
        return algorithm_all_reduce(team, call);
    if (team->size <= RING_FEW_RANKS || share >= REDUCE_SCATTER_RING_SHARE)
        return ring_run(team, call);
    if (doubling_all_reduce(team, call->in, whole, share * team->size,
                            reduce_find(call->type, call->reduce)) != 0)
        return -1;
    memcpy(call->out, whole + team->rank * share, share);
    finish(team, call, call->out, share);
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

/* Every rank gets the input of the rank before it. Over tcp, segments avoid a rendezvous. */
static int sendrecv_run(struct team *team, const struct coll_call *call)
{
    const size_t bytes = call->count * coll_type_size(call->type);
    const size_t segment = team->over_tcp ? RING_SEGMENT : bytes;
    const size_t turns = howmany(bytes, segment);
    ucs_status_ptr_t posted[AHEAD] = {NULL};
    if (team->size == 1)
        return doubling_all_gather(team, call->in, call->out, bytes);
    for (size_t turn = 0, started = 0; turn < turns; turn++) {
        for (; started < MIN(turns, turn + AHEAD); started++) {
            const size_t offset = started * segment;
            const size_t length = MIN(segment, bytes - offset);
            posted[started % AHEAD] = team_receive(team, (team->rank + team->size - 1) % team->size,
                                                   call->out + offset, length);
            if (team_send(team, (team->rank + 1) % team->size, call->in + offset, length) != 0)
                return -1;
        }
        if (team_await(team, posted[turn % AHEAD]) != 0)
            return -1;
    }
    return team_await_sends(team);
}

static int run(struct engine_use *use, const struct coll_call *call, uint32_t times,
               struct error *err)
{
    static int (*const runs[])(struct team *, const struct coll_call *) = {
        algorithm_all_reduce, broadcast_run,  all_gather_run,
        reduce_scatter_run,   all_to_all_run, sendrecv_run};
    _Static_assert(COUNT_OF(runs) == COLL_OPS, "every operation has an algorithm");
    for (uint32_t i = 0; i < times; i++)
        if (unlikely(runs[call->op](use->team, call) != 0))
            return worker_check(&use->team->worker, collectives[call->op].name, err);
    return 0;
}

const struct engine engine_ucx = {.name = "ucx", .on_host = true, .run = run};
