#include "src/measure/runners.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>

#include "lib/coll/coll_bench.h"
#include "lib/p2p/p2p_bench.h"
#include "src/base/cpus.h"
#include "src/base/file.h"
#include "src/cluster/interface.h"

/* NCCL and UCC show no progress while they look at every device and connect. */
#define ENGINE_START_NS (120 * NS_PER_S)

enum {
    DESCRIPTORS_PER_PEER = 4, /* over tcp */
    SPARE_DESCRIPTORS = 256,
};

/* A runner is one end of a pair, or one rank of a collective. */
static struct p2p_bench own_bench;
static struct coll_bench *own_coll;

static int handle_try(void *role, const struct message *order, struct error *err)
{
    (void)order;
    struct runner *runner = role;
    const struct worker_options options = {.features = mode_tag.features,
                                           .progress = &runner->shm->progress};
    struct worker worker;
    runner_allow_time(runner, 0);
    const int result = worker_open(&worker, &options, err);
    worker_close(&worker);
    return result;
}

static struct ucx_params params_read(const struct msg_params *from)
{
    return (struct ucx_params){UCX_PARAMS(UCX_PARAM_COPY)};
}

static int handle_open(void *role, const struct message *order, struct error *err)
{
    struct runner *runner = role;
    const struct msg_open *open = &order->open;
    struct p2p_bench_options options = {
        .mode = mode_named(open->mode),
        .with_gpu = open->placement.with_gpu,
        .staged = open->placement.staged,
        .runners_on_machine = open->runners_on_machine,
        .largest = open->largest,
        .leads = open->leads,
        .params = params_read(&open->params),
        .progress = &runner->shm->progress,
    };
    if (options.mode == NULL ||
        (options.mode->chunk_ops == NULL && (options.staged || options.with_gpu)))
        return fail(err, ERROR_REFUSED, "this release has no mode '%s' on '%s' memory", open->mode,
                    open->placement.memory);
    if (memory_parse(open->placement.memory, &options.memory, err) != 0)
        return -1;
    runner_allow_time(runner, p2p_bench_footprint(options.largest) * options.runners_on_machine);
    if (p2p_bench_open(&own_bench, &options, err) != 0)
        return -1;
    return runner_reply_opened(runner, &own_bench.worker, p2p_bench_exposed(&own_bench),
                               &own_bench.memory, err);
}

static int handle_connect(void *role, const struct message *order, struct error *err)
{
    struct runner *runner = role;
    const struct msg_address *peer = &order->connect.peer;
    const struct blob key = runner_read_blob(peer->key);
    struct blob worker;
    if (runner_read_worker(&worker, peer->worker, err) == 0)
        p2p_bench_connect(&own_bench, worker, peer->address, key, err);
    free(worker.bytes);
    free(key.bytes);
    tcp_sockets_after_connect(&runner->shm->job);
    runner->state = RUNNER_CONNECTED;
    runner->worker = &own_bench.worker;
    runner->reply =
        MSG_ENCODE(MSG_CONNECTED, .connected.round_trip_ns = (uint64_t)own_bench.round_trip);
    return err->kind == ERROR_NONE ? 0 : -1;
}

static int handle_row(void *role, const struct message *order, struct error *err)
{
    struct runner *runner = role;
    const struct p2p_bench_row row = {.size = order->row.size,
                                      .window = (uint32_t)order->row.window,
                                      .latency = order->row.latency,
                                      .both_ways = order->row.both_ways,
                                      .seed = order->row.seed};
    runner->state = RUNNER_IN_ROW;
    return p2p_bench_begin_row(&own_bench, &row, err);
}

/* Each mark is two numbers: the operations done, and the nanoseconds since the start. */
static cJSON *pack_marks(const struct marks *marks, int64_t start)
{
    cJSON *packed = cJSON_CreateArray();
    for (const struct mark *mark = marks->each; mark < marks->each + marks->count; mark++) {
        cJSON_AddItemToArray(packed, cJSON_CreateNumber((double)mark->done));
        cJSON_AddItemToArray(packed, cJSON_CreateNumber((double)(mark->at - start)));
    }
    return packed;
}

