#include "lib/conveyor.h"
#include "lib/mode/verify.h"

static ALWAYS_INLINE ucs_status_ptr_t start(struct rig *rig, size_t offset,
                                            const ucp_request_param_t *params)
{
    return endpoint_stream_send(&rig->endpoint, rig->source.data + offset, rig->row.size, params);
}

static ALWAYS_INLINE int expect(struct rig *rig, size_t offset)
{
    return requests_add(&rig->receives,
                        endpoint_stream_recv(&rig->endpoint, rig->sink.data + offset, rig->row.size,
                                             &rig->receive_params));
}

LOOP_DEFINE_MESSAGE_LOOPS

static int prepare(struct rig *rig, struct error *err)
{
    rig->receive_params = requests_params(&rig->receives, REQUEST_STREAM_RECV);
    return rig_load(rig, rig->row.size, false, err);
}

static int verify(struct rig *rig, struct route *route, struct error *err)
{
    const struct verify_hooks hooks = {.start = start, .expect = expect, .operation = ROUTE_STREAM};
    return verify_payload(rig, &hooks, route, err);
}

static ucs_status_ptr_t ship(const struct conveyor *conveyor, const struct chunk *chunk,
                             const ucp_request_param_t *params)
{
    return endpoint_stream_send(conveyor->endpoint, chunk->data, chunk->notice.length, params);
}

static ucs_status_ptr_t collect(const struct conveyor *conveyor, const struct chunk *chunk,
                                const ucp_request_param_t *params)
{
    ucp_request_param_t whole = *params;
    whole.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
    whole.flags = UCP_STREAM_RECV_FLAG_WAITALL;
    return endpoint_stream_recv(conveyor->endpoint, chunk->data, chunk->notice.length, &whole);
}

static const struct carrier carrier = {ROUTE_STREAM, ship, collect};

const struct mode mode_stream = {
    .name = "stream",
    .summary = "an ordered stream of bytes",
    .features = UCP_FEATURE_STREAM,
    .flow = FLOW_MESSAGES,
    .answered = true,
    .carrier = &carrier,
    .prepare = prepare,
    .latency = latency,
    .bandwidth = bandwidth,
    .verify = verify,
};
