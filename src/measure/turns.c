#include "src/measure/turns.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "lib/clock.h"
#include "src/base/cpus.h"
#include "src/base/signals.h"
#include "src/base/version.h"
#include "src/cluster/local.h"

/* A row begins with an untimed batch of about this length. */
#define FIRST_BATCH_NS (300 * NS_PER_US)

enum slicer_state {
    BETWEEN_ROWS = 1 << 0,
    IN_ROW = 1 << 1,
    FINISHED = 1 << 2,
};

struct slicer {
    struct sweep *sweep;
    enum slicer_state state;
    struct sample repeat; /* the sum of the current row's slices */
    cJSON *reply;         /* MSG_DONE unless a handler sets it */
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

static int handle_begin_row(void *role, const struct message *order, struct error *err)
{
    struct slicer *slicer = role;
    struct sweep *sweep = slicer->sweep;
    const double operation_ns = order->begin_row.operation_ns;
    if (order->begin_row.index >= sweep->row_count)
        return msg_unexpected(order->frame, err);
    slicer->state = IN_ROW;
    slicer->repeat = (struct sample){.ticks.min = UINT64_MAX};
    if (sweep_begin_row(sweep, order->begin_row.index, err) != 0)
        return -1;
    if (!(operation_ns > 0) || sweep->plan->fixed_warmup)
        return sweep_warm_up(sweep, 10 * FIRST_BATCH_NS, err);
    /* An earlier round has found the rate. */
    const double count = ceil(fmin(FIRST_BATCH_NS / operation_ns, (double)sweep->largest_batch));
    const struct phase first = {PHASE_WARM_UP, .is_counted = true, .count = (uint64_t)count};
    if (sweep_run_phase(sweep, &first, err) != 0)
        return -1;
    for (size_t side = 0; side < SIDE_COUNT && sweep->timings->count[side] > 0; side++)
        sweep->timings->ns[side] = llround(fmin(count * operation_ns + 1, MAX_SLICE_NS));
    return 0;
}

/* The slices of one repeat must add up to the --time or --iters that the user has given. */
static bool wants_more(const struct slicer *slicer)
{
    const struct plan *plan = slicer->sweep->plan;
    return slicer->repeat.operations[SIDE_LOCAL] < plan->iterations ||
           (plan->time_given && slicer->repeat.total_ns < plan->time);
}

/* It is 1 where the time that a runner loses to other processes does not show in the speed. */
static double share_on_cpu(const struct timing *timing)
{
    const struct sample *sample = &timing->sample;
    if (timing->row->test == TEST_LAT || !timing->sweep->runners_own_cpus)
        return 1;
    return fmin(sample->node_ns[SIDE_LOCAL], sample->node_ns[SIDE_PEER]) / (double)sample->total_ns;
}

/*
 * During the other command's turn, caches go cold and a shaper's bucket fills. If a slice has
 * parts, their median hides that. Any other slice warms up again, and is timed like a repeat.
 */
static int handle_slice(void *role, const struct message *order, struct error *err)
{
    struct slicer *slicer = role;
    const struct sweep *sweep = slicer->sweep;
    struct timing *timing = sweep->timings;
    struct sample *sample = &timing->sample;
    const int64_t ns = (int64_t)order->slice.ns;
    const struct phase resume = {.kind = PHASE_RESUME, .time = ns / 5};
    const struct phase timed = {.kind = order->slice.part_ns > 0 ? PHASE_SLICE : PHASE_TIMED,
                                .time = ns,
                                .part_time = (int64_t)order->slice.part_ns};
    *sample = (struct sample){.ticks.min = UINT64_MAX};
    if ((timed.kind == PHASE_TIMED && sweep_run_phase(sweep, &resume, err) != 0) ||
        sweep_run_phase(sweep, &timed, err) != 0)
        return -1;
    sample_add(&slicer->repeat, sample, timing->set);
    slicer->reply = MSG_ENCODE(
        MSG_SLICED,
        .sliced = {
            .speed = sample->speed > 0 ? sample->speed : sample_speed(sample, timing->row),
            .on_cpu = share_on_cpu(timing),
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
    return sweep_verify(slicer->sweep, err) != 0
               ? -1
               : row_add(timing->row, timing->set, &slicer->repeat, err);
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
    for (const struct row *row = sweep->rows; row < sweep->rows + sweep->row_count; row++) {
        cJSON *object = sweep->workload->identify(sweep, sweep->coordinator->sets, row);
        json_push_format(ids, "%s", json_text(object, "id"));
        cJSON_Delete(object);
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
    bool have_own_cpus = !set->options->sleeps;
    FOR_EACH_NODE (node, set) {
        char text[CPUS_TEXT_SIZE];
        const size_t on_machine = runners * node->local_ranks;
        if (on_machine == 1 || set->options->sleeps)
            continue;
        if (!cpus_pick(json_text(node->host, "affinity"), first_cpu, runners * node->local_rank,
                       runners, on_machine, text)) {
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
    if (!turns->channel.is_open)
        return sweep_run(sweep, err);
    struct slicer slicer = {.sweep = sweep, .state = BETWEEN_ROWS};
    int result = send_frame(turns, list_rows(sweep), err);
    sweep->is_sliced = true;
    sweep->runners_own_cpus =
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
