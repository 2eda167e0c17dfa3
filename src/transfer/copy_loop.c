#include "src/transfer/copy_loop.h"

#include <inttypes.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <unistd.h>

#include "lib/clock.h"

/* With chunks in flight the sleep is short, because some events do not wake a sleeping worker. */
#define BUSY_SLEEP_NS (10 * NS_PER_MS)
#define IDLE_SLEEP_NS (100 * NS_PER_MS)

/*
 * Waking a sleeping worker also costs its peer time, so a wait first polls until this long after
 * the last chunk. That is about the time that a large chunk takes, or the answer to a small one.
 */
#define BULK_LINGER_NS (500 * NS_PER_US)
#define SMALL_LINGER_NS (50 * NS_PER_US)
#define SLOW_CHUNK_NS (4 * BULK_LINGER_NS)
#define BULK ((size_t)64 << 10)

/*
 * Under a rate limit, a chunk holds the data for this much time. A sender that falls behind may
 * catch up by as much.
 */
#define PACE_NS (20 * NS_PER_MS)

/* A run starts threads once it has moved this much in large chunks. A shorter one gains nothing. */
#define THREADS_FROM ((uint64_t)8 << 20)

/* What the copy loop stores in a chunk's label. */
struct label {
    uint64_t boundary;
    uint64_t total;       /* bytes in the run, including this chunk */
    struct digest digest; /* of those bytes; valid at a boundary */
};

_Static_assert(sizeof(struct label) == CHUNK_LABEL_SIZE,
               "a label must fill its place in a chunk header");

/* What the stages know of a chunk that is being sent. */
struct outgoing {
    struct label label;
    const void *on_gpu; /* see struct fill_buffer */
    int64_t sent_at;    /* 0 for an empty chunk */
};

/* Only the owner of the pipelines calls UCX or the GPU. */
struct run {
    struct copy_loop *loop;
    const struct source *source;
    const struct sink *sink;
    struct pipeline out, in;
    struct pipeline_stage *filling, *sealing, *unsealing, *delivering; /* these may get threads */
    struct outgoing outgoing[CHUNK_RING_MAX_WINDOW];
    struct checksum sent, received;
    atomic_bool was_blocked; /* see struct fill_buffer */
    atomic_bool sink_is_full;
    /* Of the chunk that is being delivered. */
    bool checked, relayed;
    size_t taken;
    /* The rest is the owner's. */
    bool has_sent_end, has_released_end, has_given_waits, was_paced;
    size_t spare_cores, gpu_copies;
    uint64_t timed; /* chunks whose credit has been seen */
    uint64_t bulk_bytes;
    int64_t keepalive_at, linger_until, bulk_at;
    int bell;
};

static struct outgoing *outgoing_of(struct run *run, uint64_t number)
{
    return &run->outgoing[number % run->loop->ring.options.window];
}

void copy_loop_count_left_out(struct copy_loop *loop, uint64_t bytes)
{
    atomic_fetch_add_explicit(&loop->shm->left_out, bytes, memory_order_relaxed);
}

static void count_payload(struct copy_loop *loop, uint64_t bytes)
{
    if (loop->is_payload)
        atomic_fetch_add_explicit(&loop->shm->bytes, bytes, memory_order_relaxed);
}

static void set_busy(struct copy_loop *loop, bool busy)
{
    atomic_store_explicit(&loop->shm->busy_until, busy ? NEVER : 0, memory_order_relaxed);
}

static void time_credits(struct run *run)
{
    struct copy_loop *loop = run->loop;
    for (; run->timed < loop->ring.credited; run->timed++) {
        const int64_t since = outgoing_of(run, run->timed)->sent_at;
        if (since != 0 && !loop->times_messages)
            histogram_add(&loop->latency_ns, (uint64_t)(clock_ns() - since));
    }
}

static void linger_after(struct run *run, size_t length)
{
    const int64_t now = clock_ns();
    /* On a slow link the next large chunk comes late, so polling for it would waste CPU time. */
    const bool is_fast = length >= BULK && now - run->bulk_at < SLOW_CHUNK_NS;
    run->bulk_at = length >= BULK ? now : run->bulk_at;
    run->bulk_bytes += length >= BULK ? length : 0;
    run->linger_until = MAX(run->linger_until, now + (is_fast ? BULK_LINGER_NS : SMALL_LINGER_NS));
}

