/*
 * The timed loops for GPU memory that UCX cannot access. Each message is sent in pieces through the
 * chunk ring, and the GPU copies some pieces while UCX sends others. A message has arrived
 * when its last piece is in the receiver's own memory.
 */
#include <string.h>
#include <sys/param.h>

#include "lib/clock.h"
#include "lib/p2p/loop.h"

/*
 * Each copy has a fixed cost of some microseconds, which favours large pieces. But a latency test
 * has one message in flight, and must split it so that copying and sending overlap.
 */
#define LARGEST_PIECE ((size_t)1008 << 10)
#define SMALLEST_PIECE ((size_t)128 << 10)
#define PAGE ((size_t)4096)
enum {
    SLOTS = 16,
    PIECES_IN_A_LATENCY_MESSAGE = 4,
};

/* The messages that remain to be sent, or to be received. */
struct direction {
    uint64_t left;
    size_t size;   /* 0 for the request that starts a get */
    size_t stride; /* the distance between two messages in the buffer */
    size_t base, done;
    const struct place *places; /* if not NULL, those of the messages */
};

int staged_open(struct p2p_bench *p2p, size_t largest, struct error *err)
{
    const struct chunk_ring_options options = {
        .mode = p2p->mode,
        .memory = &memory_host,
        .staging_for = &p2p->memory,
        .chunk_size = MIN(LARGEST_PIECE, howmany(largest, PAGE) * PAGE),
        .window = SLOTS,
        .sends = true,
        .receives = true,
    };
    if (chunk_ring_open(&p2p->ring, &p2p->endpoint, &options, err) != 0)
        return -1;
    p2p->staging = (struct gpu_staging){.memory = &p2p->memory, .staged = true};
    /* An end in host memory has nothing to stage. */
    if (p2p->memory.gpu == NULL)
        chunk_ring_receive_into(&p2p->ring, &p2p->sink);
    return 0;
}

static size_t piece_size(const struct p2p_bench *p2p)
{
    const size_t most = p2p->ring.options.chunk_size;
    return p2p->row.latency
               ? MIN(most, MAX(SMALLEST_PIECE, p2p->row.size / PIECES_IN_A_LATENCY_MESSAGE))
               : most;
}

/* Returns where the next piece belongs, and sets its length. */
static struct place next_piece(const struct p2p_bench *p2p, struct direction *direction,
                               size_t *length)
{
    struct place place = {direction->base, direction->base};
    if (direction->places != NULL)
        place = direction->places[p2p->row.blocks - direction->left];
    place.source += direction->done;
    place.sink += direction->done;
    *length = MIN(piece_size(p2p), direction->size - direction->done);
    direction->done += *length;
    if (direction->done == direction->size) {
        direction->left--;
        direction->done = 0;
        direction->base += direction->stride;
    }
    return place;
}

/* The rate is kept by whole messages. Requests and round trips have been paced already. */
static bool is_due(struct p2p_bench *p2p, const struct direction *direction)
{
    return direction->done > 0 || direction->places != NULL || p2p->row.latency ||
           pacer_take(p2p, 1) == 1;
}

/* send_some() and receive_some() return whether they completed a chunk. */
static bool send_some(struct p2p_bench *p2p, struct direction *direction)
{
    struct chunk_ring *ring = &p2p->ring;
    const uint64_t allowed = p2p->row.window * howmany(p2p->row.size, piece_size(p2p));
    const size_t *copying = &p2p->staging.copying[GPU_OUTWARD];
    struct chunk *chunk = NULL;
    /* A ping-pong has only one message in flight anyway, and must not wait for credit. */
    while (direction->left > 0 &&
           (p2p->row.latency || ring->sent_count + *copying - ring->credited < allowed) &&
           (chunk = chunk_ring_free_chunk(ring, *copying)) != NULL && is_due(p2p, direction)) {
        size_t length = 0;
        const struct place place = next_piece(p2p, direction, &length);
        chunk->header.length = length;
        memcpy(chunk->header.label, &place.sink, sizeof(place.sink));
        if (p2p->memory.gpu == NULL && p2p->mode->flow != FLOW_READS)
            chunk->data = p2p->source.data + place.source;
        gpu_staging_start(&p2p->staging, ring, GPU_OUTWARD, chunk->data,
                          p2p->source.data + place.source, length);
    }
    return gpu_staging_send(&p2p->staging, ring);
}

static bool receive_some(struct p2p_bench *p2p, struct direction *direction)
{
    struct chunk_ring *ring = &p2p->ring;
    const uint64_t before = ring->released;
    const size_t *copying = &p2p->staging.copying[GPU_INWARD];
    const struct chunk *chunk = NULL;
    while (direction->left > 0 && (chunk = chunk_ring_arrived(ring, *copying)) != NULL) {
        size_t length = 0;
        const size_t offset = next_piece(p2p, direction, &length).sink;
        if (chunk->header.length != length)
            return worker_fail(&p2p->worker, UCS_ERR_MESSAGE_TRUNCATED) == 0;
        gpu_staging_start(&p2p->staging, ring, GPU_INWARD, p2p->sink.data + offset, chunk->data,
                          length);
    }
    while (gpu_staging_finish(&p2p->staging, ring, GPU_INWARD))
        chunk_ring_release(ring);
    return ring->released != before;
}

