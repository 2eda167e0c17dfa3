/* In a ping-pong, the first and the last byte of a message carry the turn, and are polled. */
#include "lib/conveyor.h"
#include "lib/mode/verify.h"

static ALWAYS_INLINE ucs_status_ptr_t start(struct rig *rig, size_t offset,
                                            const ucp_request_param_t *params)
{
    return endpoint_put(&rig->endpoint, rig->source.data + offset, rig->row.size, &rig->remote,
                        offset, params);
}

/* It differs from that of the turn before, and at first from the cleared sink. */
static ALWAYS_INLINE uint8_t mark_of(const struct rig *rig, uint64_t turn)
{
    return (uint8_t)(rig->started + turn + 1);
}

static ALWAYS_INLINE int send_turn(struct rig *rig, uint64_t turn)
{
    if (unlikely(requests_wait(&rig->sends, 0) != 0))
        return -1;
    rig->source.data[0] = rig->source.data[rig->row.size - 1] = mark_of(rig, turn);
    return loop_start(rig, start);
}

/* A put raises no event at its target, so this wait never sleeps. */
static ALWAYS_INLINE int await_turn(struct rig *rig, uint64_t turn)
{
    const uint8_t mark = mark_of(rig, turn);
    const uint8_t *first = rig->sink.data;
    const uint8_t *last = first + rig->row.size - 1;
    for (uint32_t idle = 0; __atomic_load_n(last, __ATOMIC_ACQUIRE) != mark ||
                            __atomic_load_n(first, __ATOMIC_ACQUIRE) != mark;)
        if (unlikely(worker_step(&rig->worker, &idle, false) != 0))
            return -1;
    return 0;
}

/* Each look at GPU memory is a copy, so with it at either end only the last byte is used. */
static int copy_mark(struct rig *rig, uint8_t *to, const uint8_t *from)
{
    return memory_copy(&rig->memory, to, from, 1, &rig->worker.cause) != 0
               ? worker_fail(&rig->worker, UCS_ERR_IO_ERROR)
               : 0;
}

static int send_gpu_turn(struct rig *rig, uint64_t turn)
{
    const uint8_t mark = mark_of(rig, turn);
    if (requests_wait(&rig->sends, 0) != 0 ||
        copy_mark(rig, rig->source.data + rig->row.size - 1, &mark) != 0)
        return -1;
    return loop_start(rig, start);
}

static int await_gpu_turn(struct rig *rig, uint64_t turn)
{
    uint8_t seen = 0;
    for (uint32_t idle = 0; worker_step(&rig->worker, &idle, false) == 0 &&
                            copy_mark(rig, &seen, rig->sink.data + rig->row.size - 1) == 0;)
        if (seen == mark_of(rig, turn))
            return 0;
    return -1;
}

static int latency(struct rig *rig, struct batch *batch, struct histogram *ticks)
{
    if ((rig->with_gpu ? loop_ping_pong(rig, batch, ticks, send_gpu_turn, await_gpu_turn)
                       : loop_ping_pong(rig, batch, ticks, send_turn, await_turn)) != 0)
        return -1;
    return endpoint_flush(&rig->endpoint);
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
    const struct verify_hooks hooks = {
        .start = start, .operation = ROUTE_RMA, .marked = rig->row.latency ? 1 : 0};
    return verify_payload(rig, &hooks, route, err);
}

static ucs_status_ptr_t ship(const struct conveyor *conveyor, const struct chunk *chunk,
                             const ucp_request_param_t *params)
{
    return endpoint_put(conveyor->endpoint, chunk->data, chunk->notice.length, &conveyor->remote,
                        chunk->offset, params);
}

static const struct carrier carrier = {ROUTE_RMA, ship, NULL};

const struct mode mode_put = {
    .name = "put",
    .summary = "one-sided writes to the peer's memory",
    .features = UCP_FEATURE_RMA,
    .flow = FLOW_WRITES,
    .answered = true,
    .carrier = &carrier,
    .prepare = prepare,
    .latency = latency,
    .bandwidth = bandwidth,
    .verify = verify,
};
