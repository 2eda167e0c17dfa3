#include "src/measure/collective.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "lib/clock.h"
#include "lib/coll/coll_bench.h"
#include "src/base/cpus.h"
#include "src/base/file.h"
#include "src/base/text.h"
#include "src/cluster/interface.h"
#include "src/cluster/message.h"
#include "src/cluster/negotiate.h"
#include "src/cluster/runner.h"
#include "src/host/settings.h"
#include "src/measure/checks.h"
#include "src/measure/disturbance.h"
#include "src/measure/turns.h"

/* NCCL and UCC show no progress while they look at every device and connect. */
#define ENGINE_START_NS (120 * NS_PER_S)

enum {
    MOST_TRACED = 1 << 19,    /* times of all ranks in a batch */
    DESCRIPTORS_PER_PEER = 4, /* over tcp */
    SPARE_DESCRIPTORS = 256,
};

/* What the coordinator does. */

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
    FOR_EACH (row, &sweep->rows)
        largest = MAX(largest, row->size);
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

static int open_group(const struct sweep *sweep, struct error *err)
{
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
                            .coll_row = {row->op, options->type, options->reduce, options->root,
                                         row->size / coll_type_size(options->type),
                                         sweep->plan->window, seed}};
}

static void finish_run(const struct timing *timing, const struct batch_options *batch,
                       const struct node *node, struct msg_run *run)
{
    (void)node;
    const struct coll_context *context = timing->sweep->context;
    run->trace_from = (uint64_t)context->trace_from;
    run->has_trace_from = batch->is_timed && context->trace != NULL;
    run->has_leave_cpu &= !batch->is_timed;
}

static void write_trace(FILE *trace, const struct timing *timing, const struct node *node)
{
    const cJSON *start = cJSON_GetArrayItem(node->replies->ran.trace, 0);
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
    timing->ns[SIDE_LOCAL] = node_batch_ns(timing->set->nodes);
    if (sample == NULL)
        return 0;
    msg_read_histogram(&sample->ticks, first->ran.ticks);
    if (sample->ticks.count != timing->count[SIDE_LOCAL])
        return msg_unexpected(first->frame, err);
    sample->ns_per_tick = 1 / (double)window;
    sample->operations[SIDE_LOCAL] = sample->ticks.count * window;
    sample->total_ns = (int64_t)sample->ticks.sum;
    FOR_EACH_NODE (node, timing->set) {
        sample->node_ns[node->member] = (double)node->replies->ran.spent_ns;
        if (context->trace != NULL)
            write_trace(context->trace, timing, node);
    }
    if (context->trace != NULL && fflush(context->trace) != 0)
        return fail(err, ERROR_SYSTEM, "cannot write %s: %m", context->options->trace);
    return 0;
}

/* A limit applies to the size to which each collective rounds the limit's own. */
static bool is_limited(const struct sweep *sweep, const struct row *row, const struct limit *limit)
{
    return row->size == coll_fit_size(row->op, options_of(sweep)->type,
                                      (uint32_t)sweep->coordinator->all.count, limit->size);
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
    if (sweep->plan->window != 1)
        text_append(id, sizeof(id), "/w%" PRIu64, sweep->plan->window);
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
    RECORD_SET(result, window, sweep->plan->window);
}

