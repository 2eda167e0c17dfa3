#include "src/measure/bench.h"

#include <inttypes.h>
#include <math.h>
#include <sys/param.h>

#include "lib/clock.h"
#include "src/base/text.h"
#include "src/base/units.h"
#include "src/cluster/message.h"
#include "src/cluster/negotiate.h"
#include "src/cluster/session.h"
#include "src/host/capabilities.h"
#include "src/measure/checks.h"
#include "src/measure/disturbance.h"
#include "src/measure/mtu.h"
#include "src/measure/series.h"
#include "src/measure/turns.h"

#define SUFFICIENT_SHARE 0.9

static cJSON *make_open(const struct recipient *to, const void *context)
{
    const struct sweep *sweep = context;
    const struct mode *mode = sweep->open_row->mode;
    const struct memory_text memory = memory_format(to->node->memory);
    const struct plan *plan = sweep->plan;
    const uint64_t request = plan_largest_request(plan);
    const uint64_t neighbours = to->node->gpu.ends_there * to->set->runners * MAX(1, plan->threads);
    return MSG_ENCODE(MSG_OPEN,
                      .open = {.mode = mode->name,
                               .placement = placement_order(to->set, mode, &memory),
                               .largest = MAX(request, plan_size(plan, mode, plan->size_count - 1)),
                               .pool = MAX(request, plan->pool),
                               .threads = plan->threads,
                               .has_numa_node = to->node->gpu.has_numa_node,
                               .numa_node = to->node->gpu.numa_node,
                               .numa_neighbours = MAX(1, neighbours) - 1,
                               .runners_on_machine = to->set->runners * to->node->local_ranks,
                               .leads = to->node->side == row_side(sweep->open_row, SIDE_LOCAL),
                               .params = params_order(&to->set->options->params),
                               .settings = to->node->first_runner > 0 ? to->node->settings : NULL});
}

static int open_pairs(const struct sweep *sweep, struct error *err)
{
    return pairs_open(sweep->coordinator, sweep->open_row->mode,
                      (struct order){MSG_OPEN, make_open, sweep, NULL}, err);
}

static uint64_t window_of(const struct sweep *sweep, const struct row *row)
{
    if (row->blocks > 0)
        return sweep->plan->window_given ? MIN(row->blocks, sweep->plan->window) : row->blocks;
    return row->test == TEST_LAT ? 1 : sweep->plan->window;
}

static struct message begin_row(const struct sweep *sweep, const struct row *row, uint64_t seed)
{
    return (struct message){
        MSG_ROW, .row = {.size = row->size,
                         .window = window_of(sweep, row),
                         .latency = row->test == TEST_LAT && row->blocks == 0,
                         .both_ways = row->test == TEST_BIBW,
                         .seed = seed,
                         .blocks = row->blocks,
                         .pool = row->blocks > 0 ? MAX(row_bytes(row), sweep->plan->pool) : 0,
                         .scatter = sweep->plan->scatter}};
}

static void finish_run(const struct timing *timing, const struct batch_options *batch,
                       const struct node *node, struct msg_run *run)
{
    const struct row *row = timing->row;
    const enum side side = row_side(row, node->side);
    if (!row_is_ping_pong(row))
        run->count = timing->count[side];
    run->peer_count = timing->count[side_other(side)];
    if ((row->test != TEST_LAT || row->blocks > 0) && batch->parts != 0)
        run->stride = MAX(1, timing->count[row_timed_side(row, node->side)] / batch->parts);
}

static int read_batch(struct timing *timing, struct sample *sample, struct error *err)
{
    const struct node_set *set = timing->set;
    for (enum side side = SIDE_LOCAL; side < SIDE_COUNT; side++)
        if (timing->count[side] > 0)
            timing->ns[side] = node_batch_ns(&set->nodes[row_timed_side(timing->row, side)]);
    if (sample == NULL)
        return 0;

    const int64_t ns = MAX(timing->ns[SIDE_LOCAL], timing->ns[SIDE_PEER]);
    const struct node *leader = &set->nodes[row_side(timing->row, SIDE_LOCAL)];
    sample->total_ns = ns;
    sample->ns_per_tick = leader->replies->ran.ns_per_tick;
    for (size_t runner = 0; runner < set->runners; runner++) {
        struct histogram ticks;
        for (size_t side = 0; side < SIDE_COUNT; side++) {
            sample->operations[side] += timing->count[side];
            sample->node_ns[side] +=
                set->nodes[side].replies[runner].ran.cpu_share * (double)ns / (double)set->runners;
        }
        if (timing->row->test != TEST_LAT)
            continue;
        msg_read_histogram(&ticks, leader->replies[runner].ran.ticks);
        if (ticks.count != timing->count[SIDE_LOCAL] || !(sample->ns_per_tick > 0))
            return msg_unexpected(leader->replies[runner].frame, err);
        histogram_merge(&sample->ticks, &ticks);
        if (timing->row->blocks == 0)
            continue;
        msg_read_histogram(&ticks, leader->replies[runner].ran.post_ticks);
        histogram_merge(&sample->post_ticks, &ticks);
    }
    return 0;
}

