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
#include "src/measure/mix.h"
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
        if (sweep_has_runners_for(sweep, row))
            largest = MAX(largest, row->size);
    return MSG_ENCODE(MSG_COLL_OPEN,
                      .coll_open = {options_of(sweep)->engine->name, memory.text, to->node->member,
                                    to->set->count, largest, to->node->local_ranks,
                                    params_order(&to->set->options->params),
                                    tuning_expects_tcp(to->set), sweep->open_row->split.size,
                                    sweep->open_row->split.stride, !sweep->open_row->has_group});
}

static bool links_all_ranks(const struct sweep *sweep)
{
    bool is_needed = false;
    FOR_EACH (row, &sweep->rows)
        is_needed |= collectives[row->op].links_all_ranks && sweep_has_runners_for(sweep, row);
    return is_needed && options_of(sweep)->engine == &engine_ucx;
}

/* Beside the links within each group, the barriers need those of the whole. */
static cJSON *make_connect(const struct recipient *to, const void *context)
{
    const struct sweep *sweep = context;
    const bool links_all = links_all_ranks(sweep);
    const uint32_t ranks = (uint32_t)to->set->count;
    const struct group_place own = split_place(sweep->open_row->split, to->node->member, ranks);
    cJSON *peers = cJSON_CreateObject();
    FOR_EACH_NODE (peer, to->set) {
        const struct group_place other = split_place(sweep->open_row->split, peer->member, ranks);
        const bool is_linked_in_group =
            other.first == own.first &&
            (links_all || team_are_linked(own.rank, other.rank, own.size));
        char key[16];
        if (peer == to->node ||
            !(is_linked_in_group || team_are_linked(to->node->member, peer->member, ranks)))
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
    return (struct message){MSG_COLL_ROW,
                            .coll_row = {row->op, row->type, row->reduce, options_of(sweep)->root,
                                         row->size / coll_type_size(row->type), sweep->plan->window,
                                         seed}};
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
    const struct message *first = timing->set->nodes[row_first_rank(timing->row)].replies;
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
        if (context->trace != NULL && row_has_rank(timing->row, node->member))
            write_trace(context->trace, timing, node);
    }
    if (context->trace != NULL && fflush(context->trace) != 0)
        return fail(err, ERROR_SYSTEM, "cannot write %s: %m", context->options->trace);
    return 0;
}

/* A job's own sizes are measured as they are. */
static uint64_t fit_size(const struct row *row, const struct node_set *set, uint64_t size)
{
    const bool on_gpu = memory_is_gpu(set->options->memory[SIDE_LOCAL]);
    return row->calls > 0 ? size : coll_fit_size(row->op, row->type, row->split.size, on_gpu, size);
}

/* A limit applies to the size to which each collective rounds the limit's own. */
static bool is_limited(const struct sweep *sweep, const struct row *row, const struct limit *limit)
{
    return row->size == fit_size(row, &sweep->coordinator->all, limit->size);
}

/* Sets which ranks ran the row, and adds that to its id. */
static void describe_split(const struct row *row, uint64_t ranks, struct phrase *id,
                           struct result *result)
{
    const struct split split = row->split;
    if (!row->has_group && split.size == ranks)
        return;
    RECORD_SET(result, stride, (uint64_t)split.stride);
    if (split.stride == 1)
        phrase_add(id, "/div%u", split.size);
    else
        phrase_add(id, "/%s%u", (uint64_t)split.size * split.stride == ranks ? "mod" : "stride",
                   split.stride);
    if (!row->has_group)
        return;
    phrase_add(id, "/group%u", row->group);
    for (uint32_t i = 0; i < split.size; i++)
        *RECORD_ADD(result, group) = row_first_rank(row) + i * split.stride;
}

