/* How each mode is measured: its hooks, and a row that gives them to the loops. */
#include <inttypes.h>
#include <string.h>

#include "lib/p2p/loop.h"

#define WHOLE_TAG UINT64_MAX

enum {
    ATOMIC_REPLY_OFFSET = 128,
    LONG_STREAM_MESSAGE = 64 << 10,
};

/* Starts the operation at offset 0. p2p_bench_finish_traced() waits for it, and describes its
 * route. */
static ucs_status_ptr_t start_traced(struct p2p_bench *p2p)
{
    ucp_request_param_t params = p2p->send_params;
    route_require_request(&params);
    return p2p->loops->start(p2p, 0, &params);
}

int p2p_bench_finish_traced(struct p2p_bench *p2p, ucs_status_ptr_t traced, struct route *route)
{
    const struct route_query query = {
        .operation = p2p->loops->operation,
        .length = p2p->row.size,
        .remote_domains = p2p->remote.domains,
        .with_gpu = p2p->with_gpu,
    };
    if (request_await(&p2p->worker, traced) != 0)
        return -1;
    route_describe(route, &p2p->endpoint, traced, &query);
    return request_finish(&p2p->worker, traced);
}

static int move_window(struct p2p_bench *p2p, size_t length, struct route *route)
{
    const size_t size = p2p->row.size;
    if (p2p->loops->expect != NULL && p2p_bench_starts(p2p, SIDE_PEER))
        for (size_t offset = 0; offset < length; offset += size)
            if (p2p->loops->expect(p2p, offset) != 0)
                return -1;
    if (p2p_bench_sync(p2p) != 0)
        return -1;

    if (p2p_bench_starts(p2p, SIDE_LOCAL)) {
        ucs_status_ptr_t first = route == NULL ? NULL : start_traced(p2p);
        for (size_t offset = route == NULL ? 0 : size; offset < length; offset += size)
            requests_add(&p2p->sends, p2p->loops->start(p2p, offset, &p2p->send_params));
        if ((route != NULL && p2p_bench_finish_traced(p2p, first, route) != 0) ||
            requests_wait(&p2p->sends, 0) != 0 || endpoint_flush(&p2p->endpoint) != 0)
            return -1;
    }
    return requests_wait(&p2p->receives, 0) != 0 ? -1 : p2p_bench_sync(p2p);
}

int p2p_bench_verify_payload(struct p2p_bench *p2p, struct route *route, struct error *err)
{
    const size_t size = p2p->row.size;
    const size_t length = size * p2p_bench_verified_messages(p2p);
    const size_t marked = p2p->loops->marks_pings && p2p->row.latency ? 1 : 0;
    const bool delivered = p2p->started + p2p->peer_started > 0;
    if (delivered && p2p_bench_check(p2p, marked, size - marked, false, err) != 0)
        return -1;
    if (p2p_bench_load(p2p, length, true, err) != 0 || p2p->loops->move(p2p, length, route) != 0)
        return -1;
    return p2p_bench_check(p2p, 0, length, true, err);
}

static int load_payload(struct p2p_bench *p2p, struct error *err)
{
    return p2p_bench_load(p2p, p2p->row.size, false, err);
}

static ALWAYS_INLINE ucs_status_ptr_t tag_start(struct p2p_bench *p2p, size_t offset,
                                                const ucp_request_param_t *params)
{
    return endpoint_tag_send(&p2p->endpoint, p2p->source.data + offset, p2p->row.size, p2p->tag,
                             params);
}

static ALWAYS_INLINE int tag_expect(struct p2p_bench *p2p, size_t offset)
{
    return requests_add(&p2p->receives,
                        endpoint_tag_recv(&p2p->endpoint, p2p->sink.data + offset, p2p->row.size,
                                          p2p->tag, WHOLE_TAG, &p2p->receive_params));
}

LOOP_DEFINE_MESSAGE_LOOPS(tag)

