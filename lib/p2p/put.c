/* In a ping-pong, the first and last bytes of a message hold a mark that the receiver polls for. */
#include "lib/p2p/chunk_ring.h"
#include "lib/p2p/verify.h"

static ALWAYS_INLINE ucs_status_ptr_t start(struct p2p_bench *p2p, size_t offset,
                                            const ucp_request_param_t *params)
{
    return endpoint_put(&p2p->endpoint, p2p->source.data + offset, p2p->row.size, &p2p->remote,
                        offset, params);
}

/* The mark differs from that of the previous turn. The first one differs from the cleared sink. */
static ALWAYS_INLINE uint8_t mark_of(const struct p2p_bench *p2p, uint64_t turn)
{
    return (uint8_t)(p2p->started + turn + 1);
}

static ALWAYS_INLINE int send_turn(struct p2p_bench *p2p, uint64_t turn)
{
    if (unlikely(requests_wait(&p2p->sends, 0) != 0))
        return -1;
    p2p->source.data[0] = p2p->source.data[p2p->row.size - 1] = mark_of(p2p, turn);
    return loop_start(p2p, start);
}

/* A put raises no event at its target, so this wait never sleeps. */
static ALWAYS_INLINE int await_turn(struct p2p_bench *p2p, uint64_t turn)
{
    const uint8_t mark = mark_of(p2p, turn);
    const uint8_t *first = p2p->sink.data;
    const uint8_t *last = first + p2p->row.size - 1;
    for (uint32_t idle = 0; __atomic_load_n(last, __ATOMIC_ACQUIRE) != mark ||
                            __atomic_load_n(first, __ATOMIC_ACQUIRE) != mark;)
        if (unlikely(worker_step(&p2p->worker, &idle, false) != 0))
            return -1;
    return 0;
}

/* Reading GPU memory needs a copy, so if either end uses a GPU, only the last byte is marked. */
static int copy_mark(struct p2p_bench *p2p, uint8_t *to, const uint8_t *from)
{
    return memory_copy(&p2p->memory, to, from, 1, &p2p->worker.cause) != 0
               ? worker_fail(&p2p->worker, UCS_ERR_IO_ERROR)
               : 0;
}

static int send_gpu_turn(struct p2p_bench *p2p, uint64_t turn)
{
    const uint8_t mark = mark_of(p2p, turn);
    if (requests_wait(&p2p->sends, 0) != 0 ||
        copy_mark(p2p, p2p->source.data + p2p->row.size - 1, &mark) != 0)
        return -1;
    return loop_start(p2p, start);
}

static int await_gpu_turn(struct p2p_bench *p2p, uint64_t turn)
{
    uint8_t seen = 0;
    for (uint32_t idle = 0; worker_step(&p2p->worker, &idle, false) == 0 &&
                            copy_mark(p2p, &seen, p2p->sink.data + p2p->row.size - 1) == 0;)
        if (seen == mark_of(p2p, turn))
            return 0;
    return -1;
}

static int latency(struct p2p_bench *p2p, struct batch *batch, struct histogram *ticks)
{
    if ((p2p->with_gpu ? loop_ping_pong(p2p, batch, ticks, send_gpu_turn, await_gpu_turn)
                       : loop_ping_pong(p2p, batch, ticks, send_turn, await_turn)) != 0)
        return -1;
    return endpoint_flush(&p2p->endpoint);
}

static int bandwidth(struct p2p_bench *p2p, struct batch *batch)
{
    return loop_one_sided(p2p, batch, start);
}

static int prepare(struct p2p_bench *p2p, struct error *err)
{
    return p2p_bench_load(p2p, p2p->row.size, false, err);
}

static int verify(struct p2p_bench *p2p, struct route *route, struct error *err)
{
    const struct verify_hooks hooks = {
        .start = start, .operation = ROUTE_RMA, .marked = p2p->row.latency ? 1 : 0};
    return verify_payload(p2p, &hooks, route, err);
}

static ucs_status_ptr_t send_chunk(const struct chunk_ring *ring, const struct chunk *chunk,
                                   const ucp_request_param_t *params)
{
    return endpoint_put(ring->endpoint, chunk->data, chunk->header.length, &ring->remote,
                        chunk->offset, params);
}

static const struct chunk_ops chunk_ops = {ROUTE_RMA, send_chunk, NULL};

const struct mode mode_put = {
    .name = "put",
    .summary = "one-sided writes to the peer's memory",
    .features = UCP_FEATURE_RMA,
    .flow = FLOW_WRITES,
    .is_ping_pong = true,
    .chunk_ops = &chunk_ops,
    .prepare = prepare,
    .latency = latency,
    .bandwidth = bandwidth,
    .verify = verify,
};
