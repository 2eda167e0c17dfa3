#include "src/measure/collective.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "lib/clock.h"
#include "src/base/text.h"
#include "src/base/units.h"
#include "src/config/negotiate.h"
#include "src/config/placement.h"
#include "src/config/tuning.h"
#include "src/measure/checks.h"
#include "src/measure/laps.h"
#include "src/report/progress.h"

struct sweep {
    struct laps laps;
    struct tally *tallies;
    size_t count;
    uint64_t largest;
};

/* Sizes that come to the same whole elements are measured once. */
static int lay_out(struct sweep *sweep, uint32_t ranks, struct error *err)
{
    const struct collective_options *options = sweep->laps.options;
    if ((sweep->tallies =
             calloc(options->op_count * options->plan.size_count, sizeof(struct tally))) == NULL)
        return fail(err, ERROR_SYSTEM, "out of memory");
    for (const enum coll_op *op = options->ops; op < options->ops + options->op_count; op++) {
        for (size_t s = 0; s < options->plan.size_count; s++) {
            const uint64_t size = coll_fit_size(*op, options->type, ranks, options->plan.sizes[s]);
            if (s == 0 || size != sweep->tallies[sweep->count - 1].size)
                sweep->tallies[sweep->count++] = (struct tally){.op = *op, .size = size};
            sweep->largest = MAX(sweep->largest, size);
        }
    }
    return 0;
}

/* ssh carries no environment, and an engine's ranks must agree on theirs. */
static void share_environment(struct hub *hub)
{
    cJSON *shared =
        json_set(json_get(hub->report->root, "plan"), "environment", cJSON_CreateObject());
    for (char *const *variable = environ; *variable != NULL; variable++) {
        const char *equals = strchr(*variable, '=');
        char name[128] = "";
        if (equals == NULL || !(text_starts(*variable, "NCCL_") ||
                                text_starts(*variable, "RCCL_") || text_starts(*variable, "UCC_")))
            continue;
        text_append(name, sizeof(name), "%.*s", (int)(equals - *variable), *variable);
        text_clean(name);
        json_set_text(shared, name, equals + 1);
    }
    for (uint32_t rank = 0; rank < hub->size; rank++) {
        struct node *node = &hub->nodes[rank];
        if (hub->seats[rank].ssh.pid != 0)
            json_merge(node->settings, shared);
        if (json_is(node->hello, "interface", "lo") &&
            json_get(shared, "NCCL_SOCKET_IFNAME") == NULL)
            json_set_text(node->settings, "NCCL_SOCKET_IFNAME", "lo");
    }
}

static int settle(struct hub *hub, const struct collective_options *options, struct error *err)
{
    const struct session_options *end = &hub->options->end;
    const struct node_set set = {hub->nodes, hub->size, end->sleeps, hub->report};
    const bool gives_gpu_memory =
        options->engine == &engine_ucc && memory_is_gpu(end->memory[SIDE_LOCAL]);
    if (options->engine == &engine_nccl && (cJSON_GetArraySize(end->settings) > 0 ||
                                            cJSON_GetArraySize(end->own_settings[SIDE_LOCAL]) > 0))
        report_warn(
            hub->report,
            "--device, --tls, --ucx and --data-ports act only on the barriers; for the data, "
            "give NCCL such variables as NCCL_IB_HCA and NCCL_SOCKET_IFNAME");
    if (negotiate(&set, err) != 0)
        return -1;
    for (uint32_t rank = 0; rank < hub->size; rank++) {
        const struct node *node = &hub->nodes[rank];
        if (gives_gpu_memory)
            placement_allow_copies(&hub->nodes[rank], end->memory[SIDE_LOCAL].type);
        if (!json_is(node->host, "ucx", json_text(hub->nodes->host, "ucx")))
            return fail(
                err, ERROR_USAGE,
                "%s runs UCX %s, and %s UCX %s; a collective needs one release on all ranks",
                hub->nodes->name, json_text(hub->nodes->host, "ucx"), node->name,
                json_text(node->host, "ucx"));
    }
    if (end->tuned)
        tuning_apply(&set, gives_gpu_memory);
    share_environment(hub);
    return 0;
}

static cJSON *make_open(const struct hub *hub, uint32_t rank, const void *context)
{
    const struct sweep *sweep = context;
    cJSON *order = frame_new("coll_open");
    json_set_text(order, "engine", sweep->laps.options->engine->name);
    json_set_text(order, "memory", memory_format(hub->seats[rank].memory).text);
    json_set_count(order, "rank", rank);
    json_set_count(order, "ranks", hub->size);
    json_set_count(order, "ranks_on_machine", hub->seats[rank].local_ranks);
    json_set_count(order, "largest", sweep->largest);
    json_set_flag(order, "sleeps", hub->options->end.sleeps);
    return order;
}

static cJSON *make_connect(const struct hub *hub, uint32_t rank, const void *context)
{
    (void)context;
    cJSON *order = frame_new("coll_connect");
    cJSON *peers = json_set(order, "peers", cJSON_CreateObject());
    for (uint32_t peer = 0; peer < hub->size; peer++) {
        char key[16];
        if (!team_are_linked(rank, peer, hub->size))
            continue;
        snprintf(key, sizeof(key), "%u", peer);
        json_set_copy(peers, key, hub->seats[peer].reply);
    }
    return order;
}

