#include "src/measure/collective.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "lib/clock.h"
#include "lib/coll/coll_bench.h"
#include "src/base/text.h"
#include "src/cluster/message.h"
#include "src/cluster/negotiate.h"
#include "src/host/settings.h"
#include "src/measure/checks.h"
#include "src/measure/turns.h"

enum {
    MOST_TRACED = 1 << 19 /* times of all ranks in a batch */
};

/* The context of the sweep. */
struct coll_context {
    const struct collective_options *options;
    FILE *trace;        /* or NULL */
    int64_t trace_from; /* on the system's clock */
};

static const struct collective_options *options_of(const struct sweep *sweep)
{
    return ((const struct coll_context *)sweep->context)->options;
}

static cJSON *make_open(const struct recipient *to, const void *context)
{
    const struct sweep *sweep = context;
    const struct memory_text memory = memory_format(to->node->memory);
    uint64_t largest = 0;
    for (size_t i = 0; i < sweep->row_count; i++)
        largest = MAX(largest, sweep->rows[i].size);
    return MSG_ENCODE(MSG_COLL_OPEN,
                      .coll_open = {options_of(sweep)->engine->name, memory.text, to->node->member,
                                    to->set->count, largest, to->node->local_ranks,
                                    params_order(&to->set->options->params),
                                    tuning_expects_tcp(to->set)});
}

static bool links_all_ranks(const struct collective_options *options)
{
    bool is_needed = false;
    for (size_t i = 0; i < options->op_count; i++)
        is_needed |= collectives[options->ops[i]].links_all_ranks;
    return is_needed && options->engine == &engine_ucx;
}

static cJSON *make_connect(const struct recipient *to, const void *sweep)
{
    const bool links_all = links_all_ranks(options_of(sweep));
    cJSON *peers = cJSON_CreateObject();
    FOR_EACH_NODE (peer, to->set) {
        char key[16];
        if (peer == to->node || (!links_all && !team_are_linked(to->node->member, peer->member,
                                                                (uint32_t)to->set->count)))
            continue;
        snprintf(key, sizeof(key), "%u", peer->member);
        json_set_text(peers, key, peer->replies->opened.address.worker);
    }
    cJSON *order = MSG_ENCODE(MSG_COLL_CONNECT, .coll_connect.peers = peers);
    cJSON_Delete(peers);
    return order;
}

static void note_gpus(const struct node_set *set)
{
    bool has_warned = false;
    FOR_EACH_NODE (node, set) {
        node_take_gpu(node);
        for (const struct node *other = set->nodes;
             other < node && node->host->has.gpu && !has_warned; other++) {
            has_warned = text_is(other->host->gpu.uuid, node->host->gpu.uuid);
            if (has_warned)
                report_warn(set->report,
                            "%s and %s are on one GPU, so no link between them is measured",
                            other->name, node->name);
        }
    }
}

static int open_group(const struct sweep *sweep, const struct row *row, struct error *err)
{
    (void)row;
    const struct node_set *set = &sweep->coordinator->all;
    if (order_each(sweep->coordinator, &(const struct order){MSG_COLL_OPEN, make_open, sweep, NULL},
                   err) != 0)
        return -1;
    note_gpus(set);
    if (order_each(sweep->coordinator,
                   &(const struct order){MSG_COLL_CONNECT, make_connect, sweep, NULL}, err) != 0)
        return -1;
    const char *version = or_empty(set->nodes->replies->connected.engine_version);
    RECORD_SET(&set->report->data.plan, engine_version, version[0] == '\0' ? NULL : version);
    return 0;
}

static struct message begin_row(const struct sweep *sweep, const struct row *row, uint64_t seed)
{
    const struct collective_options *options = options_of(sweep);
    return (struct message){MSG_COLL_ROW,
                            .coll_row = {row->op, coll_type_names[options->type],
                                         coll_reduce_names[options->reduce], options->root,
                                         row->size / coll_type_size(options->type),
                                         options->plan.window, seed}};
}

