#include <string.h>
#include <sys/param.h>

#include "lib/coll/algorithms.h"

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
