/* The orders that measure a mode between pairs of runners. */
#include <inttypes.h>
#include <sys/param.h>

#include "src/base/text.h"
#include "src/control/pairs.h"
#include "src/measure/workloads.h"
#include "src/proto/parts.h"

struct opening {
    const struct mode *mode;
    uint64_t largest;
};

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
                               .sleeps = to->set->options->sleeps,
                               .huge_pages = to->set->options->tuned});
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

static cJSON *make_run(const struct timing *timing, const struct node *node, double leave_cpu)
{
    const bool is_ping_pong = timing->row->test == TEST_LAT && timing->row->mode->is_ping_pong;
    return MSG_ENCODE(MSG_RUN, .run = {timing->count[is_ping_pong ? SIDE_LOCAL : node->side],
                                       timing->count[side_other(node->side)],
                                       (uint64_t)MAX(leave_cpu, 0), leave_cpu >= 0});
}

/* From the first start to the last end of all pairs, so that their sum never beats the link. */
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
    const bool receiver_times =
        timing->row->test != TEST_LAT && timing->row->mode->flow == FLOW_MESSAGES;
    struct sample *sample = &timing->sample;
    for (enum side side = SIDE_LOCAL; side < SIDE_COUNT; side++)
        if (timing->count[side] > 0)
            timing->ns[side] = span_on(&set->nodes[receiver_times ? side_other(side) : side]);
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
    json_set_text(object, "id", id);
    json_set_text(object, "mode", row->mode->name);
    json_set_text(object, "test", test_name(row->test));
    json_set_count(object, "size_bytes", row->size);
    json_set_text(object, "mem", memory);
    json_set_text(object, "peer_mem", peer_memory);
    json_set_count(object, "window", window_of(sweep, row));
    json_set_count(object, "pairs", plan->pairs);
    return object;
}

const struct workload p2p_workload = {MSG_RUN,   MSG_VERIFY, MSG_DRAIN,  open_pairs,
                                      begin_row, make_run,   read_batch, identify};
