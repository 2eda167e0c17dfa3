/*
 * Active messages may complete out of order, so a header says where each one belongs. Timed
 * messages have no header, and go to offset 0.
 */
#include <string.h>

#include "lib/p2p/chunk_ring.h"
#include "lib/p2p/verify.h"

static ALWAYS_INLINE ucs_status_ptr_t start(struct p2p_bench *p2p, size_t offset,
                                            const ucp_request_param_t *params)
{
    const void *data = p2p->source.data + offset;
    if (offset == 0)
        return endpoint_am_send(&p2p->endpoint, P2P_BENCH_AM_DATA, NULL, 0, data, p2p->row.size,
                                params);
    /* UCX 1.13 reads the header until the send completes, so each message has its own. */
    uint64_t *header = &p2p->am_headers[offset / p2p->row.size];
    *header = offset;
    return endpoint_am_send(&p2p->endpoint, P2P_BENCH_AM_DATA, header, sizeof(*header), data,
                            p2p->row.size, params);
}

/*
 * Active messages need no posted receive. One that arrives early makes the count negative until
 * this call.
 */
static ALWAYS_INLINE int expect(struct p2p_bench *p2p, size_t offset)
{
    (void)offset;
    p2p->receives.pending++;
    return 0;
}

static ucs_status_t on_message(void *context, const void *header, size_t header_length, void *data,
                               size_t length, const ucp_am_recv_param_t *params)
{
    struct p2p_bench *p2p = context;
    uint64_t offset = 0;
    if (unlikely(header_length == sizeof(offset)))
        memcpy(&offset, header, sizeof(offset));
    if (unlikely(length != p2p->row.size || offset > p2p->sink.length - length)) {
        worker_fail(&p2p->worker, UCS_ERR_MESSAGE_TRUNCATED);
        return UCS_OK;
    }

    if (likely((params->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) == 0)) {
        if (likely(p2p->memory.gpu == NULL))
            memcpy(p2p->sink.data + offset, data, length);
        else if (gpu_copy(p2p->memory.gpu, p2p->sink.data + offset, data, length,
                          &p2p->worker.cause) != 0)
            worker_fail(&p2p->worker, UCS_ERR_IO_ERROR);
        p2p->receives.pending--;
        return UCS_OK;
    }
    p2p->receives.pending--;
    requests_add(&p2p->receives, endpoint_am_recv(&p2p->endpoint, data, p2p->sink.data + offset,
                                                  length, &p2p->receive_params));
    return UCS_INPROGRESS;
}

LOOP_DEFINE_MESSAGE_LOOPS

static int prepare(struct p2p_bench *p2p, struct error *err)
{
    p2p->receive_params = requests_params(&p2p->receives, REQUEST_AM_RECV);
    if (worker_on_am(&p2p->worker, P2P_BENCH_AM_DATA, on_message, p2p, err) != 0)
        return -1;
    return p2p_bench_load(p2p, p2p->row.size, false, err);
}

static int verify(struct p2p_bench *p2p, struct route *route, struct error *err)
{
    const struct verify_hooks hooks = {.start = start, .expect = expect, .operation = ROUTE_AM};
    return verify_payload(p2p, &hooks, route, err);
}

/* One active message carries both the chunk's header and its data. */
static ucs_status_ptr_t send_chunk(const struct chunk_ring *ring, const struct chunk *chunk,
                                   const ucp_request_param_t *params)
{
    return endpoint_am_send(ring->endpoint, ring->header_id, &chunk->header, ring->header_size,
                            chunk->data, chunk->header.length, params);
}

static const struct chunk_ops chunk_ops = {ROUTE_AM, send_chunk, NULL};

const struct mode mode_am = {
    .name = "am",
    .summary = "active messages, delivered to a handler",
    .features = UCP_FEATURE_AM,
    .flow = FLOW_MESSAGES,
    .is_ping_pong = true,
    .chunk_ops = &chunk_ops,
    .prepare = prepare,
    .latency = latency,
    .bandwidth = bandwidth,
    .verify = verify,
};