/* With `waits_for_credit`, it returns only when the peer has copied all the data to its memory. */
static int exchange(struct p2p_bench *p2p, struct direction out, struct direction in,
                    bool waits_for_credit)
{
    struct chunk_ring *ring = &p2p->ring;
    for (uint32_t idle = 0; p2p->worker.status == UCS_OK;) {
        const bool advanced = chunk_ring_advance(ring);
        const bool received = receive_some(p2p, &in);
        const bool sent = send_some(p2p, &out);
        const bool copying =
            p2p->staging.copying[GPU_OUTWARD] + p2p->staging.copying[GPU_INWARD] > 0;
        if (out.left + in.left == 0 && !copying &&
            (!waits_for_credit ||
             (chunk_ring_is_all_credited(ring) && chunk_ring_owes_no_credit(ring))))
            return 0;
        if (received || sent)
            worker_note_progress(&p2p->worker);
        else if (!advanced)
            worker_step(&p2p->worker, &idle, !copying && !p2p_bench_is_paced(p2p));
    }
    return -1;
}

static struct direction messages(const struct p2p_bench *p2p, uint64_t count)
{
    return (struct direction){.left = count, .size = p2p->row.size};
}

/* A get starts with a request, because the peer must first copy the data to a host slot. */
static int latency(struct p2p_bench *p2p, struct batch *batch, struct histogram *ticks)
{
    const struct direction none = {0};
    const struct direction pong = messages(p2p, 1);
    const struct direction ping = p2p->mode->is_ping_pong ? pong : (struct direction){.left = 1};
    const uint64_t count = p2p->leads ? batch->count : batch->peer_count;
    if (p2p_bench_sync(p2p) != 0)
        return -1;
    batch->start = clock_ns();
    for (uint64_t turn = 0, began = clock_ticks(); turn < count; turn++) {
        if (p2p->leads
                ? exchange(p2p, ping, pong, false) != 0
                : exchange(p2p, none, ping, false) != 0 || exchange(p2p, pong, none, false) != 0)
            return -1;
        const uint64_t ended = clock_ticks();
        histogram_add(ticks, ended - began);
        began = ended;
        if (p2p->leads && loop_rest(p2p, &began) != 0)
            return -1;
    }
    batch->end = clock_ns();
    return exchange(p2p, none, none, true);
}

/* Each end starts its clock before the other sends anything, and times both directions. */
static int bandwidth(struct p2p_bench *p2p, struct batch *batch)
{
    const bool reads = p2p->mode->flow == FLOW_READS;
    if (p2p_bench_sync(p2p) != 0)
        return -1;
    batch->start = clock_ns();
    if (p2p_bench_sync(p2p) != 0 ||
        exchange(p2p, messages(p2p, reads ? batch->peer_count : batch->count),
                 messages(p2p, reads ? batch->count : batch->peer_count), true) != 0)
        return -1;
    batch->end = clock_ns();
    return 0;
}

static int prepare(struct p2p_bench *p2p, struct error *err)
{
    chunk_ring_forget_route(&p2p->ring);
    return p2p_bench_load(p2p, p2p->row.size, false, err);
}

static int move(struct p2p_bench *p2p, size_t length, struct route *route)
{
    const size_t count = length / p2p->row.size;
    struct direction out = messages(p2p, p2p_bench_has_data_from(p2p, SIDE_LOCAL) ? count : 0);
    struct direction in = messages(p2p, p2p_bench_has_data_from(p2p, SIDE_PEER) ? count : 0);
    out.stride = in.stride = p2p->row.size;
    /* The caller paces these messages as a whole. */
    const struct pacer pacer = p2p->pacer;
    p2p->pacer = (struct pacer){0};
    if (p2p_bench_sync(p2p) != 0 || exchange(p2p, out, in, true) != 0)
        return -1;
    p2p->pacer = pacer;
    if (route != NULL && p2p_bench_starts(p2p, SIDE_LOCAL))
        chunk_ring_describe(&p2p->ring, route);
    return 0;
}

/* The sync asks for the blocks of a get. */
int staged_move_blocks(struct p2p_bench *p2p, const struct place *places, struct route *route)
{
    const struct direction none = {0};
    const struct direction all = {.left = p2p->row.blocks, .size = p2p->row.size, .places = places};
    const bool has_data = p2p_bench_has_data_from(p2p, SIDE_LOCAL);
    if ((p2p->mode->flow == FLOW_READS && p2p_bench_sync(p2p) != 0) ||
        exchange(p2p, has_data ? all : none, has_data ? none : all, true) != 0)
        return -1;
    if (route != NULL)
        chunk_ring_describe(&p2p->ring, route);
    return 0;
}

const struct mode_loops staged_loops = {
    .prepare = prepare,
    .latency = latency,
    .bandwidth = bandwidth,
    .move = move,
    .verify = p2p_bench_verify_payload,
};
