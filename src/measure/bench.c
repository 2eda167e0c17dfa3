#include "src/measure/bench.h"

#include <inttypes.h>
#include <sys/param.h>

#include "lib/clock.h"
#include "src/base/text.h"
#include "src/cluster/message.h"
#include "src/cluster/profile.h"
#include "src/cluster/session.h"
#include "src/host/capabilities.h"
#include "src/measure/checks.h"
#include "src/measure/mtu.h"
#include "src/measure/series.h"
#include "src/measure/turns.h"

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
                               .params = params_order(&to->set->options->params)});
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

static cJSON *make_run(const struct timing *timing, const struct batch_options *batch,
                       const struct node *node, double leave_cpu)
{
    const struct row *row = timing->row;
    const bool is_ping_pong = row->test == TEST_LAT && row->mode->is_ping_pong;
    const bool has_marks = row->test != TEST_LAT && batch->parts != 0;
    const uint64_t timed = timing->count[row_timed_side(row, node->side)];
    return MSG_ENCODE(MSG_RUN,
                      .run = {.count = timing->count[is_ping_pong ? SIDE_LOCAL : node->side],
                              .peer_count = timing->count[side_other(node->side)],
                              .leave_cpu = (uint64_t)MAX(leave_cpu, 0),
                              .has_leave_cpu = leave_cpu >= 0,
                              .stride = has_marks ? MAX(1, timed / batch->parts) : 0,
                              .checks = batch->checks});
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

static int read_batch(struct timing *timing, struct sample *sample, struct error *err)
{
    const struct node_set *set = timing->set;
    for (enum side side = SIDE_LOCAL; side < SIDE_COUNT; side++)
        if (timing->count[side] > 0)
            timing->ns[side] = span_on(&set->nodes[row_timed_side(timing->row, side)]);
    if (sample == NULL)
        return 0;

    const int64_t ns = MAX(timing->ns[SIDE_LOCAL], timing->ns[SIDE_PEER]);
    sample->total_ns = ns;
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
        msg_read_histogram(&ticks, set->nodes->replies[runner].ran.ticks);
        if (ticks.count != timing->count[SIDE_LOCAL] || !(sample->ns_per_tick > 0))
            return msg_unexpected(set->nodes->replies[runner].frame, err);
        histogram_merge(&sample->ticks, &ticks);
    }
    return 0;
}

static void identify(const struct sweep *sweep, const struct node_set *set, const struct row *row,
                     struct result *result)
{
    const struct plan *plan = sweep->plan;
    const char *memory = memory_type_name(set->nodes[SIDE_LOCAL].memory.type);
    const char *peer_memory = memory_type_name(set->nodes[SIDE_PEER].memory.type);
    char id[160] = "";
    text_append(id, sizeof(id), "%s/%s/%s-%s/%" PRIu64, row->mode->name, test_name(row->test),
                memory, peer_memory, row->size);
    if (row->test != TEST_LAT && plan->window != DEFAULT_WINDOW)
        text_append(id, sizeof(id), "/w%" PRIu64, plan->window);
    if (plan->pairs != 1)
        text_append(id, sizeof(id), "/p%" PRIu64, plan->pairs);
    profile_name_row(set->options, id, sizeof(id));
    RECORD_SET(result, id, id);
    RECORD_SET(result, mode, row->mode->name);
    RECORD_SET(result, test, test_name(row->test));
    RECORD_SET(result, size_bytes, row->size);
    RECORD_SET(result, mem, memory);
    RECORD_SET(result, peer_mem, peer_memory);
    RECORD_SET(result, window, window_of(sweep, row));
    RECORD_SET(result, pairs, plan->pairs);
    profile_describe_result(set->options, result);
}

static const struct workload p2p_workload = {MSG_RUN,   MSG_VERIFY, MSG_DRAIN,  open_pairs,
                                             begin_row, make_run,   read_batch, identify};

static void add_rows(struct sweep *sweep)
{
    const struct plan *plan = sweep->plan;
    for (size_t m = 0; m < plan->mode_count; m++) {
        for (size_t t = 0; t < plan->test_count; t++) {
            for (size_t s = 0; s < plan_size_count(plan, plan->modes[m]); s++) {
                const struct row row = {plan->modes[m], .test = plan->tests[t],
                                        .size = plan_size(plan, plan->modes[m], s)};
                if (plan_has_row(plan, row.mode, row.test, row.size))
                    sweep_add_row(sweep, row);
            }
        }
    }
}

