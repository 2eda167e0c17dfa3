#include "lib/mode/staged.h"

#include <string.h>
#include <sys/param.h>

#include "lib/clock.h"
#include "lib/histogram.h"

/* A copy costs some microseconds besides its bytes. A lone message needs a few pieces to overlap.
 */
#define LARGEST_PIECE ((size_t)1008 << 10)
#define SMALLEST_PIECE ((size_t)128 << 10)
#define PAGE ((size_t)4096)
enum {
    SLOTS = 16,
    PIECES_IN_A_LONE_MESSAGE = 4,
};

/* The messages of one way. */
struct leg {
    uint64_t left;
    size_t size;   /* 0 for a mere request */
    size_t stride; /* from one message's place to the next */
    size_t base, done;
    size_t copying; /* pieces */
};

int staged_open(struct rig *rig, size_t largest, struct error *err)
{
    const struct conveyor_options options = {
        .mode = rig->mode,
        .memory = &memory_host,
        .staging_for = &rig->memory,
        .chunk_size = MIN(LARGEST_PIECE, howmany(largest, PAGE) * PAGE),
        .window = SLOTS,
        .sends = true,
        .receives = true,
    };
    if (conveyor_open(&rig->conveyor, &rig->endpoint, &options, err) != 0)
        return -1;
    /* An end in host memory has nothing to stage. */
    if (rig->memory.gpu == NULL)
        conveyor_land_in(&rig->conveyor, &rig->sink);
    return 0;
}

static size_t piece_size(const struct rig *rig)
{
    const size_t most = rig->conveyor.options.chunk_size;
    return rig->row.latency
               ? MIN(most, MAX(SMALLEST_PIECE, rig->row.size / PIECES_IN_A_LONE_MESSAGE))
               : most;
}

/* Returns where the next piece belongs, and sets its length. */
static size_t next_piece(const struct rig *rig, struct leg *leg, size_t *length)
{
    const size_t offset = leg->base + leg->done;
    *length = MIN(piece_size(rig), leg->size - leg->done);
    leg->done += *length;
    if (leg->done == leg->size) {
        leg->left--;
        leg->done = 0;
        leg->base += leg->stride;
    }
    return offset;
}

static void start_copy(struct rig *rig, enum gpu_queue queue, uint64_t number, void *to,
                       const void *from, size_t length)
{
    if (to == from || length == 0)
        return;
    if (rig->memory.gpu == NULL)
        memcpy(to, from, length);
    else if (gpu_copy_start(rig->memory.gpu, queue, number % SLOTS, to, from, length,
                            &rig->worker.cause) != 0)
        worker_fail(&rig->worker, UCS_ERR_IO_ERROR);
}

static bool is_copied(struct rig *rig, enum gpu_queue queue, uint64_t number, const struct leg *leg)
{
    const int done =
        rig->memory.gpu == NULL || leg->size == 0
            ? 1
            : gpu_copy_done(rig->memory.gpu, queue, number % SLOTS, &rig->worker.cause);
    if (done < 0)
        worker_fail(&rig->worker, UCS_ERR_IO_ERROR);
    return done > 0 && rig->worker.status == UCS_OK;
}

/* These two return whether they got on. */
static bool send_some(struct rig *rig, struct leg *leg)
{
    struct conveyor *conveyor = &rig->conveyor;
    const uint64_t allowed = rig->row.window * howmany(rig->row.size, piece_size(rig));
    const uint64_t before = conveyor->shipped;
    struct chunk *chunk = NULL;
    /* A ping-pong keeps to one message by itself, and must not wait for credit. */
    while (leg->left > 0 &&
           (rig->row.latency || conveyor->shipped + leg->copying - conveyor->credited < allowed) &&
           (chunk = conveyor_vacant(conveyor, leg->copying)) != NULL) {
        size_t length = 0;
        const uint64_t offset = next_piece(rig, leg, &length);
        chunk->notice.length = length;
        memcpy(chunk->notice.label, &offset, sizeof(offset));
        if (rig->memory.gpu == NULL && rig->mode->flow != FLOW_READS)
            chunk->data = rig->source.data + offset;
        start_copy(rig, GPU_OUTWARD, conveyor->shipped + leg->copying++, chunk->data,
                   rig->source.data + offset, length);
    }
    for (; leg->copying > 0 && is_copied(rig, GPU_OUTWARD, conveyor->shipped, leg); leg->copying--)
        conveyor_ship(conveyor);
    return conveyor->shipped != before;
}

