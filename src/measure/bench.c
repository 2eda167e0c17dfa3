#include "src/measure/bench.h"

#include "src/cluster/pairs.h"
#include "src/cluster/profile.h"
#include "src/cluster/session.h"
#include "src/host/counters.h"
#include "src/measure/checks.h"
#include "src/measure/common_span.h"
#include "src/measure/counter_check.h"
#include "src/measure/mtu.h"
#include "src/measure/series.h"
#include "src/measure/workloads.h"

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
        .shows_progress = setup->shows_progress,
        .probes_machine = !coordinator->all.is_group,
        .measure_row = setup->shares_span ? common_span_measure : NULL,
        .least_stall = setup->least_stall,
    };
    add_rows(&sweep);
    return sweep;
}

static void report_set(const struct sweep *sweep, const struct node_set *set)
{
    const int on_one_core = sweep_report(sweep, set);
    if (on_one_core > 0)
        report_warn(set->report,
                    "both ends ran on one core in %d of %d rows, which then measure the scheduler; "
                    "give each its own with --cpu%s",
                    on_one_core, cJSON_GetArraySize(set->report->results),
                    sweep->coordinator->all.is_group ? "" : " and --peer-cpu");
    checks_path(set, set->report->results);
    checks_crowding(set);
    if (!sweep->is_sliced)
        checks_spread(set->report);
}

static void measure_rows(struct coordinator *coordinator, const struct bench_setup *setup,
                         bool checks_mtu, struct error *err)
{
    struct sweep sweep = open_sweep(coordinator, setup);
    const bool takes_turns = setup->turns != NULL && setup->turns->channel.is_open;
    if (sweep.row_count == 0)
        return;
    if (checks_mtu && !takes_turns)
        sweep.on_connected = mtu_check;
    if (takes_turns)
        turns_run(setup->turns, &sweep, err);
    else if (setup->plan->duration != 0)
        series_run(&sweep, err);
    else
        sweep_run(&sweep, err);
    FOR_EACH_LIVE_SET (set, coordinator)
        report_set(&sweep, set);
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
    mtu_fail(set, plan.largest_passing, set->failure != NULL ? set->failure : err);
}

int bench_measure(struct coordinator *coordinator, const struct bench_setup *setup,
                  struct error *err)
{
    struct node_set *sets = coordinator->sets;
    const size_t count = coordinator->set_count;
    measure_rows(coordinator, setup, !setup->shares_span, err);
    for (struct node_set *set = sets; set < sets + count; set++)
        if (mtu_clear_overdue(coordinator, set, err))
            diagnose_overdue(coordinator, setup, err);
    return err->kind == ERROR_NONE ? 0 : -1;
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

static void warn_of_counters(const struct node_set *set, double seconds)
{
    FOR_EACH_NODE (node, set) {
        const cJSON *risen = NULL;
        bool shows_fault = false;
        char text[1024] = "";
        cJSON_ArrayForEach (risen, json_get(node->host, "counters"))
            shows_fault |= counters_show_fault(risen, json_get(node->host, "devices"), seconds);
        counter_check_describe(node->host, text, sizeof(text));
        if (shows_fault)
            report_warn(set->report, "error counters rose on %s: %s", node->name, text);
    }
}

static void measure_pair(struct coordinator *coordinator, const struct plan *plan,
                         struct turns *turns, bool shows_progress, struct error *err)
{
    const struct node_set *set = &coordinator->all;
    const struct bench_setup setup = {plan, turns, shows_progress,
                                      .largest_passing = &(uint64_t){0}};
    const int64_t began_ns = clock_ns();
    cJSON *counters = pairs_cross_network(set) && !turns->channel.is_open
                          ? counter_check_begin(coordinator, err)
                          : NULL;
    if (err->kind == ERROR_NONE)
        bench_measure(coordinator, &setup, err);
    counter_check_end(coordinator, counters, err);
    warn_of_counters(set, (double)(clock_ns() - began_ns) / NS_PER_S);
    if (err->kind != ERROR_NONE)
        return;
    checks_expected(set->report->results, &set->options->expected, err);
    checks_limits(set->report, plan, err);
}

static void run_session(const struct plan *plan, const struct session_options *options,
                        struct turns *turns, bool shows_progress, struct report *report,
                        struct error *err)
{
    struct coordinator coordinator;
    const struct msg_request request = {.measures = true, .turn_token = turns->token};
    if (session_open(&coordinator, options, report, request, err) == 0)
        measure_pair(&coordinator, plan, turns, shows_progress, err);
    session_close(&coordinator, err);
}

/* It offers turns before it connects, so that no listener waits for the other command. */
int bench_run(struct plan *plan, const struct session_options *options, bool shows_progress,
              struct report *report, struct error *err)
{
    struct turns turns = {0};
    profile_describe(options, json_set(report->root, "plan",
                                       plan_describe(plan, options->sleeps, options->tuned)));
    if (bench_drop_host_modes(plan, options, report, err) != 0)
        return -1;
    if (plan->duration != 0 || turns_open(&turns, NULL, err) == 0)
        run_session(plan, options, &turns, shows_progress, report, err);
    turns_close(&turns);
    return err->kind == ERROR_NONE ? 0 : -1;
}
