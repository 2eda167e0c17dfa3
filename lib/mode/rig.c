#include "lib/mode/rig.h"

#include <sys/param.h>

#include "lib/clock.h"
#include "lib/histogram.h"
#include "lib/mode/staged.h"

enum {
    ROUND_TRIP_TRIES = 3
};

/* Small messages get room for a window of them, which verification uses. */
#define SMALLEST_BUFFER ((size_t)1 << 20)

static size_t buffer_length(size_t largest)
{
    return MAX(largest, SMALLEST_BUFFER);
}

size_t rig_footprint(size_t largest)
{
    return 2 * buffer_length(largest);
}

static ucs_status_t on_sync(void *context, const void *header, size_t header_length, void *data,
                            size_t length, const ucp_am_recv_param_t *params)
{
    (void)header, (void)header_length, (void)data, (void)length, (void)params;
    struct rig *rig = context;
    rig->syncs_seen++;
    return UCS_OK;
}

static bool is_staged(const struct rig *rig)
{
    return rig->loops == &mode_staged;
}

static enum buffer_origin origin_for(const struct rig_options *options)
{
    if (options->staged)
        return memory_is_gpu(options->memory) ? BUFFER_PRIVATE : BUFFER_FROM_MEMORY;
    return options->huge_pages && options->mode->flow == FLOW_MESSAGES ? BUFFER_FROM_MEMORY
                                                                       : BUFFER_FROM_UCX;
}

int rig_open(struct rig *rig, const struct rig_options *options, struct error *err)
{
    *rig = (struct rig){.mode = options->mode,
                        .loops = options->staged ? &mode_staged : options->mode,
                        .leads = options->leads,
                        .with_gpu = options->with_gpu};
    rig->sends.worker = rig->receives.worker = rig->endpoint.worker = &rig->worker;
    const struct worker_options worker_options = {
        .features = options->mode->features | UCP_FEATURE_AM,
        .sleeps = options->sleeps,
        .pulse = options->pulse,
    };
    const enum buffer_origin origin = origin_for(options);
    const size_t length = buffer_length(options->largest);
    /* UCX looks for the GPU's context as it starts. */
    if (memory_open(&rig->memory, options->memory, err) != 0 ||
        memory_probe(&rig->memory, rig_footprint(options->largest) * options->rigs_on_machine,
                     err) != 0 ||
        worker_open(&rig->worker, &worker_options, err) != 0 ||
        worker_on_am(&rig->worker, RIG_AM_SYNC, on_sync, rig, err) != 0 ||
        buffer_open(&rig->source, &rig->worker, &rig->memory, origin, length, err) != 0 ||
        buffer_open(&rig->sink, &rig->worker, &rig->memory, origin, length, err) != 0)
        return -1;
    if (options->staged)
        return staged_open(rig, options->largest, err);
    struct buffer *exposed = rig_exposed(rig);
    return exposed == NULL ? 0 : buffer_export(exposed, err);
}

struct buffer *rig_exposed(struct rig *rig)
{
    if (is_staged(rig))
        return conveyor_exposed(&rig->conveyor);
    if (rig->mode->flow == FLOW_MESSAGES)
        return NULL;
    return rig->mode->flow == FLOW_WRITES ? &rig->sink : &rig->source;
}

int rig_sync(struct rig *rig)
{
    /* Eager, whatever rendezvous threshold is being measured. */
    const ucp_request_param_t params = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                        .flags = UCP_AM_SEND_FLAG_EAGER};
    if (request_finish(&rig->worker, endpoint_am_send(&rig->endpoint, RIG_AM_SYNC, NULL, 0, NULL, 0,
                                                      &params)) != 0)
        return -1;
    rig->syncs_sent++;
    for (uint32_t idle = 0; rig->syncs_seen < rig->syncs_sent;)
        if (worker_step(&rig->worker, &idle, true) != 0)
            return -1;
    return 0;
}

/* Two syncs in a row take one round trip, whichever end is ahead. */
static int time_round_trip(struct rig *rig)
{
    rig->round_trip = NEVER;
    for (int try = 0; try < ROUND_TRIP_TRIES; try++) {
        const int64_t start = clock_ns();
        for (int way = 0; way < 2; way++)
            if (rig_sync(rig) != 0)
                return -1;
        const int64_t took = clock_ns() - start;
        rig->round_trip = MIN(rig->round_trip, took);
    }
    return 0;
}

