/*
 * The timed loops, written once. A mode passes its `static inline` hooks, and since the loops are
 * always inlined the calls become direct. Nothing here allocates, logs or reads a deadline.
 *
 * While timed, a whole window shares the first `size` bytes of each buffer.
 */
#ifndef LIB_MODE_LOOP_H
#define LIB_MODE_LOOP_H

#include <sys/param.h>

#include "lib/clock.h"
#include "lib/histogram.h"
#include "lib/mode/rig.h"

/* Starts one operation on the message at `offset` in the buffers. */
typedef ucs_status_ptr_t start_hook(struct rig *rig, size_t offset,
                                    const ucp_request_param_t *params);

/* Makes ready to receive one message at `offset`, and counts it in rig->receives. */
typedef int expect_hook(struct rig *rig, size_t offset);

/* Sends ping or pong number `turn`, or waits for it. */
typedef int turn_hook(struct rig *rig, uint64_t turn);

static ALWAYS_INLINE int loop_start(struct rig *rig, start_hook *start)
{
    return requests_add(&rig->sends, start(rig, 0, &rig->send_params));
}

/* Operations that complete at once never wait, so the worker is polled after this many. */
static inline uint64_t loop_burst(const struct rig *rig)
{
    const size_t most = 256;
    return MAX(1, MIN(most, ((size_t)4 << 20) / rig->row.size));
}

static inline void loop_close_histogram(struct histogram *ticks, uint64_t count, uint64_t sum)
{
    ticks->count = count;
    ticks->sum = sum;
}

/* The leader times round trips. The bookkeeping for each happens while the next is under way. */
static ALWAYS_INLINE int loop_ping_pong(struct rig *rig, struct batch *batch,
                                        struct histogram *ticks, turn_hook *send, turn_hook *await)
{
    const uint64_t count = batch->count;
    if (rig_sync(rig) != 0)
        return -1;
    if (!rig->leads) {
        for (uint64_t turn = 0; turn < count; turn++)
            if (unlikely(await(rig, turn) != 0 || send(rig, turn) != 0))
                return -1;
        return requests_wait(&rig->sends, 0);
    }

    batch->start = clock_ns();
    const uint64_t first = clock_ticks();
    uint64_t sent = first;
    if (send(rig, 0) != 0)
        return -1;
    for (uint64_t turn = 0; turn < count; turn++) {
        if (unlikely(await(rig, turn) != 0))
            return -1;
        const uint64_t answered = clock_ticks();
        if (likely(turn + 1 < count) && unlikely(send(rig, turn + 1) != 0))
            return -1;
        histogram_tally(ticks, answered - sent);
        worker_set_pulse(&rig->worker, answered);
        sent = answered;
    }
    batch->end = clock_ns();
    loop_close_histogram(ticks, count, sent - first);
    return requests_wait(&rig->sends, 0);
}

/* The leader times whole operations, one at a time. */
static ALWAYS_INLINE int loop_one_by_one(struct rig *rig, struct batch *batch,
                                         struct histogram *ticks, start_hook *start)
{
    if (rig_sync(rig) != 0)
        return -1;
    if (!rig->leads)
        return 0;

    batch->start = clock_ns();
    const uint64_t first = clock_ticks();
    uint64_t began = first;
    for (uint64_t left = batch->count; left > 0; left--) {
        ucs_status_ptr_t posted = start(rig, 0, &rig->send_params);
        if (unlikely(posted != NULL) &&
            (requests_add(&rig->sends, posted) != 0 || requests_wait(&rig->sends, 0) != 0))
            return -1;
        const uint64_t ended = clock_ticks();
        histogram_tally(ticks, ended - began);
        worker_set_pulse(&rig->worker, ended);
        began = ended;
    }
    batch->end = clock_ns();
    loop_close_histogram(ticks, batch->count, began - first);
    return 0;
}

/* Starts `count` operations, a window at a time, and waits for the last. */
static ALWAYS_INLINE int loop_send(struct rig *rig, uint64_t count, start_hook *start)
{
    const int64_t allowed = (int64_t)rig->row.window - 1;
    const uint64_t burst = loop_burst(rig);
    while (count > 0) {
        uint64_t left = MIN(count, burst);
        count -= left;
        for (; left > 0; left--) {
            ucs_status_ptr_t posted = start(rig, 0, &rig->send_params);
            if (unlikely(posted != NULL) && (requests_add(&rig->sends, posted) != 0 ||
                                             requests_wait(&rig->sends, allowed) != 0))
                return -1;
        }
        worker_poll(&rig->worker);
        worker_beat(&rig->worker);
    }
    return requests_wait(&rig->sends, 0);
}

