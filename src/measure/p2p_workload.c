/* The orders that measure a mode between pairs of runners. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

#include "lib/clock.h"
#include "lib/p2p/p2p_bench.h"
#include "src/base/text.h"
#include "src/cluster/pairs.h"
#include "src/cluster/parts.h"
#include "src/cluster/profile.h"
#include "src/measure/workloads.h"

enum {
    LEAST_PARTS = 3
};

struct opening {
    const struct mode *mode;
    uint64_t largest;
};

static struct msg_params params_pack(const struct ucx_params *from)
{
    return (struct msg_params){UCX_PARAMS(UCX_PARAM_COPY)};
}

static cJSON *make_open(const struct recipient *to, const void *context)
{
    const struct opening *opening = context;
    const struct memory_text memory = memory_format(to->node->memory);
    return MSG_ENCODE(MSG_OPEN,
                      .open = {.mode = opening->mode->name,
                               .placement = placement_order(to->set, opening->mode, &memory),
                               .largest = opening->largest,
                               .runners_on_machine = to->set->runners * to->node->local_ranks,
                               .leads = to->node->side == SIDE_LOCAL,
                               .params = params_pack(&to->set->options->params)});
}

static int open_pairs(const struct sweep *sweep, const struct row *row, struct error *err)
{
    const struct opening opening = {row->mode,
                                    plan_size(sweep->plan, row->mode, sweep->plan->size_count - 1)};
    return pairs_open(sweep->coordinator, row->mode,
                      (struct order){MSG_OPEN, make_open, &opening, NULL}, err);
}

static uint64_t window_of(const struct sweep *sweep, const struct row *row)
{
    return row->test == TEST_LAT ? 1 : sweep->plan->window;
}

static struct message begin_row(const struct sweep *sweep, const struct row *row, uint64_t seed)
{
    return (struct message){MSG_ROW, .row = {row->size, window_of(sweep, row),
                                             row->test == TEST_LAT, row->test == TEST_BIBW, seed}};
}

static uint64_t stride_of(const struct timing *timing, const struct node *node)
{
    const struct phase *phase = timing->phase;
    const uint64_t count = timing->count[row_timed_side(timing->row, node->side)];
    if (phase->part_time == 0 || timing->row->test == TEST_LAT)
        return 0;
    return MAX(1, count / (uint64_t)MAX(1, phase->time / phase->part_time));
}

static cJSON *make_run(const struct timing *timing, const struct node *node, double leave_cpu)
{
    const bool is_ping_pong = timing->row->test == TEST_LAT && timing->row->mode->is_ping_pong;
    return MSG_ENCODE(MSG_RUN,
                      .run = {.count = timing->count[is_ping_pong ? SIDE_LOCAL : node->side],
                              .peer_count = timing->count[side_other(node->side)],
                              .leave_cpu = (uint64_t)MAX(leave_cpu, 0),
                              .has_leave_cpu = leave_cpu >= 0,
                              .stride = stride_of(timing, node),
                              .checks = timing->phase->kind == PHASE_BATCH});
}

/* A part of a batch, from one mark to the next. */
struct part {
    double operations, operation_ns;
};

