#include "lib/p2p/p2p_bench.h"

#include <sys/param.h>

#include "lib/clock.h"

enum {
    ROUND_TRIP_TRIES = 3
};

/* Verification needs room for a whole window of small messages. */
#define SMALLEST_BUFFER ((size_t)1 << 20)

static size_t buffer_length(size_t largest)
{
    return MAX(largest, SMALLEST_BUFFER);
}

size_t p2p_bench_footprint(size_t largest)
{
    return 2 * buffer_length(largest);
}

static ucs_status_t on_sync(void *context, const void *header, size_t header_length, void *data,
                            size_t length, const ucp_am_recv_param_t *params)
{
    (void)header, (void)header_length, (void)data, (void)length, (void)params;
    struct p2p_bench *p2p = context;
    p2p->syncs_seen++;
    return UCS_OK;
}

static bool is_staged(const struct p2p_bench *p2p)
{
    return p2p->loops == &staged_loops;
}

/* Tuned messages use huge pages. */
static enum buffer_origin origin_for(const struct p2p_bench_options *options)
{
    if (options->staged)
        return memory_is_gpu(options->memory) ? BUFFER_PRIVATE : BUFFER_FROM_MEMORY;
    return options->params.tuned && options->mode->flow == FLOW_MESSAGES ? BUFFER_FROM_MEMORY
                                                                         : BUFFER_FROM_UCX;
}

int p2p_bench_open(struct p2p_bench *p2p, const struct p2p_bench_options *options,
                   struct error *err)
{
    *p2p = (struct p2p_bench){.mode = options->mode,
                              .loops = options->staged ? &staged_loops : options->mode->loops,
                              .leads = options->leads,
                              .with_gpu = options->with_gpu};
    p2p->sends.worker = p2p->receives.worker = p2p->endpoint.worker = &p2p->worker;
    const struct worker_options worker_options = {
        .features = options->mode->features | UCP_FEATURE_AM,
        .params = options->params,
        .progress = options->progress,
    };
    const enum buffer_origin origin = origin_for(options);
    const size_t length = buffer_length(options->largest);
    /* The memory is opened first, because UCX looks for the GPU's context when it starts. */
    if (memory_open(&p2p->memory, options->memory, err) != 0 ||
        memory_probe(&p2p->memory,
                     p2p_bench_footprint(options->largest) * options->runners_on_machine,
                     err) != 0 ||
        worker_open(&p2p->worker, &worker_options, err) != 0 ||
        worker_on_am(&p2p->worker, P2P_BENCH_AM_SYNC, on_sync, p2p, err) != 0 ||
        buffer_open(&p2p->source, &p2p->worker, &p2p->memory, origin, length, err) != 0 ||
        buffer_open(&p2p->sink, &p2p->worker, &p2p->memory, origin, length, err) != 0)
        return -1;
    if (options->staged)
        return staged_open(p2p, options->largest, err);
    struct buffer *exposed = p2p_bench_exposed(p2p);
    return exposed == NULL ? 0 : buffer_export(exposed, err);
}

struct buffer *p2p_bench_exposed(struct p2p_bench *p2p)
{
    if (is_staged(p2p))
        return chunk_ring_exposed(&p2p->ring);
    if (p2p->mode->flow == FLOW_MESSAGES)
        return NULL;
    return p2p->mode->flow == FLOW_WRITES ? &p2p->sink : &p2p->source;
}

int p2p_bench_sync(struct p2p_bench *p2p)
{
    /* A sync is sent eagerly, whatever rendezvous threshold is being measured. */
    const ucp_request_param_t params = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                        .flags = UCP_AM_SEND_FLAG_EAGER};
    if (request_finish(&p2p->worker, endpoint_am_send(&p2p->endpoint, P2P_BENCH_AM_SYNC, NULL, 0,
                                                      NULL, 0, &params)) != 0)
        return -1;
    p2p->syncs_sent++;
    for (uint32_t idle = 0; p2p->syncs_seen < p2p->syncs_sent;)
        if (worker_step(&p2p->worker, &idle, true) != 0)
            return -1;
    return 0;
}

/* Two syncs in a row take one round trip, whichever end is ahead. */
static int time_round_trip(struct p2p_bench *p2p)
{
    p2p->round_trip = NEVER;
    for (int try = 0; try < ROUND_TRIP_TRIES; try++) {
        const int64_t start = clock_ns();
        for (int way = 0; way < 2; way++)
            if (p2p_bench_sync(p2p) != 0)
                return -1;
        const int64_t took = clock_ns() - start;
        p2p->round_trip = MIN(p2p->round_trip, took);
    }
    return 0;
}

int p2p_bench_connect(struct p2p_bench *p2p, struct blob peer, uint64_t address, struct blob key,
                      struct error *err)
{
    if (endpoint_open(&p2p->endpoint, &p2p->worker, peer, err) != 0)
        return -1;
    if (endpoint_flush(&p2p->endpoint) != 0 || p2p_bench_sync(p2p) != 0 ||
        time_round_trip(p2p) != 0)
        return worker_check(&p2p->worker, "connecting", err);
    if (is_staged(p2p))
        return chunk_ring_connect(&p2p->ring, address, key, err);
    if (p2p_bench_exposed(p2p) == NULL)
        return 0;
    return remote_buffer_open(&p2p->remote, &p2p->endpoint, address, key, err);
}

bool p2p_bench_starts(const struct p2p_bench *p2p, enum side side)
{
    return p2p->leads == (side == SIDE_LOCAL) || p2p->row.both_ways ||
           (p2p->row.latency && p2p->mode->is_ping_pong);
}

bool p2p_bench_has_data_from(const struct p2p_bench *p2p, enum side side)
{
    return p2p_bench_starts(p2p, p2p->mode->flow == FLOW_READS ? side_other(side) : side);
}

