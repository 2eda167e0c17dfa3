#include "src/measure/driver.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "lib/clock.h"
#include "src/base/signals.h"
#include "src/base/text.h"
#include "src/base/units.h"
#include "src/cluster/session.h"
#include "src/host/host.h"
#include "src/measure/load.h"

/* A short batch can fit in a shaper's burst or a socket's buffer, and so overstate the rate. */
#define MAX_GROWTH 16.0
#define LONGEST_BATCH_NS (2 * NS_PER_S)
#define LONGEST_WARMUP_NS (200 * NS_PER_MS)

enum {
    /* A bandwidth batch loses one round trip to fill and drain the link, so it lasts many. */
    LEAST_ROUND_TRIPS = 40,
    LATENCY_PARTS = 6,             /* of a repeat that is the only one */
    LEAST_SPREAD_SIZE = 256 << 10, /* of a message that is worth spreading over several devices */
    SLOWEST_NS_PER_BYTE = 10,      /* of a transport that moves a whole message in one step */
};

/* One span for all pairs, so that their sum cannot exceed the link. */
int64_t node_batch_ns(const struct node *node)
{
    uint64_t start = UINT64_MAX;
    uint64_t end = 0;
    for (size_t i = 0; i < node->reply_count; i++) {
        start = MIN(start, node->replies[i].ran.start);
        end = MAX(end, node->replies[i].ran.end);
    }
    return end > start ? (int64_t)MIN(end - start, INT64_MAX / 2) : 1;
}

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
    const uint64_t share = howmany(timing->count[SIDE_LOCAL], plan_threads(timing->sweep->plan));
    return last_ns(timing) == 0 ? 0 : last_ns(timing) / (int64_t)share;
}

