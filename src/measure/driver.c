/*
 * Runners work in batches of a count that all of them know, so the timed loops read no deadline.
 * Each batch's rate gives the next one's count.
 */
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
    LEAST_IN_SLICE = 4,       /* operations, so that they have a useful median */
    SLOWEST_NS_PER_BYTE = 10, /* of a transport that moves a whole message in one step */
};

static int64_t last_ns(const struct timing *timing)
{
    return MAX(timing->ns[SIDE_LOCAL], timing->ns[SIDE_PEER]);
}

static int64_t least_ns(const struct timing *timing)
{
    return timing->row->test == TEST_LAT ? 0 : LEAST_ROUND_TRIPS * timing->set->round_trip;
}

/* Returns whether there is anything to do. */
static bool set_count(struct timing *timing, uint64_t count)
{
    timing->count[SIDE_LOCAL] = MIN(count, timing->sweep->largest_batch);
    timing->count[SIDE_PEER] = timing->row->test == TEST_BIBW ? timing->count[SIDE_LOCAL] : 0;
    return count > 0;
}

/* Each direction gets the count that should last `ns`, so that the two end together. */
static void aim_at(struct timing *timing, int64_t ns)
{
    const int64_t longest =
        timing->phase->kind == PHASE_BATCH ? NEVER : MAX(LONGEST_BATCH_NS, least_ns(timing));
    const double wanted = (double)MIN(MAX(ns, 1), longest);
    const double allowed = fmin(wanted, MAX_GROWTH * (double)last_ns(timing));
    for (size_t side = 0; side < SIDE_COUNT; side++) {
        const double count = (double)timing->count[side];
        if (count > 0)
            timing->count[side] = (uint64_t)fmin(
                (double)timing->sweep->largest_batch,
                ceil(count * fmin(allowed / (double)timing->ns[side], MAX_GROWTH * MAX_GROWTH)));
    }
}

static bool plan_warmup(struct timing *timing, const struct phase *phase)
{
    const int64_t enough = MAX(phase->time, least_ns(timing) / 5);
    if (timing->batches == 0)
        return set_count(timing, 1);
    /* The first batch pays for page faults and protocol selection, so ignore its time. */
    if (timing->batches > 1 &&
        (last_ns(timing) >= enough || timing->count[SIDE_LOCAL] == timing->sweep->largest_batch))
        return false;
    aim_at(timing, enough + enough / 2);
    return true;
}

/* The count stays the same, so that a shaper's refilled bucket does not make the batches grow. */
static bool plan_resumption(struct timing *timing, const struct phase *phase)
{
    if (timing->batches == 0)
        aim_at(timing, phase->time);
    return timing->batches == 0 || timing->elapsed < phase->time / 2;
}

/* A slice has enough operations for a median. A bandwidth slice also keeps the window full. */
static bool plan_slice(struct timing *timing, const struct phase *phase)
{
    const int64_t operation_ns = last_ns(timing) / (int64_t)timing->count[SIDE_LOCAL];
    const int64_t windows =
        timing->row->test == TEST_LAT ? 0 : 2 * (int64_t)timing->sweep->plan->window;
    const int64_t for_median = MIN(LEAST_IN_SLICE * operation_ns, timing->sweep->plan->time);
    const int64_t for_window = MIN(windows * operation_ns, 8 * phase->time);
    if (timing->batches == 0)
        aim_at(timing, MAX(MAX(phase->time, least_ns(timing)), MAX(for_median, for_window)));
    return timing->batches == 0;
}

static bool plan_timed(struct timing *timing, const struct phase *phase)
{
    if (timing->batches > 0 && timing->elapsed >= phase->time)
        return false;
    /* Aiming a little high makes one batch enough, most of the time. */
    aim_at(timing, MAX(phase->time - timing->elapsed + phase->time / 16, least_ns(timing)));
    return true;
}

static bool plan_one_batch(struct timing *timing, const struct phase *phase)
{
    if (timing->batches == 0)
        aim_at(timing, MAX(phase->time, least_ns(timing)));
    return timing->batches == 0;
}

