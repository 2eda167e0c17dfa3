#include "src/measure/turns.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "lib/clock.h"
#include "lib/p2p/p2p_bench.h"
#include "src/base/cpus.h"
#include "src/base/signals.h"
#include "src/base/statistics.h"
#include "src/base/version.h"
#include "src/cluster/address.h"
#include "src/measure/load.h"

/* A row begins with an untimed batch of about this length. */
#define FIRST_BATCH_NS (300 * NS_PER_US)
#define LOADED_SLICE_NS (100 * NS_PER_MS)

enum {
    LEAST_IN_SLICE = 4, /* operations, so that they have a useful median */
    LEAST_PARTS = 3,    /* of a batch, for the same reason */
};

enum slicer_state {
    BETWEEN_ROWS = 1 << 0,
    IN_ROW = 1 << 1,
    FINISHED = 1 << 2,
};

struct slicer {
    struct sweep *sweep;
    enum slicer_state state;
    bool runners_own_cpus; /* no two of them share one */
    struct sample repeat;  /* the sum of the current row's slices */
    cJSON *reply;          /* MSG_DONE unless a handler sets it */
};

static int fail_compare_stopped(struct error *err)
{
    return fail(err, ERROR_PEER,
                "the 'ucxtool compare' that gave this command its turns has stopped");
}

static int send_frame(struct turns *turns, cJSON *frame, struct error *err)
{
    if (channel_send(&turns->channel, frame, NEVER, &(struct error){0}) == 0)
        return 0;
    return signals_check(err) != 0 ? -1 : fail_compare_stopped(err);
}

static int await_frame(struct turns *turns, struct coordinator *coordinator, cJSON **frame,
                       struct error *err)
{
    if (coordinator != NULL && order_pause(coordinator, turns->channel.fd, err) != 0)
        return -1;
    if (channel_await(&turns->channel, NEVER, frame, &(struct error){0}) > 0)
        return 0;
    return signals_check(err) != 0 ? -1 : fail_compare_stopped(err);
}

/* Failure is no error: a launcher passes the variable on to hosts that do not have the socket. */
static bool connect_to_compare(struct channel *channel)
{
    const char *path = getenv(TURNS_VARIABLE);
    const int fd = path == NULL ? -1 : local_connect(path);
    if (fd >= 0)
        channel_open(channel, fd, CHANNEL_LIMIT);
    return fd >= 0;
}

int turns_open(struct turns *turns, struct coordinator *coordinator, struct error *err)
{
    struct message message;
    cJSON *frame = NULL;
    *turns = (struct turns){0};
    if (!connect_to_compare(&turns->channel))
        return 0;
    if (send_frame(turns, MSG_ENCODE(MSG_OFFER, .offer.protocol = PROTOCOL_VERSION), err) == 0 &&
        await_frame(turns, coordinator, &frame, err) == 0 &&
        msg_decode(&message, MSG_PAIRED, frame, err) == 0) {
        snprintf(turns->token, sizeof(turns->token), "%s", message.paired.turn_token);
        turns->first_cpu = message.paired.first_cpu;
    }
    cJSON_Delete(frame);
    return err->kind == ERROR_NONE ? 0 : -1;
}

static int start_runners(const struct slicer *slicer, const struct row *row, struct error *err)
{
    if (sweep_start_runners(slicer->sweep, row, err) != 0)
        return -1;
    return ORDER_ALL(slicer->sweep->coordinator, err, MSG_TAKE_TURNS,
                     .take_turns = {slicer->runners_own_cpus});
}

/* For a row whose rate an earlier round has found. */
static int warm_up_briefly(const struct sweep *sweep, double operation_ns, struct error *err)
{
    const double count = ceil(fmin(FIRST_BATCH_NS / operation_ns, (double)sweep->largest_batch));
    if (sweep_run_count(sweep, (uint64_t)count, (struct batch_options){0}, err) != 0)
        return -1;
    for (size_t side = 0; side < SIDE_COUNT && sweep->timings->count[side] > 0; side++)
        sweep->timings->ns[side] = llround(fmin(count * operation_ns + 1, MAX_SLICE_NS));
    return 0;
}

static int handle_begin_row(void *role, const struct message *order, struct error *err)
{
    struct slicer *slicer = role;
    struct sweep *sweep = slicer->sweep;
    const struct msg_begin_row *begin = &order->begin_row;
    if (begin->index >= sweep->rows.count)
        return msg_unexpected(order->frame, err);
    const struct row *row = &sweep->rows.each[begin->index];
    slicer->state = IN_ROW;
    sample_reset(&slicer->repeat);
    if (!sweep_has_runners_for(sweep, row) && start_runners(slicer, row, err) != 0)
        return -1;
    if (sweep_begin_row(sweep, begin->index, err) != 0)
        return -1;
    if (begin->operation_ns > 0 && !sweep->plan->fixed_warmup)
        return warm_up_briefly(sweep, begin->operation_ns, err);
    return sweep_warm_up(sweep, 10 * FIRST_BATCH_NS, err);
}

