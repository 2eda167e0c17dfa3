#include "lib/p2p/chunk_ring.h"
#include "lib/p2p/verify.h"

#define TAG UINT64_C(0x75637874)
#define WHOLE_TAG UINT64_MAX

static ALWAYS_INLINE ucs_status_ptr_t start(struct p2p_bench *p2p, size_t offset,
                                            const ucp_request_param_t *params)
{
    return endpoint_tag_send(&p2p->endpoint, p2p->source.data + offset, p2p->row.size, TAG, params);
}

static ALWAYS_INLINE int expect(struct p2p_bench *p2p, size_t offset)
{
    return requests_add(&p2p->receives,
                        endpoint_tag_recv(&p2p->endpoint, p2p->sink.data + offset, p2p->row.size,
                                          TAG, WHOLE_TAG, &p2p->receive_params));
}

LOOP_DEFINE_MESSAGE_LOOPS

static int prepare(struct p2p_bench *p2p, struct error *err)
{
    p2p->receive_params = requests_params(&p2p->receives, REQUEST_TAG_RECV);
    return p2p_bench_load(p2p, p2p->row.size, false, err);
}

static int verify(struct p2p_bench *p2p, struct route *route, struct error *err)
{
    const struct verify_hooks hooks = {.start = start, .expect = expect, .operation = ROUTE_TAG};
    return verify_payload(p2p, &hooks, route, err);
}

static ucs_status_ptr_t send_chunk(const struct chunk_ring *ring, const struct chunk *chunk,
                                   const ucp_request_param_t *params)
{
    return endpoint_tag_send(ring->endpoint, chunk->data, chunk->header.length, ring->options.tag,
                             params);
}

static ucs_status_ptr_t receive_chunk(const struct chunk_ring *ring, const struct chunk *chunk,
                                      const ucp_request_param_t *params)
{
    return endpoint_tag_recv(ring->endpoint, chunk->data, chunk->header.length, ring->options.tag,
                             ring->options.tag_mask, params);
}

static const struct chunk_ops chunk_ops = {ROUTE_TAG, send_chunk, receive_chunk};

const struct mode mode_tag = {
    .name = "tag",
    .summary = "tag-matched messages, as MPI sends them",
    .features = UCP_FEATURE_TAG,
    .flow = FLOW_MESSAGES,
    .is_ping_pong = true,
    .chunk_ops = &chunk_ops,
    .prepare = prepare,
    .latency = latency,
    .bandwidth = bandwidth,
    .verify = verify,
};
