/*
 * Fetch-and-add on a counter at the start of the peer's sink. The operand is at the start of the
 * source, and the old value comes back a cache line further on.
 */
#include <inttypes.h>

#include "lib/mode/verify.h"
#include "lib/pattern.h"

enum {
    REPLY_OFFSET = 128,
};

static ALWAYS_INLINE ucs_status_ptr_t start(struct rig *rig, size_t offset,
                                            const ucp_request_param_t *params)
{
    return endpoint_fetch_add(&rig->endpoint, rig->source.data, &rig->remote, offset, params);
}

static int latency(struct rig *rig, struct batch *batch, struct histogram *ticks)
{
    return loop_one_by_one(rig, batch, ticks, start);
}

static int bandwidth(struct rig *rig, struct batch *batch)
{
    return loop_one_sided(rig, batch, start);
}

static uint64_t operand_of(const struct rig *rig, enum side side, bool fresh)
{
    return pattern_word(rig_seed(rig, side, fresh), 0);
}

static int set_operand(struct rig *rig, bool fresh, struct error *err)
{
    const uint64_t operand = operand_of(rig, SIDE_LOCAL, fresh);
    return memory_copy(rig->source.memory, rig->source.data, &operand, sizeof(operand), err);
}

static int prepare(struct rig *rig, struct error *err)
{
    rig->send_params.op_attr_mask |= UCP_OP_ATTR_FIELD_DATATYPE | UCP_OP_ATTR_FIELD_REPLY_BUFFER;
    rig->send_params.datatype = ucp_dt_make_contig(sizeof(uint64_t));
    rig->send_params.reply_buffer = rig->source.data + REPLY_OFFSET;
    if (set_operand(rig, false, err) != 0)
        return -1;
    return buffer_clear(&rig->sink, sizeof(uint64_t), err);
}

static int check_word(const struct buffer *buffer, size_t offset, uint64_t expected,
                      struct error *err)
{
    uint64_t found = 0;
    if (memory_copy(buffer->memory, &found, buffer->data + offset, sizeof(found), err) != 0)
        return -1;
    if (found == expected)
        return 0;
    return fail(err, ERROR_INTEGRITY,
                "the counter differs from the sum of what was added: "
                "it is 0x%016" PRIx64 ", not 0x%016" PRIx64,
                found, expected);
}

/* The sum accounts for every timed operation. One more, with a fresh operand, fetches it. */
static int verify(struct rig *rig, struct route *route, struct error *err)
{
    const struct verify_hooks hooks = {.start = start, .operation = ROUTE_ATOMIC};
    if (rig_starts(rig, SIDE_LOCAL)) {
        const uint64_t sum = rig->started * operand_of(rig, SIDE_LOCAL, false);
        if (set_operand(rig, true, err) != 0 ||
            verify_finish(rig, &hooks, verify_trace(rig, &hooks), route) != 0 ||
            endpoint_flush(&rig->endpoint) != 0 ||
            check_word(&rig->source, REPLY_OFFSET, sum, err) != 0)
            return -1;
    }
    if (rig_sync(rig) != 0)
        return -1;
    if (!rig_starts(rig, SIDE_PEER))
        return 0;
    const uint64_t sum = rig->peer_started * operand_of(rig, SIDE_PEER, false);
    return check_word(&rig->sink, 0, sum + operand_of(rig, SIDE_PEER, true), err);
}

const struct mode mode_atomic = {
    .name = "atomic",
    .summary = "64-bit fetch-and-add on the peer's memory",
    .features = UCP_FEATURE_AMO64,
    .flow = FLOW_WRITES,
    .only_size = sizeof(uint64_t),
    .prepare = prepare,
    .latency = latency,
    .bandwidth = bandwidth,
    .verify = verify,
};