static void hash_chunk(struct totals *totals, struct checksum *checksum, const uint8_t *data,
                       size_t length, enum boundary boundary)
{
    checksum_add(checksum, data, length);
    if (boundary != BOUNDARY_NONE)
        totals->digest = checksum_digest(checksum);
}

static size_t room_for_chunk(const struct copy_loop *loop)
{
    const double paced = MAX(1, loop->most_bytes_per_s * PACE_NS / NS_PER_S);
    const size_t size = loop->ring.options.chunk_size;
    return loop->most_bytes_per_s > 0 && paced < (double)size ? (size_t)paced : size;
}

static void pace(struct copy_loop *loop, size_t length)
{
    if (loop->most_bytes_per_s > 0)
        loop->send_at = MAX(loop->send_at, clock_ns() - (loop->send_at == 0 ? 0 : PACE_NS)) +
                        (int64_t)((double)length * NS_PER_S / loop->most_bytes_per_s);
}

/* For how long the limit holds the next chunk back. */
static int64_t pause_left(const struct copy_loop *loop)
{
    return loop->send_at == 0 || loop->sent.ended ? 0 : MAX(0, loop->send_at - clock_ns());
}

/* Where a chunk is, on the host and on the GPU. One is its slot, and the other is a spare. */
struct places {
    uint8_t *host, *on_gpu;
};

static struct places places_of(struct copy_loop *loop, enum gpu_queue queue, uint64_t number)
{
    struct chunk_ring *ring = &loop->ring;
    uint8_t *slot =
        (queue == GPU_OUTWARD ? chunk_ring_outgoing : chunk_ring_incoming)(ring, number)->data;
    uint8_t *spares = loop->staging.spare[queue].data;
    if (spares == NULL)
        return (struct places){slot, NULL};
    uint8_t *spare = spares + number % GPU_SPARES * ring->options.chunk_size;
    return loop->staging.staged ? (struct places){slot, spare} : (struct places){spare, slot};
}

/* Whether a chunk that is this many places ahead in the ring has a spare, if it needs one. */
static bool has_spare(const struct copy_loop *loop, size_t ahead)
{
    return loop->staging.memory->gpu == NULL || ahead < GPU_SPARES;
}

static int start_copy(const struct copy_loop *loop, enum gpu_queue queue, uint64_t number, void *to,
                      const void *from, size_t length, struct error *err)
{
    return length == 0 ? 0
                       : gpu_copy_start(loop->staging.memory->gpu, queue, number % GPU_SPARES, to,
                                        from, length, err);
}

static int finish_copies(struct run *run, enum gpu_queue queue, uint64_t number, struct error *err)
{
    const int done = gpu_copy_done(run->loop->staging.memory->gpu, queue, number % GPU_SPARES, err);
    run->gpu_copies -= done > 0;
    return done;
}

/* The stages of a chunk that is sent. */

static int find_slot(void *context, uint64_t number, struct error *err)
{
    (void)err;
    struct run *run = context;
    struct chunk_ring *ring = &run->loop->ring;
    const size_t ahead = number - ring->sent_count;
    if (has_spare(run->loop, ahead) && chunk_ring_free_chunk(ring, ahead) != NULL)
        return 1;
    if (run->filling->next == number)
        run->was_blocked = true;
    return 0;
}

static void label_chunk(struct run *run, uint64_t number)
{
    struct copy_loop *loop = run->loop;
    struct chunk_header *header = &chunk_ring_outgoing(&loop->ring, number)->header;
    struct label *label = &outgoing_of(run, number)->label;
    if (!loop->is_authenticated || !run->source->skips_digest)
        hash_chunk(&loop->sent, &run->sent, places_of(loop, GPU_OUTWARD, number).host,
                   header->length, (enum boundary)label->boundary);
    label->digest = loop->sent.digest;
    memcpy(header->label, label, sizeof(*label));
}