static bool receive_some(struct rig *rig, struct leg *leg)
{
    struct conveyor *conveyor = &rig->conveyor;
    const uint64_t before = conveyor->released;
    const struct chunk *chunk = NULL;
    while (leg->left > 0 && (chunk = conveyor_arrived(conveyor, leg->copying)) != NULL) {
        size_t length = 0;
        const size_t offset = next_piece(rig, leg, &length);
        if (chunk->notice.length != length)
            return worker_fail(&rig->worker, UCS_ERR_MESSAGE_TRUNCATED) == 0;
        start_copy(rig, GPU_INWARD, conveyor->released + leg->copying++, rig->sink.data + offset,
                   chunk->data, length);
    }
    for (; leg->copying > 0 && is_copied(rig, GPU_INWARD, conveyor->released, leg); leg->copying--)
        conveyor_release(conveyor);
    return conveyor->released != before;
}

/* With `settles`, it goes on until the peer has all that was sent in its own memory. */
static int shuttle(struct rig *rig, struct leg out, struct leg in, bool settles)
{
    struct conveyor *conveyor = &rig->conveyor;
    for (uint32_t idle = 0; rig->worker.status == UCS_OK;) {
        const bool advanced = conveyor_advance(conveyor);
        const bool received = receive_some(rig, &in);
        const bool sent = send_some(rig, &out);
        const bool copying = out.copying + in.copying > 0;
        if (out.left + in.left == 0 && !copying &&
            (!settles || (conveyor_settled(conveyor) && conveyor_paid_up(conveyor))))
            return 0;
        if (received || sent)
            worker_beat(&rig->worker);
        else if (!advanced)
            worker_step(&rig->worker, &idle, !copying);
    }
    return -1;
}

static struct leg messages(const struct rig *rig, uint64_t count)
{
    return (struct leg){.left = count, .size = rig->row.size};
}

/* A get starts with a request, since the data is not yet where it could be read. */
static int latency(struct rig *rig, struct batch *batch, struct histogram *ticks)
{
    const struct leg none = {0};
    const struct leg pong = messages(rig, 1);
    const struct leg ping = rig->mode->answered ? pong : (struct leg){.left = 1};
    const uint64_t count = rig->leads ? batch->count : batch->peer_count;
    if (rig_sync(rig) != 0)
        return -1;
    batch->start = clock_ns();
    for (uint64_t turn = 0, began = clock_ticks(); turn < count; turn++) {
        if (rig->leads
                ? shuttle(rig, ping, pong, false) != 0
                : shuttle(rig, none, ping, false) != 0 || shuttle(rig, pong, none, false) != 0)
            return -1;
        const uint64_t ended = clock_ticks();
        histogram_add(ticks, ended - began);
        began = ended;
    }
    batch->end = clock_ns();
    return shuttle(rig, none, none, true);
}

/* Each end's span starts before the other's first piece, and covers both ways. */
static int bandwidth(struct rig *rig, struct batch *batch)
{
    const bool reads = rig->mode->flow == FLOW_READS;
    if (rig_sync(rig) != 0)
        return -1;
    batch->start = clock_ns();
    if (rig_sync(rig) != 0 ||
        shuttle(rig, messages(rig, reads ? batch->peer_count : batch->count),
                messages(rig, reads ? batch->count : batch->peer_count), true) != 0)
        return -1;
    batch->end = clock_ns();
    return 0;
}

static int prepare(struct rig *rig, struct error *err)
{
    conveyor_forget_route(&rig->conveyor);
    return rig_load(rig, rig->row.size, false, err);
}

static int verify(struct rig *rig, struct route *route, struct error *err)
{
    const size_t count = rig_verified_messages(rig);
    const size_t length = count * rig->row.size;
    struct leg out = messages(rig, rig_has_data_from(rig, SIDE_LOCAL) ? count : 0);
    struct leg in = messages(rig, rig_has_data_from(rig, SIDE_PEER) ? count : 0);
    out.stride = in.stride = rig->row.size;
    if ((rig->started + rig->peer_started > 0 &&
         rig_check(rig, 0, rig->row.size, false, err) != 0) ||
        rig_load(rig, length, true, err) != 0 || rig_sync(rig) != 0 ||
        shuttle(rig, out, in, true) != 0)
        return -1;
    if (rig_starts(rig, SIDE_LOCAL))
        conveyor_describe(&rig->conveyor, route);
    return rig_check(rig, 0, length, true, err);
}

const struct mode mode_staged = {
    .prepare = prepare, .latency = latency, .bandwidth = bandwidth, .verify = verify};