static long count_sleeps(void)
{
    struct rusage usage = {0};
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_nvcsw;
}

static int handle_run(void *role, const struct message *order, struct error *err)
{
    struct runner *runner = role;
    struct batch batch = {.count = order->run.count,
                          .peer_count = order->run.peer_count,
                          .stride = order->run.stride};
    runner->is_synced = true;
    if (order->run.has_leave_cpu)
        cpus_leave(order->run.leave_cpu);

    const long sleeps_before = count_sleeps();
    const int64_t began = clock_ns();
    const int64_t cpu_before = clock_read_ns(CLOCK_PROCESS_CPUTIME_ID);
    if (p2p_bench_run(&own_bench, &batch, &runner->ticks, err) != 0)
        return -1;
    const int64_t cpu_used = clock_read_ns(CLOCK_PROCESS_CPUTIME_ID) - cpu_before;
    const double cpu_share = (double)cpu_used / (double)(clock_ns() - began);
    const bool has_slept = count_sleeps() != sleeps_before;
    if (order->run.checks && p2p_bench_check_batch(&own_bench, err) != 0)
        return -1;
    cJSON *ticks =
        own_bench.row.latency && own_bench.leads ? msg_pack_histogram(&runner->ticks) : NULL;
    cJSON *marks = batch.stride == 0 ? NULL : pack_marks(&own_bench.marks, batch.start);
    runner->reply = MSG_ENCODE(MSG_RAN, .ran = {.start = (uint64_t)batch.start,
                                                .end = (uint64_t)batch.end,
                                                .cpu = sched_getcpu(),
                                                .cpu_share = cpu_share,
                                                .ticks = ticks,
                                                .ns_per_tick = clock_ns_per_tick(runner->mark),
                                                .marks = marks,
                                                .has_slept = has_slept});
    cJSON_Delete(marks);
    cJSON_Delete(ticks);
    return 0;
}

static int handle_verify(void *role, const struct message *order, struct error *err)
{
    (void)order;
    struct runner *runner = role;
    struct route route;
    if (p2p_bench_verify(&own_bench, &route, err) != 0)
        return -1;
    runner_reply_verified(runner, &route);
    return 0;
}

static int handle_drain(void *role, const struct message *order, struct error *err)
{
    (void)order;
    struct runner *runner = role;
    runner->state = RUNNER_DRAINED;
    return p2p_bench_drain(&own_bench, err);
}

static int find_name(size_t *index, const char *noun, const char *name, const char *const *names,
                     size_t count, struct error *err)
{
    for (*index = 0; *index < count; ++*index)
        if (strcmp(or_empty(name), names[*index]) == 0)
            return 0;
    return fail(err, ERROR_REFUSED, "this release has no %s '%.40s'", noun, or_empty(name));
}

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
    size_t type = 0;
    size_t reduce = 0;
    if (close_engine_ports(runner, err) != 0)
        return -1;
    if (row->op >= COLL_OPS)
        return fail(err, ERROR_REFUSED, "the collective unknown(%" PRIu64 ") is refused", row->op);
    if (find_name(&type, "dtype", row->data_type, coll_type_names, COLL_TYPES, err) != 0 ||
        find_name(&reduce, "reduce", row->reduce, coll_reduce_names, COLL_REDUCES, err) != 0)
        return -1;
    const struct coll_call call = {.op = (enum coll_op)row->op,
                                   .type = (enum coll_type)type,
                                   .reduce = (enum coll_reduce)reduce,
                                   .root = (uint32_t)row->root,
                                   .count = row->count};
    runner->state = RUNNER_IN_ROW;
    return coll_bench_begin_row(own_coll, &call, (uint32_t)row->window, row->seed, err);
}

