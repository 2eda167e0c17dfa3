#include "src/measure/info.h"

#include "lib/compiler.h"
#include "src/cluster/session.h"
#include "src/host/diagnose.h"
#include "src/measure/checks.h"
#include "src/measure/mtu.h"
#include "src/measure/workloads.h"

static void describe_host(const struct node *node)
{
    static const char *const shown[] = {"transports", "devices", "memory_types", "gpus",
                                        "memlock_bytes"};
    if (node->capabilities == NULL)
        return;
    for (size_t i = 0; i < COUNT_OF(shown); i++)
        json_set_copy(node->host, shown[i], json_get(node->capabilities, shown[i]));
    json_set(node->host, "findings", diagnose(node->capabilities));
}

static void run_sweep(struct sweep *sweep, struct error *err)
{
    struct coordinator *coordinator = sweep->coordinator;
    sweep->on_connected = mtu_check;
    sweep_run(sweep, err);
    if (!mtu_clear_overdue(coordinator, &coordinator->all, err))
        return;
    sweep->on_connected = NULL;
    sweep->open_row = NULL;
    const uint64_t largest = mtu_find_largest(sweep, 0, err);
    if (largest != 0)
        mtu_fail(&coordinator->all, largest, err);
    else if (err->kind == ERROR_NONE)
        sweep_run(sweep, err);
}

/* UCX reports a path only after a message has used it, so send a small and a large message. */
static void trace_paths(struct coordinator *coordinator, struct error *err)
{
    static const struct plan plan = {
        .sizes = {8, UINT64_C(1) << 20}, .size_count = 2, .repeats = 1, .window = 1, .pairs = 1};
    const struct node_set *set = &coordinator->all;
    struct sweep sweep = {coordinator, &p2p_workload, .plan = &plan};
    cJSON *paths = json_set(set->report->root, "paths", cJSON_CreateArray());
    for (const struct mode *const *mode = modes; mode < modes + MODE_COUNT; mode++)
        for (size_t s = 0; s < plan_size_count(&plan, *mode); s++)
            if ((*mode)->chunk_ops != NULL || !placement_has_gpu(set))
                sweep_add_row(&sweep, (struct row){*mode, .test = TEST_BW,
                                                   .size = plan_size(&plan, *mode, s)});
    run_sweep(&sweep, err);
    for (const struct row *row = sweep.rows;
         row < sweep.rows + sweep.row_count && row->repeat_count > 0; row++) {
        cJSON *path = json_push_object(paths);
        json_set_text(path, "mode", row->mode->name);
        json_set_count(path, "size_bytes", row->size);
        json_set_text(path, "mem", memory_type_name(set->nodes[SIDE_LOCAL].memory.type));
        json_set_text(path, "peer_mem", memory_type_name(set->nodes[SIDE_PEER].memory.type));
        placement_describe(path, set, row->mode, &row->route);
    }
    sweep_close(&sweep);
    if (err->kind != ERROR_NONE)
        return;
    checks_path(set, paths);
    checks_expected(paths, &set->options->expected, err);
}

int info_run(const struct session_options *options, struct report *report, struct error *err)
{
    struct coordinator coordinator;
    const int opened = session_open(&coordinator, options, report, (struct msg_request){0}, err);
    if (opened == 0 && options->peer != PEER_NONE)
        trace_paths(&coordinator, err);
    FOR_EACH_NODE (node, &coordinator.all)
        describe_host(node);
    session_close(&coordinator, err);
    return err->kind == ERROR_NONE ? 0 : -1;
}