static cJSON *make_run(const struct timing *timing, const struct batch_options *batch,
                       const struct node *node, double leave_cpu)
{
    (void)node;
    const struct coll_context *context = timing->sweep->context;
    return MSG_ENCODE(MSG_COLL_RUN,
                      .coll_run = {.count = timing->count[SIDE_LOCAL],
                                   .trace_from = (uint64_t)context->trace_from,
                                   .has_trace_from = batch->is_timed && context->trace != NULL,
                                   .leave_cpu = (uint64_t)MAX(leave_cpu, 0),
                                   .has_leave_cpu = !batch->is_timed && leave_cpu >= 0});
}

static void write_trace(FILE *trace, const struct timing *timing, const struct node *node)
{
    const cJSON *start = cJSON_GetArrayItem(node->replies->coll_ran.trace, 0);
    for (; start != NULL && start->next != NULL; start = start->next->next)
        fprintf(trace,
                "{\"op\":\"%s\",\"size_bytes\":%" PRIu64 ",\"rank\":%u,\"repeat\":%" PRIu64
                ",\"window\":%" PRIu64 ",\"start_us\":%.3f,\"duration_us\":%.3f}\n",
                collectives[timing->row->op].name, timing->row->size, node->member,
                timing->sweep->repeat, timing->sweep->plan->window, start->valuedouble / NS_PER_US,
                start->next->valuedouble / NS_PER_US);
}

/* A window's time is that of its slowest rank. The barriers count only for the batch's length. */
static int read_batch(struct timing *timing, struct sample *sample, struct error *err)
{
    const struct coll_context *context = timing->sweep->context;
    const struct message *first = timing->set->nodes->replies;
    const uint64_t window = timing->sweep->plan->window;
    timing->ns[SIDE_LOCAL] = (int64_t)MAX(1, first->coll_ran.wall_ns);
    if (sample == NULL)
        return 0;
    msg_read_histogram(&sample->ticks, first->coll_ran.longest_ns);
    if (sample->ticks.count != timing->count[SIDE_LOCAL])
        return msg_unexpected(first->frame, err);
    sample->ns_per_tick = 1 / (double)window;
    sample->operations[SIDE_LOCAL] = sample->ticks.count * window;
    sample->total_ns = (int64_t)sample->ticks.sum;
    FOR_EACH_NODE (node, timing->set) {
        sample->node_ns[node->member] = (double)node->replies->coll_ran.spent_ns;
        if (context->trace != NULL)
            write_trace(context->trace, timing, node);
    }
    if (context->trace != NULL && fflush(context->trace) != 0)
        return fail(err, ERROR_SYSTEM, "cannot write %s: %m", context->options->trace);
    return 0;
}

static void identify(const struct sweep *sweep, const struct node_set *set, const struct row *row,
                     struct result *result)
{
    const struct collective_options *options = options_of(sweep);
    const struct collective *collective = &collectives[row->op];
    const char *memory = memory_type_name(set->nodes->memory.type);
    char id[160] = "";
    text_append(id, sizeof(id), "%s/%s/%s/%s/n%zu/%" PRIu64, collective->name,
                options->engine->name, memory, coll_type_names[options->type], set->count,
                row->size);
    if (collective->reduces && options->reduce != COLL_SUM)
        text_append(id, sizeof(id), "/%s", coll_reduce_names[options->reduce]);
    if (collective->has_root && options->root != 0)
        text_append(id, sizeof(id), "/root%" PRIu64, options->root);
    if (options->plan.window != 1)
        text_append(id, sizeof(id), "/w%" PRIu64, options->plan.window);
    RECORD_SET(result, id, id);
    RECORD_SET(result, test, "coll");
    RECORD_SET(result, op, collective->name);
    RECORD_SET(result, engine, options->engine->name);
    RECORD_SET(result, ranks, set->count);
    RECORD_SET(result, dtype, coll_type_names[options->type]);
    RECORD_SET(result, reduce, collective->reduces ? coll_reduce_names[options->reduce] : NULL);
    if (collective->has_root)
        RECORD_SET(result, root, options->root);
    else
        RECORD_SET_NULL(result, root);
    RECORD_SET(result, size_bytes, row->size);
    RECORD_SET(result, mem, memory);
    RECORD_SET(result, window, options->plan.window);
}