/* A part of a batch, from one mark to the next. */
struct part {
    double operations, operation_ns;
};

static int by_operation_ns(const void *left, const void *right)
{
    return stats_order(((const struct part *)left)->operation_ns,
                       ((const struct part *)right)->operation_ns);
}

/* The time of the median operation, each being as fast as its part. Returns 0 for too few parts. */
static double median_operation_ns(const cJSON *marks)
{
    struct part parts[MAX_MARKS];
    size_t count = 0;
    double done = 0;
    double at = 0;
    for (const cJSON *mark = cJSON_GetArrayItem(marks, 0);
         mark != NULL && mark->next != NULL && count < MAX_MARKS; mark = mark->next->next) {
        const double operations = mark->valuedouble - done;
        if (operations > 0 && mark->next->valuedouble > at)
            parts[count++] = (struct part){operations, (mark->next->valuedouble - at) / operations};
        done = mark->valuedouble;
        at = mark->next->valuedouble;
    }
    if (count < LEAST_PARTS)
        return 0;
    qsort(parts, count, sizeof(*parts), by_operation_ns);
    const struct part *median = parts;
    for (double before = median->operations; before < done / 2 && median + 1 < parts + count;)
        before += (++median)->operations;
    return median->operation_ns;
}

/* If a runner sleeps voluntarily, its time off the CPU is part of the measurement. */
static double share_not_lost(const struct msg_ran *ran)
{
    return ran->has_slept ? 1 : ran->cpu_share;
}

/*
 * A runner that loses its CPU spoils one part of a batch, which the median ignores. Operations that
 * are all in flight at once may complete together, so there the lost time is taken off the mean.
 */
static double typical_operation_ns(const struct slicer *slicer, enum side side, size_t runner)
{
    const struct timing *timing = slicer->sweep->timings;
    const struct node *nodes = timing->set->nodes;
    const struct msg_ran *ran = &nodes[row_timed_side(timing->row, side)].replies[runner].ran;
    const uint64_t count = timing->count[side];
    const uint64_t threads = plan_threads(timing->sweep->plan);
    if (timing->row->test == TEST_LAT)
        return NS_PER_S / sample_speed(&timing->sample, timing->row) / (double)threads;
    const double median =
        count > timing->sweep->plan->window * threads ? median_operation_ns(ran->marks) : 0;
    const double on_cpu = fmin(share_not_lost(&nodes[SIDE_LOCAL].replies[runner].ran),
                               share_not_lost(&nodes[SIDE_PEER].replies[runner].ran));
    const double counted = slicer->runners_own_cpus && on_cpu > 0 ? fmin(on_cpu, 1) : 1;
    return median > 0 ? median : counted * (double)MAX(1, ran->end - ran->start) / (double)count;
}

/* Replaces the time and the speed of a pair's batch by those that it would have had undisturbed. */
static void remove_interruptions(const struct slicer *slicer)
{
    struct timing *timing = slicer->sweep->timings;
    const size_t runners = timing->set->runners;
    for (enum side side = SIDE_LOCAL; side < SIDE_COUNT && timing->count[side] > 0; side++) {
        const double operations = (double)timing->count[side] * (double)runners;
        double rate = 0;
        for (size_t runner = 0; runner < runners; runner++)
            rate += 1 / typical_operation_ns(slicer, side, runner);
        timing->ns[side] = llround(fmax(1, fmin(operations / rate, 1e18)));
        if (timing->row->test != TEST_LAT)
            timing->sample.speed += rate * NS_PER_S;
    }
}

/* The same for a collective. The factor of 2 allows for the barrier before each window. */
static void remove_slow_windows(struct timing *timing)
{
    const struct histogram *windows = &timing->sample.ticks;
    const double typical = 2 * (double)windows->count * histogram_percentile(windows, 0.5);
    timing->ns[SIDE_LOCAL] = llround(fmin((double)timing->ns[SIDE_LOCAL], typical));
}

