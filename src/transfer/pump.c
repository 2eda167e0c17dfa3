#include "src/transfer/pump.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "lib/clock.h"

/* With chunks in flight the nap is short, because not every event wakes a sleeper. */
#define BUSY_NAP_NS (10 * NS_PER_MS)
#define IDLE_NAP_NS (100 * NS_PER_MS)

/*
 * Waking a sleeper costs its peer too, so a wait starts by polling until this long after the last
 * chunk: about the time that a large one takes, or an answer to a small one.
 */
#define BULK_LINGER_NS (500 * NS_PER_US)
#define SMALL_LINGER_NS (50 * NS_PER_US)
#define BULK ((size_t)64 << 10)

/* What a chunk's notice says for the pump. */
struct label {
    uint64_t boundary;
    uint64_t total;       /* of the run, with this chunk */
    struct digest digest; /* of the same, at a boundary */
};

_Static_assert(sizeof(struct label) == CONVEYOR_LABEL_SIZE, "a label fills its place in a notice");

struct run {
    struct pump *pump;
    const struct source *source;
    const struct sink *sink;
    struct checksum sent, received;
    int64_t shipped_at[CONVEYOR_MAX_WINDOW]; /* 0 for an empty chunk */
    uint64_t timed;                          /* chunks whose credit has been seen */
    bool held_up;
    bool inspected; /* the chunk at hand */
    size_t taken;   /* of the same */
    int64_t nudge_at, linger_until;
};

void pump_wait_for(struct pump *pump, int fd, short events)
{
    if (pump->wait_count < PUMP_MAX_WAITS)
        pump->waits[pump->wait_count++] = (struct pollfd){.fd = fd, .events = events};
}

void pump_count(struct pump *pump, uint64_t bytes)
{
    if (pump->is_payload)
        atomic_fetch_add_explicit(&pump->board->bytes, bytes, memory_order_relaxed);
}

static void set_busy(struct pump *pump, bool busy)
{
    atomic_store_explicit(&pump->board->busy_until, busy ? NEVER : 0, memory_order_relaxed);
}

static void time_credits(struct run *run)
{
    struct pump *pump = run->pump;
    for (; run->timed < pump->conveyor.credited; run->timed++) {
        const int64_t since = run->shipped_at[run->timed % pump->conveyor.options.window];
        if (since != 0 && !pump->times_messages)
            histogram_add(&pump->latency_ns, (uint64_t)(clock_ns() - since));
    }
}

static void linger_after(struct run *run, size_t length)
{
    const int64_t until = clock_ns() + (length >= BULK ? BULK_LINGER_NS : SMALL_LINGER_NS);
    run->linger_until = MAX(run->linger_until, until);
}

static void add_chunk(struct tally *tally, struct checksum *checksum, const uint8_t *data,
                      size_t length, enum boundary boundary)
{
    checksum_add(checksum, data, length);
    tally->bytes += length;
    if (boundary != BOUNDARY_NONE)
        tally->digest = checksum_digest(checksum);
}

/* These two return 1 if they got on. */
static int send_some(struct run *run, struct error *err)
{
    struct pump *pump = run->pump;
    struct conveyor *conveyor = &pump->conveyor;
    struct chunk *chunk = pump->sent.ended ? NULL : conveyor_vacant(conveyor, 0);
    if (chunk == NULL) {
        run->held_up = true;
        return 0;
    }
    struct load load = {.data = porter_workspace(&pump->porter, chunk),
                        .room = conveyor->options.chunk_size,
                        .was_held_up = run->held_up};
    run->held_up = false;
    set_busy(pump, true);
    const int result = run->source->fill(run->source->self, pump, &load, err);
    set_busy(pump, false);
    if (result != 0 || (load.length == 0 && load.boundary == BOUNDARY_NONE))
        return result;

    add_chunk(&pump->sent, &run->sent, load.data, load.length, load.boundary);
    const struct label label = {load.boundary, pump->sent.bytes, pump->sent.digest};
    memcpy(chunk->notice.label, &label, sizeof(label));
    chunk->notice.length = load.length;
    if (porter_load(&pump->porter, chunk, load.resident, err) != 0)
        return -1;
    pump->sent.messages += load.length > 0;
    pump->sent.ended = load.boundary == BOUNDARY_END;
    pump_count(pump, load.length);
    run->shipped_at[conveyor->shipped % conveyor->options.window] =
        load.length > 0 ? clock_ns() : 0;
    atomic_store_explicit(&pump->board->at_ease, false, memory_order_relaxed);
    conveyor_ship(conveyor);
    linger_after(run, load.length);
    return 1;
}

