#include "src/measure/common_span.h"

#include <math.h>
#include <sys/param.h>

#include "lib/clock.h"
#include "src/measure/batch_progress.h"

enum {
    /* Only whole messages are seen to arrive, so the span must hold many of the slowest link's. */
    LEAST_MESSAGES = 12,
    TRIES = 4,
};

static int run_batch(const struct sweep *sweep, int64_t time, struct error *err)
{
    const struct phase phase = {PHASE_BATCH, time, .part_time = time / BATCH_PROGRESS_PARTS};
    return sweep_run_phase(sweep, &phase, err);
}

static int64_t time_needed(const struct sweep *sweep)
{
    int64_t time = sweep->plan->time;
    FOR_EACH_LIVE_SET (set, sweep->coordinator) {
        const struct timing *timing = sweep_timing(sweep, set);
        const int64_t message_ns = timing->ns[SIDE_LOCAL] / (int64_t)timing->count[SIDE_LOCAL];
        time = MAX(time, LEAST_MESSAGES * MIN(message_ns, (int64_t)MAX_SLICE_NS));
    }
    return time;
}

static struct span find_span(const struct sweep *sweep)
{
    struct span common = {0, NEVER};
    FOR_EACH_LIVE_SET (set, sweep->coordinator) {
        const struct span own = batch_progress_span(sweep_timing(sweep, set));
        common = (struct span){MAX(common.start, own.start), MIN(common.end, own.end)};
    }
    return common;
}

/* Narrows the sample of a set's last batch to the span. */
static void restrict_to_span(struct timing *timing, struct span span)
{
    struct sample *sample = &timing->sample;
    const double messages =
        batch_progress_at(timing, span.end) - batch_progress_at(timing, span.start);
    sample_set_length(sample, span_length(span));
    sample->operations[SIDE_LOCAL] = (uint64_t)MAX(1, llround(messages));
    sample->speed = fmax(messages, 1e-3) * NS_PER_S / (double)sample->total_ns;
}

/*
 * Each batch gives the rates for the next one's counts. Sets that start far apart, or whose rates
 * change, leave a short span, and then a longer batch follows.
 */
int common_span_measure(struct sweep *sweep, size_t index, struct error *err)
{
    (void)index;
    const struct coordinator *coordinator = sweep->coordinator;
    struct span span = {0};
    if (sweep_warm_up(sweep, sweep->plan->time, err) != 0 ||
        run_batch(sweep, sweep->plan->time / 4, err) != 0)
        return -1;
    const int64_t wanted = time_needed(sweep);
    for (int try = 0; try < TRIES && span_length(span) < wanted / 2; try++) {
        for (size_t i = 0; i < coordinator->set_count; i++)
            sweep->timings[i].sample = (struct sample){0};
        if (run_batch(sweep, wanted << MAX(0, try - 1), err) != 0)
            return -1;
        span = find_span(sweep);
    }
    if (span_length(span) <= 0)
        return fail(
            err, ERROR_CHECK,
            "the links never all ran at the same time, so they have no total; raise --time");
    FOR_EACH_LIVE_SET (set, coordinator)
        restrict_to_span(sweep_timing(sweep, set), span);
    return sweep_finish_row(sweep, err);
}