/* It is one batch, with enough operations for a median. For bandwidth it keeps the window full. */
static int run_slice_in_parts(const struct slicer *slicer, int64_t ns, int64_t part_ns,
                              struct error *err)
{
    const struct sweep *sweep = slicer->sweep;
    struct timing *timing = sweep->timings;
    const int64_t windows = timing->row->test == TEST_LAT ? 0 : 2 * (int64_t)sweep->plan->window;
    const int64_t for_median = MIN(LEAST_IN_SLICE * timing_operation_ns(timing), sweep->plan->time);
    const int64_t for_window = MIN(windows * timing_operation_ns(timing), 8 * ns);
    const int64_t wanted = MAX(MAX(ns, timing_shortest_batch(timing)), MAX(for_median, for_window));
    const struct batch_options batch = {.is_timed = true, .parts = (uint64_t)MAX(1, ns / part_ns)};
    timing_aim(timing, MIN(wanted, timing_longest_batch(timing)));
    if (sweep_run_batch(sweep, batch, err) != 0)
        return -1;
    if (timing->row->mode != NULL)
        remove_interruptions(slicer);
    else
        remove_slow_windows(timing);
    return 0;
}

/*
 * It warms up again, and is then timed like a repeat. The count of the batches that warm up stays
 * the same, so that a shaper's refilled bucket does not make them grow.
 */
static int run_whole_slice(const struct sweep *sweep, int64_t ns, struct error *err)
{
    struct timing *timing = sweep->timings;
    const int64_t batch_ns = ns / 5;
    int64_t warmed = 0;
    timing_aim(timing, MIN(batch_ns, timing_longest_batch(timing)));
    do {
        timing->is_due = true;
        if (sweep_run_batch(sweep, (struct batch_options){0}, err) != 0)
            return -1;
        warmed += MAX(timing->ns[SIDE_LOCAL], timing->ns[SIDE_PEER]);
    } while (warmed < batch_ns / 2);
    return sweep_run_for(sweep, ns, err);
}

/* The load must end with the slice, or the other command would be measured under it too. */
static int run_loaded_slice(struct sweep *sweep, int64_t ns, struct error *err)
{
    const int64_t length = MAX(ns, LOADED_SLICE_NS);
    sweep->timings->batches = 0;
    sweep->timings->ns[SIDE_LOCAL] = 0;
    if (load_begin(sweep, err) != 0 || sweep_warm_up(sweep, length, err) != 0 ||
        sweep_run_for(sweep, length, err) != 0)
        return -1;
    return load_end(sweep, err);
}

/* The slices of one repeat must add up to the --time or --iters that the user has given. */
static bool wants_more(const struct slicer *slicer)
{
    const struct plan *plan = slicer->sweep->plan;
    return slicer->repeat.operations[SIDE_LOCAL] < plan->iterations * plan_threads(plan) ||
           (plan->time_given && slicer->repeat.total_ns < plan->time);
}

/* It is 1 where the time that a runner loses to other processes does not show in the speed. */
static double share_on_cpu(const struct slicer *slicer)
{
    const struct timing *timing = slicer->sweep->timings;
    const struct sample *sample = &timing->sample;
    if (timing->row->test == TEST_LAT || !slicer->runners_own_cpus)
        return 1;
    return fmin(sample->node_ns[SIDE_LOCAL], sample->node_ns[SIDE_PEER]) / (double)sample->total_ns;
}

/*
 * During the other command's turn, caches go cold and a shaper's bucket fills. If a slice has
 * parts, their median hides that. Any other slice must warm up again.
 */
static int handle_slice(void *role, const struct message *order, struct error *err)
{
    struct slicer *slicer = role;
    const struct sweep *sweep = slicer->sweep;
    struct timing *timing = sweep->timings;
    const struct sample *sample = &timing->sample;
    const int64_t ns = (int64_t)order->slice.ns;
    const int64_t part_ns = (int64_t)order->slice.part_ns;
    timing_reset_sample(timing);
    const int result = timing->row->load != NULL ? run_loaded_slice(slicer->sweep, ns, err)
                       : part_ns > 0             ? run_slice_in_parts(slicer, ns, part_ns, err)
                                                 : run_whole_slice(sweep, ns, err);
    if (result != 0)
        return -1;
    sample_add(&slicer->repeat, sample, timing->set);
    slicer->reply = MSG_ENCODE(
        MSG_SLICED,
        .sliced = {
            .speed = sample->speed > 0 ? sample->speed : sample_speed(sample, timing->row),
            .on_cpu = share_on_cpu(slicer),
            .ns = (uint64_t)sample->total_ns,
            .operation_ns = (double)timing->ns[SIDE_LOCAL] / (double)timing->count[SIDE_LOCAL],
            .wants_more = wants_more(slicer),
        });
    return 0;
}