const struct mode_loops tag_loops = {
    .operation = ROUTE_TAG,
    .start = tag_start,
    .expect = tag_expect,
    .receive_kind = REQUEST_TAG_RECV,
    .prepare = load_payload,
    .latency = tag_latency,
    .bandwidth = tag_bandwidth,
    .move = move_window,
    .verify = p2p_bench_verify_payload,
};

static ALWAYS_INLINE ucs_status_ptr_t stream_start(struct p2p_bench *p2p, size_t offset,
                                                   const ucp_request_param_t *params)
{
    return endpoint_stream_send(&p2p->endpoint, p2p->source.data + offset, p2p->row.size, params);
}

static ALWAYS_INLINE int stream_expect(struct p2p_bench *p2p, size_t offset)
{
    return requests_add(&p2p->receives,
                        endpoint_stream_recv(&p2p->endpoint, p2p->sink.data + offset, p2p->row.size,
                                             &p2p->receive_params));
}

LOOP_DEFINE_MESSAGE_LOOPS(stream)

/* Waits for a whole message, and takes it in the pieces in which it arrives. */
static ALWAYS_INLINE int stream_take_pieces(struct p2p_bench *p2p, size_t offset)
{
    for (size_t taken = 0, piece = 0; taken < p2p->row.size; taken += piece)
        if (endpoint_stream_take(&p2p->endpoint, p2p->sink.data + offset + taken,
                                 p2p->row.size - taken, &piece) != 0)
            return -1;
    return 0;
}

/*
 * UCX sets aside the pieces that no receive waits for, and so frees its queue for the sender before
 * they are copied. That is faster for long messages before 1.16, whose queue is short. An end that
 * also sends cannot wait like this.
 */
static int stream_bandwidth_by_size(struct p2p_bench *p2p, struct batch *batch)
{
    return UCP_API_VERSION < UCP_VERSION(1, 16) && batch->count == 0 &&
                   p2p->row.size >= LONG_STREAM_MESSAGE && p2p->memory.gpu == NULL
               ? loop_messages(p2p, batch, stream_start, stream_take_pieces)
               : stream_bandwidth(p2p, batch);
}

const struct mode_loops stream_loops = {
    .operation = ROUTE_STREAM,
    .start = stream_start,
    .expect = stream_expect,
    .receive_kind = REQUEST_STREAM_RECV,
    .prepare = load_payload,
    .latency = stream_latency,
    .bandwidth = stream_bandwidth_by_size,
    .move = move_window,
    .verify = p2p_bench_verify_payload,
};

/*
 * Active messages may complete out of order, so a header says where each one belongs. Timed
 * messages have no header, and go to offset 0.
 */
static ALWAYS_INLINE ucs_status_ptr_t am_start(struct p2p_bench *p2p, size_t offset,
                                               const ucp_request_param_t *params)
{
    const void *data = p2p->source.data + offset;
    if (offset == 0)
        return endpoint_am_send(&p2p->endpoint, p2p->data_id, NULL, 0, data, p2p->row.size, params);
    /* UCX 1.13 reads the header until the send completes, so each message has its own. */
    uint64_t *header = &p2p->am_headers[offset / p2p->row.size];
    *header = offset;
    return endpoint_am_send(&p2p->endpoint, p2p->data_id, header, sizeof(*header), data,
                            p2p->row.size, params);
}

/*
 * Active messages need no posted receive. One that arrives early makes the count negative until
 * this call.
 */
static ALWAYS_INLINE int am_expect(struct p2p_bench *p2p, size_t offset)
{
    (void)offset;
    requests_count(&p2p->receives, 1);
    return 0;
}

static ucs_status_t am_on_message(void *context, const void *header, size_t header_length,
                                  void *data, size_t length, const ucp_am_recv_param_t *params)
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
        requests_count(&p2p->receives, -1);
        return UCS_OK;
    }
    requests_add(&p2p->receives, endpoint_am_recv(&p2p->endpoint, data, p2p->sink.data + offset,
                                                  length, &p2p->receive_params));
    requests_count(&p2p->receives, -1);
    return UCS_INPROGRESS;
}

