#include "lib/p2p/mode.h"

#include <strings.h>

#include "lib/p2p/p2p_bench.h"

static ucs_status_ptr_t tag_send_chunk(const struct chunk_ring *ring, const struct chunk *chunk,
                                       const ucp_request_param_t *params)
{
    return endpoint_tag_send(ring->endpoint, chunk->data, chunk->header.length, ring->options.tag,
                             params);
}

static ucs_status_ptr_t tag_receive_chunk(const struct chunk_ring *ring, const struct chunk *chunk,
                                          const ucp_request_param_t *params)
{
    return endpoint_tag_recv(ring->endpoint, chunk->data, chunk->header.length, ring->options.tag,
                             ring->options.tag_mask, params);
}

const struct mode mode_tag = {
    .name = "tag",
    .summary = "tag-matched messages, as MPI sends them",
    .features = UCP_FEATURE_TAG,
    .flow = FLOW_MESSAGES,
    .is_ping_pong = true,
    .has_blocks = true,
    .chunk_ops = &(const struct chunk_ops){ROUTE_TAG, tag_send_chunk, tag_receive_chunk},
    .loops = &tag_loops,
};

static ucs_status_ptr_t stream_send_chunk(const struct chunk_ring *ring, const struct chunk *chunk,
                                          const ucp_request_param_t *params)
{
    return endpoint_stream_send(ring->endpoint, chunk->data, chunk->header.length, params);
}

static ucs_status_ptr_t stream_receive_chunk(const struct chunk_ring *ring,
                                             const struct chunk *chunk,
                                             const ucp_request_param_t *params)
{
    ucp_request_param_t whole = *params;
    whole.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
    whole.flags = UCP_STREAM_RECV_FLAG_WAITALL;
    return endpoint_stream_recv(ring->endpoint, chunk->data, chunk->header.length, &whole);
}

const struct mode mode_stream = {
    .name = "stream",
    .summary = "an ordered stream of bytes",
    .features = UCP_FEATURE_STREAM,
    .flow = FLOW_MESSAGES,
    .is_ping_pong = true,
    .chunk_ops = &(const struct chunk_ops){ROUTE_STREAM, stream_send_chunk, stream_receive_chunk},
    .loops = &stream_loops,
};

/* One active message carries both the chunk's header and its data. */
static ucs_status_ptr_t am_send_chunk(const struct chunk_ring *ring, const struct chunk *chunk,
                                      const ucp_request_param_t *params)
{
    return endpoint_am_send(ring->endpoint, ring->header_id, &chunk->header, ring->header_size,
                            chunk->data, chunk->header.length, params);
}

const struct mode mode_am = {
    .name = "am",
    .summary = "active messages, delivered to a handler",
    .features = UCP_FEATURE_AM,
    .flow = FLOW_MESSAGES,
    .is_ping_pong = true,
    .has_blocks = true,
    .chunk_ops = &(const struct chunk_ops){ROUTE_AM, am_send_chunk, NULL},
    .loops = &am_loops,
};

static ucs_status_ptr_t put_send_chunk(const struct chunk_ring *ring, const struct chunk *chunk,
                                       const ucp_request_param_t *params)
{
    return endpoint_put(ring->endpoint, chunk->data, chunk->header.length, &ring->remote,
                        chunk->offset, params);
}

const struct mode mode_put = {
    .name = "put",
    .summary = "one-sided writes to the peer's memory",
    .features = UCP_FEATURE_RMA,
    .flow = FLOW_WRITES,
    .is_ping_pong = true,
    .has_blocks = true,
    .chunk_ops = &(const struct chunk_ops){ROUTE_RMA, put_send_chunk, NULL},
    .loops = &put_loops,
};

static ucs_status_ptr_t get_receive_chunk(const struct chunk_ring *ring, const struct chunk *chunk,
                                          const ucp_request_param_t *params)
{
    return endpoint_get(ring->endpoint, chunk->data, chunk->header.length, &ring->remote,
                        chunk->offset, params);
}

const struct mode mode_get = {
    .name = "get",
    .summary = "one-sided reads of the peer's memory",
    .features = UCP_FEATURE_RMA,
    .flow = FLOW_READS,
    .has_blocks = true,
    .chunk_ops = &(const struct chunk_ops){ROUTE_RMA, NULL, get_receive_chunk},
    .loops = &get_loops,
};

const struct mode mode_atomic = {
    .name = "atomic",
    .summary = "64-bit fetch-and-add on the peer's memory",
    .features = UCP_FEATURE_AMO64,
    .flow = FLOW_WRITES,
    .only_size = sizeof(uint64_t),
    .loops = &atomic_loops,
};

const struct mode *const modes[MODE_COUNT] = {
    &mode_tag, &mode_stream, &mode_am, &mode_put, &mode_get, &mode_atomic,
};

const struct mode *mode_named(const char *name)
{
    for (size_t i = 0; i < MODE_COUNT; i++)
        if (strcasecmp(modes[i]->name, name) == 0)
            return modes[i];
    return NULL;
}
