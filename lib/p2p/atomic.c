/*
 * Fetch-and-add on a counter at the start of the peer's sink. The operand is at the start of the
 * source. The old value is returned to the source too, in a different cache line.
 */
#include <inttypes.h>

#include "lib/p2p/verify.h"
#include "lib/pattern.h"

enum {
    REPLY_OFFSET = 128,
};

static ALWAYS_INLINE ucs_status_ptr_t start(struct p2p_bench *p2p, size_t offset,
                                            const ucp_request_param_t *params)
{
    return endpoint_fetch_add(&p2p->endpoint, p2p->source.data, &p2p->remote, offset, params);
}

static int latency(struct p2p_bench *p2p, struct batch *batch, struct histogram *ticks)
{
    return loop_one_by_one(p2p, batch, ticks, start);
}

static int bandwidth(struct p2p_bench *p2p, struct batch *batch)
{
    return loop_one_sided(p2p, batch, start);
}

static uint64_t operand_of(const struct p2p_bench *p2p, enum side side, bool fresh)
{
    return pattern_word(p2p_bench_seed(p2p, side, fresh), 0);
}

static int set_operand(struct p2p_bench *p2p, bool fresh, struct error *err)
{
    const uint64_t operand = operand_of(p2p, SIDE_LOCAL, fresh);
    return memory_copy(p2p->source.memory, p2p->source.data, &operand, sizeof(operand), err);
}

static int prepare(struct p2p_bench *p2p, struct error *err)
{
    p2p->send_params.op_attr_mask |= UCP_OP_ATTR_FIELD_DATATYPE | UCP_OP_ATTR_FIELD_REPLY_BUFFER;
    p2p->send_params.datatype = ucp_dt_make_contig(sizeof(uint64_t));
    p2p->send_params.reply_buffer = p2p->source.data + REPLY_OFFSET;
    if (set_operand(p2p, false, err) != 0)
        return -1;
    return buffer_clear(&p2p->sink, sizeof(uint64_t), err);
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

/*
 * The counter must equal the sum of all timed additions. One more fetch-and-add, with a new
 * operand, reads it.
 */
static int verify(struct p2p_bench *p2p, struct route *route, struct error *err)
{
    const struct verify_hooks hooks = {.start = start, .operation = ROUTE_ATOMIC};
    if (p2p_bench_starts(p2p, SIDE_LOCAL)) {
        const uint64_t sum = p2p->started * operand_of(p2p, SIDE_LOCAL, false);
        if (set_operand(p2p, true, err) != 0 ||
            verify_finish(p2p, &hooks, verify_trace(p2p, &hooks), route) != 0 ||
            endpoint_flush(&p2p->endpoint) != 0 ||
            check_word(&p2p->source, REPLY_OFFSET, sum, err) != 0)
            return -1;
    }
    if (p2p_bench_sync(p2p) != 0)
        return -1;
    if (!p2p_bench_starts(p2p, SIDE_PEER))
        return 0;
    const uint64_t sum = p2p->peer_started * operand_of(p2p, SIDE_PEER, false);
    return check_word(&p2p->sink, 0, sum + operand_of(p2p, SIDE_PEER, true), err);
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
