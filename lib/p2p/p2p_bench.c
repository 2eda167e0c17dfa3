#include "lib/p2p/p2p_bench.h"

#include <stdlib.h>
#include <sys/param.h>

#include "lib/clock.h"

#define TAG UINT64_C(0x75637874)

enum {
    AM_SYNC,
    AM_DATA,
    AM_IDS, /* of one thread */
};

enum {
    ROUND_TRIP_TRIES = 3,
};

/* Verification needs room for a whole window of small messages. */
#define SMALLEST_BUFFER ((size_t)1 << 20)

/* Blocks go only one way, so each end needs one pool. */
static size_t buffer_length(const struct p2p_bench_options *options, bool of_source)
{
    const bool has_data = options->leads != (options->mode->flow == FLOW_READS);
    if (options->pool == 0)
        return MAX(options->largest, SMALLEST_BUFFER);
    return has_data == of_source ? MAX(options->pool, SMALLEST_BUFFER) : SMALLEST_BUFFER;
}

size_t p2p_bench_footprint(const struct p2p_bench_options *options)
{
    return (buffer_length(options, true) + buffer_length(options, false)) * options->threads *
           options->runners_on_machine;
}

static ucs_status_t on_sync(void *context, const void *header, size_t header_length, void *data,
                            size_t length, const ucp_am_recv_param_t *params)
{
    (void)header, (void)header_length, (void)data, (void)length, (void)params;
    struct p2p_bench *p2p = context;
    p2p->syncs_seen++;
    return UCS_OK;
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
    const unsigned first_id =
        options->params.shares_worker ? AM_IDS * (unsigned)options->thread : 0;
    *p2p = (struct p2p_bench){.mode = options->mode,
                              .loops = options->staged ? &staged_loops : options->mode->loops,
                              .tag = TAG + options->thread,
                              .sync_id = AM_SYNC + first_id,
                              .data_id = AM_DATA + first_id,
                              .opened = clock_mark(),
                              .leads = options->leads,
                              .with_gpu = options->with_gpu};
    p2p->sends.worker = p2p->receives.worker = p2p->endpoint.worker = &p2p->worker;
    p2p->sends.is_shared = p2p->receives.is_shared = options->params.shares_worker;
    const struct worker_options worker_options = {
        .features = options->mode->features | UCP_FEATURE_AM,
        .params = options->params,
        .progress = options->progress,
        .has_threads = options->threads > 1,
        .first = options->first_worker,
    };
    const enum buffer_origin origin = origin_for(options);
    if (options->staged && options->params.shares_worker)
        return fail(err, ERROR_USAGE,
                    "--shared-worker needs memory that UCX reaches directly, and this GPU memory "
                    "must be staged; see ucxtool-gpu(7)");
    /* The memory is opened first, because UCX looks for the GPU's context when it starts. */
    if (memory_open(&p2p->memory, options->memory, err) != 0 ||
        (options->thread == 0 &&
         memory_probe(&p2p->memory, p2p_bench_footprint(options), err) != 0) ||
        worker_open(&p2p->worker, &worker_options, err) != 0 ||
        worker_on_am(&p2p->worker, p2p->sync_id, on_sync, p2p, err) != 0 ||
        buffer_open(&p2p->source, &p2p->worker, &p2p->memory, origin, buffer_length(options, true),
                    err) != 0 ||
        buffer_open(&p2p->sink, &p2p->worker, &p2p->memory, origin, buffer_length(options, false),
                    err) != 0)
        return -1;
    if (options->staged)
        return staged_open(p2p, options->largest, err);
    struct buffer *exposed = p2p_bench_exposed(p2p);
    return exposed == NULL ? 0 : buffer_export(exposed, err);
}

