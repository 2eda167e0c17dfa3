#include "src/measure/driver.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "lib/clock.h"
#include "src/base/signals.h"
#include "src/base/text.h"
#include "src/base/units.h"
#include "src/cluster/devices.h"
#include "src/host/pci.h"

/* A short batch can fit in a shaper's burst or a socket's buffer, and so overstate the rate. */
#define MAX_GROWTH 16.0
#define LONGEST_BATCH_NS (2 * NS_PER_S)
#define LONGEST_WARMUP_NS (200 * NS_PER_MS)

enum {
    /* A bandwidth batch loses one round trip to fill and drain the link, so it lasts many. */
    LEAST_ROUND_TRIPS = 40,
    SLOWEST_NS_PER_BYTE = 10, /* of a transport that moves a whole message in one step */
};

static int64_t last_ns(const struct timing *timing)
{
    return MAX(timing->ns[SIDE_LOCAL], timing->ns[SIDE_PEER]);
}

int64_t timing_shortest_batch(const struct timing *timing)
{
    return timing->row->test == TEST_LAT ? 0 : LEAST_ROUND_TRIPS * timing->set->round_trip;
}

int64_t timing_longest_batch(const struct timing *timing)
{
    return MAX(LONGEST_BATCH_NS, timing_shortest_batch(timing));
}

int64_t timing_operation_ns(const struct timing *timing)
{
    return last_ns(timing) == 0 ? 0 : last_ns(timing) / (int64_t)timing->count[SIDE_LOCAL];
}

int64_t timing_least_stall(const struct timing *timing, int64_t wanted)
{
    const int64_t slowest = (int64_t)timing->row->size * SLOWEST_NS_PER_BYTE;
    const int64_t operation_ns = last_ns(timing) == 0 ? slowest : timing_operation_ns(timing);
    const int64_t least =
        MAX(MAX(wanted, 4 * timing->set->round_trip), MIN(3 * operation_ns, slowest));
    return MIN(least, (int64_t)MAX_SLICE_NS);
}

void timing_set_count(struct timing *timing, uint64_t count)
{
    timing->count[SIDE_LOCAL] = count;
    timing->count[SIDE_PEER] = timing->row->test == TEST_BIBW ? count : 0;
    timing->is_due = true;
}

/* Each direction goes by its own rate in the last batch, so that the two end together. */
void timing_aim(struct timing *timing, int64_t ns)
{
    if (last_ns(timing) == 0) {
        timing_set_count(timing, 1);
        return;
    }
    const double allowed = fmin((double)MAX(ns, 1), MAX_GROWTH * (double)last_ns(timing));
    for (size_t side = 0; side < SIDE_COUNT && timing->count[side] > 0; side++) {
        const double growth = fmin(allowed / (double)timing->ns[side], MAX_GROWTH * MAX_GROWTH);
        timing->count[side] = (uint64_t)fmin((double)timing->sweep->largest_batch,
                                             ceil((double)timing->count[side] * growth));
    }
    timing->is_due = true;
}

void timing_reset_sum(struct timing *timing)
{
    sample_reset(&timing->sum);
    timing->elapsed = 0;
}

static double cpu_of(const struct message *reply)
{
    return reply->type == MSG_RAN        ? reply->ran.cpu
           : reply->type == MSG_COLL_RAN ? reply->coll_ran.cpu
                                         : -1;
}

/* The CPU on which a runner and that of an earlier node ended their last batch, or -1. */
static double shared_cpu(const struct node *node, size_t runner)
{
    const double cpu = cpu_of(&node->replies[runner]);
    uint32_t seen = 0;
    for (const struct node *other = node; seen < node->local_rank;) {
        if (!node_shares_machine(node, --other))
            continue;
        if (cpu_of(&other->replies[runner]) == cpu)
            return cpu;
        seen++;
    }
    return -1;
}

static bool shares_a_cpu(const struct node_set *set)
{
    FOR_EACH_NODE (node, set)
        for (size_t runner = 0; runner < set->runners; runner++)
            if (shared_cpu(node, runner) >= 0)
                return true;
    return false;
}

struct batch_order {
    const struct sweep *sweep;
    const struct batch_options *batch;
};