static int by_operation_ns(const void *left, const void *right)
{
    const double a = ((const struct part *)left)->operation_ns;
    const double b = ((const struct part *)right)->operation_ns;
    return (a > b) - (a < b);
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
static double typical_operation_ns(const struct timing *timing, enum side side, size_t runner)
{
    const struct node *nodes = timing->set->nodes;
    const struct msg_ran *ran = &nodes[row_timed_side(timing->row, side)].replies[runner].ran;
    const uint64_t count = timing->count[side];
    if (timing->row->test == TEST_LAT)
        return NS_PER_S / sample_speed(&timing->sample, timing->row);
    const double median = count > timing->sweep->plan->window ? median_operation_ns(ran->marks) : 0;
    const double on_cpu = fmin(share_not_lost(&nodes[SIDE_LOCAL].replies[runner].ran),
                               share_not_lost(&nodes[SIDE_PEER].replies[runner].ran));
    const double counted = timing->sweep->runners_own_cpus && on_cpu > 0 ? fmin(on_cpu, 1) : 1;
    return median > 0 ? median : counted * (double)MAX(1, ran->end - ran->start) / (double)count;
}

static void read_slice(struct timing *timing)
{
    const struct node_set *set = timing->set;
    timing->sample.speed = 0;
    for (enum side side = SIDE_LOCAL; side < SIDE_COUNT && timing->count[side] > 0; side++) {
        const double count = (double)timing->count[side];
        double rate = 0;
        for (size_t runner = 0; runner < set->runners; runner++)
            rate += 1 / typical_operation_ns(timing, side, runner);
        timing->typical_ns[side] =
            llround(fmax(1, fmin(count * (double)set->runners / rate, 1e18)));
        timing->sample.speed += timing->row->test == TEST_LAT ? 0 : rate * NS_PER_S;
    }
}

/* From the first start to the last end of all pairs, so that their sum cannot exceed the link. */
static int64_t span_on(const struct node *node)
{
    uint64_t start = UINT64_MAX;
    uint64_t end = 0;
    for (size_t i = 0; i < node->reply_count; i++) {
        start = MIN(start, node->replies[i].ran.start);
        end = MAX(end, node->replies[i].ran.end);
    }
    return end > start ? (int64_t)MIN(end - start, INT64_MAX / 2) : 1;
}

static int read_batch(struct timing *timing, struct error *err)
{
    const struct node_set *set = timing->set;
    struct sample *sample = &timing->sample;
    for (enum side side = SIDE_LOCAL; side < SIDE_COUNT; side++)
        if (timing->count[side] > 0)
            timing->ns[side] = span_on(&set->nodes[row_timed_side(timing->row, side)]);
    if (!timing->is_timed)
        return 0;

    const int64_t ns = MAX(timing->ns[SIDE_LOCAL], timing->ns[SIDE_PEER]);
    sample->total_ns += ns;
    sample->ns_per_tick = set->nodes->replies->ran.ns_per_tick;
    for (size_t runner = 0; runner < set->runners; runner++) {
        struct histogram ticks;
        for (size_t side = 0; side < SIDE_COUNT; side++) {
            sample->operations[side] += timing->count[side];
            sample->node_ns[side] +=
                set->nodes[side].replies[runner].ran.cpu_share * (double)ns / (double)set->runners;
        }
        if (timing->row->test != TEST_LAT)
            continue;
        parts_read_histogram(&ticks, set->nodes->replies[runner].ran.ticks);
        if (ticks.count != timing->count[SIDE_LOCAL] || !(sample->ns_per_tick > 0))
            return msg_unexpected(set->nodes->replies[runner].frame, err);
        histogram_merge(&sample->ticks, &ticks);
    }
    if (timing->phase->kind == PHASE_SLICE)
        read_slice(timing);
    return 0;
}

static cJSON *identify(const struct sweep *sweep, const struct node_set *set, const struct row *row)
{
    const struct plan *plan = sweep->plan;
    const char *memory = memory_type_name(set->nodes[SIDE_LOCAL].memory.type);
    const char *peer_memory = memory_type_name(set->nodes[SIDE_PEER].memory.type);
    cJSON *object = cJSON_CreateObject();
    char id[160] = "";
    text_append(id, sizeof(id), "%s/%s/%s-%s/%" PRIu64, row->mode->name, test_name(row->test),
                memory, peer_memory, row->size);
    if (row->test != TEST_LAT && plan->window != DEFAULT_WINDOW)
        text_append(id, sizeof(id), "/w%" PRIu64, plan->window);
    if (plan->pairs != 1)
        text_append(id, sizeof(id), "/p%" PRIu64, plan->pairs);
    profile_name_row(set->options, id, sizeof(id));
    json_set_text(object, "id", id);
    json_set_text(object, "mode", row->mode->name);
    json_set_text(object, "test", test_name(row->test));
    json_set_count(object, "size_bytes", row->size);
    json_set_text(object, "mem", memory);
    json_set_text(object, "peer_mem", peer_memory);
    json_set_count(object, "window", window_of(sweep, row));
    json_set_count(object, "pairs", plan->pairs);
    profile_describe(set->options, object);
    return object;
}

const struct workload p2p_workload = {MSG_RUN,   MSG_VERIFY, MSG_DRAIN,  open_pairs,
                                      begin_row, make_run,   read_batch, identify};