static struct sweep open_sweep(struct coordinator *coordinator, const struct bench_setup *setup)
{
    struct sweep sweep = {
        .coordinator = coordinator,
        .workload = &p2p_workload,
        .plan = setup->plan,
        .largest_batch = PLAN_MAX_ITERATIONS,
        .least_stall = setup->least_stall,
    };
    add_rows(&sweep);
    return sweep;
}

static void report_set(const struct sweep *sweep, const struct node_set *set)
{
    const size_t on_one_core = sweep_report(sweep, set);
    const struct result_list *rows = &set->report->data.results;
    if (on_one_core > 0)
        report_warn(
            set->report,
            "both ends ran on one core in %zu of %zu rows, which then measure the scheduler; "
            "give each its own with --cpu%s",
            on_one_core, rows->count, sweep->coordinator->all.is_group ? "" : " and --peer-cpu");
    checks_path(rows, set);
    checks_crowding(set);
}

static int run_schedule(struct sweep *sweep, const struct bench_setup *setup, struct error *err)
{
    repeat_timer *timer = setup->shares_span ? series_time_common_span : sweep_time_repeat;
    if (sweep->plan->duration != 0)
        return series_run(sweep, setup->shows_progress, err);
    return sweep_run_repeats(sweep, timer, setup->shows_progress, err);
}

/* Adds the rows to the report of each set, whatever happens. */
static void measure_rows(struct coordinator *coordinator, const struct bench_setup *setup,
                         bool checks_mtu, struct error *err)
{
    struct sweep sweep = open_sweep(coordinator, setup);
    if (sweep.row_count == 0)
        return;
    if (!checks_mtu || mtu_check(&sweep, err) == 0)
        run_schedule(&sweep, setup, err);
    FOR_EACH_LIVE_SET (set, coordinator) {
        report_set(&sweep, set);
        checks_spread(set->report);
    }
    sweep_close(&sweep);
}

/* A large message of the only active set was late. Looks for an MTU limit, and measures again. */
static void diagnose_overdue(struct coordinator *coordinator, const struct bench_setup *setup,
                             struct error *err)
{
    const struct node_set *set = coordinator->sets;
    struct plan plan = *setup->plan;
    struct bench_setup rest = *setup;
    struct sweep sweep = open_sweep(coordinator, setup);
    plan.largest_passing = mtu_find_largest(&sweep, *setup->largest_passing, err);
    sweep_close(&sweep);
    rest.plan = &plan;
    if (plan.largest_passing != 0)
        plan.duration = 0;
    if (err->kind == ERROR_NONE)
        measure_rows(coordinator, &rest, false, err);
    if (plan.largest_passing == 0)
        return;
    *setup->largest_passing = plan.largest_passing;
    mtu_fail(set, plan.largest_passing, failure_of(set, err));
}

/* Measures on every live set. Afterwards the orders may go to only one of them. */
static void measure_sets(struct coordinator *coordinator, const struct bench_setup *setup,
                         struct error *err)
{
    struct node_set *sets = coordinator->sets;
    const size_t count = coordinator->set_count;
    measure_rows(coordinator, setup, !setup->shares_span, err);
    for (struct node_set *set = sets; set < sets + count; set++)
        if (mtu_clear_overdue(coordinator, set, err))
            diagnose_overdue(coordinator, setup, err);
}

int bench_links(struct coordinator *coordinator, const struct bench_setup *setup,
                struct measurement *by_set, struct error *err)
{
    struct node_set *sets = coordinator->sets;
    const size_t count = coordinator->set_count;
    struct stall_finder *finders = xcalloc(count + 1, sizeof(*finders));
    for (size_t i = 0; i < count; i++) {
        finders[i].least = setup->least_stall;
        sets[i].stall_finder = &finders[i];
    }
    if (count > 0)
        measure_sets(coordinator, setup, err);
    for (size_t i = 0; i < count; i++) {
        by_set[i] = (struct measurement){sets[i].report->data.results, finders[i].stalls};
        sets[i].report->data.results = (struct result_list){0};
        finders[i].stalls = (struct incidents){0};
        stall_finder_close(&finders[i]);
        sets[i].stall_finder = NULL;
    }
    free(finders);
    return err->kind == ERROR_NONE ? 0 : -1;
}

void measurement_close(struct measurement *measurement)
{
    result_list_close(&measurement->rows);
    incidents_clear(&measurement->incidents);
}