/* Without a speed, the slices were only a trial and give no repeat. */
static int handle_end_row(void *role, const struct message *order, struct error *err)
{
    struct slicer *slicer = role;
    const struct timing *timing = slicer->sweep->timings;
    slicer->state = BETWEEN_ROWS;
    if (!order->end_row.has_speed)
        return 0;
    if (slicer->repeat.total_ns == 0 || !(order->end_row.speed > 0))
        return msg_unexpected(order->frame, err);
    slicer->repeat.speed = order->end_row.speed;
    if (sweep_verify(slicer->sweep, err) != 0)
        return -1;
    timing_add_repeat(timing, &slicer->repeat);
    return 0;
}

static int handle_end_repeat(void *role, const struct message *order, struct error *err)
{
    (void)order;
    struct slicer *slicer = role;
    slicer->sweep->repeat++;
    return sweep_stop_runners(slicer->sweep, err);
}

static int handle_end_slices(void *role, const struct message *order, struct error *err)
{
    (void)order;
    struct slicer *slicer = role;
    slicer->state = FINISHED;
    return sweep_stop_runners(slicer->sweep, err);
}

static const struct msg_handler handlers[] = {
    {MSG_BEGIN_ROW, BETWEEN_ROWS, handle_begin_row},
    {MSG_SLICE, IN_ROW, handle_slice},
    {MSG_END_ROW, IN_ROW, handle_end_row},
    {MSG_END_REPEAT, BETWEEN_ROWS, handle_end_repeat},
    {MSG_END_SLICES, BETWEEN_ROWS, handle_end_slices},
    {0},
};

static cJSON *list_rows(const struct sweep *sweep)
{
    cJSON *ids = cJSON_CreateArray();
    FOR_EACH (row, &sweep->rows) {
        struct result result = {0};
        sweep->workload->identify(sweep, sweep->coordinator->sets, row, &result);
        json_push_format(ids, "%s", result.id);
        result_close(&result);
    }
    cJSON *frame = MSG_ENCODE(MSG_ROW_LIST, .row_list.ids = ids);
    cJSON_Delete(ids);
    return frame;
}

static int handle_next_order(struct turns *turns, struct slicer *slicer, struct error *err)
{
    struct sweep *sweep = slicer->sweep;
    cJSON *order = NULL;
    if (await_frame(turns, sweep->coordinator, &order, err) != 0)
        return -1;
    slicer->reply = NULL;
    const int result = msg_dispatch(handlers, slicer->state, slicer, order, err);
    cJSON_Delete(order);
    if (result != 0 || slicer->state == FINISHED)
        return result;
    return send_frame(turns, slicer->reply != NULL ? slicer->reply : MSG_ENCODE(MSG_DONE), err);
}

/*
 * Runners that wake at one moment often land on one CPU, and a slice is over before the scheduler
 * separates them. So each gets a CPU of its own, and the other command takes the same ones.
 * Returns whether there are enough.
 */
static bool place_runners(const struct node_set *set, size_t runners, size_t first_cpu)
{
    bool have_own_cpus = !set->options->params.sleeps;
    FOR_EACH_NODE (node, set) {
        char text[CPUS_TEXT_SIZE];
        const size_t on_machine = runners * node->local_ranks;
        if (on_machine == 1 || set->options->params.sleeps)
            continue;
        if (!cpus_pick(node->host->affinity, first_cpu, runners * node->local_rank, runners,
                       on_machine, text)) {
            have_own_cpus = false;
            continue;
        }
        free(node->cpus);
        node->cpus = xstrdup(text);
    }
    return have_own_cpus;
}

int turns_run(struct turns *turns, struct sweep *sweep, struct error *err)
{
    struct slicer slicer = {.sweep = sweep, .state = BETWEEN_ROWS};
    int result = send_frame(turns, list_rows(sweep), err);
    /* The threads of a runner would share its one CPU, and so would a load. */
    slicer.runners_own_cpus =
        plan_threads(sweep->plan) == 1 && !sweep->has_helper_threads &&
        !plan_has_load(sweep->plan) &&
        place_runners(sweep->coordinator->sets, sweep->plan->pairs, turns->first_cpu);
    while (result == 0 && slicer.state != FINISHED)
        result = handle_next_order(turns, &slicer, err);
    turns->is_finished = result == 0;
    return result;
}

void turns_close(struct turns *turns)
{
    cJSON *frame = NULL;
    if (turns->is_finished)
        channel_await(&turns->channel, NEVER, &frame, &(struct error){0});
    cJSON_Delete(frame);
    channel_close(&turns->channel);
}

void turns_report_taken_port(void)
{
    struct channel channel;
    if (!connect_to_compare(&channel))
        return;
    channel_send(&channel,
                 MSG_ENCODE(MSG_OFFER, .offer = {PROTOCOL_VERSION, .is_port_taken = true}), 0,
                 &(struct error){0});
    channel_close(&channel);
}