static int fill_chunk(void *context, uint64_t number, struct error *err)
{
    struct run *run = context;
    struct copy_loop *loop = run->loop;
    if (loop->sent.ended || pause_left(loop) > 0) {
        run->was_blocked = true;
        return 0;
    }
    struct fill_buffer buffer = {.data = places_of(loop, GPU_OUTWARD, number).host,
                                 .room = room_for_chunk(loop),
                                 .was_blocked = atomic_exchange(&run->was_blocked, false)};
    set_busy(loop, true);
    const int result = run->source->fill(run->source->self, loop, &buffer, err);
    set_busy(loop, false);
    if (result != 0 || (buffer.length == 0 && buffer.boundary == BOUNDARY_NONE))
        return result;

    loop->sent.bytes += buffer.length;
    loop->sent.messages += buffer.length > 0;
    loop->sent.ended = buffer.boundary == BOUNDARY_END;
    struct outgoing *outgoing = outgoing_of(run, number);
    outgoing->label = (struct label){.boundary = buffer.boundary, .total = loop->sent.bytes};
    outgoing->on_gpu = buffer.on_gpu;
    chunk_ring_outgoing(&loop->ring, number)->header.length = buffer.length;
    if (buffer.on_gpu == NULL)
        label_chunk(run, number);
    pace(loop, buffer.length);
    return 1;
}

/* Bytes from the host pass through the GPU. Bytes from the GPU are hashed on the host. */
static int start_copies_out(void *context, uint64_t number, struct error *err)
{
    struct run *run = context;
    struct copy_loop *loop = run->loop;
    const size_t length = chunk_ring_outgoing(&loop->ring, number)->header.length;
    const struct places places = places_of(loop, GPU_OUTWARD, number);
    const void *source = outgoing_of(run, number)->on_gpu;
    const bool staged = loop->staging.staged;
    run->gpu_copies++;
    if (source == NULL || !staged)
        start_copy(loop, GPU_OUTWARD, number, places.on_gpu, source == NULL ? places.host : source,
                   length, err);
    if (source != NULL || staged)
        start_copy(loop, GPU_OUTWARD, number, places.host, source == NULL ? places.on_gpu : source,
                   length, err);
    return err->kind == ERROR_NONE ? 1 : -1;
}

static int finish_copies_out(void *context, uint64_t number, struct error *err)
{
    struct run *run = context;
    const struct outgoing *outgoing = outgoing_of(run, number);
    const int done = finish_copies(run, GPU_OUTWARD, number, err);
    if (done > 0 && outgoing->on_gpu != NULL) {
        label_chunk(run, number);
        run->source->on_copied(run->source->self, outgoing->label.total);
    }
    return done;
}

static int seal_chunk(void *context, uint64_t number, struct error *err)
{
    const struct run *run = context;
    return chunk_ring_seal(&run->loop->ring, number, err) != 0 ? -1 : 1;
}

static int send_chunk(void *context, uint64_t number, struct error *err)
{
    struct run *run = context;
    struct copy_loop *loop = run->loop;
    struct outgoing *outgoing = outgoing_of(run, number);
    const size_t length = chunk_ring_outgoing(&loop->ring, number)->header.length;
    count_payload(loop, length);
    outgoing->sent_at = length > 0 ? clock_ns() : 0;
    run->has_sent_end = outgoing->label.boundary == BOUNDARY_END;
    atomic_store_explicit(&loop->shm->is_idle, false, memory_order_relaxed);
    chunk_ring_send(&loop->ring);
    linger_after(run, length);
    return worker_check(loop->ring.worker, loop->ring.options.mode->name, err) != 0 ? -1 : 1;
}

/* The stages of a chunk that is received. All but the last two may work ahead for the next run. */

static int find_arrival(void *context, uint64_t number, struct error *err)
{
    (void)err;
    const struct run *run = context;
    const size_t ahead = number - run->loop->ring.released;
    return !run->has_released_end && has_spare(run->loop, ahead) &&
           chunk_ring_arrived(&run->loop->ring, ahead) != NULL;
}

