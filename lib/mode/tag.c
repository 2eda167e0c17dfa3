#include "lib/conveyor.h"
#include "lib/mode/verify.h"

#define TAG UINT64_C(0x75637874)
#define WHOLE_TAG UINT64_MAX

static ALWAYS_INLINE ucs_status_ptr_t start(struct rig *rig, size_t offset,
                                            const ucp_request_param_t *params)
{
    return endpoint_tag_send(&rig->endpoint, rig->source.data + offset, rig->row.size, TAG, params);
}

static ALWAYS_INLINE int expect(struct rig *rig, size_t offset)
{
    return requests_add(&rig->receives,
                        endpoint_tag_recv(&rig->endpoint, rig->sink.data + offset, rig->row.size,
                                          TAG, WHOLE_TAG, &rig->receive_params));
}

LOOP_DEFINE_MESSAGE_LOOPS

static int prepare(struct rig *rig, struct error *err)
{
    rig->receive_params = requests_params(&rig->receives, REQUEST_TAG_RECV);
    return rig_load(rig, rig->row.size, false, err);
}

static int verify(struct rig *rig, struct route *route, struct error *err)
{
    const struct verify_hooks hooks = {.start = start, .expect = expect, .operation = ROUTE_TAG};
    return verify_payload(rig, &hooks, route, err);
}

static ucs_status_ptr_t ship(const struct conveyor *conveyor, const struct chunk *chunk,
                             const ucp_request_param_t *params)
{
    return endpoint_tag_send(conveyor->endpoint, chunk->data, chunk->notice.length,
                             conveyor->options.tag, params);
}

static ucs_status_ptr_t collect(const struct conveyor *conveyor, const struct chunk *chunk,
                                const ucp_request_param_t *params)
{
    return endpoint_tag_recv(conveyor->endpoint, chunk->data, chunk->notice.length,
                             conveyor->options.tag, conveyor->options.tag_mask, params);
}

static const struct carrier carrier = {ROUTE_TAG, ship, collect};

const struct mode mode_tag = {
    .name = "tag",
    .summary = "tag-matched messages, as MPI sends them",
    .features = UCP_FEATURE_TAG,
    .flow = FLOW_MESSAGES,
    .answered = true,
    .carrier = &carrier,
    .prepare = prepare,
    .latency = latency,
    .bandwidth = bandwidth,
    .verify = verify,
};