static bool is_limited(const struct sweep *sweep, const struct row *row, const struct limit *limit)
{
    return row->test == plan_limit_test(sweep->plan, limit) && row->size == limit->size;
}

static void identify_blocks(const struct sweep *sweep, const struct row *row, char *id, size_t size,
                            struct result *result)
{
    const struct plan *plan = sweep->plan;
    text_append(id, size, "/b%" PRIu64 "%s", row->blocks, plan->scatter ? "/scatter" : "");
    if (plan->pool > row_bytes(row))
        text_append(id, size, "/pool%" PRIu64, plan->pool);
    if (window_of(sweep, row) < row->blocks)
        text_append(id, size, "/w%" PRIu64, plan->window);
    RECORD_SET(result, batch, row->blocks);
    RECORD_SET(result, scatter, plan->scatter);
    RECORD_SET(result, pool_bytes, MAX(row_bytes(row), plan->pool));
}

/* In a mesh, `from` and `to` give the direction. */
static void identify_traffic(const struct sweep *sweep, const struct row *row, char *id,
                             size_t size, struct result *result)
{
    if (row->is_reversed && !sweep->coordinator->all.is_group) {
        text_append(id, size, "/reverse");
        RECORD_SET(result, reverse, true);
    }
    if (sweep->plan->rate > 0 && (row->test != TEST_LAT || row->blocks > 0)) {
        text_append(id, size, "/rate%.15g", ceil(sweep->plan->rate));
        RECORD_SET(result, rate_bytes_per_s, sweep->plan->rate);
    }
    if (row->load == NULL)
        return;
    RECORD_SET(result, load, row->load->name);
    if (row->load->share > 0)
        text_append(id, size, "/load%.15g%%", 100 * row->load->share);
    else
        text_append(id, size, "/load%.15g", ceil(row->load->bytes_per_s));
}

static void identify(const struct sweep *sweep, const struct node_set *set, const struct row *row,
                     struct result *result)
{
    const struct plan *plan = sweep->plan;
    const char *memory = memory_type_name(set->nodes[SIDE_LOCAL].memory.type);
    const char *peer_memory = memory_type_name(set->nodes[SIDE_PEER].memory.type);
    const bool shares_worker = set->options->params.shares_worker;
    char id[256] = "";
    text_append(id, sizeof(id), "%s/%s/%s-%s/%" PRIu64, row->mode->name, row_test_name(row), memory,
                peer_memory, row->size);
    if (row->blocks > 0)
        identify_blocks(sweep, row, id, sizeof(id), result);
    if (row->test != TEST_LAT && plan->window != DEFAULT_WINDOW)
        text_append(id, sizeof(id), "/w%" PRIu64, plan->window);
    if (plan->pairs != 1)
        text_append(id, sizeof(id), "/p%" PRIu64, plan->pairs);
    if (plan->threads > 1 || shares_worker) {
        text_append(id, sizeof(id), "/t%" PRIu64 "%s", plan->threads,
                    shares_worker ? "/shared" : "");
        RECORD_SET(result, threads, plan->threads);
        RECORD_SET(result, shared_worker, shares_worker);
    }
    identify_traffic(sweep, row, id, sizeof(id), result);
    profile_name_row(set->options, id, sizeof(id));
    RECORD_SET(result, id, id);
    RECORD_SET(result, mode, row->mode->name);
    RECORD_SET(result, test, row_test_name(row));
    RECORD_SET(result, size_bytes, row->size);
    RECORD_SET(result, mem, memory);
    RECORD_SET(result, peer_mem, peer_memory);
    RECORD_SET(result, window, window_of(sweep, row));
    RECORD_SET(result, pairs, plan->pairs);
    profile_describe_result(set->options, result);
}

static struct sweep open_sweep(struct coordinator *coordinator, const struct plan *plan)
{
    static const struct workload pairs = {open_pairs, begin_row,  finish_run,
                                          read_batch, is_limited, identify};
    return (struct sweep){coordinator, &pairs, .plan = plan, .largest_batch = PLAN_MAX_ITERATIONS,
                          .rows = plan_rows(plan)};
}

/* Only --iters can keep a window that the user has chosen from being filled. */
static void warn_of_empty_window(const struct plan *plan, struct report *report)
{
    FOR_EACH (row, &report->data.results)
        if (plan->window_given && !row->has.batch && plan->iterations != 0 &&
            plan->iterations < row->window)
            report_warn(report,
                        "the window of %" PRIu64
                        " was never full, because --iters is only %" PRIu64,
                        row->window, plan->iterations);
}

