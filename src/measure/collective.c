#include "src/measure/collective.h"

#include <string.h>
#include <sys/param.h>

#include "lib/coll/coll_bench.h"
#include "src/cluster/negotiate.h"
#include "src/cluster/tuning.h"
#include "src/host/settings.h"
#include "src/measure/checks.h"
#include "src/measure/turns.h"
#include "src/measure/workloads.h"

enum {
    MOST_TRACED = 1 << 19 /* times of all ranks in a batch */
};

/* Sizes that round to the same number of elements are measured once. */
static void add_rows(struct sweep *sweep, const struct collective_options *options, uint32_t ranks)
{
    for (const enum coll_op *op = options->ops; op < options->ops + options->op_count; op++) {
        for (size_t s = 0; s < options->plan.size_count; s++) {
            const uint64_t size = coll_fit_size(*op, options->type, ranks, options->plan.sizes[s]);
            if (s == 0 || size != sweep->rows[sweep->row_count - 1].size)
                sweep_add_row(sweep, (struct row){.op = *op, .test = TEST_LAT, .size = size});
        }
    }
}

/* ssh does not pass on the environment, and all ranks need the same engine settings. */
static void share_environment(const struct coordinator *coordinator)
{
    const cJSON *shared = json_set(json_get(coordinator->all.report->root, "plan"), "environment",
                                   settings_of_engines());
    FOR_EACH_NODE (node, &coordinator->all) {
        if (coordinator->members[node->member].ssh.pid != 0)
            json_merge(node->settings, shared);
        if (strcmp(node->interface.name, "lo") == 0 &&
            json_get(shared, "NCCL_SOCKET_IFNAME") == NULL)
            json_set_text(node->settings, "NCCL_SOCKET_IFNAME", "lo");
    }
}

static int settle(const struct node_set *set, const struct engine *engine, struct error *err)
{
    const struct session_options *options = set->options;
    const bool gives_gpu_memory =
        engine == &engine_ucc && memory_is_gpu(options->memory[SIDE_LOCAL]);
    if (engine == &engine_nccl && (cJSON_GetArraySize(options->settings) > 0 ||
                                   cJSON_GetArraySize(options->own_settings[SIDE_LOCAL]) > 0))
        report_warn(
            set->report,
            "--device, --tls, --ucx and --data-ports act only on the barriers; for the data, "
            "give NCCL such variables as NCCL_IB_HCA and NCCL_SOCKET_IFNAME");
    if (negotiate(set, err) != 0)
        return -1;
    FOR_EACH_NODE (node, set) {
        if (gives_gpu_memory)
            placement_allow_copies(node, node->memory.type);
        if (!json_is(node->host, "ucx", json_text(set->nodes->host, "ucx")))
            return fail(
                err, ERROR_USAGE,
                "%s runs UCX %s, and %s UCX %s; a collective needs one release on all ranks",
                set->nodes->name, json_text(set->nodes->host, "ucx"), node->name,
                json_text(node->host, "ucx"));
    }
    const enum tuning_use use = gives_gpu_memory ? TUNING_FOR_GPU : TUNING_FOR_CHUNKS;
    /* On a full tcp link, rendezvous messages queue behind the data. The tuning avoids them. */
    if (options->tuned || (engine == &engine_ucx && tuning_expects_tcp(set)))
        tuning_apply(set, use, NULL);
    else if (engine == &engine_ucx)
        tuning_apply(set, use, "cma");
    return 0;
}

static void check_limits(const struct sweep *sweep, const struct collective_options *options,
                         struct error *err)
{
    const struct node_set *set = &sweep->coordinator->all;
    const struct plan *plan = &options->plan;
    checks_expected(set->report->results, &set->options->expected, err);
    for (const struct limit *limit = plan->limits; limit < plan->limits + plan->limit_count;
         limit++) {
        cJSON *result = set->report->results->child;
        for (const struct row *row = sweep->rows; result != NULL; row++) {
            if (row->repeat_count == 0)
                continue;
            if (row->size ==
                coll_fit_size(row->op, options->type, (uint32_t)set->count, limit->size))
                checks_limit(result, limit, err);
            result = result->next;
        }
    }
}

int collective_run(const struct collective_options *options, struct coordinator *coordinator,
                   struct error *err)
{
    const struct node_set *set = &coordinator->all;
    struct coll_context context = {.options = options, .trace_from = clock_read_ns(CLOCK_REALTIME)};
    struct sweep sweep = {
        coordinator,
        &coll_workload,
        &context,
        &options->plan,
        .largest_batch =
            MIN(COLL_BENCH_MAX_BATCH, options->trace == NULL ? SIZE_MAX : MOST_TRACED / set->count),
        .shows_progress = options->shows_progress,
        .probes_machine = true,
    };
    if (settle(set, options->engine, err) != 0)
        return -1;
    share_environment(coordinator);
    if (options->trace != NULL && (context.trace = fopen(options->trace, "we")) == NULL)
        return fail(err, ERROR_SYSTEM, "cannot write %s: %m", options->trace);
    add_rows(&sweep, options, (uint32_t)set->count);
    struct turns turns;
    if (turns_open(&turns, coordinator, err) == 0)
        turns_run(&turns, &sweep, err);
    turns_close(&turns);
    if (context.trace != NULL && fclose(context.trace) != 0)
        error_set(err, ERROR_SYSTEM, "cannot write %s: %m", options->trace);

    if (sweep_report(&sweep, set) > 0)
        report_warn(set->report,
                    "some ranks took turns on one CPU, so the figures include the scheduler; "
                    "use fewer ranks on a machine, or give each its own with --cpu");
    checks_rdma_unused(set, set->report->results);
    if (!sweep.is_sliced)
        checks_spread(set->report);
    if (err->kind == ERROR_NONE)
        check_limits(&sweep, options, err);
    sweep_close(&sweep);
    return err->kind == ERROR_NONE ? 0 : -1;
}
