/* The orders of a runner that measures a mode, with one other runner. */
#include <sys/resource.h>

#include "lib/p2p/p2p_bench.h"
#include "src/base/cpus.h"
#include "src/cluster/orders.h"
#include "src/cluster/tcp_sockets.h"
#include "src/measure/runners.h"

static struct p2p_bench own_bench;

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
        own_bench.row.latency && own_bench.leads ? parts_pack_histogram(&runner->ticks) : NULL;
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

static void close_runner(const struct runner *runner)
{
    (void)runner;
    p2p_bench_close(&own_bench);
}

void p2p_runner_start(struct runner *runner)
{
    runner->orders = p2p_orders;
    runner->close = close_runner;
}