/*
 * The worker is polled only while a receive is waiting. That is the flow control: UCX would
 * otherwise store eager messages without bound.
 */
static ALWAYS_INLINE int loop_receive(struct rig *rig, struct batch *batch, expect_hook *expect)
{
    const int64_t allowed = (int64_t)rig->row.window - 1;
    for (uint64_t left = batch->peer_count; left > 0; left--)
        if (unlikely(expect(rig, 0) != 0 || requests_wait(&rig->receives, allowed) != 0))
            return -1;
    if (requests_wait(&rig->receives, 0) != 0)
        return -1;
    batch->end = clock_ns();
    return 0;
}

static ALWAYS_INLINE int loop_exchange(struct rig *rig, struct batch *batch, start_hook *start,
                                       expect_hook *expect)
{
    const int64_t window = rig->row.window;
    const uint64_t burst = MIN(loop_burst(rig), rig->row.window);
    uint64_t to_send = batch->count;
    uint64_t to_receive = batch->peer_count;
    for (uint32_t idle = 0;;) {
        for (; to_receive > 0 && rig->receives.pending < window; to_receive--)
            if (unlikely(expect(rig, 0) != 0))
                return -1;
        if (unlikely(to_receive == 0 && rig->receives.pending == 0))
            break;
        const uint64_t before = to_send;
        for (; to_send > 0 && before - to_send < burst && rig->sends.pending < window; to_send--)
            if (unlikely(loop_start(rig, start) != 0))
                return -1;
        if (to_send != before)
            worker_poll(&rig->worker);
        else if (unlikely(worker_step(&rig->worker, &idle, true) != 0))
            return -1;
    }
    batch->end = clock_ns();
    if (requests_wait(&rig->sends, window - 1) != 0)
        return -1;
    return loop_send(rig, to_send, start);
}

/*
 * The receiver keeps the time. It starts its clock before the second sync lets the sender go, and
 * stops it on the last arrival, so no byte travels outside the span.
 */
static ALWAYS_INLINE int loop_messages(struct rig *rig, struct batch *batch, start_hook *start,
                                       expect_hook *expect)
{
    if (rig_sync(rig) != 0)
        return -1;
    if (batch->peer_count > 0)
        batch->start = clock_ns();
    if (rig_sync(rig) != 0)
        return -1;
    if (batch->peer_count == 0)
        return loop_send(rig, batch->count, start);
    if (batch->count == 0)
        return loop_receive(rig, batch, expect);
    return loop_exchange(rig, batch, start, expect);
}

/* The origin keeps the time, up to the end of a flush. The target serves in the closing sync. */
static ALWAYS_INLINE int loop_one_sided(struct rig *rig, struct batch *batch, start_hook *start)
{
    if (rig_sync(rig) != 0)
        return -1;
    if (batch->count == 0)
        return 0;
    batch->start = clock_ns();
    /* Both ways, each end's span must begin before the other's first operation. */
    if (batch->peer_count > 0 && rig_sync(rig) != 0)
        return -1;
    if (loop_send(rig, batch->count, start) != 0 || endpoint_flush(&rig->endpoint) != 0)
        return -1;
    batch->end = clock_ns();
    return 0;
}

/*
 * Defines latency() and bandwidth() for a mode in which one end sends and the other receives,
 * from its start() and expect().
 */
#define LOOP_DEFINE_MESSAGE_LOOPS                                                     \
    static ALWAYS_INLINE int send_turn(struct rig *rig, uint64_t turn)                \
    {                                                                                 \
        (void)turn;                                                                   \
        return loop_start(rig, start);                                                \
    }                                                                                 \
    static ALWAYS_INLINE int await_turn(struct rig *rig, uint64_t turn)               \
    {                                                                                 \
        (void)turn;                                                                   \
        return expect(rig, 0) != 0 ? -1 : requests_wait(&rig->receives, 0);           \
    }                                                                                 \
    static int latency(struct rig *rig, struct batch *batch, struct histogram *ticks) \
    {                                                                                 \
        return loop_ping_pong(rig, batch, ticks, send_turn, await_turn);              \
    }                                                                                 \
    static int bandwidth(struct rig *rig, struct batch *batch)                        \
    {                                                                                 \
        return loop_messages(rig, batch, start, expect);                              \
    }

#endif