struct buffer *p2p_bench_exposed(struct p2p_bench *p2p)
{
    if (p2p_bench_is_staged(p2p))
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
    if (request_finish(&p2p->worker, endpoint_am_send(&p2p->endpoint, p2p->sync_id, NULL, 0, NULL,
                                                      0, &params)) != 0)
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

int p2p_bench_connect(struct p2p_bench *p2p, uint64_t address, struct blob key, struct error *err)
{
    if (endpoint_flush(&p2p->endpoint) != 0 || p2p_bench_sync(p2p) != 0 ||
        time_round_trip(p2p) != 0)
        return worker_check(&p2p->worker, "connecting", err);
    if (p2p_bench_is_staged(p2p))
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

int p2p_bench_check(struct p2p_bench *p2p, size_t begin, size_t end, bool fresh, struct error *err)
{
    if (!p2p_bench_has_data_from(p2p, SIDE_PEER))
        return 0;
    p2p->checked += end - begin;
    return buffer_check(&p2p->sink, begin, end, p2p_bench_seed(p2p, SIDE_PEER, fresh), err);
}

static bool fits(const struct p2p_bench *p2p, const struct p2p_bench_row *row)
{
    const bool has_data = p2p->leads != (p2p->mode->flow == FLOW_READS);
    if (row->blocks == 0)
        return row->size <= MIN(p2p->source.length, p2p->sink.length);
    return p2p->mode->has_blocks && !row->latency && !row->both_ways &&
           row->size <= row->pool / row->blocks &&
           row->pool <= (has_data ? p2p->source.length : p2p->sink.length);
}

/*
 * A quarter of a round trip suits both shared memory and tcp. Larger messages gain nothing by it,
 * and a small window would run dry.
 */
static uint64_t choose_back_off(const struct p2p_bench *p2p)
{
    const size_t largest = 2048;
    const double ns = (double)MAX(200, MIN(p2p->round_trip / 4, 4 * NS_PER_US));
    return p2p->row.size > largest || p2p->row.window <= P2P_BENCH_FEW_MESSAGES
               ? 0
               : (uint64_t)(ns / clock_ns_per_tick(p2p->opened));
}

int p2p_bench_begin_row(struct p2p_bench *p2p, const struct p2p_bench_row *row, struct error *err)
{
    if (row->size == 0 || row->window == 0 || !fits(p2p, row))
        return fail(err, ERROR_REFUSED, "a size of %zu with a window of %u is out of range",
                    row->size, row->window);
    p2p->row = *row;
    p2p->started = p2p->peer_started = 0;
    p2p->back_off_ticks = choose_back_off(p2p);
    p2p->send_params = requests_params(&p2p->sends, REQUEST_SEND);
    /* This flag makes UCX choose its protocol for throughput. */
    if (!row->latency)
        p2p->send_params.op_attr_mask |= UCP_OP_ATTR_FLAG_MULTI_SEND;
    if (p2p->mode->chunk_ops != NULL)
        buffer_pass_handle(p2p->mode->flow == FLOW_READS ? &p2p->sink : &p2p->source,
                           &p2p->send_params);
    p2p->receive_params = requests_params(&p2p->receives, p2p->loops->receive_kind);
    buffer_pass_handle(&p2p->sink, &p2p->receive_params);
    if (p2p->loops->prepare(p2p, err) != 0)
        return -1;
    return row->blocks > 0 ? blocks_prepare(p2p, err) : 0;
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
    p2p->pacer = (struct pacer){.gap_ns = batch->gap_ns};
    marks_reset(&p2p->marks, batch->stride);
    if (p2p->row.latency || p2p->row.blocks > 0)
        histogram_reset(ticks);
    const int result = p2p->row.blocks > 0 ? blocks_run(p2p, batch, ticks)
                       : p2p->row.latency  ? p2p->loops->latency(p2p, batch, ticks)
                                           : p2p->loops->bandwidth(p2p, batch);
    if (result == 0 && pacer_end_batch(p2p, batch) == 0)
        p2p_bench_sync(p2p);
    p2p->started += batch->count;
    p2p->peer_started += batch->peer_count;
    return worker_check(&p2p->worker, p2p->mode->name, err);
}

int p2p_bench_check_batch(struct p2p_bench *p2p, struct error *err)
{
    if (p2p_bench_is_staged(p2p) || p2p->mode->chunk_ops == NULL || p2p->row.size <= 2 ||
        p2p->row.blocks > 0)
        return 0;
    return p2p_bench_check(p2p, 1, p2p->row.size - 1, false, err);
}

uint64_t p2p_bench_take_checked(struct p2p_bench *p2p)
{
    const uint64_t bytes = p2p->checked;
    p2p->checked = 0;
    return bytes;
}

static int check_rounds(struct p2p_bench *p2p, uint64_t count, struct error *err)
{
    const size_t most = MIN(p2p_bench_verified_messages(p2p), count);
    if (p2p_bench_load(p2p, most * p2p->row.size, false, err) != 0)
        return -1;
    for (uint64_t done = 0; done < count; done += most) {
        const size_t length = MIN(most, count - done) * p2p->row.size;
        const bool clears = done > 0 && p2p_bench_has_data_from(p2p, SIDE_PEER);
        if (pacer_wait(p2p, length / p2p->row.size) != 0 ||
            (clears && buffer_clear(&p2p->sink, length, err) != 0) ||
            p2p->loops->move(p2p, length, NULL) != 0 ||
            p2p_bench_check(p2p, 0, length, false, err) != 0)
            return -1;
    }
    return 0;
}

/* It leaves the buffers as at the start of the row, which the marks of a ping-pong rely on. */
int p2p_bench_run_checked(struct p2p_bench *p2p, struct batch *batch, struct error *err)
{
    if (p2p->loops->move == NULL)
        return fail(err, ERROR_REFUSED, "%s has no messages to check", p2p->mode->name);
    p2p->started = p2p->peer_started = 0;
    p2p->pacer = (struct pacer){.gap_ns = batch->gap_ns};
    batch->start = clock_ns();
    if (p2p->row.blocks > 0)
        blocks_run_checked(p2p, batch->count, err);
    else if (check_rounds(p2p, batch->count, err) == 0 && p2p->loops->prepare(p2p, err) == 0)
        p2p_bench_sync(p2p);
    pacer_wait(p2p, 0);
    batch->end = clock_ns();
    worker_check(&p2p->worker, p2p->mode->name, err);
    return err->kind == ERROR_NONE ? 0 : -1;
}

int p2p_bench_verify(struct p2p_bench *p2p, struct route *route, struct error *err)
{
    *route = (struct route){0};
    p2p->pacer = (struct pacer){0};
    const int result =
        p2p->row.blocks > 0 ? blocks_verify(p2p, route, err) : p2p->loops->verify(p2p, route, err);
    return worker_check(&p2p->worker, p2p->mode->name, err) != 0 ? -1 : result;
}

int p2p_bench_drain(struct p2p_bench *p2p, struct error *err)
{
    /* After this flush, closing needs no answer from the peer, which may have exited by then. */
    if (p2p_bench_sync(p2p) != 0 || endpoint_flush(&p2p->endpoint) != 0)
        return worker_check(&p2p->worker, "closing", err);
    return p2p_bench_is_staged(p2p) ? chunk_ring_drain(&p2p->ring, err) : 0;
}

void p2p_bench_close(struct p2p_bench *p2p)
{
    free(p2p->blocks.places);
    remote_buffer_close(&p2p->remote);
    chunk_ring_close(&p2p->ring);
    endpoint_close(&p2p->endpoint);
    buffer_close(&p2p->source);
    buffer_close(&p2p->sink);
    worker_close(&p2p->worker);
    memory_close(&p2p->memory);
}
