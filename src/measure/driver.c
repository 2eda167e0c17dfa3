#include "src/measure/driver.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "lib/clock.h"
#include "src/base/signals.h"
#include "src/base/statistics.h"
#include "src/base/text.h"
#include "src/base/units.h"
#include "src/cluster/devices.h"
#include "src/cluster/session.h"
#include "src/host/host.h"

/* A short batch can fit in a shaper's burst or a socket's buffer, and so overstate the rate. */
#define MAX_GROWTH 16.0
#define LONGEST_BATCH_NS (2 * NS_PER_S)
#define LONGEST_WARMUP_NS (200 * NS_PER_MS)

enum {
    /* A bandwidth batch loses one round trip to fill and drain the link, so it lasts many. */
    LEAST_ROUND_TRIPS = 40,
    SLOWEST_NS_PER_BYTE = 10, /* of a transport that moves a whole message in one step */
};

struct repeat {
    double rate[SIDE_COUNT];     /* operations a second, by the side that starts them */
    struct result_latency ticks; /* of one operation, in a latency row */
    struct result_machine machine;
};

double row_messages_per_operation(const struct row *row)
{
    return row->test == TEST_LAT && row->mode != NULL && row->mode->is_ping_pong ? 2 : 1;
}

enum side row_timed_side(const struct row *row, enum side side)
{
    return row->test != TEST_LAT && row->mode->flow == FLOW_MESSAGES ? side_other(side) : side;
}

void sample_reset(struct sample *sample)
{
    memset(sample, 0, sizeof(*sample));
    sample->ticks.min = UINT64_MAX;
}

void sample_add(struct sample *sum, const struct sample *sample, const struct node_set *set)
{
    for (size_t side = 0; side < SIDE_COUNT; side++)
        sum->operations[side] += sample->operations[side];
    for (size_t i = 0; i < set->count; i++)
        sum->node_ns[i] += sample->node_ns[i];
    sum->total_ns += sample->total_ns;
    sum->one_core_ns += sample->one_core_ns;
    sum->ns_per_tick = sample->ns_per_tick;
    if (sample->ticks.count > 0)
        histogram_merge(&sum->ticks, &sample->ticks);
}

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

void sample_set_length(struct sample *sample, int64_t ns)
{
    const double scale = (double)ns / (double)sample->total_ns;
    for (size_t side = 0; side < SIDE_COUNT; side++)
        sample->node_ns[side] *= scale;
    sample->one_core_ns = llround((double)sample->one_core_ns * scale);
    sample->total_ns = ns;
}

double sample_speed(const struct sample *sample, const struct row *row)
{
    if (row->test == TEST_LAT)
        return NS_PER_S / fmax(1, histogram_percentile(&sample->ticks, 0.5) * sample->ns_per_tick);
    return (double)(sample->operations[SIDE_LOCAL] + sample->operations[SIDE_PEER]) * NS_PER_S /
           (double)sample->total_ns;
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
    return last_ns(timing) == 0 ? 0 : last_ns(timing) / (int64_t)timing->count[SIDE_LOCAL];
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
                          .checks = order->batch->checks};
    order->sweep->workload->finish_run(timing, order->batch, to->node, &run);
    return MSG_ENCODE(MSG_RUN, .run = run);
}

static int end_batch(struct timing *timing, bool is_timed, struct error *err)
{
    const struct workload *workload = timing->sweep->workload;
    struct sample sample;
    timing->is_due = false;
    timing->batches++;
    timing->ended_at = clock_ns();
    if (!is_timed)
        return workload->read_batch(timing, NULL, err);
    sample_reset(&sample);
    if (workload->read_batch(timing, &sample, err) != 0)
        return -1;
    if (shares_a_cpu(timing->set))
        sample.one_core_ns = sample.total_ns;
    sample_add(&timing->sample, &sample, timing->set);
    timing->elapsed += last_ns(timing);
    return 0;
}