/* The scheduler can take longer than a row lasts to separate two spinning processes. */
static cJSON *make_run(const struct recipient *to, const void *context)
{
    const struct batch_order *order = context;
    const struct timing *timing = sweep_timing(order->sweep, to->set);
    if (!timing->is_due)
        return NULL;
    const double leave_cpu =
        to->set->options->params.sleeps ? -1 : shared_cpu(to->node, to->runner);
    return order->sweep->workload->make_run(timing, order->batch, to->node, leave_cpu);
}

static int end_batch(struct timing *timing, const struct batch_options *batch, struct error *err)
{
    timing->is_due = false;
    timing->ended_at = clock_ns();
    if (batch->is_timed)
        sample_reset(&timing->sample);
    if (timing->sweep->workload->read_batch(timing, batch, err) != 0)
        return -1;
    if (!batch->is_timed)
        return 0;
    if (shares_a_cpu(timing->set))
        timing->sample.one_core_ns = timing->sample.total_ns;
    sample_add(&timing->sum, &timing->sample, timing->set);
    timing->elapsed += last_ns(timing);
    return 0;
}

int sweep_run_batch(const struct sweep *sweep, struct batch_options batch, struct error *err)
{
    struct coordinator *coordinator = sweep->coordinator;
    const struct batch_order context = {sweep, &batch};
    const struct order run = {.type = sweep->workload->run, .make = make_run, .context = &context};
    if (order_each_within(coordinator, &run, batch.patience == 0 ? NEVER : batch.patience, err) !=
        0)
        return -1;
    FOR_EACH_LIVE_SET (set, coordinator) {
        struct timing *timing = sweep_timing(sweep, set);
        if (!timing->is_due || end_batch(timing, &batch, failure_of(set, err)) == 0)
            continue;
        if (set->failure == NULL)
            return -1;
        coordinator_abort(coordinator, set);
    }
    return 0;
}

static bool is_batch_due(const struct sweep *sweep)
{
    FOR_EACH_LIVE_SET (set, sweep->coordinator)
        if (sweep_timing(sweep, set)->is_due)
            return true;
    return false;
}

int sweep_run_count(const struct sweep *sweep, uint64_t count, struct batch_options batch,
                    struct error *err)
{
    for (uint64_t done = 0; done < count; done += sweep->largest_batch) {
        FOR_EACH_LIVE_SET (set, sweep->coordinator)
            timing_set_count(sweep_timing(sweep, set), MIN(count - done, sweep->largest_batch));
        if (sweep_run_batch(sweep, batch, err) != 0)
            return -1;
    }
    return 0;
}

/* Aiming a little high makes one batch enough, most of the time. */
static void aim_at_rest(struct timing *timing, int64_t ns)
{
    const int64_t wanted = MAX(ns - timing->elapsed + ns / 16, timing_shortest_batch(timing));
    if (timing->elapsed == 0 || timing->elapsed < ns)
        timing_aim(timing, MIN(wanted, timing_longest_batch(timing)));
}

/* A set that has done enough waits for the others. */
int sweep_run_for(const struct sweep *sweep, int64_t ns, struct error *err)
{
    for (;;) {
        FOR_EACH_LIVE_SET (set, sweep->coordinator)
            aim_at_rest(sweep_timing(sweep, set), ns);
        if (!is_batch_due(sweep))
            return 0;
        if (sweep_run_batch(sweep, (struct batch_options){.is_timed = true}, err) != 0)
            return -1;
    }
}

/* The first batch pays for page faults and protocol selection, so its time is never enough. */
static void aim_at_warmup(struct timing *timing, int64_t ns, bool follows_first)
{
    const int64_t enough = MAX(ns, timing_shortest_batch(timing) / 5);
    const bool can_grow = timing->count[SIDE_LOCAL] < timing->sweep->largest_batch;
    if (follows_first || (last_ns(timing) < enough && can_grow))
        timing_aim(timing, enough + enough / 2);
}

/* The batches grow until one is long enough. */
int sweep_warm_up(const struct sweep *sweep, int64_t row_time, struct error *err)
{
    const struct batch_options untimed = {0};
    const int64_t ns = MIN(row_time / 10, LONGEST_WARMUP_NS);
    if (sweep->plan->fixed_warmup)
        return sweep_run_count(sweep, sweep->plan->warmup, untimed, err);
    if (sweep_run_count(sweep, 1, untimed, err) != 0)
        return -1;
    for (bool follows_first = true;; follows_first = false) {
        FOR_EACH_LIVE_SET (set, sweep->coordinator)
            aim_at_warmup(sweep_timing(sweep, set), ns, follows_first);
        if (!is_batch_due(sweep))
            return 0;
        if (sweep_run_batch(sweep, untimed, err) != 0)
            return -1;
    }
}