static const struct workload coll_workload = {MSG_COLL_RUN, MSG_COLL_VERIFY, MSG_COLL_DRAIN,
                                              open_group,   begin_row,       make_run,
                                              read_batch,   identify};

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
    cJSON *shared = settings_of_engines();
    RECORD_SET(&coordinator->all.report->data.plan, environment, shared);
    FOR_EACH_NODE (node, &coordinator->all) {
        if (coordinator->members[node->member].ssh.pid != 0)
            json_merge(node->settings, shared);
        if (strcmp(node->interface.name, "lo") == 0 &&
            json_get(shared, "NCCL_SOCKET_IFNAME") == NULL)
            json_set_text(node->settings, "NCCL_SOCKET_IFNAME", "lo");
    }
    cJSON_Delete(shared);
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
        if (!text_is(node->host->ucx, set->nodes->host->ucx))
            return fail(
                err, ERROR_USAGE,
                "%s runs UCX %s, and %s UCX %s; a collective needs one release on all ranks",
                set->nodes->name, set->nodes->host->ucx, node->name, node->host->ucx);
    }
    const enum tuning_use use = gives_gpu_memory ? TUNING_FOR_GPU : TUNING_FOR_CHUNKS;
    /* On a full tcp link, rendezvous messages queue behind the data. The tuning avoids them. */
    if (options->params.tuned || (engine == &engine_ucx && tuning_expects_tcp(set)))
        tuning_apply(set, use, NULL);
    else if (engine == &engine_ucx)
        tuning_apply(set, use, "cma");
    return 0;
}

/* A limit applies to the size to which each collective rounds the limit's own. */
static void check_limits(const struct collective_options *options, const struct node_set *set,
                         struct error *err)
{
    const struct plan *plan = &options->plan;
    struct result_list *rows = &set->report->data.results;
    checks_expected(rows, &set->options->expected, err);
    for (const struct limit *limit = plan->limits; limit < plan->limits + plan->limit_count;
         limit++) {
        for (const enum coll_op *op = options->ops; op < options->ops + options->op_count; op++) {
            const uint64_t size =
                coll_fit_size(*op, options->type, (uint32_t)set->count, limit->size);
            FOR_EACH_MUTABLE (row, rows)
                if (text_is(row->op, collectives[*op].name) && row->size_bytes == size)
                    checks_limit(row, limit, err);
        }
    }
}

/* Returns whether it took turns with another command. */
static bool measure(struct sweep *sweep, bool shows_progress, struct error *err)
{
    struct turns turns;
    const bool is_open = turns_open(&turns, sweep->coordinator, err) == 0;
    const bool takes_turns = turns.channel.is_open;
    if (is_open && takes_turns)
        turns_run(&turns, sweep, err);
    else if (is_open)
        sweep_run_repeats(sweep, sweep_time_repeat, shows_progress, err);
    turns_close(&turns);
    return takes_turns;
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
    };
    plan_report(&options->plan, set->options, set->report);
    if (settle(set, options->engine, err) != 0)
        return -1;
    share_environment(coordinator);
    if (options->trace != NULL && (context.trace = fopen(options->trace, "we")) == NULL)
        return fail(err, ERROR_SYSTEM, "cannot write %s: %m", options->trace);
    add_rows(&sweep, options, (uint32_t)set->count);
    const bool took_turns = measure(&sweep, options->shows_progress, err);
    if (context.trace != NULL && fclose(context.trace) != 0)
        error_set(err, ERROR_SYSTEM, "cannot write %s: %m", options->trace);

    if (sweep_report(&sweep, set) > 0)
        report_warn(set->report,
                    "some ranks took turns on one CPU, so the figures include the scheduler; "
                    "use fewer ranks on a machine, or give each its own with --cpu");
    checks_rdma_unused(&set->report->data.results, set);
    if (!took_turns)
        checks_spread(set->report);
    if (err->kind == ERROR_NONE)
        check_limits(options, set, err);
    sweep_close(&sweep);
    return err->kind == ERROR_NONE ? 0 : -1;
}
