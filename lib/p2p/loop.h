/*
 * The timed loops, shared by all modes. A mode passes its `static inline` hooks. The loops are
 * always inlined, so the calls become direct. Nothing here allocates, logs or checks a deadline.
 *
 * During timing, all messages of a window use the same first `size` bytes of each buffer.
 */
#ifndef LIB_P2P_LOOP_H
#define LIB_P2P_LOOP_H

#include <sys/param.h>

#include "lib/clock.h"
#include "lib/histogram.h"
#include "lib/p2p/p2p_bench.h"

/* Sends ping or pong number `turn`, or waits for it. */
typedef int turn_hook(struct p2p_bench *p2p, uint64_t turn);

/* `done` counts the operations of this batch that have completed. */
static ALWAYS_INLINE void marks_note(struct marks *marks, uint64_t done)
{
    if (unlikely(done >= marks->next))
        marks_add(marks, done);
}

static ALWAYS_INLINE int loop_start(struct p2p_bench *p2p, start_hook *start)
{
    return requests_add(&p2p->sends, start(p2p, 0, &p2p->send_params));
}

/* Operations that complete at once never poll the worker, so the loop polls after this many. */
static inline uint64_t loop_burst(const struct p2p_bench *p2p)
{
    const size_t most = 256;
    return MAX(1, MIN(most, ((size_t)4 << 20) / p2p->row.size));
}

static inline void loop_close_histogram(struct histogram *ticks, uint64_t count, uint64_t sum)
{
    ticks->count = count;
    ticks->sum = sum;
}

/* In a paced latency row, it waits for the next operation, and moves `*began` to its start. */
static ALWAYS_INLINE int loop_rest(struct p2p_bench *p2p, uint64_t *began)
{
    if (likely(!p2p_bench_is_paced(p2p)))
        return 0;
    const int result = pacer_rest(p2p);
    *began = clock_ticks();
    return result;
}

/* The leader times round trips. It records each one while the next is in flight. */
static ALWAYS_INLINE int loop_ping_pong(struct p2p_bench *p2p, struct batch *batch,
                                        struct histogram *ticks, turn_hook *send, turn_hook *await)
{
    const uint64_t count = batch->count;
    if (p2p_bench_sync(p2p) != 0)
        return -1;
    if (!p2p->leads) {
        for (uint64_t turn = 0; turn < count; turn++)
            if (unlikely(await(p2p, turn) != 0 || send(p2p, turn) != 0))
                return -1;
        return requests_wait(&p2p->sends, 0);
    }

    batch->start = clock_ns();
    uint64_t sent = clock_ticks();
    uint64_t sum = 0;
    if (send(p2p, 0) != 0)
        return -1;
    for (uint64_t turn = 0; turn < count; turn++) {
        if (unlikely(await(p2p, turn) != 0))
            return -1;
        const uint64_t answered = clock_ticks();
        const uint64_t took = answered - sent;
        sent = answered;
        if (likely(turn + 1 < count) &&
            unlikely(loop_rest(p2p, &sent) != 0 || send(p2p, turn + 1) != 0))
            return -1;
        histogram_add_bucket(ticks, took);
        worker_set_progress(&p2p->worker, answered);
        sum += took;
    }
    batch->end = clock_ns();
    loop_close_histogram(ticks, count, sum);
    return requests_wait(&p2p->sends, 0);
}

/* The leader times whole operations, one at a time. It records each while the next is in flight. */
static ALWAYS_INLINE int loop_one_by_one(struct p2p_bench *p2p, struct batch *batch,
                                         struct histogram *ticks, start_hook *start)
{
    if (p2p_bench_sync(p2p) != 0)
        return -1;
    if (!p2p->leads)
        return 0;

    batch->start = clock_ns();
    uint64_t began = clock_ticks();
    uint64_t took = 0;
    uint64_t sum = 0;
    const uint64_t count = batch->count;
    for (uint64_t done = 0; done < count; done++) {
        ucs_status_ptr_t posted = start(p2p, 0, &p2p->send_params);
        if (likely(done > 0))
            histogram_add_bucket(ticks, took);
        if (unlikely(posted != NULL) &&
            (requests_add(&p2p->sends, posted) != 0 || requests_wait(&p2p->sends, 0) != 0))
            return -1;
        const uint64_t ended = clock_ticks();
        worker_set_progress(&p2p->worker, ended);
        took = ended - began;
        sum += took;
        began = ended;
        if (unlikely(loop_rest(p2p, &began) != 0))
            return -1;
    }
    batch->end = clock_ns();
    if (count > 0)
        histogram_add_bucket(ticks, took);
    loop_close_histogram(ticks, count, sum);
    return 0;
}