/* Sizes that round to the same number of elements are measured once. */
static struct rows list_rows(const struct collective_options *options, const struct plan *plan,
                             uint32_t ranks)
{
    struct rows rows = {0};
    for (const enum coll_op *op = options->ops; op < options->ops + options->op_count; op++) {
        for (size_t s = 0; s < plan->size_count; s++) {
            const uint64_t size = coll_fit_size(*op, options->type, ranks, plan->sizes[s]);
            if (s == 0 || size != rows.each[rows.count - 1].size)
                *LIST_ADD(&rows) = (struct row){.op = *op, .test = TEST_LAT, .size = size};
        }
    }
    return rows;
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

int collective_run(const struct collective_options *options, const struct plan *plan,
                   struct coordinator *coordinator, struct error *err)
{
    static const struct workload group = {open_group, begin_row,  finish_run,
                                          read_batch, is_limited, identify};
    const struct node_set *set = &coordinator->all;
    struct coll_context context = {.options = options, .trace_from = clock_read_ns(CLOCK_REALTIME)};
    if (settle(set, options->engine, err) != 0)
        return -1;
    share_environment(coordinator);
    if (options->trace != NULL && (context.trace = fopen(options->trace, "we")) == NULL)
        return fail(err, ERROR_SYSTEM, "cannot write %s: %m", options->trace);

    const uint64_t most_traced = options->trace == NULL ? UINT64_MAX : MOST_TRACED / set->count;
    struct sweep sweep = {coordinator,
                          &group,
                          &context,
                          plan,
                          .largest_batch = MIN(COLL_BENCH_MAX_BATCH, most_traced),
                          .rows = list_rows(options, plan, (uint32_t)set->count)};
    struct turns turns;
    struct checks checks;
    checks_open(&checks, set->report, &set->options->expected);
    if (turns_open(&turns, coordinator, err) == 0 && turns.channel.is_open) {
        turns_run(&turns, &sweep, err);
        sweep_list_checks(&sweep, true, &checks);
    } else if (err->kind == ERROR_NONE) {
        sweep_list_checks(&sweep, false, &checks);
        sweep_run_repeats(&sweep, sweep_time_repeat, err);
    }
    turns_close(&turns);
    if (context.trace != NULL && fclose(context.trace) != 0)
        error_set(err, ERROR_SYSTEM, "cannot write %s: %m", options->trace);

    if (sweep_report(&sweep, set) > 0)
        report_warn(set->report,
                    "some ranks took turns on one CPU, so the figures include the scheduler; "
                    "use fewer ranks on a machine, or give each its own with --cpu");
    checks_rdma_unused(&set->report->data.results, set);
    traffic_check_idle(set);
    if (sweep.counts_repeats)
        checks_spread(set->report);
    disturbance_warn(set->report);
    checks_close(&checks, &set->report->data.results, err);
    sweep_close(&sweep);
    return err->kind == ERROR_NONE ? 0 : -1;
}

/* What a runner does, as one rank. */

static struct coll_bench *own_coll;

/* "peers" has the worker's address of each linked rank, under the number of that rank. */
static int handle_coll_connect(void *role, const struct message *order, struct error *err)
{
    struct runner *runner = role;
    struct coll_bench *coll = own_coll;
    const size_t links = (size_t)cJSON_GetArraySize(order->coll_connect.peers) +
                         (coll->engine == &engine_ucc ? coll->team.size : 0);
    fd_raise_limit(DESCRIPTORS_PER_PEER * links + SPARE_DESCRIPTORS);
    for (uint32_t peer = 0; peer < coll->team.size && err->kind == ERROR_NONE; peer++) {
        char key[16];
        struct blob worker;
        snprintf(key, sizeof(key), "%u", peer);
        if (!team_are_linked(coll->team.rank, peer, coll->team.size) &&
            json_get(order->coll_connect.peers, key) == NULL)
            continue;
        if (runner_read_worker(&worker, json_text(order->coll_connect.peers, key), err) == 0)
            team_link(&coll->team, peer, worker, err);
        free(worker.bytes);
    }
    if (memory_is_gpu(coll->memory.choice))
        runner->shm->busy_until = clock_ns() + ENGINE_START_NS;
    if (err->kind != ERROR_NONE || coll_bench_start(coll, err) != 0)
        return -1;
    tcp_sockets_after_connect(&runner->shm->job);
    runner->state = RUNNER_CONNECTED;
    runner->reply = MSG_ENCODE(MSG_CONNECTED, .connected.engine_version = coll->use.version);
    return 0;
}

/* UCC opens its ports while the ranks connect. The next order shows that all have connected. */
static int close_engine_ports(const struct runner *runner, struct error *err)
{
    return runner->state == RUNNER_CONNECTED ? tcp_sockets_close_ports(&runner->shm->job, err) : 0;
}

static int handle_coll_take_turns(void *role, const struct message *order, struct error *err)
{
    return close_engine_ports(role, err) != 0 ? -1 : handle_take_turns(role, order, err);
}

static int handle_coll_row(void *role, const struct message *order, struct error *err)
{
    struct runner *runner = role;
    const struct msg_coll_row *row = &order->coll_row;
    if (close_engine_ports(runner, err) != 0)
        return -1;
    if (row->op >= COLL_OPS)
        return fail(err, ERROR_REFUSED, "the collective unknown(%" PRIu64 ") is refused", row->op);
    if (row->data_type >= COLL_TYPES || row->reduce >= COLL_REDUCES)
        return msg_unexpected(order->frame, err);
    const struct coll_call call = {.op = (enum coll_op)row->op,
                                   .type = (enum coll_type)row->data_type,
                                   .reduce = (enum coll_reduce)row->reduce,
                                   .root = (uint32_t)row->root,
                                   .count = row->count};
    runner->state = RUNNER_IN_ROW;
    return coll_bench_begin_row(own_coll, &call, (uint32_t)row->window, row->seed, err);
}

static int handle_coll_run(void *role, const struct message *order, struct error *err)
{
    struct runner *runner = role;
    const struct msg_run *run = &order->run;
    struct coll_bench *coll = own_coll;
    if (run->has_leave_cpu)
        cpus_leave(run->leave_cpu);
    /* A GPU's engine makes its connections in the first call that needs them. */
    if (!coll->has_run && memory_is_gpu(coll->memory.choice))
        runner_allow_time(runner, 0);
    const struct disturbance_watch watch = disturbance_watch_start();
    if (coll_bench_run(coll, run->count, err) != 0)
        return -1;

    const struct msg_disturbance disturbance = disturbance_watch_end(&watch);
    const int cpu = sched_getcpu();
    const int64_t epoch = (int64_t)(run->trace_from & INT64_MAX);
    cJSON *trace = run->has_trace_from ? cJSON_CreateArray() : NULL;
    int64_t spent = 0;
    histogram_reset(&runner->ticks);
    for (size_t i = 0; i < run->count; i++) {
        spent += coll->times[i];
        histogram_add(&runner->ticks, (uint64_t)coll->longest[i]);
        if (trace == NULL)
            continue;
        cJSON_AddItemToArray(trace, cJSON_CreateNumber((double)(coll->starts[i] - epoch)));
        cJSON_AddItemToArray(trace, cJSON_CreateNumber((double)coll->times[i]));
    }
    cJSON *longest = coll->team.rank == 0 ? msg_pack_histogram(&runner->ticks) : NULL;
    runner->reply = MSG_ENCODE(MSG_RAN, .ran = {.end = (uint64_t)coll->wall,
                                                .cpu = cpu,
                                                .ticks = longest,
                                                .spent_ns = (uint64_t)spent,
                                                .trace = trace,
                                                .disturbance = disturbance});
    cJSON_Delete(longest);
    cJSON_Delete(trace);
    return 0;
}

static int handle_coll_verify(void *role, const struct message *order, struct error *err)
{
    (void)order;
    struct runner *runner = role;
    struct route route;
    uint64_t checked_bytes = 0;
    if (coll_bench_verify(own_coll, &route, &checked_bytes, err) != 0)
        return -1;
    runner_reply_verified(runner, &route, checked_bytes, 0);
    return 0;
}

static int handle_coll_drain(void *role, const struct message *order, struct error *err)
{
    (void)order;
    struct runner *runner = role;
    if (memory_is_gpu(own_coll->memory.choice))
        runner_allow_time(runner, 0);
    runner->state = RUNNER_DRAINED;
    return coll_bench_drain(own_coll, err);
}

static const struct msg_handler coll_orders[] = {
    {MSG_COLL_CONNECT, RUNNER_OPEN, handle_coll_connect},
    {MSG_COLL_ROW, RUNNER_CONNECTED | RUNNER_IN_ROW, handle_coll_row},
    {MSG_RUN, RUNNER_IN_ROW, handle_coll_run},
    {MSG_VERIFY, RUNNER_IN_ROW, handle_coll_verify},
    {MSG_TAKE_TURNS, RUNNER_CONNECTED, handle_coll_take_turns},
    {MSG_DRAIN, RUNNER_CONNECTED | RUNNER_IN_ROW, handle_coll_drain},
    {0},
};

static void close_coll(const struct runner *runner)
{
    if (runner->state == RUNNER_DRAINED)
        coll_bench_close(own_coll);
}

int handle_coll_open(void *role, const struct message *order, struct error *err)
{
    struct runner *runner = role;
    const struct msg_coll_open *open = &order->coll_open;
    struct coll_bench_options options = {
        .rank = (uint32_t)open->rank,
        .ranks = (uint32_t)open->ranks,
        .ranks_on_machine = (uint32_t)open->ranks_on_machine,
        .largest = open->largest,
        .params = params_read(&open->params),
        .over_tcp = open->over_tcp,
        .progress = &runner->shm->progress,
    };
    for (size_t i = 0; i < ENGINE_COUNT; i++)
        if (text_is(open->engine, engines[i]->name))
            options.engine = engines[i];
    if (options.engine == NULL)
        return fail(err, ERROR_REFUSED, "this release has no engine '%.40s'", open->engine);
    if (memory_parse(open->memory, &options.memory, err) != 0 ||
        engine_check(options.engine, options.memory, COLL_FLOAT32, err) != 0)
        return -1;
    own_coll = xcalloc(1, sizeof(*own_coll));
    runner->orders = coll_orders;
    runner->close = close_coll;
    runner_allow_time(runner, 3 * options.largest * options.ranks_on_machine);
    if (coll_bench_open(own_coll, &options, err) != 0)
        return -1;
    runner->worker = &own_coll->team.worker;
    return runner_reply_opened(runner, runner->worker, NULL, &own_coll->memory, err);
}