int64_t timing_least_stall(const struct timing *timing)
{
    const int64_t wanted = timing->sweep->plan->least_stall;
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

void timing_reset_sample(struct timing *timing)
{
    sample_reset(&timing->sample);
    timing->elapsed = 0;
}

/* The CPU on which a runner and that of an earlier node ended their last batch, or -1. */
static double shared_cpu(const struct node *node, size_t runner)
{
    const struct message *reply = &node->replies[runner];
    const double cpu = reply->type == MSG_RAN ? reply->ran.cpu : -1;
    uint32_t seen = 0;
    for (const struct node *other = node; seen < node->local_rank;) {
        if (!node_shares_machine(node, --other))
            continue;
        if (other->replies[runner].ran.cpu == cpu)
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

/* A latency row counts no bytes. Both directions of a read go against those of its operations. */
static struct traffic_flow flow_of(const struct timing *timing)
{
    const struct row *row = timing->row;
    const bool reads = row->mode != NULL && row->mode->flow == FLOW_READS;
    const bool is_counted = row->mode == NULL || row->test != TEST_LAT || row->blocks > 0;
    const bool is_one_way = row->test == TEST_BW || row->blocks > 0;
    struct traffic_flow flow = {.is_large = is_counted && row->size >= LEAST_SPREAD_SIZE};
    for (enum side side = SIDE_LOCAL; side < SIDE_COUNT && is_counted; side++) {
        const enum side origin = row_side(row, reads ? side_other(side) : side);
        flow.sends[side] = !is_one_way || origin == SIDE_LOCAL;
        flow.payload[side] = (double)timing->timed[row->test == TEST_BIBW ? origin : SIDE_LOCAL] *
                             (double)row_bytes(row);
    }
    return flow;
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
    struct msg_run run = {.count = timing->count[SIDE_LOCAL],
                          .leave_cpu = (uint64_t)MAX(leave_cpu, 0),
                          .has_leave_cpu = leave_cpu >= 0,
                          .gap_ns = plan_gap_ns(order->sweep->plan, timing->row),
                          .checks = order->batch->checks,
                          .checks_all = order->batch->checks_all};
    if (run.checks_all)
        run.count = timing->checked.count;
    else
        order->sweep->workload->finish_run(timing, order->batch, to->node, &run);
    const struct traffic_flow flow = flow_of(timing);
    const bool begins_count = order->batch->is_timed && timing->timed[SIDE_LOCAL] == 0 &&
                              (flow.sends[SIDE_LOCAL] || flow.sends[SIDE_PEER]);
    cJSON *counted = begins_count ? traffic_counted_devices(to->node) : NULL;
    run.counted = counted;
    run.counts_received = begins_count && !flow.sends[to->node->side];
    cJSON *frame = MSG_ENCODE(MSG_RUN, .run = run);
    cJSON_Delete(counted);
    return frame;
}

/* A bandwidth batch is split by its marks, which count from the start of each runner. */
static void split_batch(const struct timing *timing, struct sample *sample)
{
    const struct node_set *set = timing->set;
    struct marked_work works[SIDE_COUNT * MAX_RUNNERS];
    size_t count = 0;
    size_t parts = MAX_PARTS;
    if (timing->row->test == TEST_LAT) {
        parts_add(&sample->parts, (struct timed_part){NS_PER_S / sample_speed(sample, timing->row),
                                                      (double)sample->total_ns});
        return;
    }
    for (enum side side = SIDE_LOCAL; side < SIDE_COUNT && timing->count[side] > 0; side++) {
        for (size_t runner = 0; runner < set->runners; runner++) {
            const struct msg_ran *ran =
                &set->nodes[row_timed_side(timing->row, side)].replies[runner].ran;
            const uint64_t ns = MIN(ran->end - ran->start, (uint64_t)sample->total_ns);
            works[count++] =
                (struct marked_work){ran->marks, (double)timing->count[side], {0, (int64_t)ns}};
            parts = MIN(parts, MAX(1, (size_t)cJSON_GetArraySize(ran->marks) / 2));
        }
    }
    parts_add_work(&sample->parts, parts, (struct span){0, sample->total_ns}, works, count);
}

static int end_batch(struct timing *timing, const struct batch_options *batch, struct error *err)
{
    const struct workload *workload = timing->sweep->workload;
    struct sample sample;
    timing->is_due = false;
    timing->batches++;
    timing->ended_at = clock_ns();
    FOR_EACH_NODE (node, timing->set)
        for (size_t runner = 0; runner < timing->set->runners && timing->tally != NULL; runner++)
            timing->tally->checked_bytes += node->replies[runner].ran.checked_bytes;
    if (batch->checks_all) {
        timing->checked.ns = node_batch_ns(timing->set->nodes);
        timing->checked.elapsed += timing->checked.ns;
        return 0;
    }
    if (!batch->is_timed)
        return workload->read_batch(timing, NULL, err);
    sample_reset(&sample);
    if (workload->read_batch(timing, &sample, err) != 0)
        return -1;
    if (shares_a_cpu(timing->set))
        sample.one_core_ns = sample.total_ns;
    split_batch(timing, &sample);
    sample_add(&timing->sample, &sample, timing->set);
    for (size_t side = 0; side < SIDE_COUNT; side++)
        timing->timed[side] += sample.operations[side];
    if (timing->tally != NULL)
        tally_add_disturbances(timing->tally, timing->set);
    timing->elapsed += last_ns(timing);
    return 0;
}

/* The timing of the row itself for 0, and after that those of its riders. */
static struct timing *timing_or_rider(struct timing *timing, size_t index)
{
    return index == 0 ? timing : &timing->sweep->riders[index - 1];
}

/* The riders start as copies of the row's own timing, so that comes last. */
static int end_batches(struct timing *timing, const struct batch_options *batch, struct error *err)
{
    for (size_t i = timing->row->riders; i > 0; i--) {
        struct timing *rider = timing_or_rider(timing, i);
        if (timing->batches == 0) {
            *rider = *timing;
            rider->row += i;
            rider->tally += i;
        }
        rider->count[SIDE_LOCAL] = timing->count[SIDE_LOCAL];
        if (end_batch(rider, batch, err) != 0)
            return -1;
    }
    return end_batch(timing, batch, err);
}

/*
 * The threads of a runner take equal shares of a batch. A share of fewer operations than the window
 * would measure a smaller window.
 */
static void round_counts_up(struct timing *timing, const struct batch_options *batch)
{
    const struct plan *plan = timing->sweep->plan;
    const uint64_t threads = plan_threads(plan);
    const uint64_t least =
        batch->is_timed && plan_fills_window(plan, timing->row) ? plan->window : 1;
    timing->checked.count = roundup(timing->checked.count, threads);
    for (size_t side = 0; side < SIDE_COUNT && timing->count[side] > 0; side++)
        timing->count[side] = MAX(roundup(timing->count[side], threads), least * threads);
}

int sweep_run_batch(const struct sweep *sweep, struct batch_options batch, struct error *err)
{
    struct coordinator *coordinator = sweep->coordinator;
    const struct batch_order context = {sweep, &batch};
    const struct order run = {.type = MSG_RUN, .make = make_run, .context = &context};
    FOR_EACH_LIVE_SET (set, coordinator) {
        struct timing *timing = sweep_timing(sweep, set);
        if (timing->is_due)
            round_counts_up(timing, &batch);
    }
    if (order_each_within(coordinator, &run, batch.patience == 0 ? NEVER : batch.patience, err) !=
        0)
        return -1;
    FOR_EACH_LIVE_SET (set, coordinator) {
        struct timing *timing = sweep_timing(sweep, set);
        if (!timing->is_due || end_batches(timing, &batch, failure_of(set, err)) == 0)
            continue;
        if (set->failure == NULL)
            return -1;
        coordinator_abort(coordinator, set);
    }
    return 0;
}

/* Makes a batch due unless the set has done enough for `ns`. */
typedef void batch_aimer(struct timing *timing, int64_t ns);

/* A set that has done enough waits for the others. */
static int run_while_due(const struct sweep *sweep, batch_aimer *aim, int64_t ns,
                         struct batch_options batch, struct error *err)
{
    for (;;) {
        bool is_due = false;
        FOR_EACH_LIVE_SET (set, sweep->coordinator) {
            aim(sweep_timing(sweep, set), ns);
            is_due |= sweep_timing(sweep, set)->is_due;
        }
        if (!is_due)
            return 0;
        if (sweep_run_batch(sweep, batch, err) != 0)
            return -1;
    }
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

/* Only a row with a single repeat reports its parts. */
static struct batch_options timed_batch(const struct sweep *sweep)
{
    return (struct batch_options){.is_timed = true,
                                  .parts = sweep->plan->repeats == 1 ? 2 * MAX_PARTS : 0};
}

int sweep_run_for(const struct sweep *sweep, int64_t ns, struct error *err)
{
    return run_while_due(sweep, aim_at_rest, ns, timed_batch(sweep), err);
}

/* A batch has one p50, so each part needs its own. Together they wait little for their orders. */
static void aim_at_latency_part(struct timing *timing, int64_t ns)
{
    const int64_t part_ns =
        MAX(ns / LATENCY_PARTS, MIN(ns, LEAST_ROUND_TRIPS * timing->set->round_trip));
    if (timing->elapsed == 0 || timing->elapsed < ns)
        timing_aim(timing, MIN(part_ns + part_ns / 16, timing_longest_batch(timing)));
}

/* The first such batch has one message, since small ones may take far longer than when timed. */
void timing_aim_checked(struct timing *timing, int64_t ns)
{
    struct checked_batches *checked = &timing->checked;
    const double growth = fmin((double)ns / (double)MAX(checked->ns, 1), MAX_GROWTH);
    checked->count = (uint64_t)fmax(1, round((double)checked->count * growth));
    timing->is_due = true;
}

/* It stops short where one more batch, or one more message, would not be worth its time. */
static void aim_at_checked_rest(struct timing *timing, int64_t ns)
{
    const int64_t left = ns - timing->checked.elapsed;
    if (left >= MAX(ns / 8, timing_operation_ns(timing)))
        timing_aim_checked(timing, left);
}

/* The part of the plan's time for the current row that a soak spends checking. */
static int64_t time_to_check(const struct sweep *sweep)
{
    const bool checks = sweep->plan->is_soak && row_has_payload(sweep->row);
    return checks ? sweep->plan->time / (SOAK_TIMED_PER_CHECKED + 1) : 0;
}

static int check_share(const struct sweep *sweep, struct error *err)
{
    if (time_to_check(sweep) == 0)
        return 0;
    return run_while_due(sweep, aim_at_checked_rest, time_to_check(sweep),
                         (struct batch_options){.checks_all = true}, err);
}

/* The first batch pays for page faults and protocol selection, so its time is never enough. */
static void aim_at_warmup(struct timing *timing, int64_t ns)
{
    const int64_t enough = MAX(ns, timing_shortest_batch(timing) / 5);
    const bool can_grow = timing->count[SIDE_LOCAL] < timing->sweep->largest_batch;
    if (timing->batches < 2 || (last_ns(timing) < enough && can_grow))
        timing_aim(timing, enough + enough / 2);
}

/* The batches grow until one is long enough. */
int sweep_warm_up(const struct sweep *sweep, int64_t row_time, struct error *err)
{
    const struct batch_options untimed = {0};
    if (sweep->plan->fixed_warmup)
        return sweep_run_count(sweep, sweep->plan->warmup * plan_threads(sweep->plan), untimed,
                               err);
    return run_while_due(sweep, aim_at_warmup, MIN(row_time / 10, LONGEST_WARMUP_NS), untimed, err);
}

int sweep_stop_runners(struct sweep *sweep, struct error *err)
{
    sweep->coordinator->activity[0] = '\0';
    if (sweep->open_row == NULL)
        return 0;
    sweep->open_row = NULL;
    return load_drain(sweep, err) != 0 ? -1 : pairs_close(sweep->coordinator, err);
}

int sweep_start_runners(struct sweep *sweep, const struct row *row, struct error *err)
{
    struct coordinator *coordinator = sweep->coordinator;
    if (sweep_stop_runners(sweep, err) != 0)
        return -1;
    snprintf(coordinator->activity, sizeof(coordinator->activity), "setting up%s%s",
             row->mode == NULL ? "" : " ", row->mode == NULL ? "" : row->mode->name);
    sweep->open_row = row;
    if (order_start_runners(coordinator, sweep->plan->pairs + plan_has_load(sweep->plan), NULL,
                            err) != 0 ||
        load_open(sweep, err) != 0)
        return -1;
    return sweep->workload->open(sweep, err);
}

bool sweep_has_runners_for(const struct sweep *sweep, const struct row *row)
{
    return sweep->open_row != NULL && sweep->open_row->mode == row->mode &&
           memcmp(&sweep->open_row->split, &row->split, sizeof(row->split)) == 0;
}

static void name_row(const struct sweep *sweep, const struct row *row)
{
    struct coordinator *coordinator = sweep->coordinator;
    snprintf(coordinator->activity, sizeof(coordinator->activity), "%s%s%s at %s",
             row->mode == NULL ? collectives[row->op].name : row->mode->name,
             row->mode == NULL ? "" : " ", row->mode == NULL ? "" : row_test_name(row),
             units_size(row->size).text);
    if (row_is_loaded(row))
        text_append(coordinator->activity, sizeof(coordinator->activity), " under a load of %s",
                    row->load->name);
    if (sweep->counts_repeats)
        text_append(coordinator->activity, sizeof(coordinator->activity),
                    ", repeat %" PRIu64 " of %" PRIu64, sweep->repeat + 1, sweep->plan->repeats);
}

static struct tally *tallies_of(const struct sweep *sweep, const struct node_set *set)
{
    return &sweep->tallies[(size_t)(set - sweep->coordinator->sets) * sweep->rows.count];
}

int sweep_begin_probe(struct sweep *sweep, const struct row *row, struct error *err)
{
    struct coordinator *coordinator = sweep->coordinator;
    sweep->row = row;
    if (sweep->timings == NULL) {
        sweep->timings = xcalloc(coordinator->set_count, sizeof(*sweep->timings));
        sweep->tallies =
            xcalloc(coordinator->set_count * sweep->rows.count, sizeof(*sweep->tallies));
    }
    FOR_EACH_LIVE_SET (set, coordinator) {
        struct timing *timing = sweep_timing(sweep, set);
        *timing = (struct timing){sweep, set, .row = row};
        timing_reset_sample(timing);
        if (set->stall_finder != NULL)
            set->stall_finder->least = timing_least_stall(timing);
    }
    /* The buffers get a pattern that no earlier row had. */
    const struct message begin =
        sweep->workload->begin_row(sweep, row, (uint32_t)(clock_ns() / NS_PER_US));
    return order_all(coordinator, &begin, err);
}

int sweep_begin_row(struct sweep *sweep, size_t index, struct error *err)
{
    const struct row *row = &sweep->rows.each[index];
    if (!sweep_has_runners_for(sweep, row) && sweep_start_runners(sweep, row, err) != 0)
        return -1;
    name_row(sweep, row);
    if (sweep_begin_probe(sweep, row, err) != 0)
        return -1;
    FOR_EACH_LIVE_SET (set, sweep->coordinator)
        sweep_timing(sweep, set)->tally = &tallies_of(sweep, set)[index];
    return 0;
}

static void note_verified(const struct timing *timing)
{
    struct tally *tally = timing->tally;
    const struct traffic_flow flow = flow_of(timing);
    struct node_set own = *timing->set;
    own.nodes = xmalloc(own.count * sizeof(*own.nodes));
    own.count = 0;
    for (size_t i = 0; i < timing->set->count; i++)
        if (row_has_rank(timing->row, i))
            own.nodes[own.count++] = timing->set->nodes[i];
    traffic_note(&tally->traffic, &own, &timing->sweep->coordinator->all, &flow);
    FOR_EACH_NODE (node, &own) {
        for (size_t runner = 0; runner < own.runners; runner++) {
            const struct msg_route *route = &node->replies[runner].verified.route;
            tally->checked_bytes += node->replies[runner].verified.checked_bytes;
            tally->retransmits += node->replies[runner].verified.retransmits;
            placement_add_route(&tally->route, route);
        }
    }
    free(own.nodes);
}

int sweep_verify(const struct sweep *sweep, struct error *err)
{
    if (ORDER_ALL(sweep->coordinator, err, MSG_VERIFY) != 0)
        return -1;
    FOR_EACH_LIVE_SET (set, sweep->coordinator)
        for (size_t i = 0; i <= sweep->row->riders; i++)
            note_verified(timing_or_rider(sweep_timing(sweep, set), i));
    return 0;
}

void timing_add_repeat(const struct timing *timing, const struct sample *sample)
{
    tally_add_repeat(timing->tally, timing->row, timing->set, sample);
}

static int warm_up_and_time(const struct sweep *sweep, struct error *err)
{
    const struct plan *plan = sweep->plan;
    FOR_EACH_LIVE_SET (set, sweep->coordinator) {
        struct timing *timing = sweep_timing(sweep, set);
        *timing = (struct timing){sweep, set, timing->row, .tally = timing->tally};
        timing_reset_sample(timing);
    }
    if (sweep_warm_up(sweep, plan->time, err) != 0)
        return -1;
    if (plan->iterations != 0)
        return sweep_run_count(sweep, plan->iterations * plan_threads(plan), timed_batch(sweep),
                               err);
    const int64_t ns = plan->time - time_to_check(sweep);
    if (plan->repeats == 1 && sweep->row->test == TEST_LAT)
        return run_while_due(sweep, aim_at_latency_part, ns, timed_batch(sweep), err);
    return sweep_run_for(sweep, ns, err);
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
        sweep->timings->sample.machine = machine_probe();
    return 0;
}

int sweep_time_contiguous(struct sweep *sweep, repeat_timer *time_repeat, struct error *err)
{
    const struct row *row = sweep->row;
    /* At a set rate, blocks of any size would seem to be as fast as one piece. */
    if (row->blocks <= 1 || row_is_loaded(row) || sweep->plan->rate > 0)
        return 0;
    sweep->contiguous = (struct row){row->mode, .test = TEST_LAT, .size = row_bytes(row),
                                     .blocks = 1, .is_reversed = row->is_reversed};
    if (sweep_begin_probe(sweep, &sweep->contiguous, err) != 0 || time_repeat(sweep, err) != 0 ||
        ORDER_ALL(sweep->coordinator, err, MSG_VERIFY) != 0)
        return -1;
    FOR_EACH_LIVE_SET (set, sweep->coordinator) {
        const struct sample *sample = &sweep_timing(sweep, set)->sample;
        *LIST_ADD(&tallies_of(sweep, set)[row - sweep->rows.each].contiguous) = sample_rate(sample);
    }
    return 0;
}

static int run_repeat(struct sweep *sweep, repeat_timer *time_repeat,
                      const struct progress *progress, struct error *err)
{
    const double steps = (double)(sweep->plan->repeats * sweep->rows.count);
    for (size_t index = 0; index < sweep->rows.count; index++) {
        if (sweep_begin_row(sweep, index, err) != 0)
            return -1;
        progress_show(progress, (double)(sweep->repeat * sweep->rows.count + index) / steps,
                      sweep->coordinator->activity);
        if (load_begin(sweep, err) != 0 || time_repeat(sweep, err) != 0 ||
            check_share(sweep, err) != 0 || load_end(sweep, err) != 0 ||
            sweep_verify(sweep, err) != 0)
            return -1;
        FOR_EACH_LIVE_SET (set, sweep->coordinator) {
            for (size_t i = 0; i <= sweep->row->riders; i++) {
                struct timing *timing = timing_or_rider(sweep_timing(sweep, set), i);
                timing->sample.machine = sweep_timing(sweep, set)->sample.machine;
                timing_add_repeat(timing, &timing->sample);
            }
        }
        index += sweep->row->riders;
        if (sweep_time_contiguous(sweep, time_repeat, err) != 0)
            return -1;
    }
    return sweep_stop_runners(sweep, err);
}

/*
 * Repeats are the outer loop, so that a passing disturbance spoils one repeat of many rows. Each
 * has fresh runners.
 */
int sweep_run_repeats(struct sweep *sweep, repeat_timer *time_repeat, struct error *err)
{
    struct progress progress = progress_start(sweep->plan->shows_progress);
    progress.expected_ns =
        plan_expect_time(sweep->plan, sweep->rows.count, sweep->coordinator->all.report);
    int result = 0;
    sweep->counts_repeats = true;
    for (; sweep->repeat < sweep->plan->repeats && result == 0; sweep->repeat++)
        result = run_repeat(sweep, time_repeat, &progress, err);
    progress_clear(&progress);
    return result;
}

/* Lists each row, or else the limit for each row that it is about. */
static void list_checks(const struct sweep *sweep, bool measured_only, const struct limit *limit,
                        struct checks *checks)
{
    for (size_t i = 0; i < sweep->rows.count; i++) {
        const struct row *row = &sweep->rows.each[i];
        struct result result = {0};
        if (measured_only && (sweep->tallies == NULL || sweep->tallies[i].repeat_count == 0))
            continue;
        sweep->workload->identify(sweep, &sweep->coordinator->all, row, &result);
        if (limit == NULL)
            checks_add_row(checks, result.id);
        else if (limit->kind == LIMIT_STALL || sweep->workload->is_limited(sweep, row, limit))
            checks_add_limit(checks, result.id, *limit);
        result_close(&result);
    }
}

void sweep_list_checks(const struct sweep *sweep, bool measured_only, struct checks *checks)
{
    const struct limit stall = plan_stall_limit(sweep->plan);
    list_checks(sweep, measured_only, NULL, checks);
    if (sweep->plan->max_stall != 0)
        list_checks(sweep, measured_only, &stall, checks);
    FOR_EACH (limit, &sweep->plan->limits)
        list_checks(sweep, measured_only, limit, checks);
}

size_t sweep_report(const struct sweep *sweep, const struct node_set *set)
{
    size_t on_one_core = 0;
    for (size_t i = 0; i < sweep->rows.count && sweep->tallies != NULL; i++) {
        const struct tally *tally = &tallies_of(sweep, set)[i];
        if (tally->repeat_count == 0)
            continue;
        struct result *result = RECORD_ADD(&set->report->data, results);
        sweep->workload->identify(sweep, set, &sweep->rows.each[i], result);
        tally_describe(tally, &sweep->rows.each[i], set, sweep->coordinator->all.is_group, result);
        load_describe(sweep, i, result);
        if (tally->timeline.count > 0) {
            *RECORD_PUT(result, intervals) = timeline_intervals(&tally->timeline, &sweep->origin);
            timeline_describe_stalls(&tally->timeline, &sweep->origin, result);
        }
        on_one_core += 2 * tally->sum->one_core_ns > tally->sum->total_ns;
    }
    return on_one_core;
}

void sweep_close(struct sweep *sweep)
{
    if (sweep->tallies != NULL)
        for (size_t i = 0; i < sweep->coordinator->set_count * sweep->rows.count; i++)
            tally_close(&sweep->tallies[i]);
    free(sweep->tallies);
    free(sweep->timings);
    free(sweep->riders);
    free(sweep->rows.each);
}
