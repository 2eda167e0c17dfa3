/*
 * Traffic at a set rate. Operation N of a batch is due N gaps after the first, so a sender that
 * was held up catches up.
 */
#include <math.h>
#include <sys/param.h>

#include "lib/clock.h"
#include "lib/p2p/p2p_bench.h"

#define LONGEST_WAIT_NS NS_PER_MS

static int64_t after_gaps(const struct pacer *pacer, int64_t origin, uint64_t gaps)
{
    return origin + (int64_t)fmin((double)gaps * pacer->gap_ns, (double)(NEVER / 2));
}

static int64_t next_due(struct pacer *pacer)
{
    if (pacer->origin == 0)
        pacer->origin = clock_ns();
    return after_gaps(pacer, pacer->origin, pacer->taken);
}

/* Waiting on purpose is no stall, so it counts as progress. */
static int serve_until(struct worker *worker, int64_t time)
{
    struct pollfd room[1];
    for (int64_t left = 0; (left = time - clock_ns()) > 0 && worker->status == UCS_OK;) {
        if (!worker_poll(worker))
            worker_await(worker, room, 0, 0, MIN(left, LONGEST_WAIT_NS));
        worker_note_progress(worker);
    }
    return worker->status == UCS_OK ? 0 : -1;
}

uint64_t pacer_take(struct p2p_bench *p2p, uint64_t most)
{
    struct pacer *pacer = &p2p->pacer;
    if (!p2p_bench_is_paced(p2p) || most == 0)
        return most;
    const int64_t due = next_due(pacer);
    const int64_t late = clock_ns() - due;
    if (late < 0) {
        worker_note_progress(&p2p->worker);
        return 0;
    }
    const uint64_t count = (uint64_t)fmin((double)most, 1 + (double)late / pacer->gap_ns);
    pacer->taken += count;
    return count;
}

int pacer_wait(struct p2p_bench *p2p, uint64_t count)
{
    if (!p2p_bench_is_paced(p2p))
        return 0;
    const int64_t due = next_due(&p2p->pacer);
    p2p->pacer.taken += count;
    return serve_until(&p2p->worker, due);
}

/*
 * Back to back, thousands of round trips would fit in a moment when the queue is empty, and decide
 * the p50. So they start as far apart as the longest recent one took, and never catch up.
 */
int pacer_rest(struct p2p_bench *p2p)
{
    struct pacer *pacer = &p2p->pacer;
    const int64_t began = next_due(pacer);
    pacer->peak_ns = MAX(clock_ns() - began, pacer->peak_ns - pacer->peak_ns / 8);
    const int result =
        serve_until(&p2p->worker, began + MAX((int64_t)pacer->gap_ns, pacer->peak_ns));
    pacer->origin = clock_ns();
    return result;
}

int pacer_end_batch(struct p2p_bench *p2p, struct batch *batch)
{
    const bool times_peer = p2p->mode->flow == FLOW_MESSAGES && p2p->row.blocks == 0;
    if (!p2p_bench_is_paced(p2p) || p2p->row.latency || batch->end == 0)
        return 0;
    const int64_t due =
        after_gaps(&p2p->pacer, batch->start, times_peer ? batch->peer_count : batch->count);
    batch->end = MAX(batch->end, due);
    return serve_until(&p2p->worker, due);
}

static void send_due(struct p2p_bench *p2p, struct batch *batch)
{
    const int64_t room = MAX(0, (int64_t)p2p->row.window - p2p->sends.pending);
    const uint64_t due = pacer_take(p2p, (uint64_t)room);
    for (uint64_t i = 0; i < due; i++)
        requests_add(&p2p->sends, p2p->loops->start(p2p, 0, &p2p->send_params));
    batch->count += due;
}

/* Its progress is hidden meanwhile, or it would cover up a stall of what is being measured. */
void p2p_bench_run_background(struct p2p_bench *p2p, struct batch *batch, int fd)
{
    static _Atomic uint64_t unwatched;
    struct worker *worker = &p2p->worker;
    _Atomic uint64_t *watched = worker->progress;
    struct pollfd fds[2] = {{.fd = fd, .events = POLLIN}};
    worker->progress = &unwatched;
    p2p->pacer = (struct pacer){.gap_ns = batch->gap_ns};
    batch->start = clock_ns();
    do {
        int64_t wait_ns = LONGEST_WAIT_NS;
        if (p2p->leads)
            send_due(p2p, batch);
        if (p2p->leads && p2p->sends.pending < p2p->row.window)
            wait_ns = MIN(wait_ns, next_due(&p2p->pacer) - clock_ns());
        if (!worker_poll(worker) && wait_ns > 0)
            worker_await(worker, fds, 1, 0, wait_ns);
    } while (worker->status == UCS_OK && poll(fds, 1, 0) <= 0);
    batch->end = clock_ns();
    /* No active message was expected, so each one that has arrived made the count lower. */
    batch->peer_count = (uint64_t)MAX(0, -p2p->receives.pending);
    worker->progress = watched;
}