int sweep_run_batch(const struct sweep *sweep, struct batch_options batch, struct error *err)
{
    struct coordinator *coordinator = sweep->coordinator;
    const struct batch_order context = {sweep, &batch};
    const struct order run = {.type = MSG_RUN, .make = make_run, .context = &context};
    if (order_each_within(coordinator, &run, batch.patience == 0 ? NEVER : batch.patience, err) !=
        0)
        return -1;
    FOR_EACH_LIVE_SET (set, coordinator) {
        struct timing *timing = sweep_timing(sweep, set);
        if (!timing->is_due || end_batch(timing, batch.is_timed, failure_of(set, err)) == 0)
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

int sweep_run_for(const struct sweep *sweep, int64_t ns, struct error *err)
{
    return run_while_due(sweep, aim_at_rest, ns, (struct batch_options){.is_timed = true}, err);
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
        return sweep_run_count(sweep, sweep->plan->warmup, untimed, err);
    return run_while_due(sweep, aim_at_warmup, MIN(row_time / 10, LONGEST_WARMUP_NS), untimed, err);
}

int sweep_stop_runners(struct sweep *sweep, struct error *err)
{
    sweep->coordinator->activity[0] = '\0';
    if (sweep->open_row == NULL)
        return 0;
    sweep->open_row = NULL;
    return pairs_close(sweep->coordinator, err);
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
    return sweep->workload->open(sweep, err);
}

bool sweep_has_runners_for(const struct sweep *sweep, const struct row *row)
{
    return sweep->open_row != NULL && sweep->open_row->mode == row->mode;
}

static void name_row(const struct sweep *sweep, const struct row *row)
{
    struct coordinator *coordinator = sweep->coordinator;
    snprintf(coordinator->activity, sizeof(coordinator->activity), "%s%s%s at %s",
             row->mode == NULL ? collectives[row->op].name : row->mode->name,
             row->mode == NULL ? "" : " ", row->mode == NULL ? "" : test_name(row->test),
             units_size(row->size).text);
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

int sweep_verify(const struct sweep *sweep, struct error *err)
{
    struct coordinator *coordinator = sweep->coordinator;
    if (ORDER_ALL(coordinator, err, MSG_VERIFY) != 0)
        return -1;
    FOR_EACH_LIVE_SET (set, coordinator) {
        struct tally *tally = sweep_timing(sweep, set)->tally;
        FOR_EACH_NODE (node, set) {
            for (size_t runner = 0; runner < set->runners; runner++) {
                const struct msg_route *route = &node->replies[runner].verified.route;
                placement_add_route(&tally->route, route);
                devices_check_used(set, node, route->transports);
            }
        }
    }
    return 0;
}

/* The result is in the histogram's own unit. */
static struct result_latency summarise(const struct histogram *histogram)
{
    return (struct result_latency){
        .min = (double)histogram->min,
        .mean = (double)histogram->sum / (double)histogram->count,
        .p50 = histogram_percentile(histogram, 0.5),
        .p90 = histogram_percentile(histogram, 0.9),
        .p99 = histogram_percentile(histogram, 0.99),
        .p999 = histogram_percentile(histogram, 0.999),
        .max = (double)histogram->max,
    };
}

static struct result_latency in_microseconds(struct result_latency latency, double ns_per_unit)
{
    double *const figures[] = {&latency.min, &latency.mean, &latency.p50, &latency.p90,
                               &latency.p99, &latency.p999, &latency.max};
    for (size_t i = 0; i < COUNT_OF(figures); i++)
        *figures[i] = *figures[i] * ns_per_unit / NS_PER_US;
    return latency;
}

struct result_latency latency_of_histogram(const struct histogram *histogram, double ns_per_unit)
{
    return in_microseconds(summarise(histogram), ns_per_unit);
}

void timing_add_repeat(const struct timing *timing, const struct sample *sample)
{
    struct tally *tally = timing->tally;
    const struct row *row = timing->row;
    if (tally->sum == NULL) {
        tally->sum = xcalloc(1, sizeof(*tally->sum));
        tally->sum->ticks.min = UINT64_MAX;
    }
    sample_add(tally->sum, sample, timing->set);

    const double scale = sample->speed > 0 ? sample->speed / sample_speed(sample, row) : 1;
    struct repeat repeat = {.machine = sample->machine};
    for (size_t side = 0; side < SIDE_COUNT; side++)
        repeat.rate[side] = (row->test == TEST_LAT ? 1 : scale) * (double)sample->operations[side] *
                            NS_PER_S / (double)sample->total_ns;
    if (row->test == TEST_LAT) {
        repeat.ticks = summarise(&sample->ticks);
        repeat.ticks.p50 /= scale;
    }
    tally->repeats = array_grow(tally->repeats, tally->repeat_count, sizeof(repeat));
    tally->repeats[tally->repeat_count++] = repeat;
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
        sweep->timings->sample.machine = machine_probe();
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
        if (time_repeat(sweep, err) != 0 || sweep_verify(sweep, err) != 0)
            return -1;
        FOR_EACH_LIVE_SET (set, sweep->coordinator) {
            const struct timing *timing = sweep_timing(sweep, set);
            timing_add_repeat(timing, &timing->sample);
        }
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

static double total_rate(const struct repeat *repeat)
{
    return repeat->rate[SIDE_LOCAL] + repeat->rate[SIDE_PEER];
}

static int by_rate(const void *left, const void *right)
{
    return stats_order(total_rate(left), total_rate(right));
}

/* The middle repeat, or the mean of the middle two, so that the directions add up to the sum. */
static struct repeat median_repeat(const struct tally *tally)
{
    const size_t count = tally->repeat_count;
    struct repeat *sorted = xmalloc(count * sizeof(*sorted));
    struct repeat median = {0};
    memcpy(sorted, tally->repeats, count * sizeof(*sorted));
    qsort(sorted, count, sizeof(*sorted), by_rate);
    for (size_t side = 0; side < SIDE_COUNT; side++)
        median.rate[side] = (sorted[(count - 1) / 2].rate[side] + sorted[count / 2].rate[side]) / 2;
    free(sorted);
    return median;
}

/* The figures of the row as a whole. */
static struct repeat typical_repeat(const struct tally *tally, const struct row *row)
{
    const struct sample *sum = tally->sum;
    struct repeat typical = median_repeat(tally);
    if (row->test == TEST_LAT)
        typical.ticks = summarise(&sum->ticks);
    /* A collective's bandwidth is its size over its mean time, as in nccl-tests. */
    if (row->mode == NULL)
        typical.rate[SIDE_LOCAL] =
            (double)sum->operations[SIDE_LOCAL] * NS_PER_S / (double)sum->total_ns;
    return typical;
}

/* The range of the repeats over their median, or NAN for a single repeat. */
static double spread_of(const struct tally *tally, const struct row *row)
{
    const size_t count = tally->repeat_count;
    double *values = xmalloc(count * sizeof(*values));
    for (size_t i = 0; i < count; i++)
        values[i] =
            row->test == TEST_LAT ? tally->repeats[i].ticks.p50 : total_rate(&tally->repeats[i]);
    const double median = stats_median(values, count);
    const double spread = (values[count - 1] - values[0]) / median;
    free(values);
    return count > 1 ? spread : (double)NAN;
}

static void describe_directions(const struct repeat *repeat, const struct row *row,
                                struct result_repeat *figures)
{
    static const char *const roles[SIDE_COUNT] = {"client", "server"};
    for (enum side from = SIDE_LOCAL; from < SIDE_COUNT; from++) {
        const double rate = repeat->rate[row->mode->flow == FLOW_READS ? side_other(from) : from];
        struct result_direction *direction = RECORD_ADD(figures, directions);
        RECORD_SET(direction, from, roles[from]);
        RECORD_SET(direction, to, roles[side_other(from)]);
        RECORD_SET(direction, bandwidth_bytes_per_s, rate * (double)row->size);
        RECORD_SET(direction, messages_per_s, rate);
    }
}

static struct result_repeat describe_repeat(const struct repeat *repeat, const struct row *row,
                                            const struct node_set *set, double ns_per_tick)
{
    const double messages = total_rate(repeat) * row_messages_per_operation(row);
    const double bandwidth = messages * (double)row->size;
    struct result_repeat figures = {0};
    RECORD_SET(&figures, bandwidth_bytes_per_s, bandwidth);
    if (row->test == TEST_LAT)
        *RECORD_PUT(&figures, latency_us) =
            in_microseconds(repeat->ticks, ns_per_tick / row_messages_per_operation(row));
    if (row->mode != NULL) {
        RECORD_SET(&figures, messages_per_s, messages);
    } else {
        RECORD_SET(&figures, algbw_bytes_per_s, bandwidth);
        RECORD_SET(&figures, busbw_bytes_per_s,
                   bandwidth * coll_bus_factor(row->op, (uint32_t)set->count));
    }
    if (row->test == TEST_BIBW)
        describe_directions(repeat, row, &figures);
    if (repeat->machine.has.copy_bytes_per_s)
        *RECORD_PUT(&figures, machine) = repeat->machine;
    return figures;
}

/* A result has the same figures as each of its repeats. It takes the directions over. */
static void take_figures(struct result *result, const struct result_repeat *figures)
{
    if (figures->has.latency_us)
        *RECORD_PUT(result, latency_us) = figures->latency_us;
    else
        RECORD_SET_NULL(result, latency_us);
    RECORD_SET(result, bandwidth_bytes_per_s, figures->bandwidth_bytes_per_s);
    if (figures->has.busbw_bytes_per_s) {
        RECORD_SET(result, algbw_bytes_per_s, figures->algbw_bytes_per_s);
        RECORD_SET(result, busbw_bytes_per_s, figures->busbw_bytes_per_s);
    }
    if (figures->has.messages_per_s)
        RECORD_SET(result, messages_per_s, figures->messages_per_s);
    if (figures->has.directions)
        *RECORD_PUT(result, directions) = figures->directions;
}

static void describe_nodes(const struct sample *sum, const struct row *row,
                           const struct node_set *set, struct result *result)
{
    if (row->mode != NULL) {
        for (size_t side = 0; side < SIDE_COUNT; side++)
            *RECORD_ADD(result, cpu_percent) =
                round(1000 * sum->node_ns[side] / (double)sum->total_ns) / 10;
        return;
    }
    size_t slowest = 0;
    for (size_t rank = 1; rank < set->count; rank++)
        slowest = sum->node_ns[rank] > sum->node_ns[slowest] ? rank : slowest;
    RECORD_SET(result, slowest_rank, slowest);
}

/* Sets the route and the figures of a result. The tally must have a repeat. */
static void tally_describe(const struct tally *tally, const struct row *row,
                           const struct node_set *set, struct result *result)
{
    const struct sample *sum = tally->sum;
    const struct repeat typical = typical_repeat(tally, row);
    const struct result_repeat figures = describe_repeat(&typical, row, set, sum->ns_per_tick);
    RECORD_SET(result, iterations, sum->operations[SIDE_LOCAL] + sum->operations[SIDE_PEER]);
    RECORD_SET(result, seconds, (double)sum->total_ns / NS_PER_S);
    placement_describe_route(&tally->route, set, row->mode, result);
    /* A repeat whose data differed ends the run, and is never added. */
    RECORD_SET(result, verified, true);
    describe_nodes(sum, row, set, result);
    take_figures(result, &figures);
    RECORD_SET(result, spread, spread_of(tally, row));
    for (size_t i = 0; i < tally->repeat_count; i++)
        *RECORD_ADD(result, repeats) =
            describe_repeat(&tally->repeats[i], row, set, sum->ns_per_tick);
}

static void tally_close(struct tally *tally)
{
    free(tally->repeats);
    free(tally->sum);
    timeline_close(&tally->timeline);
    taken_route_close(&tally->route);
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
        tally_describe(tally, &sweep->rows.each[i], set, result);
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
    free(sweep->rows.each);
}