int rig_connect(struct rig *rig, struct blob peer, uint64_t address, struct blob key,
                struct error *err)
{
    if (endpoint_open(&rig->endpoint, &rig->worker, peer, err) != 0)
        return -1;
    if (endpoint_flush(&rig->endpoint) != 0 || rig_sync(rig) != 0 || time_round_trip(rig) != 0)
        return worker_check(&rig->worker, "connecting", err);
    if (is_staged(rig))
        return conveyor_connect(&rig->conveyor, address, key, err);
    if (rig_exposed(rig) == NULL)
        return 0;
    return remote_buffer_open(&rig->remote, &rig->endpoint, address, key, err);
}

bool rig_starts(const struct rig *rig, enum side side)
{
    return rig->leads == (side == SIDE_LOCAL) || rig->row.both_ways ||
           (rig->row.latency && rig->mode->answered);
}

bool rig_has_data_from(const struct rig *rig, enum side side)
{
    return rig_starts(rig, rig->mode->flow == FLOW_READS ? side_other(side) : side);
}

size_t rig_verified_messages(const struct rig *rig)
{
    return MIN(MIN(rig->row.window, RIG_VERIFY_SLOTS), rig->sink.length / rig->row.size);
}

uint64_t rig_seed(const struct rig *rig, enum side side, bool fresh)
{
    const bool from_leader = rig->leads == (side == SIDE_LOCAL);
    return rig->row.seed * 4 + (from_leader ? 2 : 0) + (fresh ? 1 : 0);
}

int rig_load(struct rig *rig, size_t length, bool fresh, struct error *err)
{
    if (rig_has_data_from(rig, SIDE_LOCAL) &&
        buffer_fill(&rig->source, length, rig_seed(rig, SIDE_LOCAL, fresh), err) != 0)
        return -1;
    return rig_has_data_from(rig, SIDE_PEER) ? buffer_clear(&rig->sink, length, err) : 0;
}

int rig_check(const struct rig *rig, size_t begin, size_t end, bool fresh, struct error *err)
{
    if (!rig_has_data_from(rig, SIDE_PEER))
        return 0;
    return buffer_check(&rig->sink, begin, end, rig_seed(rig, SIDE_PEER, fresh), err);
}

int rig_begin_row(struct rig *rig, const struct rig_row *row, struct error *err)
{
    if (row->size == 0 || row->size > rig->sink.length || row->window == 0)
        return fail(err, ERROR_REFUSED, "a size of %zu with a window of %u is out of range",
                    row->size, row->window);
    rig->row = *row;
    rig->started = rig->peer_started = 0;
    rig->send_params = requests_params(&rig->sends, REQUEST_SEND);
    /* Has UCX choose its protocol for throughput. */
    if (!row->latency)
        rig->send_params.op_attr_mask |= UCP_OP_ATTR_FLAG_MULTI_SEND;
    return rig->loops->prepare(rig, err);
}

int rig_run(struct rig *rig, struct batch *batch, struct histogram *ticks, struct error *err)
{
    batch->start = batch->end = 0;
    if (rig->row.latency)
        histogram_reset(ticks);
    const int result = rig->row.latency ? rig->loops->latency(rig, batch, ticks)
                                        : rig->loops->bandwidth(rig, batch);
    if (result == 0)
        rig_sync(rig);
    rig->started += batch->count;
    rig->peer_started += batch->peer_count;
    return worker_check(&rig->worker, rig->mode->name, err);
}

int rig_verify(struct rig *rig, struct route *route, struct error *err)
{
    *route = (struct route){0};
    const int result = rig->loops->verify(rig, route, err);
    return worker_check(&rig->worker, rig->mode->name, err) != 0 ? -1 : result;
}

int rig_drain(struct rig *rig, struct error *err)
{
    /* With nothing left to flush, closing needs no answer from a peer that may be gone. */
    if (rig_sync(rig) != 0 || endpoint_flush(&rig->endpoint) != 0)
        return worker_check(&rig->worker, "closing", err);
    return is_staged(rig) ? conveyor_drain(&rig->conveyor, err) : 0;
}

void rig_close(struct rig *rig)
{
    remote_buffer_close(&rig->remote);
    conveyor_close(&rig->conveyor);
    endpoint_close(&rig->endpoint);
    buffer_close(&rig->source);
    buffer_close(&rig->sink);
    worker_close(&rig->worker);
    memory_close(&rig->memory);
}
