#include "src/measure/bench.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "lib/clock.h"
#include "src/base/units.h"
#include "src/measure/checks.h"
#include "src/measure/measure.h"
#include "src/measure/round.h"
#include "src/report/progress.h"

struct sweep {
    const struct plan *plan;
    struct session session;
    struct progress progress;
    size_t row_count;
    struct row *rows; /* those of a mode are together */
};

static int lay_out_rows(struct sweep *sweep, struct error *err)
{
    const struct plan *plan = sweep->plan;
    sweep->rows =
        calloc(plan->mode_count * plan->test_count * plan->size_count, sizeof(struct row));
    if (sweep->rows == NULL)
        return fail(err, ERROR_SYSTEM, "out of memory");
    for (size_t m = 0; m < plan->mode_count; m++)
        for (size_t t = 0; t < plan->test_count; t++)
            for (size_t s = 0; s < plan_size_count(plan, plan->modes[m]); s++)
                if (plan_has_row(plan, plan->modes[m], plan->tests[t],
                                 plan_size(plan, plan->modes[m], s)))
                    sweep->rows[sweep->row_count++] = (struct row){
                        .mode = plan->modes[m],
                        .test = plan->tests[t],
                        .size = plan_size(plan, plan->modes[m], s),
                    };
    return 0;
}

static int run_row(struct sweep *sweep, uint64_t repeat, size_t index, struct error *err)
{
    const struct plan *plan = sweep->plan;
    struct row *row = &sweep->rows[index];
    char activity[128];
    snprintf(activity, sizeof(activity), "%s %s at %s, repeat %" PRIu64 " of %" PRIu64,
             row->mode->name, test_name(row->test), units_size(row->size).text, repeat + 1,
             plan->repeats);
    progress_show(&sweep->progress,
                  (double)(repeat * sweep->row_count + index) /
                      (double)(plan->repeats * sweep->row_count),
                  activity);
    if (measure_row(&sweep->session, plan, row, err) == 0)
        return 0;
    error_append(err, " (in %s)", activity);
    return -1;
}

/* Repeats are the outer loop, so that a passing disturbance spoils one repeat of many rows. */
static int run_sweep(struct sweep *sweep, struct error *err)
{
    const struct plan *plan = sweep->plan;
    for (uint64_t repeat = 0; repeat < plan->repeats; repeat++) {
        for (size_t m = 0, index = 0; m < plan->mode_count; m++) {
            const struct mode *mode = plan->modes[m];
            const uint64_t largest = plan_size(plan, mode, plan->size_count - 1);
            if (round_open(&sweep->session, mode, largest, plan->pairs, err) != 0)
                return -1;
            for (; index < sweep->row_count && sweep->rows[index].mode == mode; index++)
                if (run_row(sweep, repeat, index, err) != 0)
                    return -1;
            if (pairs_close(&sweep->session, err) != 0)
                return -1;
        }
    }
    return 0;
}

static void report_rows(struct sweep *sweep, double ns_per_tick)
{
    struct report *report = sweep->session.report;
    int on_one_core = 0;
    for (struct row *row = sweep->rows; row < sweep->rows + sweep->row_count; row++) {
        if (row->repeat_count > 0) {
            cJSON_AddItemToArray(report->results,
                                 row_describe(row, sweep->plan, &sweep->session, ns_per_tick));
            on_one_core += 2 * row->sum->one_core_ns > row->sum->total_ns;
        }
        row_close(row);
    }
    if (on_one_core > 0)
        report_warn(report,
                    "both ends ran on one core in %d of %d rows, which then measure the scheduler; "
                    "give each its own with --cpu and --peer-cpu",
                    on_one_core, cJSON_GetArraySize(report->results));
    checks_path(&sweep->session, report->results);
    checks_crowding(&sweep->session);
    checks_spread(report);
}

/* UCX has no atomics on GPU memory, and a staged one would not be atomic. */
static int drop_host_modes(struct plan *plan, const struct session_options *options,
                           struct report *report, struct error *err)
{
    const enum side side = memory_is_gpu(options->memory[SIDE_LOCAL]) ? SIDE_LOCAL : SIDE_PEER;
    const char *memory = memory_type_name(options->memory[side].type);
    size_t kept = 0;
    for (size_t m = 0; m < plan->mode_count; m++) {
        const struct mode *mode = plan->modes[m];
        if (mode->carrier != NULL || !memory_is_gpu(options->memory[side]))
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

int bench_run(struct plan *plan, const struct session_options *options, bool show_progress,
              struct report *report, struct error *err)
{
    const struct clock_mark mark = clock_mark();
    struct sweep sweep = {.plan = plan};
    json_set(report->root, "plan", plan_describe(plan, options->sleeps, options->tuned));
    if (drop_host_modes(plan, options, report, err) != 0)
        return -1;
    if (session_open(&sweep.session, options, report, true, err) == 0 &&
        lay_out_rows(&sweep, err) == 0) {
        sweep.progress = progress_start(show_progress);
        run_sweep(&sweep, err);
        progress_clear(&sweep.progress);
        report_rows(&sweep, clock_ns_per_tick(mark));
    }
    if (err->kind == ERROR_NONE) {
        checks_expected(report->results, &options->expected, err);
        checks_limits(report, plan, err);
    }
    session_close(&sweep.session, err);
    free(sweep.rows);
    return err->kind == ERROR_NONE ? 0 : -1;
}
