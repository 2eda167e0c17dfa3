#include "src/measure/laps.h"

#include <inttypes.h>
#include <math.h>
#include <sys/param.h>

#include "lib/coll/coll_bench.h"
#include "src/base/signals.h"
#include "src/runner/link.h"

#define MAX_GROWTH 32.0
#define LONGEST_BATCH_NS (2 * NS_PER_S)
#define LONGEST_WARMUP_NS (200 * NS_PER_MS)

enum {
    MOST_TRACED = 1 << 19 /* times of all ranks in a batch */
};

struct batch {
    const struct laps *laps;
    uint64_t count;
    int64_t wall_ns; /* with the barriers */
    bool is_timed;
};

static bool shares_cpu(const struct hub *hub, uint32_t rank)
{
    const double cpu = json_number(hub->seats[rank].reply, "cpu");
    for (uint32_t other = rank, seen = 0; seen < hub->seats[rank].local_rank;) {
        if (!node_shares_machine(&hub->nodes[rank], &hub->nodes[--other]))
            continue;
        if (json_number(hub->seats[other].reply, "cpu") == cpu)
            return true;
        seen++;
    }
    return false;
}

static cJSON *make_run(const struct hub *hub, uint32_t rank, const void *context)
{
    const struct batch *batch = context;
    cJSON *order = frame_new("coll_run");
    json_set_count(order, "count", batch->count);
    if (batch->is_timed && batch->laps->trace != NULL)
        json_set_u64(order, "trace_from", (uint64_t)batch->laps->trace_from);
    /* The scheduler can take longer than a row lasts to separate two spinning processes. */
    if (!batch->is_timed && !hub->options->end.sleeps && shares_cpu(hub, rank))
        json_set_copy(order, "leave_cpu", json_get(hub->seats[rank].reply, "cpu"));
    return order;
}

static int run_batch(struct batch *batch, uint64_t count, struct error *err)
{
    struct group *group = batch->laps->group;
    const bool traces = batch->is_timed && batch->laps->trace != NULL;
    batch->count =
        MAX(1, MIN(count, traces ? MIN(COLL_BENCH_MAX_BATCH, MOST_TRACED / group->hub.size)
                                 : COLL_BENCH_MAX_BATCH));
    if (group_order(group, make_run, batch, err) != 0)
        return -1;
    batch->wall_ns = (int64_t)MAX(1, json_count(group->hub.seats->reply, "wall_ns"));
    return 0;
}

static uint64_t count_for(const struct batch *batch, int64_t ns)
{
    const double growth = (double)MIN(ns, LONGEST_BATCH_NS) / (double)batch->wall_ns;
    return (uint64_t)ceil((double)batch->count * fmin(growth, MAX_GROWTH));
}

static int warm_up(struct batch *batch, const struct plan *plan, struct error *err)
{
    const int64_t enough = MIN(plan->time / 10, LONGEST_WARMUP_NS);
    for (uint64_t left = plan->fixed_warmup ? plan->warmup : 1; left > 0; left -= batch->count)
        if (run_batch(batch, left, err) != 0)
            return -1;
    /* That first one paid for connections and page faults, and tells nothing. */
    for (bool warm = plan->fixed_warmup; !warm;
         warm = batch->wall_ns >= enough || batch->count == COLL_BENCH_MAX_BATCH)
        if (run_batch(batch, count_for(batch, enough + enough / 2), err) != 0)
            return -1;
    return 0;
}

static void write_trace(const struct laps *laps, const struct tally *tally, uint32_t rank)
{
    const uint64_t window = laps->options->plan.window;
    const cJSON *start =
        cJSON_GetArrayItem(json_get(laps->group->hub.seats[rank].reply, "trace"), 0);
    for (; start != NULL && start->next != NULL; start = start->next->next)
        fprintf(laps->trace,
                "{\"op\":\"%s\",\"size_bytes\":%" PRIu64 ",\"rank\":%u,\"repeat\":%" PRIu64
                ",\"window\":%" PRIu64 ",\"start_us\":%.3f,\"duration_us\":%.3f}\n",
                coll_op_names[tally->op], tally->size, rank, laps->repeat, window,
                start->valuedouble / NS_PER_US, start->next->valuedouble / NS_PER_US);
}

static int time_batches(struct laps *laps, struct batch *batch, const struct tally *tally,
                        struct lap *lap, struct error *err)
{
    const struct plan *plan = &laps->options->plan;
    const struct hub *hub = &laps->group->hub;
    batch->is_timed = true;
    for (int64_t ns = 0;
         plan->iterations != 0 ? lap->longest.count < plan->iterations : ns < plan->time;
         ns += batch->wall_ns) {
        struct histogram longest;
        if (run_batch(batch,
                      plan->iterations != 0 ? plan->iterations - lap->longest.count
                                            : count_for(batch, plan->time - ns + plan->time / 16),
                      err) != 0)
            return -1;
        link_read_histogram(&longest, json_get(hub->seats->reply, "longest_ns"));
        if (longest.count != batch->count)
            return frame_unexpected(hub->seats->reply, err);
        histogram_merge(&lap->longest, &longest);
        for (uint32_t rank = 0; rank < hub->size; rank++) {
            lap->spent[rank] += json_count(hub->seats[rank].reply, "spent_ns");
            laps->were_crowded |= shares_cpu(hub, rank);
            write_trace(laps, tally, rank);
        }
    }
    return 0;
}

int laps_measure(struct laps *laps, struct tally *tally, struct error *err)
{
    const struct collective_options *options = laps->options;
    struct lap lap;
    cJSON *order = frame_new("coll_row");
    json_set_count(order, "op", tally->op);
    json_set_text(order, "dtype", coll_type_names[options->type]);
    json_set_text(order, "reduce", coll_reduce_names[options->reduce]);
    json_set_count(order, "root", options->root);
    json_set_count(order, "count", tally->size / coll_type_size(options->type));
    json_set_count(order, "window", options->plan.window);
    json_set_count(order, "seed", (uint64_t)(clock_ns() / NS_PER_US) % (UINT64_C(1) << 32));
    if (group_order_all(laps->group, order, err) != 0)
        return -1;
    /* A pause, as by Ctrl-Z, is no part of the speed, so the repeat starts again. */
    do {
        struct batch batch = {.laps = laps, .count = 1, .wall_ns = NEVER};
        lap = (struct lap){.longest.min = UINT64_MAX};
        if (warm_up(&batch, &options->plan, err) != 0 ||
            time_batches(laps, &batch, tally, &lap, err) != 0)
            return -1;
    } while (signals_resumed());
    if (group_order_all(laps->group, frame_new("coll_verify"), err) != 0)
        return -1;
    return tally_add(tally, &lap, options, &laps->group->hub, err);
}