void sweep_add_row(struct sweep *sweep, struct row row)
{
    sweep->rows = array_grow(sweep->rows, sweep->row_count, sizeof(row));
    sweep->rows[sweep->row_count++] = row;
}

int sweep_stop_runners(struct sweep *sweep, struct error *err)
{
    sweep->coordinator->activity[0] = '\0';
    if (sweep->open_row == NULL)
        return 0;
    sweep->open_row = NULL;
    if (ORDER_ALL(sweep->coordinator, err, sweep->workload->drain) != 0)
        return -1;
    return order_stop_runners(sweep->coordinator, err);
}

int sweep_start_runners(struct sweep *sweep, const struct row *row, struct error *err)
{
    struct coordinator *coordinator = sweep->coordinator;
    if (sweep_stop_runners(sweep, err) != 0)
        return -1;
    snprintf(coordinator->activity, sizeof(coordinator->activity), "setting up%s%s",
             row->mode == NULL ? "" : " ", row->mode == NULL ? "" : row->mode->name);
    sweep->open_row = row;
    if (order_start_runners(coordinator, sweep->plan->pairs, NULL, err) != 0)
        return -1;
    return sweep->workload->open(sweep, row, err);
}

bool sweep_has_runners_for(const struct sweep *sweep, const struct row *row)
{
    return sweep->open_row != NULL && sweep->open_row->mode == row->mode;
}

static void name_row(const struct sweep *sweep, const struct row *row)
{
    struct coordinator *coordinator = sweep->coordinator;
    snprintf(coordinator->activity, sizeof(coordinator->activity), "%s%s%s at %s",
             row->mode == NULL ? collectives[row->op]->name : row->mode->name,
             row->mode == NULL ? "" : " ", row->mode == NULL ? "" : test_name(row->test),
             units_size(row->size).text);
    if (sweep->counts_repeats)
        text_append(coordinator->activity, sizeof(coordinator->activity),
                    ", repeat %" PRIu64 " of %" PRIu64, sweep->repeat + 1, sweep->plan->repeats);
}

static void reset_timing(struct timing *timing)
{
    for (size_t side = 0; side < SIDE_COUNT; side++) {
        timing->count[side] = 0;
        timing->ns[side] = 0;
    }
    timing->is_due = false;
    timing_reset_sum(timing);
}

static struct tally *tallies_of(const struct sweep *sweep, const struct node_set *set)
{
    return &sweep->tallies[(size_t)(set - sweep->coordinator->sets) * sweep->row_count];
}

int sweep_begin_probe(struct sweep *sweep, const struct row *row, struct error *err)
{
    struct coordinator *coordinator = sweep->coordinator;
    if (sweep->timings == NULL) {
        sweep->timings = xcalloc(coordinator->set_count, sizeof(*sweep->timings));
        sweep->tallies =
            xcalloc(coordinator->set_count * sweep->row_count, sizeof(*sweep->tallies));
    }
    FOR_EACH_LIVE_SET (set, coordinator) {
        struct timing *timing = sweep_timing(sweep, set);
        timing->sweep = sweep;
        timing->set = set;
        timing->row = row;
        timing->tally = NULL;
        reset_timing(timing);
        if (set->stall_finder != NULL)
            set->stall_finder->least = timing_least_stall(timing, sweep->least_stall);
    }
    /* The buffers get a pattern that no earlier row had. */
    const struct message begin =
        sweep->workload->begin_row(sweep, row, (uint32_t)(clock_ns() / NS_PER_US));
    return order_all(coordinator, &begin, err);
}

int sweep_begin_row(struct sweep *sweep, size_t index, struct error *err)
{
    const struct row *row = &sweep->rows[index];
    if (!sweep_has_runners_for(sweep, row) && sweep_start_runners(sweep, row, err) != 0)
        return -1;
    name_row(sweep, row);
    if (sweep_begin_probe(sweep, row, err) != 0)
        return -1;
    FOR_EACH_LIVE_SET (set, sweep->coordinator)
        sweep_timing(sweep, set)->tally = &tallies_of(sweep, set)[index];
    return 0;
}

