#include "lib/p2p/chunk_ring.h"
#include "lib/p2p/verify.h"

static ALWAYS_INLINE ucs_status_ptr_t start(struct p2p_bench *p2p, size_t offset,
                                            const ucp_request_param_t *params)
{
    return endpoint_stream_send(&p2p->endpoint, p2p->source.data + offset, p2p->row.size, params);
}

static ALWAYS_INLINE int expect(struct p2p_bench *p2p, size_t offset)
{
    return requests_add(&p2p->receives,
                        endpoint_stream_recv(&p2p->endpoint, p2p->sink.data + offset, p2p->row.size,
                                             &p2p->receive_params));
}

LOOP_DEFINE_MESSAGE_LOOPS

static int prepare(struct p2p_bench *p2p, struct error *err)
{
    p2p->receive_params = requests_params(&p2p->receives, REQUEST_STREAM_RECV);
    return p2p_bench_load(p2p, p2p->row.size, false, err);
}

static int verify(struct p2p_bench *p2p, struct route *route, struct error *err)
{
    const struct verify_hooks hooks = {.start = start, .expect = expect, .operation = ROUTE_STREAM};
    return verify_payload(p2p, &hooks, route, err);
}

static ucs_status_ptr_t send_chunk(const struct chunk_ring *ring, const struct chunk *chunk,
                                   const ucp_request_param_t *params)
{
    return endpoint_stream_send(ring->endpoint, chunk->data, chunk->header.length, params);
}

static ucs_status_ptr_t receive_chunk(const struct chunk_ring *ring, const struct chunk *chunk,
                                      const ucp_request_param_t *params)
{
    ucp_request_param_t whole = *params;
    whole.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
    whole.flags = UCP_STREAM_RECV_FLAG_WAITALL;
    return endpoint_stream_recv(ring->endpoint, chunk->data, chunk->header.length, &whole);
}

static const struct chunk_ops chunk_ops = {ROUTE_STREAM, send_chunk, receive_chunk};

const struct mode mode_stream = {
    .name = "stream",
    .summary = "an ordered stream of bytes",
    .features = UCP_FEATURE_STREAM,
    .flow = FLOW_MESSAGES,
    .is_ping_pong = true,
    .chunk_ops = &chunk_ops,
    .prepare = prepare,
    .latency = latency,
    .bandwidth = bandwidth,
    .verify = verify,
};