size_t p2p_bench_verified_messages(const struct p2p_bench *p2p)
{
    return MIN(MIN(p2p->row.window, P2P_BENCH_VERIFY_SLOTS), p2p->sink.length / p2p->row.size);
}

uint64_t p2p_bench_seed(const struct p2p_bench *p2p, enum side side, bool fresh)
{
    const bool from_leader = p2p->leads == (side == SIDE_LOCAL);
    return p2p->row.seed * 4 + (from_leader ? 2 : 0) + (fresh ? 1 : 0);
}

int p2p_bench_load(struct p2p_bench *p2p, size_t length, bool fresh, struct error *err)
{
    if (p2p_bench_has_data_from(p2p, SIDE_LOCAL) &&
        buffer_fill(&p2p->source, length, p2p_bench_seed(p2p, SIDE_LOCAL, fresh), err) != 0)
        return -1;
    return p2p_bench_has_data_from(p2p, SIDE_PEER) ? buffer_clear(&p2p->sink, length, err) : 0;
}

int p2p_bench_check(const struct p2p_bench *p2p, size_t begin, size_t end, bool fresh,
                    struct error *err)
{
    if (!p2p_bench_has_data_from(p2p, SIDE_PEER))
        return 0;
    return buffer_check(&p2p->sink, begin, end, p2p_bench_seed(p2p, SIDE_PEER, fresh), err);
}

int p2p_bench_begin_row(struct p2p_bench *p2p, const struct p2p_bench_row *row, struct error *err)
{
    if (row->size == 0 || row->size > p2p->sink.length || row->window == 0)
        return fail(err, ERROR_REFUSED, "a size of %zu with a window of %u is out of range",
                    row->size, row->window);
    p2p->row = *row;
    p2p->started = p2p->peer_started = 0;
    p2p->send_params = requests_params(&p2p->sends, REQUEST_SEND);
    /* This flag makes UCX choose its protocol for throughput. */
    if (!row->latency)
        p2p->send_params.op_attr_mask |= UCP_OP_ATTR_FLAG_MULTI_SEND;
    if (p2p->mode->chunk_ops != NULL)
        buffer_pass_handle(p2p->mode->flow == FLOW_READS ? &p2p->sink : &p2p->source,
                           &p2p->send_params);
    if (p2p->loops->prepare(p2p, err) != 0)
        return -1;
    buffer_pass_handle(&p2p->sink, &p2p->receive_params);
    return 0;
}

/* A `stride` of 0 makes no marks. */
static void marks_reset(struct marks *marks, uint64_t stride)
{
    marks->stride = marks->next = stride == 0 ? INT64_MAX : stride;
    marks->count = 0;
}

void marks_add(struct marks *marks, uint64_t done)
{
    marks->each[marks->count++] = (struct mark){done, clock_ns()};
    marks->next = marks->count == MAX_MARKS ? INT64_MAX : done + marks->stride;
}

int p2p_bench_run(struct p2p_bench *p2p, struct batch *batch, struct histogram *ticks,
                  struct error *err)
{
    batch->start = batch->end = 0;
    marks_reset(&p2p->marks, batch->stride);
    if (p2p->row.latency)
        histogram_reset(ticks);
    const int result = p2p->row.latency ? p2p->loops->latency(p2p, batch, ticks)
                                        : p2p->loops->bandwidth(p2p, batch);
    if (result == 0)
        p2p_bench_sync(p2p);
    p2p->started += batch->count;
    p2p->peer_started += batch->peer_count;
    return worker_check(&p2p->worker, p2p->mode->name, err);
}

int p2p_bench_check_batch(const struct p2p_bench *p2p, struct error *err)
{
    if (is_staged(p2p) || p2p->mode->chunk_ops == NULL || p2p->row.size <= 2)
        return 0;
    return p2p_bench_check(p2p, 1, p2p->row.size - 1, false, err);
}

ucs_status_ptr_t p2p_bench_start_traced(struct p2p_bench *p2p)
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
        ucs_status_ptr_t first = p2p_bench_start_traced(p2p);
        for (size_t offset = size; offset < length; offset += size)
            requests_add(&p2p->sends, p2p->loops->start(p2p, offset, &p2p->send_params));
        if (p2p_bench_finish_traced(p2p, first, route) != 0 || requests_wait(&p2p->sends, 0) != 0 ||
            endpoint_flush(&p2p->endpoint) != 0)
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
    if (p2p_bench_load(p2p, length, true, err) != 0 || move_window(p2p, length, route) != 0)
        return -1;
    return p2p_bench_check(p2p, 0, length, true, err);
}

int p2p_bench_verify(struct p2p_bench *p2p, struct route *route, struct error *err)
{
    *route = (struct route){0};
    const int result = p2p->loops->verify(p2p, route, err);
    return worker_check(&p2p->worker, p2p->mode->name, err) != 0 ? -1 : result;
}

int p2p_bench_drain(struct p2p_bench *p2p, struct error *err)
{
    /* After this flush, closing needs no answer from the peer, which may have exited by then. */
    if (p2p_bench_sync(p2p) != 0 || endpoint_flush(&p2p->endpoint) != 0)
        return worker_check(&p2p->worker, "closing", err);
    return is_staged(p2p) ? chunk_ring_drain(&p2p->ring, err) : 0;
}

void p2p_bench_close(struct p2p_bench *p2p)
{
    remote_buffer_close(&p2p->remote);
    chunk_ring_close(&p2p->ring);
    endpoint_close(&p2p->endpoint);
    buffer_close(&p2p->source);
    buffer_close(&p2p->sink);
    worker_close(&p2p->worker);
    memory_close(&p2p->memory);
}