static int handle_coll_run(void *role, const struct message *order, struct error *err)
{
    struct runner *runner = role;
    const struct msg_coll_run *run = &order->coll_run;
    struct coll_bench *coll = own_coll;
    if (run->has_leave_cpu)
        cpus_leave(run->leave_cpu);
    /* A GPU's engine makes its connections in the first call that needs them. */
    if (!coll->has_run && memory_is_gpu(coll->memory.choice))
        runner_allow_time(runner, 0);
    if (coll_bench_run(coll, run->count, err) != 0)
        return -1;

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
    runner->reply = MSG_ENCODE(
        MSG_COLL_RAN, .coll_ran = {(uint64_t)coll->wall, (uint64_t)spent, cpu, longest, trace});
    cJSON_Delete(longest);
    cJSON_Delete(trace);
    return 0;
}

static int handle_coll_verify(void *role, const struct message *order, struct error *err)
{
    (void)order;
    struct runner *runner = role;
    struct route route;
    if (coll_bench_verify(own_coll, &route, err) != 0)
        return -1;
    runner_reply_verified(runner, &route);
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
    {MSG_COLL_RUN, RUNNER_IN_ROW, handle_coll_run},
    {MSG_COLL_VERIFY, RUNNER_IN_ROW, handle_coll_verify},
    {MSG_TAKE_TURNS, RUNNER_CONNECTED, handle_coll_take_turns},
    {MSG_COLL_DRAIN, RUNNER_CONNECTED | RUNNER_IN_ROW, handle_coll_drain},
    {0},
};

static void close_coll(const struct runner *runner)
{
    if (runner->state == RUNNER_DRAINED)
        coll_bench_close(own_coll);
}

static int handle_coll_open(void *role, const struct message *order, struct error *err)
{
    struct runner *runner = role;
    const struct msg_coll_open *open = &order->coll_open;
    const char *names[ENGINE_COUNT];
    size_t engine = 0;
    for (size_t i = 0; i < ENGINE_COUNT; i++)
        names[i] = engines[i]->name;
    struct coll_bench_options options = {
        .rank = (uint32_t)open->rank,
        .ranks = (uint32_t)open->ranks,
        .ranks_on_machine = (uint32_t)open->ranks_on_machine,
        .largest = open->largest,
        .params = params_read(&open->params),
        .over_tcp = open->over_tcp,
        .progress = &runner->shm->progress,
    };
    if (find_name(&engine, "engine", open->engine, names, ENGINE_COUNT, err) != 0 ||
        memory_parse(open->memory, &options.memory, err) != 0 ||
        engine_check(engines[engine], options.memory, COLL_FLOAT32, err) != 0)
        return -1;
    options.engine = engines[engine];
    own_coll = xcalloc(1, sizeof(*own_coll));
    runner->orders = coll_orders;
    runner->close = close_coll;
    runner_allow_time(runner, 3 * options.largest * options.ranks_on_machine);
    if (coll_bench_open(own_coll, &options, err) != 0)
        return -1;
    runner->worker = &own_coll->team.worker;
    return runner_reply_opened(runner, runner->worker, NULL, &own_coll->memory, err);
}

static const struct msg_handler p2p_orders[] = {
    {MSG_DESCRIBE, RUNNER_NEW, handle_describe},
    {MSG_TRY, RUNNER_NEW, handle_try},
    {MSG_COLL_OPEN, RUNNER_NEW, handle_coll_open},
    {MSG_OPEN, RUNNER_NEW, handle_open},
    {MSG_CONNECT, RUNNER_OPEN, handle_connect},
    {MSG_ROW, RUNNER_CONNECTED | RUNNER_IN_ROW, handle_row},
    {MSG_RUN, RUNNER_IN_ROW, handle_run},
    {MSG_VERIFY, RUNNER_IN_ROW, handle_verify},
    {MSG_TAKE_TURNS, RUNNER_CONNECTED, handle_take_turns},
    {MSG_DRAIN, RUNNER_CONNECTED | RUNNER_IN_ROW, handle_drain},
    {0},
};

static void close_pair(const struct runner *runner)
{
    (void)runner;
    p2p_bench_close(&own_bench);
}

void measure_runner_start(struct runner *runner)
{
    runner->orders = p2p_orders;
    runner->close = close_pair;
}
