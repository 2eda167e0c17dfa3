#include "lib/conveyor.h"
#include "lib/mode/verify.h"

static ALWAYS_INLINE ucs_status_ptr_t start(struct rig *rig, size_t offset,
                                            const ucp_request_param_t *params)
{
    return endpoint_get(&rig->endpoint, rig->sink.data + offset, rig->row.size, &rig->remote,
                        offset, params);
}

static int latency(struct rig *rig, struct batch *batch, struct histogram *ticks)
{
    return loop_one_by_one(rig, batch, ticks, start);
}

static int bandwidth(struct rig *rig, struct batch *batch)
{
    return loop_one_sided(rig, batch, start);
}

static int prepare(struct rig *rig, struct error *err)
{
    return rig_load(rig, rig->row.size, false, err);
}

static int verify(struct rig *rig, struct route *route, struct error *err)
{
    const struct verify_hooks hooks = {.start = start, .operation = ROUTE_RMA};
    return verify_payload(rig, &hooks, route, err);
}

static ucs_status_ptr_t collect(const struct conveyor *conveyor, const struct chunk *chunk,
                                const ucp_request_param_t *params)
{
    return endpoint_get(conveyor->endpoint, chunk->data, chunk->notice.length, &conveyor->remote,
                        chunk->offset, params);
}

static const struct carrier carrier = {ROUTE_RMA, NULL, collect};

const struct mode mode_get = {
    .name = "get",
    .summary = "one-sided reads of the peer's memory",
    .features = UCP_FEATURE_RMA,
    .flow = FLOW_READS,
    .carrier = &carrier,
    .prepare = prepare,
    .latency = latency,
    .bandwidth = bandwidth,
    .verify = verify,
};