static int inspect(struct run *run, const struct chunk *chunk, const struct label *label,
                   struct error *err)
{
    struct tally *tally = &run->pump->received;
    if (label->boundary > BOUNDARY_END)
        return fail(err, ERROR_INTEGRITY, "a chunk arrived with a damaged header");
    if (porter_unload(&run->pump->porter, chunk, &run->pump->delivery, err) != 0)
        return -1;
    add_chunk(tally, &run->received, run->pump->delivery.host, chunk->notice.length,
              (enum boundary)label->boundary);
    if (tally->bytes != label->total)
        return fail(err, ERROR_INTEGRITY, "%" PRIu64 " bytes were sent, but %" PRIu64 " arrived",
                    label->total, tally->bytes);
    if (label->boundary != BOUNDARY_NONE && !digest_equals(tally->digest, label->digest))
        return fail(err, ERROR_INTEGRITY,
                    "the data that arrived differs from what was sent: the checksum of %" PRIu64
                    " bytes is xxh128:%s, not xxh128:%s",
                    tally->bytes, digest_format(tally->digest).text,
                    digest_format(label->digest).text);
    return 0;
}

/* Returns 1 when the sink has all of the chunk. */
static int deliver(struct run *run, const struct chunk *chunk, enum boundary boundary,
                   struct error *err)
{
    const struct sink *sink = run->sink;
    run->pump->boundary_ahead = boundary;
    while (run->taken < chunk->notice.length) {
        const ssize_t count =
            sink->take(sink->self, run->pump, run->pump->delivery.host + run->taken,
                       chunk->notice.length - run->taken, err);
        if (count <= 0)
            return (int)count;
        run->taken += (size_t)count;
    }
    return boundary == BOUNDARY_NONE ? 1 : sink->reach(sink->self, run->pump, boundary, err);
}

static int64_t nudge_interval(const struct pump *pump)
{
    return MIN(IDLE_NAP_NS, pump->board->job.timeout / 8);
}

static int receive_some(struct run *run, struct error *err)
{
    struct pump *pump = run->pump;
    const struct chunk *chunk = pump->received.ended ? NULL : conveyor_arrived(&pump->conveyor, 0);
    if (chunk == NULL)
        return 0;
    struct label label;
    memcpy(&label, chunk->notice.label, sizeof(label));
    if (!run->inspected && inspect(run, chunk, &label, err) != 0)
        return -1;
    run->inspected = true;
    set_busy(pump, true);
    const int result = deliver(run, chunk, (enum boundary)label.boundary, err);
    set_busy(pump, false);
    /* A slow reader is told from a stall by traffic on the very link that could have stalled. */
    if (result == 0 && clock_ns() >= run->nudge_at) {
        run->nudge_at = clock_ns() + nudge_interval(pump);
        conveyor_nudge(&pump->conveyor);
    }
    if (result <= 0)
        return result;

    pump->received.messages += chunk->notice.length > 0;
    pump->received.ended = label.boundary == BOUNDARY_END;
    if (!pump->times_messages)
        pump_count(pump, chunk->notice.length);
    run->inspected = false;
    run->taken = 0;
    linger_after(run, chunk->notice.length);
    conveyor_release(&pump->conveyor);
    return 1;
}

static bool is_over(struct pump *pump)
{
    const bool cut_short = pump->last_word.kind != ERROR_NONE;
    return pump->sent.ended && conveyor_settled(&pump->conveyor) &&
           (pump->received.ended || cut_short) && conveyor_paid_up(&pump->conveyor);
}

static int turn(struct run *run, struct error *err)
{
    struct pump *pump = run->pump;
    struct conveyor *conveyor = &pump->conveyor;
    const bool advanced = conveyor_advance(conveyor);
    time_credits(run);
    /* Only a sender can tell that something is overdue. */
    atomic_store_explicit(&pump->board->at_ease, conveyor_settled(conveyor), memory_order_relaxed);
    pump->wait_count = 0;
    const int received = receive_some(run, err);
    const int sent = received < 0 ? -1 : send_some(run, err);
    if (sent < 0)
        return -1;
    if (received > 0 || sent > 0) {
        worker_beat(conveyor->worker);
    } else if (!advanced && !is_over(pump)) {
        const bool quiet = conveyor_settled(conveyor) && conveyor_paid_up(conveyor) &&
                           (conveyor->noticed == 0 || run->inspected);
        worker_await(conveyor->worker, pump->waits, pump->wait_count,
                     run->linger_until - clock_ns(),
                     MIN(quiet ? IDLE_NAP_NS : BUSY_NAP_NS, nudge_interval(pump)));
    }
    return worker_check(conveyor->worker, conveyor->options.mode->name, err);
}

int pump_run(struct pump *pump, const struct source *source, const struct sink *sink,
             struct error *err)
{
    struct run run = {
        .pump = pump, .source = source, .sink = sink, .timed = pump->conveyor.shipped};
    pump->sent = (struct tally){.ended = source == NULL};
    pump->received = (struct tally){.ended = sink == NULL};
    histogram_reset(&pump->latency_ns);
    set_busy(pump, false);
    int result = checksum_open(&run.sent, err) != 0 ? -1 : checksum_open(&run.received, err);
    while (result == 0 && !is_over(pump))
        result = turn(&run, err);
    time_credits(&run);
    checksum_close(&run.sent);
    checksum_close(&run.received);
    /* What follows in an order is work on files. */
    set_busy(pump, true);
    if (result == 0 && pump->last_word.kind != ERROR_NONE)
        return fail(err, pump->last_word.kind, "%s", pump->last_word.message);
    return result;
}
