/*
 * Active messages may complete out of order, so a header says where each one belongs. Timed
 * messages have no header, and go to offset 0.
 */
#include <string.h>

#include "lib/conveyor.h"
#include "lib/mode/verify.h"

static ALWAYS_INLINE ucs_status_ptr_t start(struct rig *rig, size_t offset,
                                            const ucp_request_param_t *params)
{
    const void *data = rig->source.data + offset;
    if (offset == 0)
        return endpoint_am_send(&rig->endpoint, RIG_AM_DATA, NULL, 0, data, rig->row.size, params);
    /* UCX 1.13 reads the header until the send completes, so each message has its own. */
    uint64_t *header = &rig->am_headers[offset / rig->row.size];
    *header = offset;
    return endpoint_am_send(&rig->endpoint, RIG_AM_DATA, header, sizeof(*header), data,
                            rig->row.size, params);
}

/* Nothing is posted. A message that comes early takes the count below zero until this call. */
static ALWAYS_INLINE int expect(struct rig *rig, size_t offset)
{
    (void)offset;
    rig->receives.pending++;
    return 0;
}

static ucs_status_t on_message(void *context, const void *header, size_t header_length, void *data,
                               size_t length, const ucp_am_recv_param_t *params)
{
    struct rig *rig = context;
    uint64_t offset = 0;
    if (unlikely(header_length == sizeof(offset)))
        memcpy(&offset, header, sizeof(offset));
    if (unlikely(length != rig->row.size || offset > rig->sink.length - length)) {
        worker_fail(&rig->worker, UCS_ERR_MESSAGE_TRUNCATED);
        return UCS_OK;
    }

    if (likely((params->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) == 0)) {
        if (likely(rig->memory.gpu == NULL))
            memcpy(rig->sink.data + offset, data, length);
        else if (gpu_copy(rig->memory.gpu, rig->sink.data + offset, data, length,
                          &rig->worker.cause) != 0)
            worker_fail(&rig->worker, UCS_ERR_IO_ERROR);
        rig->receives.pending--;
        return UCS_OK;
    }
    rig->receives.pending--;
    requests_add(&rig->receives, endpoint_am_recv(&rig->endpoint, data, rig->sink.data + offset,
                                                  length, &rig->receive_params));
    return UCS_INPROGRESS;
}

LOOP_DEFINE_MESSAGE_LOOPS

static int prepare(struct rig *rig, struct error *err)
{
    rig->receive_params = requests_params(&rig->receives, REQUEST_AM_RECV);
    if (worker_on_am(&rig->worker, RIG_AM_DATA, on_message, rig, err) != 0)
        return -1;
    return rig_load(rig, rig->row.size, false, err);
}

static int verify(struct rig *rig, struct route *route, struct error *err)
{
    const struct verify_hooks hooks = {.start = start, .expect = expect, .operation = ROUTE_AM};
    return verify_payload(rig, &hooks, route, err);
}

/* The chunk is the data of its own notice. */
static ucs_status_ptr_t ship(const struct conveyor *conveyor, const struct chunk *chunk,
                             const ucp_request_param_t *params)
{
    return endpoint_am_send(conveyor->endpoint, CONVEYOR_AM_NOTICE, &chunk->notice,
                            sizeof(chunk->notice), chunk->data, chunk->notice.length, params);
}

static const struct carrier carrier = {ROUTE_AM, ship, NULL};

const struct mode mode_am = {
    .name = "am",
    .summary = "active messages, delivered to a handler",
    .features = UCP_FEATURE_AM,
    .flow = FLOW_MESSAGES,
    .answered = true,
    .carrier = &carrier,
    .prepare = prepare,
    .latency = latency,
    .bandwidth = bandwidth,
    .verify = verify,
};
