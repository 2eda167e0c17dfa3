#include "lib/p2p/chunk_ring.h"
#include "lib/p2p/verify.h"

static ALWAYS_INLINE ucs_status_ptr_t start(struct p2p_bench *p2p, size_t offset,
                                            const ucp_request_param_t *params)
{
    return endpoint_get(&p2p->endpoint, p2p->sink.data + offset, p2p->row.size, &p2p->remote,
                        offset, params);
}

static int latency(struct p2p_bench *p2p, struct batch *batch, struct histogram *ticks)
{
    return loop_one_by_one(p2p, batch, ticks, start);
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
    const struct verify_hooks hooks = {.start = start, .operation = ROUTE_RMA};
    return verify_payload(p2p, &hooks, route, err);
}

static ucs_status_ptr_t receive_chunk(const struct chunk_ring *ring, const struct chunk *chunk,
                                      const ucp_request_param_t *params)
{
    return endpoint_get(ring->endpoint, chunk->data, chunk->header.length, &ring->remote,
                        chunk->offset, params);
}

static const struct chunk_ops chunk_ops = {ROUTE_RMA, NULL, receive_chunk};

const struct mode mode_get = {
    .name = "get",
    .summary = "one-sided reads of the peer's memory",
    .features = UCP_FEATURE_RMA,
    .flow = FLOW_READS,
    .chunk_ops = &chunk_ops,
    .prepare = prepare,
    .latency = latency,
    .bandwidth = bandwidth,
    .verify = verify,
};
