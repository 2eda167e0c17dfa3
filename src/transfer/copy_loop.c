#include "src/transfer/copy_loop.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "lib/clock.h"
#include "src/base/text.h"
#include "src/cluster/runner.h"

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

/* What the copy loop stores in a chunk's label. */
struct label {
    uint64_t boundary;
    uint64_t total;       /* bytes in the run, including this chunk */
    struct digest digest; /* of those bytes; valid at a boundary */
};

_Static_assert(sizeof(struct label) == CHUNK_LABEL_SIZE,
               "a label must fill its place in a chunk header");

/* The links of a chain are numbered from 0 at the sender. */
int copy_loop_open(struct copy_loop *loop, const struct copy_loop_options *options,
                   struct error *err)
{
    const struct job *job = &loop->shm->job;
    const struct msg_open_stripe *open = options->order;
    const bool is_next = options->is_next;
    const char *hex = is_next ? open->next_secret : open->secret;
    const char *cipher = is_next ? open->next_cipher : open->cipher;
    const bool leads = is_next || open->position == 0;
    const bool is_odd_link = (open->position - !leads) % 2 == 1;
    struct chunk_secret secret = {.cipher = cipher};
    const struct chunk_ring_options ring = {
        .mode = job_mode(job),
        .memory = open->placement.staged ? &memory_host : options->memory,
        .staging_for = open->placement.staged ? options->memory : NULL,
        .with_gpu = open->placement.with_gpu,
        .chunk_size = open->chunk_size,
        .window = open->window,
        .sends = options->sends,
        .receives = options->receives,
        .tag = job->policy.in_chain ? is_odd_link : job->tag,
        .tag_mask = job->policy.in_chain ? UINT64_MAX : job->tag_mask,
        .is_second = job->policy.in_chain && is_odd_link,
        .secret = cipher != NULL ? &secret : NULL,
        .leads = leads,
    };
    if (cipher == NULL ? job->must_encrypt
                       : !text_from_hex(secret.bytes, sizeof(secret.bytes), or_empty(hex)))
        return fail(err, ERROR_REFUSED, "the transfer is to be encrypted, and has no valid key");
    if (options->memory->gpu != NULL &&
        (job->policy.in_chain || (cipher != NULL && !open->placement.staged)))
        return fail(err, ERROR_REFUSED, "GPU memory cannot be relayed, or encrypted unless staged");
    if (is_next && !job->policy.in_chain)
        return fail(err, ERROR_REFUSED, "only a receiver in a chain relays");
    /* The cipher does not cover the way through a relaying host, or through a GPU. */
    loop->is_authenticated = cipher != NULL && !job->policy.in_chain && !open->placement.staged &&
                             !open->placement.with_gpu;
    loop->endpoint.worker = options->worker;
    loop->staging.memory = &memory_host;
    return chunk_ring_open(&loop->ring, &loop->endpoint, &ring, err);
}

static int open_endpoint(struct endpoint *endpoint, const struct msg_address *peer,
                         struct error *err)
{
    struct blob worker;
    if (runner_read_worker(&worker, peer->worker, err) == 0)
        endpoint_open(endpoint, endpoint->worker, worker, err);
    free(worker.bytes);
    return err->kind == ERROR_NONE ? 0 : -1;
}

/* Both endpoints are opened before either is awaited, so the links of a chain connect at once. */
int copy_loop_connect(struct copy_loop *loop, struct copy_loop *next,
                      const struct msg_connect *order, struct error *err)
{
    const struct blob key = runner_read_blob(order->peer.key);
    if (open_endpoint(&loop->endpoint, &order->peer, err) == 0 &&
        (next == NULL || open_endpoint(&next->endpoint, &order->next, err) == 0) &&
        chunk_ring_connect(&loop->ring, order->peer.address, key, err) == 0 && next != NULL)
        chunk_ring_connect(&next->ring, 0, (struct blob){0}, err);
    free(key.bytes);
    return err->kind == ERROR_NONE ? 0 : -1;
}

struct run {
    struct copy_loop *loop;
    const struct source *source;
    const struct sink *sink;
    struct checksum sent, received;
    int64_t sent_at[CHUNK_RING_MAX_WINDOW]; /* 0 for an empty chunk */
    uint64_t timed;                         /* chunks whose credit has been seen */
    bool was_blocked;                       /* see struct fill_buffer */
    bool checked; /* the current incoming chunk has passed check_chunk() */
    bool relayed; /* it has been sent on */
    size_t taken; /* bytes of it that the sink has taken */
    int64_t keepalive_at, linger_until, bulk_at;
};

