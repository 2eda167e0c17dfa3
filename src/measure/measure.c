/*
 * Runners work in batches of a count that both ends know, so the timed loops read no deadline.
 * Each batch's rate gives the next one's count.
 */
#include "src/measure/measure.h"

#include <math.h>
#include <sys/param.h>

#include "lib/clock.h"
#include "src/base/signals.h"
#include "src/config/placement.h"
#include "src/measure/round.h"
#include "src/runner/link.h"

/* A short batch can fit in a shaper's burst or a socket's buffer, and promise too much. */
#define MAX_GROWTH 16.0
#define LONGEST_BATCH_NS (2 * NS_PER_S)
#define LONGEST_WARMUP_NS (200 * NS_PER_MS)

/* A bandwidth batch spends one round trip filling and draining the link. This keeps that small. */
enum {
    LEAST_ROUND_TRIPS = 40
};

struct measurement {
    struct session *session;
    const struct row *row;
    int64_t least_ns; /* of a timed batch */
                      /* The last batch, by the side that starts the operations. */
    uint64_t count[SIDE_COUNT];
    int64_t ns[SIDE_COUNT];
};

static bool on_one_cpu(const struct session *session, size_t pair)
{
    return session->same_machine && json_number(session->replies[SIDE_LOCAL][pair], "cpu") ==
                                        json_number(session->replies[SIDE_PEER][pair], "cpu");
}

static cJSON *make_run(const struct session *session, enum side side, size_t pair,
                       const void *context)
{
    const struct measurement *measurement = context;
    const struct row *row = measurement->row;
    const bool ping_pong = row->test == TEST_LAT && row->mode->answered;
    const uint64_t *count = measurement->count;
    cJSON *order = frame_new("run");
    json_set_count(order, "count", count[ping_pong ? SIDE_LOCAL : side]);
    json_set_count(order, "peer_count", count[side_other(side)]);
    /* The scheduler can take longer than a row lasts to separate two spinning processes. */
    if (side == SIDE_PEER && !session->options->sleeps && on_one_cpu(session, pair))
        json_set_copy(order, "leave_cpu", json_get(session->replies[side][pair], "cpu"));
    return order;
}

/* From the first start to the last end of all pairs, so that their sum never beats the link. */
static int64_t span_on(const struct session *session, enum side side)
{
    uint64_t start = UINT64_MAX;
    uint64_t end = 0;
    for (size_t pair = 0; pair < session->pairs; pair++) {
        start = MIN(start, json_u64(session->replies[side][pair], "start"));
        end = MAX(end, json_u64(session->replies[side][pair], "end"));
    }
    return end > start ? (int64_t)MIN(end - start, INT64_MAX / 2) : 1;
}

static int64_t last_ns(const struct measurement *measurement)
{
    return MAX(measurement->ns[SIDE_LOCAL], measurement->ns[SIDE_PEER]);
}

static int run_batch(struct measurement *measurement, struct error *err)
{
    const struct row *row = measurement->row;
    const bool receiver_times = row->test != TEST_LAT && row->mode->flow == FLOW_MESSAGES;
    if (session_order(measurement->session, make_run, measurement, err) != 0)
        return -1;
    for (enum side side = SIDE_LOCAL; side < SIDE_COUNT; side++) {
        if (measurement->count[side] > 0)
            measurement->ns[side] =
                span_on(measurement->session, receiver_times ? side_other(side) : side);
    }
    return 0;
}

static void set_count(struct measurement *measurement, uint64_t count)
{
    measurement->count[SIDE_LOCAL] = count;
    measurement->count[SIDE_PEER] = measurement->row->test == TEST_BIBW ? count : 0;
}

/* Each direction gets the count that should last `ns`, so that the two end together. */
static void aim_at(struct measurement *measurement, int64_t ns)
{
    const double wanted = (double)MIN(MAX(ns, 1), MAX(LONGEST_BATCH_NS, measurement->least_ns));
    const double allowed = fmin(wanted, MAX_GROWTH * (double)last_ns(measurement));
    for (size_t side = 0; side < SIDE_COUNT; side++) {
        const double count = (double)measurement->count[side];
        if (count > 0)
            measurement->count[side] =
                (uint64_t)fmin((double)PLAN_MAX_ITERATIONS,
                               ceil(count * fmin(allowed / (double)measurement->ns[side],
                                                 MAX_GROWTH * MAX_GROWTH)));
    }
}