static int unseal_chunk(void *context, uint64_t number, struct error *err)
{
    const struct run *run = context;
    return chunk_ring_unseal(&run->loop->ring, number, err) != 0 ? -1 : 1;
}

/* The sink and the checksum must see the bytes as the GPU has them. */
static int start_copies_in(void *context, uint64_t number, struct error *err)
{
    struct run *run = context;
    struct copy_loop *loop = run->loop;
    const size_t length = chunk_ring_incoming(&loop->ring, number)->header.length;
    const struct places places = places_of(loop, GPU_INWARD, number);
    run->gpu_copies++;
    if (loop->staging.staged)
        start_copy(loop, GPU_INWARD, number, places.on_gpu, places.host, length, err);
    start_copy(loop, GPU_INWARD, number, places.host, places.on_gpu, length, err);
    return err->kind == ERROR_NONE ? 1 : -1;
}

static int finish_copies_in(void *context, uint64_t number, struct error *err)
{
    return finish_copies(context, GPU_INWARD, number, err);
}

static int check_chunk(struct run *run, const struct chunk *chunk, const struct label *label,
                       struct error *err)
{
    struct totals *totals = &run->loop->received;
    if (label->boundary > BOUNDARY_END)
        return fail(err, ERROR_INTEGRITY, "a chunk arrived with a damaged header");
    totals->bytes += chunk->header.length;
    if (run->loop->is_authenticated)
        totals->digest = label->digest;
    else
        hash_chunk(totals, &run->received, run->loop->delivery.host, chunk->header.length,
                   (enum boundary)label->boundary);
    if (totals->bytes != label->total)
        return fail(err, ERROR_INTEGRITY, "%" PRIu64 " bytes were sent, but %" PRIu64 " arrived",
                    label->total, totals->bytes);
    if (label->boundary != BOUNDARY_NONE && !digest_equals(totals->digest, label->digest))
        return fail(err, ERROR_INTEGRITY,
                    "the data that arrived differs from what was sent: the checksum of %" PRIu64
                    " bytes is xxh128:%s, not xxh128:%s",
                    totals->bytes, digest_format(totals->digest).text,
                    digest_format(label->digest).text);
    return 0;
}

/* Returns 1 when the sink has all of the chunk. */
static int offer_to_sink(struct run *run, const struct chunk *chunk, enum boundary boundary,
                         struct error *err)
{
    const struct sink *sink = run->sink;
    run->loop->boundary_ahead = boundary;
    while (run->taken < chunk->header.length) {
        const ssize_t count =
            sink->take(sink->self, run->loop, run->loop->delivery.host + run->taken,
                       chunk->header.length - run->taken, err);
        if (count <= 0)
            return (int)count;
        run->taken += (size_t)count;
    }
    if (boundary == BOUNDARY_NONE || sink->on_boundary == NULL)
        return 1;
    return sink->on_boundary(sink->self, run->loop, boundary, err);
}

/* Returns false while the next host has no room. */
static bool relay(struct chunk_ring *onward, const struct chunk *chunk)
{
    struct chunk *copy = chunk_ring_free_chunk(onward, 0);
    if (copy == NULL)
        return false;
    copy->header = chunk->header;
    memcpy(copy->data, chunk->data, chunk->header.length);
    chunk_ring_send(onward);
    return true;
}

static int64_t keepalive_interval(const struct copy_loop *loop)
{
    return MIN(IDLE_SLEEP_NS, loop->shm->job.timeout / 8);
}

static void note_arrival(struct arrivals *arrivals, uint64_t bytes)
{
    if (++arrivals->chunks % arrivals->stride != 0)
        return;
    arrivals->each[arrivals->count++] = (struct arrival){bytes, clock_ns()};
    if (arrivals->count < MAX_ARRIVALS)
        return;
    arrivals->count /= 2;
    arrivals->stride *= 2;
    for (size_t i = 0; i < arrivals->count; i++)
        arrivals->each[i] = arrivals->each[2 * i + 1];
}

static struct label label_of(const struct chunk *chunk)
{
    struct label label;
    memcpy(&label, chunk->header.label, sizeof(label));
    return label;
}

