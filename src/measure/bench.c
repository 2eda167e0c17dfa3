#include "src/measure/bench.h"

#include "src/launch/session.h"
#include "src/measure/checks.h"
#include "src/measure/series.h"
#include "src/measure/workloads.h"
#include "src/proto/features.h"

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

int bench_measure(struct coordinator *coordinator, const struct plan *plan, struct turns *turns,
                  bool shows_progress, struct error *err)
{
    struct sweep sweep = {
        .coordinator = coordinator,
        .workload = &p2p_workload,
        .plan = plan,
        .largest_batch = PLAN_MAX_ITERATIONS,
        .shows_progress = shows_progress,
        .probes_machine = !coordinator->all.is_group,
    };
    add_rows(&sweep);
    const int result =
        plan->duration != 0 ? series_run(&sweep, err) : turns_run(turns, &sweep, err);
    FOR_EACH_LIVE_SET (set, coordinator) {
        const int on_one_core = sweep_report(&sweep, set);
        if (on_one_core > 0)
            report_warn(
                set->report,
                "both ends ran on one core in %d of %d rows, which then measure the scheduler; "
                "give each its own with --cpu%s",
                on_one_core, cJSON_GetArraySize(set->report->results),
                coordinator->all.is_group ? "" : " and --peer-cpu");
        checks_path(set, set->report->results);
        checks_crowding(set);
        if (!sweep.is_sliced)
            checks_spread(set->report);
    }
    sweep_close(&sweep);
    return result;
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

static void run_session(const struct plan *plan, const struct session_options *options,
                        struct turns *turns, bool shows_progress, struct report *report,
                        struct error *err)
{
    struct coordinator coordinator;
    cJSON *needs = cJSON_CreateArray();
    const struct msg_request request = {
        .measures = true, .needs = needs, .turn_token = turns->token};
    if (turns->channel.is_open)
        json_push_unique(needs, FEATURE_TURNS);
    if (plan->duration != 0)
        json_push_unique(needs, FEATURE_TIMELINE);
    if (session_open(&coordinator, options, report, request, err) == 0 &&
        bench_measure(&coordinator, plan, turns, shows_progress, err) == 0) {
        checks_expected(report->results, &options->expected, err);
        checks_limits(report, plan, err);
    }
    session_close(&coordinator, err);
    cJSON_Delete(needs);
}

/* The offer comes first, so that no listener is held while the other command gets ready. */
int bench_run(struct plan *plan, const struct session_options *options, bool shows_progress,
              struct report *report, struct error *err)
{
    struct turns turns = {0};
    json_set(report->root, "plan", plan_describe(plan, options->sleeps, options->tuned));
    if (bench_drop_host_modes(plan, options, report, err) != 0)
        return -1;
    if (plan->duration != 0 || turns_open(&turns, NULL, err) == 0)
        run_session(plan, options, &turns, shows_progress, report, err);
    turns_close(&turns);
    return err->kind == ERROR_NONE ? 0 : -1;
}