void copy_loop_count(struct copy_loop *loop, uint64_t bytes)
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
        const int64_t since = run->sent_at[run->timed % loop->ring.options.window];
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

/* send_some() and receive_some() return 1 if they made progress, 0 if not, or -1. */
static int send_some(struct run *run, struct error *err)
{
    struct copy_loop *loop = run->loop;
    struct chunk_ring *ring = &loop->ring;
    struct gpu_staging *staging = &loop->staging;
    if (staging->copying[GPU_OUTWARD] > 0)
        return gpu_staging_send(staging, ring);
    struct chunk *chunk =
        loop->sent.ended || pause_left(loop) > 0 ? NULL : chunk_ring_free_chunk(ring, 0);
    if (chunk == NULL) {
        run->was_blocked = true;
        return 0;
    }
    uint8_t *spare = staging->spare[GPU_OUTWARD].data;
    struct fill_buffer buffer = {.data = spare == NULL || staging->staged ? chunk->data : spare,
                                 .room = room_for_chunk(loop),
                                 .was_blocked = run->was_blocked};
    run->was_blocked = false;
    set_busy(loop, true);
    const int result = run->source->fill(run->source->self, loop, &buffer, err);
    set_busy(loop, false);
    if (result != 0 || (buffer.length == 0 && buffer.boundary == BOUNDARY_NONE))
        return result;

    loop->sent.bytes += buffer.length;
    if (!loop->is_authenticated || !run->source->skips_digest)
        hash_chunk(&loop->sent, &run->sent, buffer.data, buffer.length, buffer.boundary);
    const struct label label = {buffer.boundary, loop->sent.bytes, loop->sent.digest};
    memcpy(chunk->header.label, &label, sizeof(label));
    chunk->header.length = buffer.length;
    if (buffer.on_gpu == NULL && spare != NULL && staging->staged &&
        memory_copy(staging->memory, spare, buffer.data, buffer.length, err) != 0)
        return -1;
    const void *from = buffer.on_gpu != NULL ? buffer.on_gpu : spare != NULL ? spare : buffer.data;
    gpu_staging_start(staging, ring, GPU_OUTWARD, chunk->data, from, buffer.length);
    loop->sent.messages += buffer.length > 0;
    loop->sent.ended = buffer.boundary == BOUNDARY_END;
    copy_loop_count(loop, buffer.length);
    run->sent_at[ring->sent_count % ring->options.window] = buffer.length > 0 ? clock_ns() : 0;
    atomic_store_explicit(&loop->shm->is_idle, false, memory_order_relaxed);
    gpu_staging_send(staging, ring);
    linger_after(run, buffer.length);
    pace(loop, buffer.length);
    return 1;
}