static void describe_row(const struct collective_options *options, const struct plan *plan,
                         struct memory_choice choice, uint64_t ranks, const struct row *row,
                         struct result *result)
{
    const struct collective *collective = &collectives[row->op];
    const char *memory = memory_type_name(choice.type);
    struct phrase id =
        phrase_of("%s/%s/%s/%s/n%u/%" PRIu64, collective->name, options->engine->name, memory,
                  coll_type_names[row->type], row->split.size, row->size);
    if (collective->reduces && row->reduce != COLL_SUM)
        phrase_add(&id, "/%s", coll_reduce_names[row->reduce]);
    if (collective->has_root && options->root != 0)
        phrase_add(&id, "/root%" PRIu64, options->root);
    if (plan->window != 1)
        phrase_add(&id, "/w%" PRIu64, plan->window);
    describe_split(row, ranks, &id, result);
    RECORD_SET(result, id, id.text);
    RECORD_SET(result, test, options->is_dry_run ? "mix" : "coll");
    RECORD_SET(result, op, collective->name);
    RECORD_SET(result, engine, options->engine->name);
    RECORD_SET(result, ranks, (uint64_t)row->split.size);
    RECORD_SET(result, dtype, coll_type_names[row->type]);
    RECORD_SET(result, reduce, collective->reduces ? coll_reduce_names[row->reduce] : NULL);
    if (collective->has_root)
        RECORD_SET(result, root, options->root);
    else
        RECORD_SET_NULL(result, root);
    if (row->calls > 0)
        RECORD_SET(result, calls, row->calls);
    RECORD_SET(result, size_bytes, row->size);
    RECORD_SET(result, mem, memory);
    RECORD_SET(result, window, plan->window);
}

static void identify(const struct sweep *sweep, const struct node_set *set, const struct row *row,
                     struct result *result)
{
    describe_row(options_of(sweep), sweep->plan, set->nodes->memory, set->count, row, result);
}

int collective_split(const struct collective_options *options, uint32_t ranks, struct split *split,
                     struct error *err)
{
    const uint32_t by = options->split_by == 0 ? ranks : (uint32_t)options->split_by;
    *split = options->splits_by_mod ? (struct split){ranks / by, by} : (struct split){by, 1};
    if (ranks % by == 0)
        return 0;
    return fail(err, ERROR_USAGE, "--split needs equal groups, but %u does not divide the %u ranks",
                by, ranks);
}

/* Sizes that round to the same number of elements are measured once. */
static void list_rows(const struct collective_options *options, const struct plan *plan,
                      const struct node_set *set, struct rows *rows, struct error *err)
{
    struct row row = {.test = TEST_LAT,
                      .type = options->type,
                      .reduce = options->reduce,
                      .has_group = options->split_by != 0};
    if (collective_split(options, (uint32_t)set->count, &row.split, err) != 0)
        return;
    for (size_t i = 0; i < options->op_count; i++) {
        row.op = options->ops[i];
        for (size_t s = 0; s < plan->size_count; s++) {
            row.size = fit_size(&row, set, plan->sizes[s]);
            if (s > 0 && row.size == fit_size(&row, set, plan->sizes[s - 1]))
                continue;
            for (row.group = 0; row.group < set->count / row.split.size; row.group++)
                *LIST_ADD(rows) = row;
        }
    }
}

/* Checks that the ranks can run a job's rows, and gives the plan their sizes, for its limits. */
static int plan_mix(const struct rows *rows, size_t ranks, struct plan *plan, struct error *err)
{
    uint32_t needed = 0;
    plan->size_count = 0;
    FOR_EACH (row, rows) {
        needed = MAX(needed, row->split.size * row->split.stride);
        if (plan_add_size(plan, row->size, err) != 0)
            return -1;
    }
    if (rows->count == 0)
        return fail(err, ERROR_USAGE,
                    "the logs have only unknown calls, so nothing can be measured");
    if (needed > ranks)
        return fail(err, ERROR_USAGE,
                    "the communicators in the logs need %u ranks, and this run has %zu; start that "
                    "many, or give --dry-run to see the mix",
                    needed, ranks);
    return plan_finish(plan, err);
}