LOOP_DEFINE_MESSAGE_LOOPS(am)

static int am_prepare(struct p2p_bench *p2p, struct error *err)
{
    if (worker_on_am(&p2p->worker, p2p->data_id, am_on_message, p2p, err) != 0)
        return -1;
    return load_payload(p2p, err);
}

const struct mode_loops am_loops = {
    .operation = ROUTE_AM,
    .start = am_start,
    .expect = am_expect,
    .receive_kind = REQUEST_AM_RECV,
    .prepare = am_prepare,
    .latency = am_latency,
    .bandwidth = am_bandwidth,
    .move = move_window,
    .verify = p2p_bench_verify_payload,
};

static ALWAYS_INLINE ucs_status_ptr_t put_start(struct p2p_bench *p2p, size_t offset,
                                                const ucp_request_param_t *params)
{
    return endpoint_put(&p2p->endpoint, p2p->source.data + offset, p2p->row.size, &p2p->remote,
                        offset, params);
}

/*
 * In a ping-pong, the first and last bytes of a message hold a mark that the receiver polls for.
 * The mark differs from that of the previous turn. The first one differs from the cleared sink.
 */
static ALWAYS_INLINE uint8_t mark_of(const struct p2p_bench *p2p, uint64_t turn)
{
    return (uint8_t)(p2p->started + turn + 1);
}

static ALWAYS_INLINE int put_ping(struct p2p_bench *p2p, uint64_t turn)
{
    if (unlikely(requests_wait(&p2p->sends, 0) != 0))
        return -1;
    p2p->source.data[0] = p2p->source.data[p2p->row.size - 1] = mark_of(p2p, turn);
    return loop_start(p2p, put_start);
}

/* A put raises no event at its target, so this wait never sleeps. */
static ALWAYS_INLINE int put_await_ping(struct p2p_bench *p2p, uint64_t turn)
{
    const uint8_t mark = mark_of(p2p, turn);
    const uint8_t *first = p2p->sink.data;
    const uint8_t *last = first + p2p->row.size - 1;
    for (uint32_t idle = 0; __atomic_load_n(last, __ATOMIC_ACQUIRE) != mark ||
                            __atomic_load_n(first, __ATOMIC_ACQUIRE) != mark;)
        if (unlikely(worker_step(&p2p->worker, &idle, false) != 0))
            return -1;
    return 0;
}

/* Reading GPU memory needs a copy, so if either end uses a GPU, only the last byte is marked. */
static int copy_mark(struct p2p_bench *p2p, uint8_t *to, const uint8_t *from)
{
    return memory_copy(&p2p->memory, to, from, 1, &p2p->worker.cause) != 0
               ? worker_fail(&p2p->worker, UCS_ERR_IO_ERROR)
               : 0;
}

static int put_gpu_ping(struct p2p_bench *p2p, uint64_t turn)
{
    const uint8_t mark = mark_of(p2p, turn);
    if (requests_wait(&p2p->sends, 0) != 0 ||
        copy_mark(p2p, p2p->source.data + p2p->row.size - 1, &mark) != 0)
        return -1;
    return loop_start(p2p, put_start);
}

static int put_await_gpu_ping(struct p2p_bench *p2p, uint64_t turn)
{
    uint8_t seen = 0;
    for (uint32_t idle = 0; worker_step(&p2p->worker, &idle, false) == 0 &&
                            copy_mark(p2p, &seen, p2p->sink.data + p2p->row.size - 1) == 0;)
        if (seen == mark_of(p2p, turn))
            return 0;
    return -1;
}

static int put_latency(struct p2p_bench *p2p, struct batch *batch, struct histogram *ticks)
{
    if ((p2p->with_gpu ? loop_ping_pong(p2p, batch, ticks, put_gpu_ping, put_await_gpu_ping)
                       : loop_ping_pong(p2p, batch, ticks, put_ping, put_await_ping)) != 0)
        return -1;
    return endpoint_flush(&p2p->endpoint);
}