/* Returns 1 once `delivery` has the chunk's data, 0 while the GPU is still copying it, or -1. */
static int prepare_delivery(struct copy_loop *loop, const struct chunk *chunk, struct error *err)
{
    struct gpu_staging *staging = &loop->staging;
    uint8_t *spare = staging->spare[GPU_INWARD].data;
    loop->delivery = spare == NULL || staging->staged ? (struct delivery){chunk->data, spare}
                                                      : (struct delivery){spare, chunk->data};
    if (spare == NULL)
        return 1;
    if (staging->copying[GPU_INWARD] == 0)
        gpu_staging_start(staging, &loop->ring, GPU_INWARD, spare, chunk->data,
                          chunk->header.length);
    if (!gpu_staging_finish(staging, &loop->ring, GPU_INWARD))
        return 0;
    /* The sink and the checksum must see the bytes as the GPU has them. */
    const size_t back = staging->staged ? chunk->header.length : 0;
    return memory_copy(staging->memory, chunk->data, spare, back, err) != 0 ? -1 : 1;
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
static int deliver(struct run *run, const struct chunk *chunk, enum boundary boundary,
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

static int receive_some(struct run *run, struct error *err)
{
    struct copy_loop *loop = run->loop;
    const struct chunk *chunk = loop->received.ended ? NULL : chunk_ring_arrived(&loop->ring, 0);
    const int ready = chunk == NULL ? 0 : run->checked ? 1 : prepare_delivery(loop, chunk, err);
    if (ready <= 0)
        return ready;
    struct label label;
    memcpy(&label, chunk->header.label, sizeof(label));
    if (!run->checked && check_chunk(run, chunk, &label, err) != 0)
        return -1;
    run->checked = true;
    if (loop->onward != NULL && !run->relayed && !relay(loop->onward, chunk))
        return 0;
    run->relayed = true;
    set_busy(loop, true);
    const int result = deliver(run, chunk, (enum boundary)label.boundary, err);
    set_busy(loop, false);
    /* A keepalive shows the sender that the reader is slow and the link has not stalled. */
    if (result == 0 && clock_ns() >= run->keepalive_at) {
        run->keepalive_at = clock_ns() + keepalive_interval(loop);
        chunk_ring_keepalive(&loop->ring);
    }
    if (result <= 0)
        return result;

    loop->received.ended = label.boundary == BOUNDARY_END;
    if (!loop->times_messages)
        copy_loop_count(loop, chunk->header.length);
    note_arrival(&loop->arrivals, loop->received.bytes);
    run->checked = run->relayed = false;
    run->taken = 0;
    linger_after(run, chunk->header.length);
    chunk_ring_release(&loop->ring);
    return 1;
}

static bool has_relayed_all(const struct copy_loop *loop)
{
    return loop->onward == NULL || chunk_ring_is_all_credited(loop->onward);
}

static bool is_over(struct copy_loop *loop)
{
    const bool cut_short = loop->final_error.kind != ERROR_NONE;
    return loop->sent.ended && loop->staging.copying[GPU_OUTWARD] == 0 &&
           chunk_ring_is_all_credited(&loop->ring) && (loop->received.ended || cut_short) &&
           chunk_ring_owes_no_credit(&loop->ring) && has_relayed_all(loop);
}

static int run_once(struct run *run, struct error *err)
{
    struct copy_loop *loop = run->loop;
    struct chunk_ring *ring = &loop->ring;
    const size_t *copying = loop->staging.copying;
    const bool advanced = chunk_ring_advance(ring);
    time_credits(run);
    /* Only a sender can tell that something is overdue. */
    atomic_store_explicit(&loop->shm->is_idle,
                          copying[GPU_OUTWARD] == 0 && chunk_ring_is_all_credited(ring),
                          memory_order_relaxed);
    loop->waits.count = 0;
    const bool was_paced = pause_left(loop) > 0;
    const int received = receive_some(run, err);
    const int sent = received < 0 ? -1 : send_some(run, err);
    if (sent < 0)
        return -1;
    if (received > 0 || sent > 0) {
        worker_note_progress(ring->worker);
    } else if (!advanced && copying[GPU_OUTWARD] + copying[GPU_INWARD] == 0 && !is_over(loop)) {
        const bool quiet = chunk_ring_is_all_credited(ring) && chunk_ring_owes_no_credit(ring) &&
                           (ring->headers_arrived == 0 || run->checked) && has_relayed_all(loop);
        const int64_t pause = pause_left(loop);
        const int64_t longest =
            MIN(quiet ? IDLE_SLEEP_NS : BUSY_SLEEP_NS, keepalive_interval(loop));
        worker_await(ring->worker, loop->waits.fds, loop->waits.count,
                     run->linger_until - clock_ns(), was_paced ? MIN(pause, longest) : longest);
    }
    return worker_check(ring->worker, ring->options.mode->name, err);
}

int copy_loop_run(struct copy_loop *loop, const struct source *source, const struct sink *sink,
                  struct error *err)
{
    struct run run = {.loop = loop, .source = source, .sink = sink, .timed = loop->ring.sent_count};
    loop->sent = (struct totals){.ended = source == NULL};
    loop->received = (struct totals){.ended = sink == NULL};
    loop->arrivals = (struct arrivals){.stride = 1};
    histogram_reset(&loop->latency_ns);
    set_busy(loop, false);
    checksum_reset(&run.sent);
    checksum_reset(&run.received);
    int result = 0;
    while (result == 0 && !is_over(loop))
        result = run_once(&run, err);
    time_credits(&run);
    checksum_close(&run.sent);
    checksum_close(&run.received);
    /* The rest of the order works on files, which does not count as a stall. */
    set_busy(loop, true);
    if (result == 0 && loop->final_error.kind != ERROR_NONE)
        return error_copy(err, &loop->final_error);
    return result;
}