/* Waits for the last of `count` operations. It notes completions in `marks`, which may be NULL. */
static inline int loop_drain(struct requests *group, uint64_t count, struct marks *marks)
{
    for (int64_t pending = 0; (pending = group->pending) > 0;) {
        if (requests_wait(group, marks == NULL ? 0 : pending - 1) != 0)
            return -1;
        if (marks != NULL)
            marks_note(marks, count - (uint64_t)MIN(group->pending, (int64_t)count));
    }
    return 0;
}

/* Starts `count` operations, a window at a time, and waits for the last. `marks` may be NULL. */
static ALWAYS_INLINE int loop_send(struct p2p_bench *p2p, uint64_t count, start_hook *start,
                                   struct marks *marks)
{
    const int64_t allowed = (int64_t)p2p->row.window - 1;
    const uint64_t burst = MIN(loop_burst(p2p), p2p->marks.stride);
    for (uint64_t started = 0; started < count;) {
        uint64_t left = MIN(count - started, burst);
        if (unlikely(p2p_bench_is_paced(p2p))) {
            if (pacer_wait(p2p, 1) != 0)
                return -1;
            left = 1 + pacer_take(p2p, left - 1);
        }
        started += left;
        for (; left > 0; left--) {
            ucs_status_ptr_t posted = start(p2p, 0, &p2p->send_params);
            if (likely(posted == NULL))
                continue;
            if (requests_add(&p2p->sends, posted) != 0 || requests_wait(&p2p->sends, allowed) != 0)
                return -1;
        }
        worker_poll(&p2p->worker);
        worker_note_progress(&p2p->worker);
        if (marks != NULL)
            marks_note(marks, started - (uint64_t)p2p->sends.pending);
    }
    return loop_drain(&p2p->sends, count, marks);
}

/*
 * Waits until no more than `allowed` receives are pending. A receiver that has caught up would read
 * the cache line that the sender is writing, and slow it down. So after a poll that finds only a
 * few messages, it lets the sender get ahead.
 */
static ALWAYS_INLINE int loop_await_receives(struct p2p_bench *p2p, int64_t allowed)
{
    uint32_t idle = 0;
    for (int64_t before = 0; (before = p2p->receives.pending) > allowed;) {
        if (unlikely(worker_step(&p2p->worker, &idle, true) != 0))
            return -1;
        const int64_t arrived = before - p2p->receives.pending;
        if (arrived > 0 && arrived < P2P_BENCH_FEW_MESSAGES && p2p->back_off_ticks > 0)
            for (const uint64_t began = clock_ticks(); clock_ticks() - began < p2p->back_off_ticks;)
                continue;
    }
    return 0;
}

/*
 * The worker is polled only while a receive is waiting. That is the flow control: UCX would
 * otherwise store eager messages without bound.
 */
static ALWAYS_INLINE int loop_receive(struct p2p_bench *p2p, struct batch *batch,
                                      expect_hook *expect)
{
    const int64_t allowed = (int64_t)p2p->row.window - 1;
    for (uint64_t expected = 0; expected < batch->peer_count;) {
        uint64_t left = MIN(batch->peer_count - expected, p2p->marks.stride);
        expected += left;
        for (; left > 0; left--)
            if (unlikely(expect(p2p, 0) != 0 || loop_await_receives(p2p, allowed) != 0))
                return -1;
        marks_note(&p2p->marks, expected - (uint64_t)MAX(p2p->receives.pending, 0));
    }
    if (loop_drain(&p2p->receives, batch->peer_count, &p2p->marks) != 0)
        return -1;
    batch->end = clock_ns();
    return 0;
}