static int deliver_chunk(void *context, uint64_t number, struct error *err)
{
    struct run *run = context;
    struct copy_loop *loop = run->loop;
    if (loop->received.ended)
        return 0;
    const struct chunk *chunk = chunk_ring_incoming(&loop->ring, number);
    const struct places places = places_of(loop, GPU_INWARD, number);
    const struct label label = label_of(chunk);
    loop->delivery = (struct delivery){places.host, places.on_gpu, chunk->header.length};
    if (!run->checked && check_chunk(run, chunk, &label, err) != 0)
        return -1;
    run->checked = true;
    if (loop->onward != NULL && !run->relayed && !relay(loop->onward, chunk))
        return 0;
    run->relayed = true;
    set_busy(loop, true);
    const int result = offer_to_sink(run, chunk, (enum boundary)label.boundary, err);
    set_busy(loop, false);
    run->sink_is_full = result == 0;
    if (result <= 0)
        return result;
    loop->received.ended = label.boundary == BOUNDARY_END;
    run->checked = run->relayed = false;
    run->taken = 0;
    return 1;
}

static int release_chunk(void *context, uint64_t number, struct error *err)
{
    (void)err;
    struct run *run = context;
    struct copy_loop *loop = run->loop;
    const struct chunk *chunk = chunk_ring_incoming(&loop->ring, number);
    const struct label label = label_of(chunk);
    run->has_released_end = label.boundary == BOUNDARY_END;
    if (!loop->times_messages)
        count_payload(loop, chunk->header.length);
    note_arrival(&loop->arrivals, label.total);
    linger_after(run, chunk->header.length);
    chunk_ring_release(&loop->ring);
    return 1;
}

static void add_stages(struct run *run)
{
    const bool has_gpu = run->loop->staging.memory->gpu != NULL;
    if (run->source != NULL) {
        pipeline_add(&run->out, find_slot);
        run->filling = pipeline_add(&run->out, fill_chunk);
        if (has_gpu) {
            pipeline_add(&run->out, start_copies_out);
            pipeline_add(&run->out, finish_copies_out);
        }
        if (run->loop->ring.out.cipher.is_open)
            run->sealing = pipeline_add(&run->out, seal_chunk);
        pipeline_add(&run->out, send_chunk);
    }
    if (run->sink != NULL) {
        pipeline_add(&run->in, find_arrival);
        if (run->loop->ring.in.cipher.is_open)
            run->unsealing = pipeline_add(&run->in, unseal_chunk);
        if (has_gpu) {
            pipeline_add(&run->in, start_copies_in);
            pipeline_add(&run->in, finish_copies_in);
        }
        run->delivering = pipeline_add(&run->in, deliver_chunk);
        pipeline_add(&run->in, release_chunk);
    }
}

/* Each stage is offered a core only once. Returns whether it has a thread now. */
static bool give_core(struct run *run, struct pipeline_stage *stage, struct waits *waits)
{
    if (stage == NULL || stage->bell >= 0 || run->spare_cores == 0)
        return false;
    run->spare_cores--;
    stage_start_thread(stage, waits);
    return stage->has_thread;
}

/*
 * Reading or writing takes longest, so it gets the first core. A source and a sink may share their
 * state, so one moves only when the other has ended. A rate limit, a relay and a GPU need the
 * owner.
 */
static void use_spare_cores(struct run *run)
{
    struct copy_loop *loop = run->loop;
    const bool may_move =
        loop->most_bytes_per_s == 0 && loop->onward == NULL && loop->staging.memory->gpu == NULL;
    if (may_move && run->has_sent_end != run->has_released_end)
        run->has_given_waits |=
            give_core(run, run->has_sent_end ? run->delivering : run->filling, &loop->waits);
    give_core(run, run->has_sent_end ? NULL : run->sealing, NULL);
    give_core(run, run->has_released_end ? NULL : run->unsealing, NULL);
}

static bool has_relayed_all(const struct copy_loop *loop)
{
    return loop->onward == NULL || chunk_ring_is_all_credited(loop->onward);
}