/* The sizes of a mode and batch are ascending. */
static void set_sufficient_size(struct result *row, const struct result_list *rows)
{
    FOR_EACH (other, rows) {
        if (other->batch == row->batch && text_is(other->mode, row->mode) &&
            json_round(other->share_of_contiguous) >= SUFFICIENT_SHARE) {
            RECORD_SET(row, sufficient_size_bytes, other->size_bytes);
            return;
        }
    }
    RECORD_SET_NULL(row, sufficient_size_bytes);
}

/* Adds the rows to the report of each set, whatever has happened. */
static void report_sets(const struct sweep *sweep)
{
    FOR_EACH_LIVE_SET (set, sweep->coordinator) {
        const size_t on_one_core = sweep_report(sweep, set);
        const struct result_list *rows = &set->report->data.results;
        FOR_EACH_MUTABLE (row, rows)
            if (row->has.share_of_contiguous && row->batch > 1)
                set_sufficient_size(row, rows);
        if (on_one_core > 0)
            report_warn(
                set->report,
                "both ends ran on one core in %zu of %zu rows, which then measure the scheduler; "
                "give each its own with --cpu%s",
                on_one_core, rows->count,
                sweep->coordinator->all.is_group ? "" : " and --peer-cpu");
        checks_path(rows, set);
        checks_crowding(set, sweep->plan);
        warn_of_empty_window(sweep->plan, set->report);
        if (sweep->counts_repeats)
            checks_spread(set->report, sweep->plan);
    }
}

static int run_schedule(struct sweep *sweep, struct error *err)
{
    if (sweep->plan->duration != 0)
        return series_run(sweep, err);
    return sweep_run_repeats(
        sweep, sweep->plan->shares_span ? series_time_common_span : sweep_time_repeat, err);
}

/* A large message of the only active set was late. Looks for an MTU limit, and measures again. */
static void diagnose_overdue(struct coordinator *coordinator, struct plan plan,
                             uint64_t *largest_passing, struct error *err)
{
    const struct node_set *set = coordinator->sets;
    struct sweep sweep = open_sweep(coordinator, &plan);
    plan.largest_passing = mtu_find_largest(&sweep, *largest_passing, err);
    sweep_close(&sweep);
    if (plan.largest_passing != 0)
        plan.duration = 0;
    sweep = open_sweep(coordinator, &plan);
    if (err->kind == ERROR_NONE && sweep.rows.count > 0) {
        run_schedule(&sweep, err);
        report_sets(&sweep);
    }
    sweep_close(&sweep);
    if (plan.largest_passing == 0)
        return;
    *largest_passing = plan.largest_passing;
    mtu_fail(set, plan.largest_passing, failure_of(set, err));
}

void bench_sets(struct coordinator *coordinator, const struct plan *plan, uint64_t *largest_passing,
                struct error *err)
{
    struct node_set *sets = coordinator->sets;
    const size_t count = coordinator->set_count;
    struct sweep sweep = open_sweep(coordinator, plan);
    if (plan->shares_span || mtu_check(&sweep, err) == 0)
        run_schedule(&sweep, err);
    report_sets(&sweep);
    sweep_close(&sweep);
    for (struct node_set *set = sets; set < sets + count; set++)
        if (mtu_clear_overdue(coordinator, set, err))
            diagnose_overdue(coordinator, *plan, largest_passing, err);
}

/* Another mode has the limit's row, or the plan would have been refused. */
static void warn_of_idle_limits(const struct plan *plan, struct report *report)
{
    FOR_EACH (limit, &plan->limits)
        for (size_t m = 0; m < plan->mode_count; m++)
            if (!plan_has_size(plan, plan->modes[m], limit->size))
                report_warn(report, "the limit at %s does not apply to %s, which has no such row",
                            units_size(limit->size).text, plan->modes[m]->name);
}

/* Unless it takes turns, it also warns of error counters that rose meanwhile. */
static void measure_pair(struct coordinator *coordinator, const struct plan *plan,
                         struct turns *turns, struct checks *checks, struct error *err)
{
    const struct node_set *set = &coordinator->all;
    struct sweep sweep = open_sweep(coordinator, plan);
    if (turns->channel.is_open) {
        turns_run(turns, &sweep, err);
        report_sets(&sweep);
    }
    /* When it takes turns, `compare` has chosen the rows. */
    sweep_list_checks(&sweep, turns->channel.is_open, checks);
    sweep_close(&sweep);
    if (turns->channel.is_open)
        return;
    const int64_t began_ns = clock_ns();
    uint64_t largest_passing = 0;
    struct counter_reading *counters =
        pairs_cross_network(set) ? checks_begin_counters(coordinator, err) : NULL;
    if (err->kind == ERROR_NONE)
        bench_sets(coordinator, plan, &largest_passing, err);
    checks_end_counters(coordinator, counters, err);
    checks_counters(set, (double)(clock_ns() - began_ns) / NS_PER_S);
}