/* Chooses the next batch, and returns false if the phase is over. */
static bool plan_batch(struct timing *timing, const struct phase *phase)
{
    if (phase->is_counted)
        return timing->done < phase->count && set_count(timing, phase->count - timing->done);
    if (phase->kind == PHASE_WARM_UP)
        return plan_warmup(timing, phase);
    if (last_ns(timing) == 0)
        return set_count(timing, 1);
    if (phase->kind == PHASE_BATCH)
        return plan_one_batch(timing, phase);
    if (phase->kind == PHASE_SLICE)
        return plan_slice(timing, phase);
    return phase->kind == PHASE_RESUME ? plan_resumption(timing, phase) : plan_timed(timing, phase);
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

/* The scheduler can take longer than a row lasts to separate two spinning processes. */
static cJSON *make_run(const struct recipient *to, const void *timings)
{
    const struct timing *timing = (const struct timing *)timings + to->set_index;
    if (!timing->is_running)
        return NULL;
    return timing->sweep->workload->make_run(
        timing, to->node, to->set->options->sleeps ? -1 : shared_cpu(to->node, to->runner));
}

static int end_batch(struct timing *timing, struct error *err)
{
    const struct node_set *set = timing->set;
    const int64_t ns_before = timing->sample.total_ns;
    bool shares_cpu = false;
    timing->ended_at = clock_ns();
    if (timing->sweep->workload->read_batch(timing, err) != 0)
        return -1;
    FOR_EACH_NODE (node, set)
        for (size_t runner = 0; runner < set->runners; runner++)
            shares_cpu |= shared_cpu(node, runner) >= 0;
    timing->sample.one_core_ns += shares_cpu ? timing->sample.total_ns - ns_before : 0;
    timing->batches++;
    timing->done += timing->count[SIDE_LOCAL];
    timing->elapsed += last_ns(timing);
    for (size_t side = 0; side < SIDE_COUNT && timing->phase->kind == PHASE_SLICE; side++)
        timing->ns[side] = timing->typical_ns[side];
    return 0;
}

/* All sets start each batch together. One that has done enough waits for the others. */
int sweep_run_phase(const struct sweep *sweep, const struct phase *phase, struct error *err)
{
    struct timing *timings = sweep->timings;
    struct coordinator *coordinator = sweep->coordinator;
    const struct order run = {sweep->workload->run, make_run, timings, NULL};
    for (struct timing *timing = timings; timing < timings + coordinator->set_count; timing++) {
        timing->phase = phase;
        timing->is_timed = phase->kind != PHASE_WARM_UP && phase->kind != PHASE_RESUME;
        timing->batches = timing->done = 0;
        timing->elapsed = 0;
    }
    for (bool is_running = true; is_running;) {
        is_running = false;
        FOR_EACH_LIVE_SET (set, coordinator) {
            struct timing *timing = sweep_timing(sweep, set);
            timing->is_running =
                (timing->batches == 0 || timing->is_running) && plan_batch(timing, phase);
            is_running |= timing->is_running;
        }
        if (is_running && order_each(coordinator, &run, err) != 0)
            return -1;
        FOR_EACH_LIVE_SET (set, coordinator) {
            struct timing *timing = sweep_timing(sweep, set);
            if (!timing->is_running ||
                end_batch(timing, set->failure != NULL ? set->failure : err) == 0)
                continue;
            if (set->failure == NULL)
                return -1;
            coordinator_abort(coordinator, set);
        }
    }
    return 0;
}

int sweep_warm_up(const struct sweep *sweep, int64_t row_time, struct error *err)
{
    const struct phase phase = {PHASE_WARM_UP, MIN(row_time / 10, LONGEST_WARMUP_NS),
                                .is_counted = sweep->plan->fixed_warmup,
                                .count = sweep->plan->warmup};
    return sweep_run_phase(sweep, &phase, err);
}

static void name_row(const struct sweep *sweep, const struct row *row)
{
    struct coordinator *coordinator = sweep->coordinator;
    snprintf(coordinator->activity, sizeof(coordinator->activity), "%s%s%s at %s",
             row->mode == NULL ? collectives[row->op]->name : row->mode->name,
             row->mode == NULL ? "" : " ", row->mode == NULL ? "" : test_name(row->test),
             units_size(row->size).text);
    if (!sweep->is_sliced && sweep->plan->duration == 0)
        text_append(coordinator->activity, sizeof(coordinator->activity),
                    ", repeat %" PRIu64 " of %" PRIu64, sweep->repeat + 1, sweep->plan->repeats);
}

static void reset_timings(const struct sweep *sweep, size_t index)
{
    for (size_t i = 0; i < sweep->coordinator->set_count; i++)
        sweep->timings[i] = (struct timing){sweep, &sweep->coordinator->sets[i],
                                            &sweep->rows[i * sweep->row_count + index],
                                            .sample.ticks.min = UINT64_MAX};
}

int sweep_stop_runners(struct sweep *sweep, struct error *err)
{
    sweep->coordinator->activity[0] = '\0';
    if (sweep->open_row == NULL)
        return 0;
    sweep->open_row = NULL;
    return ORDER_ALL(sweep->coordinator, err, sweep->workload->drain) != 0
               ? -1
               : order_stop_runners(sweep->coordinator, err);
}

int sweep_start_runners(struct sweep *sweep, const struct row *row, struct error *err)
{
    struct coordinator *coordinator = sweep->coordinator;
    if (sweep_stop_runners(sweep, err) != 0)
        return -1;
    snprintf(coordinator->activity, sizeof(coordinator->activity), "setting up%s%s",
             row->mode == NULL ? "" : " ", row->mode == NULL ? "" : row->mode->name);
    sweep->open_row = row;
    if (order_start_runners(coordinator, sweep->plan->pairs, NULL, err) != 0 ||
        sweep->workload->open(sweep, row, err) != 0)
        return -1;
    if (sweep->on_connected != NULL && sweep->on_connected(sweep, err) != 0)
        return -1;
    sweep->on_connected = NULL;
    if (!sweep->is_sliced)
        return 0;
    return ORDER_ALL(coordinator, err, MSG_TAKE_TURNS, .take_turns = {sweep->runners_own_cpus});
}

int sweep_begin_row(struct sweep *sweep, size_t index, struct error *err)
{
    const struct row *row = &sweep->rows[index];
    if (sweep->timings == NULL)
        sweep->timings = xmalloc(sweep->coordinator->set_count * sizeof(*sweep->timings));
    if ((sweep->open_row == NULL || sweep->open_row->mode != row->mode) &&
        sweep_start_runners(sweep, row, err) != 0)
        return -1;
    name_row(sweep, row);
    reset_timings(sweep, index);
    FOR_EACH_LIVE_SET (set, sweep->coordinator)
        if (set->stall_finder != NULL)
            set->stall_finder->least =
                sweep_least_stall(sweep_timing(sweep, set), sweep->least_stall);
    /* The buffers get a pattern that no earlier row had. */
    const struct message begin =
        sweep->workload->begin_row(sweep, row, (uint32_t)(clock_ns() / NS_PER_US));
    return order_all(sweep->coordinator, &begin, err);
}

int sweep_verify(const struct sweep *sweep, struct error *err)
{
    struct coordinator *coordinator = sweep->coordinator;
    if (ORDER_ALL(coordinator, err, sweep->workload->verify) != 0)
        return -1;
    FOR_EACH_LIVE_SET (set, coordinator) {
        struct row *row = sweep_timing(sweep, set)->row;
        FOR_EACH_NODE (node, set) {
            for (size_t runner = 0; runner < set->runners; runner++) {
                const struct msg_route *route = &node->replies[runner].verified.route;
                placement_add_route(&row->route, route);
                devices_check_used(set, node, route->transports);
                pci_note_route(json_get(node->host, "gpu"), route->transports);
            }
        }
    }
    return 0;
}

int sweep_finish_row(const struct sweep *sweep, struct error *err)
{
    if (sweep_verify(sweep, err) != 0)
        return -1;
    FOR_EACH_LIVE_SET (set, sweep->coordinator) {
        const struct timing *timing = sweep_timing(sweep, set);
        if (row_add(timing->row, set, &timing->sample, err) != 0)
            return -1;
    }
    return 0;
}

/* A pause, such as Ctrl-Z, would lower the speed, so the repeat starts again after one. */
static int time_row(const struct sweep *sweep, size_t index, struct error *err)
{
    const struct plan *plan = sweep->plan;
    const struct phase timed = {PHASE_TIMED, plan->time, .is_counted = plan->iterations != 0,
                                .count = plan->iterations};
    do {
        reset_timings(sweep, index);
        if (sweep_warm_up(sweep, plan->time, err) != 0 || sweep_run_phase(sweep, &timed, err) != 0)
            return -1;
    } while (signals_resumed());
    if (sweep->probes_machine)
        sweep->timings->sample.machine = machine_probe();
    return 0;
}

static int run_row(struct sweep *sweep, size_t index, const struct progress *progress,
                   struct error *err)
{
    struct coordinator *coordinator = sweep->coordinator;
    if (sweep_begin_row(sweep, index, err) != 0)
        return -1;
    progress_show(progress,
                  (double)(sweep->repeat * sweep->row_count + index) /
                      (double)(sweep->plan->repeats * sweep->row_count),
                  coordinator->activity);
    if (sweep->measure_row != NULL)
        return sweep->measure_row(sweep, index, err);
    if (sweep->largest_batch > 0 && time_row(sweep, index, err) != 0)
        return -1;
    return sweep_finish_row(sweep, err);
}

void sweep_add_row(struct sweep *sweep, struct row row)
{
    sweep->rows = array_grow(sweep->rows, sweep->row_count, sizeof(row));
    sweep->rows[sweep->row_count++] = row;
}

/*
 * Repeats are the outer loop, so that a passing disturbance spoils one repeat of many rows. Each
 * has fresh runners.
 */
int sweep_run(struct sweep *sweep, struct error *err)
{
    struct progress progress = progress_start(sweep->shows_progress);
    progress.expected_ns =
        plan_expect_time(sweep->plan, sweep->row_count, sweep->coordinator->all.report);
    for (size_t i = sweep->row_count; i < sweep->coordinator->set_count * sweep->row_count; i++) {
        sweep->rows = array_grow(sweep->rows, i, sizeof(*sweep->rows));
        sweep->rows[i] = sweep->rows[i - sweep->row_count];
    }
    for (; sweep->repeat < sweep->plan->repeats && err->kind == ERROR_NONE; sweep->repeat++) {
        for (size_t index = 0; index < sweep->row_count && err->kind == ERROR_NONE; index++)
            run_row(sweep, index, &progress, err);
        if (err->kind == ERROR_NONE)
            sweep_stop_runners(sweep, err);
    }
    progress_clear(&progress);
    return err->kind == ERROR_NONE ? 0 : -1;
}

int64_t sweep_least_stall(const struct timing *timing, int64_t wanted)
{
    const int64_t slowest = (int64_t)timing->row->size * SLOWEST_NS_PER_BYTE;
    const int64_t operation_ns =
        last_ns(timing) == 0 ? slowest : last_ns(timing) / (int64_t)timing->count[SIDE_LOCAL];
    const int64_t least =
        MAX(MAX(wanted, 4 * timing->set->round_trip), MIN(3 * operation_ns, slowest));
    return MIN(least, (int64_t)MAX_SLICE_NS);
}

int sweep_report(const struct sweep *sweep, const struct node_set *set)
{
    const struct row *rows =
        &sweep->rows[(size_t)(set - sweep->coordinator->sets) * sweep->row_count];
    int on_one_core = 0;
    for (const struct row *row = rows; row < rows + sweep->row_count; row++) {
        if (row->repeat_count == 0)
            continue;
        cJSON *object = sweep->workload->identify(sweep, set, row);
        row_describe(object, row, set);
        if (row->timeline.count > 0)
            timeline_describe(&row->timeline, &sweep->origin, object);
        cJSON_AddItemToArray(set->report->results, object);
        on_one_core += 2 * row->sum->one_core_ns > row->sum->total_ns;
    }
    return on_one_core;
}

void sweep_close(struct sweep *sweep)
{
    for (size_t i = 0; i < sweep->coordinator->set_count * sweep->row_count; i++)
        row_close(&sweep->rows[i]);
    free(sweep->rows);
    free(sweep->timings);
}