int sweep_verify(const struct sweep *sweep, struct error *err)
{
    struct coordinator *coordinator = sweep->coordinator;
    if (ORDER_ALL(coordinator, err, sweep->workload->verify) != 0)
        return -1;
    FOR_EACH_LIVE_SET (set, coordinator) {
        struct tally *tally = sweep_timing(sweep, set)->tally;
        FOR_EACH_NODE (node, set) {
            for (size_t runner = 0; runner < set->runners; runner++) {
                const struct msg_route *route = &node->replies[runner].verified.route;
                placement_add_route(&tally->route, route);
                devices_check_used(set, node, route->transports);
                pci_note_route(json_get(node->host, "gpu"), route->transports);
            }
        }
    }
    return 0;
}

static int warm_up_and_time(const struct sweep *sweep, struct error *err)
{
    const struct plan *plan = sweep->plan;
    FOR_EACH_LIVE_SET (set, sweep->coordinator)
        reset_timing(sweep_timing(sweep, set));
    if (sweep_warm_up(sweep, plan->time, err) != 0)
        return -1;
    if (plan->iterations == 0)
        return sweep_run_for(sweep, plan->time, err);
    return sweep_run_count(sweep, plan->iterations, (struct batch_options){.is_timed = true}, err);
}

/* A pause, such as Ctrl-Z, would lower the speed, so the repeat starts again after one. */
int sweep_time_repeat(const struct sweep *sweep, struct error *err)
{
    do {
        if (warm_up_and_time(sweep, err) != 0)
            return -1;
    } while (signals_resumed());
    /* The links of a group that is split have little to do with this machine. */
    if (sweep->coordinator->sets == &sweep->coordinator->all)
        sweep->timings->sum.machine = machine_probe();
    return 0;
}

static int run_repeat(struct sweep *sweep, repeat_timer *time_repeat,
                      const struct progress *progress, struct error *err)
{
    const double steps = (double)(sweep->plan->repeats * sweep->row_count);
    for (size_t index = 0; index < sweep->row_count; index++) {
        if (sweep_begin_row(sweep, index, err) != 0)
            return -1;
        progress_show(progress, (double)(sweep->repeat * sweep->row_count + index) / steps,
                      sweep->coordinator->activity);
        if (time_repeat(sweep, err) != 0 || sweep_verify(sweep, err) != 0)
            return -1;
        FOR_EACH_LIVE_SET (set, sweep->coordinator) {
            const struct timing *timing = sweep_timing(sweep, set);
            tally_add(timing->tally, timing->row, set, &timing->sum);
        }
    }
    return sweep_stop_runners(sweep, err);
}

/*
 * Repeats are the outer loop, so that a passing disturbance spoils one repeat of many rows. Each
 * has fresh runners.
 */
int sweep_run_repeats(struct sweep *sweep, repeat_timer *time_repeat, bool shows_progress,
                      struct error *err)
{
    struct progress progress = progress_start(shows_progress);
    progress.expected_ns =
        plan_expect_time(sweep->plan, sweep->row_count, sweep->coordinator->all.report);
    int result = 0;
    sweep->counts_repeats = true;
    for (; sweep->repeat < sweep->plan->repeats && result == 0; sweep->repeat++)
        result = run_repeat(sweep, time_repeat, &progress, err);
    progress_clear(&progress);
    return result;
}

size_t sweep_report(const struct sweep *sweep, const struct node_set *set)
{
    size_t on_one_core = 0;
    for (size_t i = 0; i < sweep->row_count && sweep->tallies != NULL; i++) {
        const struct tally *tally = &tallies_of(sweep, set)[i];
        if (tally->repeat_count == 0)
            continue;
        struct result *result = RECORD_ADD(&set->report->data, results);
        sweep->workload->identify(sweep, set, &sweep->rows[i], result);
        tally_describe(tally, &sweep->rows[i], set, result);
        if (tally->timeline.count > 0)
            timeline_describe(&tally->timeline, &sweep->origin, result);
        on_one_core += 2 * tally->sum->one_core_ns > tally->sum->total_ns;
    }
    return on_one_core;
}

void sweep_close(struct sweep *sweep)
{
    if (sweep->tallies != NULL)
        for (size_t i = 0; i < sweep->coordinator->set_count * sweep->row_count; i++)
            tally_close(&sweep->tallies[i]);
    free(sweep->tallies);
    free(sweep->timings);
    free(sweep->rows);
}