static int warm_up(struct measurement *measurement, const struct plan *plan, struct error *err)
{
    set_count(measurement, plan->fixed_warmup ? MAX(plan->warmup, 1) : 1);
    if (plan->fixed_warmup)
        return plan->warmup == 0 ? 0 : run_batch(measurement, err);

    /* The first batch pays for page faults and protocol selection, and tells nothing. */
    const int64_t enough = MAX(MIN(plan->time / 10, LONGEST_WARMUP_NS), measurement->least_ns / 5);
    if (run_batch(measurement, err) != 0)
        return -1;
    do {
        aim_at(measurement, enough + enough / 2);
        if (run_batch(measurement, err) != 0)
            return -1;
    } while (last_ns(measurement) < enough);
    return 0;
}

static void add_batch(struct sample *sample, const struct measurement *measurement)
{
    const struct session *session = measurement->session;
    const int64_t ns = last_ns(measurement);
    bool one_core = false;
    for (size_t pair = 0; pair < session->pairs; pair++) {
        struct histogram ticks;
        one_core = one_core || on_one_cpu(session, pair);
        for (size_t side = 0; side < SIDE_COUNT; side++)
            sample->cpu_ns[side] += json_number(session->replies[side][pair], "cpu_share") *
                                    (double)ns / (double)session->pairs;
        if (measurement->row->test == TEST_LAT) {
            link_read_histogram(&ticks, json_get(session->replies[SIDE_LOCAL][pair], "ticks"));
            histogram_merge(&sample->ticks, &ticks);
        }
    }
    for (size_t side = 0; side < SIDE_COUNT; side++) {
        sample->operations[side] += measurement->count[side] * session->pairs;
    }
    sample->total_ns += ns;
    sample->one_core_ns += one_core ? ns : 0;
}

static int time_batches(struct measurement *measurement, const struct plan *plan,
                        struct sample *sample, struct error *err)
{
    do {
        /* Aiming a little high makes one batch enough, most of the time. */
        if (plan->iterations != 0)
            set_count(measurement, plan->iterations);
        else if (last_ns(measurement) > 0)
            aim_at(measurement,
                   MAX(plan->time - sample->total_ns + plan->time / 16, measurement->least_ns));
        if (run_batch(measurement, err) != 0)
            return -1;
        add_batch(sample, measurement);
    } while (plan->iterations == 0 && sample->total_ns < plan->time);
    return 0;
}

static int take_sample(struct measurement *measurement, const struct plan *plan,
                       struct sample *sample, struct error *err)
{
    /* A pause, as by Ctrl-Z, is no part of the link's speed, so the repeat starts again. */
    do {
        *sample = (struct sample){.ticks.min = UINT64_MAX};
        if (warm_up(measurement, plan, err) != 0 ||
            time_batches(measurement, plan, sample, err) != 0)
            return -1;
    } while (signals_resumed());
    return 0;
}

int measure_row(struct session *session, const struct plan *plan, struct row *row,
                struct error *err)
{
    struct measurement measurement = {
        .session = session,
        .row = row,
        .least_ns = row->test == TEST_LAT ? 0 : LEAST_ROUND_TRIPS * session->round_trip};
    struct sample sample;
    cJSON *transports = cJSON_CreateArray();
    int result = -1;
    if (round_begin_row(session, row->test, row->size, plan->window, err) == 0 &&
        take_sample(&measurement, plan, &sample, err) == 0 &&
        round_end_row(session, transports, err) == 0) {
        row->bounce = bounce_merge(row->bounce, placement_bounce(session, row->mode));
        result = row_add(row, &sample, transports, err);
    }
    cJSON_Delete(transports);
    return result;
}
