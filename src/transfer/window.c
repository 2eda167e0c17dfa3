#include "src/transfer/window.h"

#include <math.h>
#include <sys/param.h>

#include "lib/clock.h"
#include "lib/p2p/chunk_ring.h"
#include "src/cluster/address.h"

/* A chunk and its headers fit in one tuned tcp segment, so tcp needs no rendezvous for it. */
#define CHUNK_SIZE ((size_t)504 << 10)

/* A host passes a chunk on only when it has all of it, so each host adds the time of one. */
#define RELAYED_CHUNK_SIZE (CHUNK_SIZE / 4)

#define SMALL_CHUNK_SIZE ((size_t)32 << 10)

/* A small window stays in the CPU cache. From this round trip on, the link needs a larger one. */
#define FAR_NS NS_PER_MS

/* In bytes a second. One connection is limited by the one core that reads and hashes its data. */
#define FASTEST_CONNECTION 4e9

enum {
    LOCAL_CHUNKS = 4,
    /* Its offer, fetch and credit take a chunk three round trips: 1.5 MB at 400 Gb/s and 5 us. */
    NEAR_CHUNKS = 8,
    FAR_CHUNKS = 32,
    MOST_CHUNKS = JOB_MAX_STRIPES * NEAR_CHUNKS, /* in the windows of all stripes together */
    ROUND_TRIP_TRIES = 2,
};

/* A supervisor answers this at once. */
static cJSON *make_empty_request(const struct node *node)
{
    (void)node;
    cJSON *none = cJSON_CreateArray();
    cJSON *frame = MSG_ENCODE(MSG_READ_COUNTERS, .read_counters = {none});
    cJSON_Delete(none);
    return frame;
}

static int64_t find_round_trip(struct coordinator *coordinator, struct error *err)
{
    if (!coordinator->all.options->ssh.enabled)
        return tcp_round_trip(coordinator->loop.connections[SIDE_PEER].channel.fd);
    int64_t shortest = NEVER;
    for (int try = 0; try < ROUND_TRIP_TRIES && shortest >= FAR_NS; try++) {
        const int64_t began = clock_ns();
        if (order_supervisors(coordinator, make_empty_request, MSG_COUNTERS, err) != 0)
            return 0;
        const int64_t took = clock_ns() - began;
        shortest = MIN(shortest, took);
    }
    return shortest;
}

bool window_is_small(const struct job *job)
{
    return job->role == ROLE_PACK && job->entries == 1 && job->size <= SMALL_CHUNK_SIZE;
}

struct window window_choose(struct coordinator *coordinator, const struct job *job,
                            struct error *err)
{
    if (window_is_small(job))
        return (struct window){SMALL_CHUNK_SIZE, LOCAL_CHUNKS};
    if (coordinator->all.count > SIDE_COUNT)
        return (struct window){RELAYED_CHUNK_SIZE, FAR_CHUNKS};
    const bool is_local = coordinator->all.nodes->local_ranks > 1;
    const int64_t round_trip =
        coordinator->all.options->ssh.stays_here ? 0 : find_round_trip(coordinator, err);
    if (round_trip < FAR_NS)
        return (struct window){CHUNK_SIZE, is_local ? LOCAL_CHUNKS : NEAR_CHUNKS};
    const double in_flight = FASTEST_CONNECTION * (double)round_trip / NS_PER_S;
    const double chunks =
        fmin(CHUNK_RING_MAX_WINDOW, fmax(FAR_CHUNKS, ceil(in_flight / CHUNK_SIZE)));
    return (struct window){CHUNK_SIZE, MIN((size_t)chunks, MOST_CHUNKS / job->stripes)};
}