static void run_session(const struct plan *plan, const struct session_options *options,
                        struct turns *turns, struct report *report, struct error *err)
{
    const struct msg_request request = {.measures = true, .turn_token = turns->token};
    struct coordinator coordinator;
    struct checks checks;
    checks_open(&checks, report, &options->expected);
    if (session_open(&coordinator, options, report, request, err) == 0)
        measure_pair(&coordinator, plan, turns, &checks, err);
    disturbance_warn(report);
    warn_of_idle_limits(plan, report);
    checks_close(&checks, &report->data.results, err);
    session_close(&coordinator, err);
}

/* It offers turns before it connects, so that no listener waits for the other command. */
int bench_run(struct plan *plan, const struct session_options *options, struct report *report,
              struct error *err)
{
    struct turns turns = {0};
    plan_report(plan, options, report);
    if (plan_drop_host_modes(plan, options, report, err) != 0)
        return -1;
    if (plan->duration != 0 || turns_open(&turns, NULL, err) == 0)
        run_session(plan, options, &turns, report, err);
    turns_close(&turns);
    return err->kind == ERROR_NONE ? 0 : -1;
}

static void describe_path(const struct timing *timing, struct result *path)
{
    const struct node *nodes = timing->set->nodes;
    RECORD_SET(path, mode, timing->row->mode->name);
    RECORD_SET(path, size_bytes, timing->row->size);
    RECORD_SET(path, mem, memory_type_name(nodes[SIDE_LOCAL].memory.type));
    RECORD_SET(path, peer_mem, memory_type_name(nodes[SIDE_PEER].memory.type));
    placement_describe_route(&timing->tally->route, timing->set, timing->row->mode, path);
}

/* Fails if the path loses large messages. */
static int check_path_mtu(struct sweep *sweep, struct error *err)
{
    struct coordinator *coordinator = sweep->coordinator;
    if (mtu_check(sweep, err) == 0)
        return 0;
    if (!mtu_clear_overdue(coordinator, &coordinator->all, err))
        return -1;
    sweep->open_row = NULL;
    const uint64_t largest = mtu_find_largest(sweep, 0, err);
    if (largest != 0)
        mtu_fail(&coordinator->all, largest, err);
    return err->kind == ERROR_NONE ? 0 : -1;
}

/* UCX reports a path only after a message has used it, so each row is verified, but not timed. */
static int trace_rows(struct sweep *sweep, struct result_list *paths, struct error *err)
{
    if (check_path_mtu(sweep, err) != 0)
        return -1;
    for (size_t index = 0; index < sweep->rows.count; index++) {
        if (sweep_begin_row(sweep, index, err) != 0 || sweep_verify(sweep, err) != 0)
            return -1;
        describe_path(sweep->timings, LIST_ADD(paths));
    }
    return sweep_stop_runners(sweep, err);
}

/* A report's path has some of the fields of a result. */
static void report_paths(const struct result_list *paths, struct report *report)
{
    cJSON *array = result_list_to_json(paths);
    report_path_list_from_json(RECORD_PUT(&report->data, paths), array);
    cJSON_Delete(array);
}

/* Sends a small and a large message in each mode. */
static void trace_paths(struct coordinator *coordinator, struct result_list *paths,
                        struct error *err)
{
    const struct node_set *set = &coordinator->all;
    struct plan plan = {.tests = {TEST_BW},
                        .test_count = 1,
                        .sizes = {8, UINT64_C(1) << 20},
                        .size_count = 2,
                        .window = 1,
                        .pairs = 1};
    for (size_t i = 0; i < MODE_COUNT; i++)
        if (modes[i]->chunk_ops != NULL || !placement_has_gpu(set))
            plan.modes[plan.mode_count++] = modes[i];
    struct sweep sweep = open_sweep(coordinator, &plan);
    if (trace_rows(&sweep, paths, err) == 0)
        checks_path(paths, set);
    sweep_close(&sweep);
    report_paths(paths, set->report);
}

int info_run(const struct session_options *options, struct report *report, struct error *err)
{
    struct coordinator coordinator;
    struct result_list paths = {0};
    struct checks checks;
    checks_open(&checks, report, &options->expected);
    const int opened = session_open(&coordinator, options, report, (struct msg_request){0}, err);
    if (opened == 0 && options->peer != PEER_NONE)
        trace_paths(&coordinator, &paths, err);
    checks_close(&checks, &paths, err);
    result_list_close(&paths);
    FOR_EACH_NODE (node, &coordinator.all)
        if (node->is_surveyed)
            capabilities_report(&node->capabilities, node->host);
    session_close(&coordinator, err);
    return err->kind == ERROR_NONE ? 0 : -1;
}
