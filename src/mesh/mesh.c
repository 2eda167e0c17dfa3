#include "src/mesh/mesh.h"

#include "src/measure/bench.h"
#include "src/measure/counter_check.h"
#include "src/mesh/congestion.h"
#include "src/mesh/device_findings.h"
#include "src/mesh/evidence.h"
#include "src/mesh/mesh_report.h"
#include "src/mesh/quick.h"
#include "src/mesh/rails.h"
#include "src/mesh/steps.h"
#include "src/mesh/unsteady.h"

#define QUICK_TIME_NS (20 * NS_PER_MS)
#define LOAD_TIME_NS NS_PER_S

/* A load pattern has one total, over one span of time. Returns what conflicts, or NULL. */
static const char *find_load_conflict(const struct mesh_options *options)
{
    const struct plan *plan = &options->plan;
    if (plan->test_count > 1 || plan->tests[0] != TEST_BW)
        return "measures bandwidth one way, so it takes no other test and no limit on latency";
    if (plan->mode_count > 1 || plan->modes[0]->flow != FLOW_MESSAGES)
        return "takes one mode, which is tag, stream or am";
    if (plan->size_count > 1 && !plan->ends_only)
        return "takes one size";
    if (plan->iterations != 0 || plan->repeats > 1)
        return "runs once, for --time or --duration, so it takes no --iters or --repeats";
    if (options->per_device)
        return "has one total, so it takes no --per-device; choose a rail with --device";
    if (options->pattern == PATTERN_INCAST && plan->pairs > 1)
        return "has one process on each sender, so it takes no --pairs";
    if (options->pattern == PATTERN_INCAST && plan->max_stall != 0)
        return "cannot date the stalls of a sender, so it takes no --max-stall";
    return NULL;
}

int mesh_finish_options(struct mesh_options *options, struct error *err)
{
    struct plan *plan = &options->plan;
    const bool is_load = pattern_is_load(options->pattern);
    if (!plan->time_given && options->pattern != PATTERN_PAIRS)
        plan->time = is_load ? LOAD_TIME_NS : QUICK_TIME_NS;
    if (is_load)
        plan_default_to_bandwidth(plan);
    const char *conflict = is_load ? find_load_conflict(options) : NULL;
    if (conflict != NULL)
        return fail(err, ERROR_USAGE, "--pattern %s %s", pattern_name(options->pattern), conflict);
    return plan_finish(plan, err);
}

static int find_faults(struct fabric *fabric, struct error *err)
{
    const enum pattern pattern = fabric->options->pattern;
    const bool is_soak = fabric->options->plan.duration != 0;
    const struct suspect_search search = fabric_search(fabric);
    /* A soak's rows are totals, which a reading alone would not change. */
    if (is_soak)
        fabric->plan.limit_count = 0;
    if ((pattern == PATTERN_QUICK && quick_widen(fabric, err) != 0) ||
        suspects_find(&search, &fabric->links, err) != 0 ||
        (pattern == PATTERN_PAIRS && congestion_find(fabric, err) != 0) ||
        (pattern == PATTERN_BISECTION && congestion_test_halves(fabric, err) != 0))
        return -1;
    return is_soak ? 0 : unsteady_follow_up(fabric, err);
}

static int measure_nothing(void *context, struct probe *probe, struct error *err)
{
    (void)context, (void)probe, (void)err;
    return 0;
}

/* A user often stops a soak after seeing a fault, so the report must still name the suspects. */
static void judge_last_readings(struct fabric *fabric)
{
    struct suspect_search search = fabric_search(fabric);
    const int before = cJSON_GetArraySize(fabric->suspects);
    search.measure = measure_nothing;
    fabric->plan.limit_count = 0;
    suspects_find(&search, &fabric->links, &(struct error){0});
    if (cJSON_GetArraySize(fabric->suspects) > before)
        report_warn(
            fabric->coordinator->all.report,
            "the run was interrupted, so slow and dead links were not measured again alone");
}

/* After a signal, the report still gets the rows and the evidence so far. */
static void run_rail(struct fabric *fabric, struct link_faults *faults, struct error *err)
{
    links_open(&fabric->links, fabric->ranks);
    fabric->is_congested = false;
    for (uint32_t rank = 0; rank < fabric->ranks; rank++)
        fabric->hosts[rank].is_suspect = false;
    if (steps_run(fabric, err) == 0)
        find_faults(fabric, err);
    else if (err->kind == ERROR_INTERRUPTED && fabric->options->plan.duration != 0)
        judge_last_readings(fabric);
    unsteady_judge(fabric);
    mesh_report_links(fabric, faults);
    links_close(&fabric->links);
}

static void describe_plan(const struct fabric *fabric)
{
    cJSON *plan = json_get(fabric->coordinator->all.report->root, "plan");
    if (fabric->plan.iterations == 0)
        json_set_real(plan, "seconds", (double)fabric->plan.time / NS_PER_S);
}

int mesh_run(const struct mesh_options *options, struct coordinator *coordinator, struct error *err)
{
    const struct node_set *all = &coordinator->all;
    struct link_faults faults = {0};
    struct fabric fabric;
    fabric_open(&fabric, options, coordinator);
    bench_drop_host_modes(&fabric.plan, all->options, all->report, err);
    cJSON *rails = options->per_device ? rails_find(coordinator, err) : NULL;
    if (options->per_device)
        fabric.rails = (size_t)cJSON_GetArraySize(rails);
    /* A short run is over before the stamps could show much. */
    if (options->pattern == PATTERN_PAIRS || options->plan.duration != 0)
        evidence_watch_hosts(&fabric);
    steps_plan(&fabric);
    describe_plan(&fabric);
    device_findings_compare(&fabric, rails);
    cJSON *counters = err->kind == ERROR_NONE ? counter_check_begin(coordinator, err) : NULL;
    for (; fabric.rail < fabric.rails && err->kind == ERROR_NONE; fabric.rail++) {
        if (rails != NULL)
            prober_set_rail(&fabric.prober, cJSON_GetArrayItem(rails, (int)fabric.rail));
        run_rail(&fabric, &faults, err);
    }
    counter_check_end(coordinator, counters, err);
    progress_clear(&fabric.progress);
    mesh_report_hosts(&fabric, &faults);
    device_findings_use_counters(&fabric);
    mesh_report_conclude(&fabric, &faults, err);
    fabric_close(&fabric);
    cJSON_Delete(rails);
    return err->kind == ERROR_NONE ? 0 : -1;
}