static void note_gpus(const struct hub *hub)
{
    bool warned = false;
    for (uint32_t rank = 0; rank < hub->size; rank++) {
        const cJSON *gpu = json_get(hub->seats[rank].reply, "gpu");
        json_set_copy(hub->nodes[rank].host, "gpu", gpu);
        for (uint32_t other = 0; other < rank && gpu != NULL && !warned; other++) {
            warned =
                json_is(json_get(hub->nodes[other].host, "gpu"), "uuid", json_text(gpu, "uuid"));
            if (warned)
                report_warn(hub->report,
                            "%s and %s are on one GPU, so no link between them is measured",
                            hub->seats[other].name, hub->seats[rank].name);
        }
    }
}

static int open_round(struct sweep *sweep, struct error *err)
{
    struct group *group = sweep->laps.group;
    group_start_runners(group);
    if (group_order(group, make_open, sweep, err) == 0) {
        note_gpus(&group->hub);
        if (group_order(group, make_connect, NULL, err) == 0) {
            const char *version = json_text(group->hub.seats->reply, "version");
            json_set_text(json_get(group->hub.report->root, "plan"), "engine_version",
                          version[0] == '\0' ? NULL : version);
            return 0;
        }
    }
    error_append(err, " (in setting up)");
    return -1;
}

static int run_repeat(struct sweep *sweep, const struct progress *progress, struct error *err)
{
    struct laps *laps = &sweep->laps;
    const uint64_t repeats = laps->options->plan.repeats;
    if (open_round(sweep, err) != 0)
        return -1;
    for (size_t i = 0; i < sweep->count; i++) {
        struct tally *tally = &sweep->tallies[i];
        char activity[128];
        snprintf(activity, sizeof(activity), "%s at %s, repeat %" PRIu64 " of %" PRIu64,
                 coll_op_names[tally->op], units_size(tally->size).text, laps->repeat + 1, repeats);
        progress_show(progress,
                      (double)(laps->repeat * sweep->count + i) / (double)(repeats * sweep->count),
                      activity);
        if (laps_measure(laps, tally, err) != 0) {
            error_append(err, " (in %s)", activity);
            return -1;
        }
        if (laps->trace != NULL && fflush(laps->trace) != 0)
            return fail(err, ERROR_SYSTEM, "cannot write %s: %m", laps->options->trace);
    }
    if (group_order_all(laps->group, frame_new("coll_drain"), err) != 0)
        return -1;
    return group_stop_runners(laps->group, err);
}

static void judge(const struct sweep *sweep, const struct hub *hub, struct error *err)
{
    const struct collective_options *options = sweep->laps.options;
    const struct plan *plan = &options->plan;
    checks_expected(hub->report->results, &hub->options->end.expected, err);
    for (const struct limit *limit = plan->limits; limit < plan->limits + plan->limit_count;
         limit++) {
        const cJSON *row = hub->report->results->child;
        for (size_t i = 0; i < sweep->count && row != NULL; i++, row = row->next)
            if (sweep->tallies[i].size ==
                coll_fit_size(sweep->tallies[i].op, options->type, hub->size, limit->size))
                checks_limit(row, limit, err);
    }
}

int collective_run(const struct collective_options *options, struct group *group, struct error *err)
{
    struct hub *hub = &group->hub;
    struct sweep sweep = {
        .laps = {.options = options, .group = group, .trace_from = clock_read_ns(CLOCK_REALTIME)}};
    struct laps *laps = &sweep.laps;
    if (settle(hub, options, err) != 0)
        return -1;
    if (options->trace != NULL && (laps->trace = fopen(options->trace, "we")) == NULL)
        return fail(err, ERROR_SYSTEM, "cannot write %s: %m", options->trace);
    const struct progress progress = progress_start(options->shows_progress);
    if (lay_out(&sweep, hub->size, err) == 0)
        for (; laps->repeat < options->plan.repeats && run_repeat(&sweep, &progress, err) == 0;
             laps->repeat++)
            continue;
    progress_clear(&progress);
    if (laps->trace != NULL && fclose(laps->trace) != 0)
        error_set(err, ERROR_SYSTEM, "cannot write %s: %m", options->trace);

    for (size_t i = 0; i < sweep.count; i++) {
        if (sweep.tallies[i].sum != NULL)
            cJSON_AddItemToArray(
                hub->report->results,
                tally_describe(&sweep.tallies[i], options, hub->size, hub->seats->memory.type));
        tally_close(&sweep.tallies[i]);
    }
    if (laps->were_crowded)
        report_warn(hub->report,
                    "some ranks took turns on one CPU, so the figures include the scheduler; "
                    "use fewer ranks on a machine, or give each its own with --cpu");
    checks_rdma_unused(&(const struct node_set){hub->nodes, hub->size, false, hub->report},
                       hub->report->results);
    checks_spread(hub->report);
    if (err->kind == ERROR_NONE)
        judge(&sweep, hub, err);
    free(sweep.tallies);
    return err->kind == ERROR_NONE ? 0 : -1;
}