/* UCX has no atomics on GPU memory, and a staged one would not be atomic. */
int bench_drop_host_modes(struct plan *plan, const struct session_options *options,
                          struct report *report, struct error *err)
{
    const enum side side = memory_is_gpu(options->memory[SIDE_LOCAL]) ? SIDE_LOCAL : SIDE_PEER;
    const char *memory = memory_type_name(options->memory[side].type);
    size_t kept = 0;
    for (size_t m = 0; m < plan->mode_count; m++) {
        const struct mode *mode = plan->modes[m];
        if (mode->chunk_ops != NULL || !memory_is_gpu(options->memory[side]))
            plan->modes[kept++] = mode;
        else if (plan->takes_all_modes)
            report_warn(report, "skipped %s, which cannot work on the %s memory of %s", mode->name,
                        memory, side_name(side));
        else
            return fail_on(err, side, ERROR_USAGE,
                           "%s cannot work on the %s memory of %s: UCX has it only for host memory",
                           mode->name, memory, side_name(side));
    }
    plan->mode_count = kept;
    return 0;
}

static void measure_in_turns(struct coordinator *coordinator, const struct bench_setup *setup,
                             struct turns *turns, struct error *err)
{
    struct sweep sweep = open_sweep(coordinator, setup);
    if (sweep.row_count == 0)
        return;
    turns_run(turns, &sweep, err);
    report_set(&sweep, &coordinator->all);
    sweep_close(&sweep);
}

/* Measures the pair, and warns of error counters that rose meanwhile. */
static void measure_pair(struct coordinator *coordinator, const struct bench_setup *setup,
                         struct error *err)
{
    const struct node_set *set = &coordinator->all;
    const int64_t began_ns = clock_ns();
    struct counter_reading *counters =
        pairs_cross_network(set) ? checks_begin_counters(coordinator, err) : NULL;
    if (err->kind == ERROR_NONE)
        measure_sets(coordinator, setup, err);
    checks_end_counters(coordinator, counters, err);
    checks_counters(set, (double)(clock_ns() - began_ns) / NS_PER_S);
}

static void run_session(const struct plan *plan, const struct session_options *options,
                        struct turns *turns, bool shows_progress, struct report *report,
                        struct error *err)
{
    const struct bench_setup setup = {plan, .shows_progress = shows_progress,
                                      .largest_passing = &(uint64_t){0}};
    const struct msg_request request = {.measures = true, .turn_token = turns->token};
    struct coordinator coordinator;
    if (session_open(&coordinator, options, report, request, err) == 0) {
        if (turns->channel.is_open)
            measure_in_turns(&coordinator, &setup, turns, err);
        else
            measure_pair(&coordinator, &setup, err);
    }
    if (err->kind == ERROR_NONE) {
        checks_expected(&report->data.results, &options->expected, err);
        checks_limits(&report->data.results, plan, report, err);
    }
    session_close(&coordinator, err);
}

/* It offers turns before it connects, so that no listener waits for the other command. */
int bench_run(struct plan *plan, const struct session_options *options, bool shows_progress,
              struct report *report, struct error *err)
{
    struct turns turns = {0};
    plan_report(plan, options, report);
    if (bench_drop_host_modes(plan, options, report, err) != 0)
        return -1;
    if (plan->duration != 0 || turns_open(&turns, NULL, err) == 0)
        run_session(plan, options, &turns, shows_progress, report, err);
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
    for (size_t index = 0; index < sweep->row_count; index++) {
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
static void trace_paths(struct coordinator *coordinator, struct error *err)
{
    const struct node_set *set = &coordinator->all;
    struct plan plan = {.tests = {TEST_BW},
                        .test_count = 1,
                        .sizes = {8, UINT64_C(1) << 20},
                        .size_count = 2,
                        .window = 1,
                        .pairs = 1};
    struct result_list paths = {0};
    for (size_t i = 0; i < MODE_COUNT; i++)
        if (modes[i]->chunk_ops != NULL || !placement_has_gpu(set))
            plan.modes[plan.mode_count++] = modes[i];
    struct sweep sweep = open_sweep(coordinator, &(const struct bench_setup){.plan = &plan});
    if (trace_rows(&sweep, &paths, err) == 0) {
        checks_path(&paths, set);
        checks_expected(&paths, &set->options->expected, err);
    }
    sweep_close(&sweep);
    report_paths(&paths, set->report);
    result_list_close(&paths);
}

int info_run(const struct session_options *options, struct report *report, struct error *err)
{
    struct coordinator coordinator;
    const int opened = session_open(&coordinator, options, report, (struct msg_request){0}, err);
    if (opened == 0 && options->peer != PEER_NONE)
        trace_paths(&coordinator, err);
    FOR_EACH_NODE (node, &coordinator.all)
        if (node->is_surveyed)
            capabilities_report(&node->capabilities, node->host);
    session_close(&coordinator, err);
    return err->kind == ERROR_NONE ? 0 : -1;
}