int collective_list_mix(const struct collective_options *options, const struct plan *plan,
                        struct memory_choice memory, struct report *report, struct error *err)
{
    struct rows rows = {0};
    const int result = mix_read(options->logs, NULL, report, &rows, err);
    FOR_EACH (row, &rows)
        describe_row(options, plan, memory, report->data.mix.ranks, row,
                     RECORD_ADD(&report->data, results));
    free(rows.each);
    return result;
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

/* Outside of turns, one measurement gives the rows of all groups. */
static void share_batches(struct sweep *sweep)
{
    if (!sweep->rows.each->has_group)
        return;
    const uint32_t groups = (uint32_t)sweep->coordinator->all.count / sweep->rows.each->split.size;
    sweep->riders = xcalloc(groups, sizeof(*sweep->riders));
    for (size_t i = 0; i < sweep->rows.count; i += groups)
        sweep->rows.each[i].riders = groups - 1;
}

static void add_mix_seconds(struct report_data *report)
{
    double us = 0;
    FOR_EACH (row, &report->results)
        us += (double)row->calls * row->latency_us.p50;
    RECORD_SET(report, mix_seconds, us * NS_PER_US / NS_PER_S);
}

int collective_run(const struct collective_options *options, const struct plan *given,
                   struct coordinator *coordinator, struct error *err)
{
    static const struct workload group = {open_group, begin_row,  finish_run,
                                          read_batch, is_limited, identify};
    const struct node_set *set = &coordinator->all;
    struct coll_context context = {.options = options, .trace_from = clock_read_ns(CLOCK_REALTIME)};
    struct plan plan = *given;
    struct rows rows = {0};
    if (options->logs == NULL)
        list_rows(options, &plan, set, &rows, err);
    else if (mix_read(options->logs, coordinator, set->report, &rows, err) == 0)
        plan_mix(&rows, set->count, &plan, err);
    if (err->kind == ERROR_NONE && settle(set, options->engine, err) == 0 &&
        options->trace != NULL && (context.trace = fopen(options->trace, "we")) == NULL)
        error_set(err, ERROR_SYSTEM, "cannot write %s: %m", options->trace);
    if (err->kind != ERROR_NONE) {
        free(rows.each);
        return -1;
    }
    share_environment(coordinator);

    const uint64_t most_traced = options->trace == NULL ? UINT64_MAX : MOST_TRACED / set->count;
    struct sweep sweep = {coordinator,
                          &group,
                          &context,
                          &plan,
                          .largest_batch = MIN(COLL_BENCH_MAX_BATCH, most_traced),
                          .rows = rows,
                          .has_helper_threads = options->engine == &engine_nccl};
    struct turns turns;
    struct checks checks;
    checks_open(&checks, set->report, &set->options->expected);
    if (turns_open(&turns, coordinator, err) == 0 && turns.channel.is_open) {
        turns_run(&turns, &sweep, err);
        sweep_list_checks(&sweep, true, &checks);
    } else if (err->kind == ERROR_NONE) {
        share_batches(&sweep);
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
    if (options->logs != NULL && set->report->data.results.count == rows.count)
        add_mix_seconds(&set->report->data);
    checks_rdma_unused(&set->report->data.results, set);
    traffic_check_idle(set);
    if (sweep.counts_repeats)
        checks_spread(set->report, sweep.plan);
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
    for (uint32_t peer = 0; peer < coll->team.whole.size && err->kind == ERROR_NONE; peer++) {
        char key[16];
        struct blob worker;
        snprintf(key, sizeof(key), "%u", peer);
        if (!team_are_linked(coll->team.whole.rank, peer, coll->team.whole.size) &&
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
        .split = {(uint32_t)(open->group_size != 0 ? open->group_size : open->ranks),
                  (uint32_t)MAX(1, open->stride)},
        .times_all = open->times_all,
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
        engine_check(options.engine, options.memory, err) != 0)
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