static bool is_over(struct run *run)
{
    struct copy_loop *loop = run->loop;
    return run->has_sent_end && chunk_ring_is_all_credited(&loop->ring) &&
           (run->has_released_end || loop->final_error.kind != ERROR_NONE) &&
           chunk_ring_owes_no_credit(&loop->ring) && has_relayed_all(loop);
}

static void await_work(struct run *run)
{
    struct copy_loop *loop = run->loop;
    struct chunk_ring *ring = &loop->ring;
    const bool quiet = chunk_ring_is_all_credited(ring) && chunk_ring_owes_no_credit(ring) &&
                       (ring->headers_arrived == 0 || run->sink_is_full) && has_relayed_all(loop);
    const int64_t longest = MIN(quiet ? IDLE_SLEEP_NS : BUSY_SLEEP_NS, keepalive_interval(loop));
    struct waits waits = run->has_given_waits ? (struct waits){0} : loop->waits;
    eventfd_t rings = 0;
    if (run->bell >= 0)
        waits_add(&waits, run->bell, POLLIN);
    worker_await(ring->worker, waits.fds, waits.count, run->linger_until - clock_ns(),
                 run->was_paced ? MIN(pause_left(loop), longest) : longest);
    if (run->bell >= 0)
        eventfd_read(run->bell, &rings);
}

static int run_once(struct run *run, struct error *err)
{
    struct copy_loop *loop = run->loop;
    struct chunk_ring *ring = &loop->ring;
    const bool advanced = chunk_ring_advance(ring);
    time_credits(run);
    /* Only a sender can tell that something is overdue. */
    atomic_store_explicit(&loop->shm->is_idle,
                          (run->filling == NULL || run->filling->next == ring->sent_count) &&
                              chunk_ring_is_all_credited(ring),
                          memory_order_relaxed);
    if (run->bulk_bytes >= THREADS_FROM)
        use_spare_cores(run);
    if (!run->has_given_waits)
        loop->waits.count = 0;
    run->was_paced = pause_left(loop) > 0;
    const int received = pipeline_advance(&run->in, err);
    const int sent = received < 0 ? -1 : pipeline_advance(&run->out, err);
    if (sent < 0)
        return -1;
    /* A keepalive shows the sender that the reader is slow and the link has not stalled. */
    if (run->sink_is_full && clock_ns() >= run->keepalive_at) {
        run->keepalive_at = clock_ns() + keepalive_interval(loop);
        chunk_ring_keepalive(ring);
    }
    if (received > 0 || sent > 0)
        worker_note_progress(ring->worker);
    else if (!advanced && run->gpu_copies == 0 && !is_over(run))
        await_work(run);
    return worker_check(ring->worker, ring->options.mode->name, err);
}

int copy_loop_run(struct copy_loop *loop, const struct source *source, const struct sink *sink,
                  struct error *err)
{
    struct run run = {.loop = loop,
                      .source = source,
                      .sink = sink,
                      .out = {.context = &run, .first = loop->ring.sent_count, .bell = &run.bell},
                      .in = {.context = &run, .first = loop->ring.released, .bell = &run.bell},
                      .has_sent_end = source == NULL,
                      .has_released_end = sink == NULL,
                      .spare_cores = loop->spare_cores,
                      .timed = loop->ring.sent_count,
                      .bell = -1};
    loop->sent = (struct totals){.ended = source == NULL};
    loop->received = (struct totals){.ended = sink == NULL};
    loop->arrivals = (struct arrivals){.stride = 1};
    histogram_reset(&loop->latency_ns);
    set_busy(loop, false);
    checksum_reset(&run.sent);
    checksum_reset(&run.received);
    add_stages(&run);
    int result = 0;
    while (result == 0 && !is_over(&run))
        result = run_once(&run, err);
    pipeline_close(&run.out);
    pipeline_close(&run.in);
    if (run.bell >= 0)
        close(run.bell);
    time_credits(&run);
    checksum_close(&run.sent);
    checksum_close(&run.received);
    /* The rest of the order works on files, which does not count as a stall. */
    set_busy(loop, true);
    if (result == 0 && loop->final_error.kind != ERROR_NONE)
        return error_copy(err, &loop->final_error);
    return result;
}