static int put_bandwidth(struct p2p_bench *p2p, struct batch *batch)
{
    return loop_one_sided(p2p, batch, put_start);
}

const struct mode_loops put_loops = {
    .operation = ROUTE_RMA,
    .start = put_start,
    .marks_pings = true,
    .prepare = load_payload,
    .latency = put_latency,
    .bandwidth = put_bandwidth,
    .move = move_window,
    .verify = p2p_bench_verify_payload,
};

static ALWAYS_INLINE ucs_status_ptr_t get_start(struct p2p_bench *p2p, size_t offset,
                                                const ucp_request_param_t *params)
{
    return endpoint_get(&p2p->endpoint, p2p->sink.data + offset, p2p->row.size, &p2p->remote,
                        offset, params);
}

static int get_latency(struct p2p_bench *p2p, struct batch *batch, struct histogram *ticks)
{
    return loop_one_by_one(p2p, batch, ticks, get_start);
}

static int get_bandwidth(struct p2p_bench *p2p, struct batch *batch)
{
    return loop_one_sided(p2p, batch, get_start);
}

const struct mode_loops get_loops = {
    .operation = ROUTE_RMA,
    .start = get_start,
    .prepare = load_payload,
    .latency = get_latency,
    .bandwidth = get_bandwidth,
    .move = move_window,
    .verify = p2p_bench_verify_payload,
};

/*
 * Fetch-and-add on a counter at the start of the peer's sink. The operand is at the start of the
 * source. The old value is returned to the source too, in a different cache line.
 */
static ALWAYS_INLINE ucs_status_ptr_t atomic_start(struct p2p_bench *p2p, size_t offset,
                                                   const ucp_request_param_t *params)
{
    return endpoint_fetch_add(&p2p->endpoint, p2p->source.data, &p2p->remote, offset, params);
}

static int atomic_latency(struct p2p_bench *p2p, struct batch *batch, struct histogram *ticks)
{
    return loop_one_by_one(p2p, batch, ticks, atomic_start);
}

static int atomic_bandwidth(struct p2p_bench *p2p, struct batch *batch)
{
    return loop_one_sided(p2p, batch, atomic_start);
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

static int atomic_prepare(struct p2p_bench *p2p, struct error *err)
{
    p2p->send_params.op_attr_mask |= UCP_OP_ATTR_FIELD_DATATYPE | UCP_OP_ATTR_FIELD_REPLY_BUFFER;
    p2p->send_params.datatype = ucp_dt_make_contig(sizeof(uint64_t));
    p2p->send_params.reply_buffer = p2p->source.data + ATOMIC_REPLY_OFFSET;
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
static int atomic_verify(struct p2p_bench *p2p, struct route *route, struct error *err)
{
    if (p2p_bench_starts(p2p, SIDE_LOCAL)) {
        const uint64_t sum = p2p->started * operand_of(p2p, SIDE_LOCAL, false);
        if (set_operand(p2p, true, err) != 0 ||
            p2p_bench_finish_traced(p2p, start_traced(p2p), route) != 0 ||
            endpoint_flush(&p2p->endpoint) != 0 ||
            check_word(&p2p->source, ATOMIC_REPLY_OFFSET, sum, err) != 0)
            return -1;
    }
    if (p2p_bench_sync(p2p) != 0)
        return -1;
    if (!p2p_bench_starts(p2p, SIDE_PEER))
        return 0;
    p2p->checked += (p2p->peer_started + 1) * sizeof(uint64_t);
    const uint64_t sum = p2p->peer_started * operand_of(p2p, SIDE_PEER, false);
    return check_word(&p2p->sink, 0, sum + operand_of(p2p, SIDE_PEER, true), err);
}

const struct mode_loops atomic_loops = {
    .operation = ROUTE_ATOMIC,
    .start = atomic_start,
    .prepare = atomic_prepare,
    .latency = atomic_latency,
    .bandwidth = atomic_bandwidth,
    .verify = atomic_verify,
};