static ALWAYS_INLINE int loop_exchange(struct p2p_bench *p2p, struct batch *batch,
                                       start_hook *start, expect_hook *expect)
{
    const int64_t window = p2p->row.window;
    const uint64_t burst = MIN(loop_burst(p2p), p2p->row.window);
    uint64_t to_send = batch->count;
    uint64_t to_receive = batch->peer_count;
    for (uint32_t idle = 0;;) {
        for (; to_receive > 0 && p2p->receives.pending < window; to_receive--)
            if (unlikely(expect(p2p, 0) != 0))
                return -1;
        marks_note(&p2p->marks,
                   batch->peer_count - to_receive - (uint64_t)MAX(p2p->receives.pending, 0));
        if (unlikely(to_receive == 0 && p2p->receives.pending == 0))
            break;
        const uint64_t before = to_send;
        const bool is_paced = p2p_bench_is_paced(p2p);
        const uint64_t due = unlikely(is_paced)
                                 ? pacer_take(p2p, to_send > 0 && p2p->sends.pending < window)
                                 : burst;
        for (; to_send > 0 && before - to_send < due && p2p->sends.pending < window; to_send--)
            if (unlikely(loop_start(p2p, start) != 0))
                return -1;
        if (to_send != before)
            worker_poll(&p2p->worker);
        else if (unlikely(worker_step(&p2p->worker, &idle, !is_paced) != 0))
            return -1;
    }
    batch->end = clock_ns();
    if (requests_wait(&p2p->sends, window - 1) != 0)
        return -1;
    return loop_send(p2p, to_send, start, NULL);
}

/*
 * The receiver measures the time. It starts its clock before the second sync releases the sender,
 * and stops it at the last arrival, so no byte travels outside the timed interval.
 */
static ALWAYS_INLINE int loop_messages(struct p2p_bench *p2p, struct batch *batch,
                                       start_hook *start, expect_hook *expect)
{
    if (p2p_bench_sync(p2p) != 0)
        return -1;
    if (batch->peer_count > 0)
        batch->start = clock_ns();
    if (p2p_bench_sync(p2p) != 0)
        return -1;
    if (batch->peer_count == 0)
        return loop_send(p2p, batch->count, start, NULL);
    if (batch->count == 0)
        return loop_receive(p2p, batch, expect);
    return loop_exchange(p2p, batch, start, expect);
}

/* The origin measures the time, until a flush ends. The target polls in the sync that follows. */
static ALWAYS_INLINE int loop_one_sided(struct p2p_bench *p2p, struct batch *batch,
                                        start_hook *start)
{
    if (p2p_bench_sync(p2p) != 0)
        return -1;
    if (batch->count == 0)
        return 0;
    batch->start = clock_ns();
    /* With traffic both ways, each end must start its clock before the other starts sending. */
    if (batch->peer_count > 0 && p2p_bench_sync(p2p) != 0)
        return -1;
    if (loop_send(p2p, batch->count, start, &p2p->marks) != 0 ||
        endpoint_flush(&p2p->endpoint) != 0)
        return -1;
    batch->end = clock_ns();
    return 0;
}

/*
 * Defines MODE_latency() and MODE_bandwidth() for a mode in which one end sends and the other
 * receives, from its MODE_start() and MODE_expect().
 */
#define LOOP_DEFINE_MESSAGE_LOOPS(mode)                                                            \
    static ALWAYS_INLINE int mode##_ping(struct p2p_bench *p2p, uint64_t turn)                     \
    {                                                                                              \
        (void)turn;                                                                                \
        return loop_start(p2p, mode##_start);                                                      \
    }                                                                                              \
    static ALWAYS_INLINE int mode##_await_ping(struct p2p_bench *p2p, uint64_t turn)               \
    {                                                                                              \
        (void)turn;                                                                                \
        return mode##_expect(p2p, 0) != 0 ? -1 : requests_wait(&p2p->receives, 0);                 \
    }                                                                                              \
    static int mode##_latency(struct p2p_bench *p2p, struct batch *batch, struct histogram *ticks) \
    {                                                                                              \
        return loop_ping_pong(p2p, batch, ticks, mode##_ping, mode##_await_ping);                  \
    }                                                                                              \
    static int mode##_bandwidth(struct p2p_bench *p2p, struct batch *batch)                        \
    {                                                                                              \
        return loop_messages(p2p, batch, mode##_start, mode##_expect);                             \
    }

#endif
