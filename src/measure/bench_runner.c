/* What a runner does, at either end of a pair. */
#include <math.h>
#include <sys/param.h>
#include <sys/resource.h>

#include "lib/p2p/threads.h"
#include "src/base/cpus.h"
#include "src/cluster/interface.h"
#include "src/host/settings.h"
#include "src/measure/bench.h"
#include "src/measure/collective.h"
#include "src/measure/disturbance.h"
#include "src/measure/driver.h"

static struct p2p_threads own;
static uint64_t retransmits_before_row;
static struct batch background;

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

static int reply_opened(struct runner *runner, struct error *err)
{
    cJSON *others = cJSON_CreateArray();
    for (size_t i = own.count; i-- > 0;) {
        struct p2p_bench *bench = &own.each[i].bench;
        runner_reply_opened(runner, &bench->worker, p2p_bench_exposed(bench),
                            i == 0 ? &bench->memory : &memory_host, err);
        if (i > 0)
            cJSON_InsertItemInArray(others, 0, runner->reply);
    }
    json_set(runner->reply, "threads", others);
    return err->kind == ERROR_NONE ? 0 : -1;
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
        .pool = open->pool,
        .threads = MAX(1, open->threads),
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
    /* The runners of several links start with the settings of the first. */
    settings_export(open->settings);
    if (open->has_numa_node)
        cpus_keep_to_node(open->numa_node, open->numa_neighbours);
    runner_allow_time(runner, p2p_bench_footprint(&options));
    if (p2p_threads_open(&own, &options, err) != 0)
        return -1;
    return reply_opened(runner, err);
}

static int read_peer(struct p2p_peer *peer, const struct msg_address *address, struct error *err)
{
    peer->address = address->address;
    peer->key = runner_read_blob(address->key);
    return runner_read_worker(&peer->worker, address->worker, err);
}

static int read_peers(struct p2p_peer *peers, const struct msg_address *first, struct error *err)
{
    for (size_t i = 1; i < own.count; i++) {
        struct message opened;
        if (msg_decode_part(&opened, MSG_ADDRESS, cJSON_GetArrayItem(first->threads, (int)i - 1),
                            err) != 0 ||
            read_peer(&peers[i], &opened.address, err) != 0)
            return -1;
    }
    return read_peer(peers, first, err);
}

static int handle_connect(void *role, const struct message *order, struct error *err)
{
    struct runner *runner = role;
    struct p2p_peer peers[MAX_THREADS] = {0};
    if (read_peers(peers, &order->connect.peer, err) == 0)
        p2p_threads_connect(&own, peers, err);
    for (size_t i = 0; i < own.count; i++) {
        free(peers[i].worker.bytes);
        free(peers[i].key.bytes);
    }
    tcp_sockets_after_connect(&runner->shm->job);
    runner->state = RUNNER_CONNECTED;
    runner->worker = &own.each->bench.worker;
    runner->reply =
        MSG_ENCODE(MSG_CONNECTED, .connected.round_trip_ns = (uint64_t)own.each->bench.round_trip);
    return err->kind == ERROR_NONE ? 0 : -1;
}

static int handle_row(void *role, const struct message *order, struct error *err)
{
    struct runner *runner = role;
    const struct p2p_bench_row row = {.size = order->row.size,
                                      .window = (uint32_t)order->row.window,
                                      .latency = order->row.latency,
                                      .both_ways = order->row.both_ways,
                                      .seed = order->row.seed,
                                      .blocks = order->row.blocks,
                                      .pool = order->row.pool,
                                      .scatter = order->row.scatter};
    runner->state = RUNNER_IN_ROW;
    retransmits_before_row = tcp_sockets_count_retransmits(&runner->shm->job);
    return p2p_threads_begin_row(&own, &row, err);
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

static double read_gap(double ns)
{
    return fmax(0, fmin(ns, (double)MAX_GAP_NS));
}

static int handle_run(void *role, const struct message *order, struct error *err)
{
    struct runner *runner = role;
    struct batch batch = {.count = order->run.count,
                          .peer_count = order->run.peer_count,
                          .stride = order->run.stride,
                          .gap_ns = read_gap(order->run.gap_ns)};
    runner->is_synced = true;
    if (order->run.has_leave_cpu)
        cpus_leave(order->run.leave_cpu);

    const long sleeps_before = count_sleeps();
    const struct disturbance_watch watch = disturbance_watch_start();
    const int64_t began = clock_ns();
    const int64_t cpu_before = clock_read_ns(CLOCK_PROCESS_CPUTIME_ID);
    if (p2p_threads_run(&own, &batch, order->run.checks_all, err) != 0)
        return -1;
    const int64_t cpu_used = clock_read_ns(CLOCK_PROCESS_CPUTIME_ID) - cpu_before;
    const double cpu_share = (double)cpu_used / (double)(clock_ns() - began);
    const struct msg_disturbance disturbance = disturbance_watch_end(&watch);
    const bool has_slept = count_sleeps() != sleeps_before;
    if (order->run.checks && p2p_threads_check_batch(&own, err) != 0)
        return -1;
    const struct p2p_bench *bench = &own.each->bench;
    const bool has_posts = bench->row.blocks > 0 && bench->leads;
    cJSON *ticks = has_posts || (bench->row.latency && bench->leads)
                       ? msg_pack_histogram(&own.each->ticks)
                       : NULL;
    cJSON *post_ticks = has_posts ? msg_pack_histogram(&bench->blocks.post_ticks) : NULL;
    cJSON *marks = batch.stride == 0 ? NULL : pack_marks(&bench->marks, batch.start);
    runner->reply = MSG_ENCODE(MSG_RAN, .ran = {.start = (uint64_t)batch.start,
                                                .end = (uint64_t)batch.end,
                                                .cpu = sched_getcpu(),
                                                .cpu_share = cpu_share,
                                                .ticks = ticks,
                                                .post_ticks = post_ticks,
                                                .ns_per_tick = clock_ns_per_tick(runner->mark),
                                                .marks = marks,
                                                .has_slept = has_slept,
                                                .checked_bytes = p2p_threads_take_checked(&own),
                                                .disturbance = disturbance});
    cJSON_Delete(marks);
    cJSON_Delete(ticks);
    cJSON_Delete(post_ticks);
    return 0;
}

static void run_background(int fd)
{
    p2p_bench_run_background(&own.each->bench, &background, fd);
}

static int handle_load(void *role, const struct message *order, struct error *err)
{
    struct runner *runner = role;
    const struct p2p_bench *bench = &own.each->bench;
    if (bench->loops != &am_loops)
        return msg_unexpected(order->frame, err);
    background = (struct batch){.gap_ns = read_gap(order->load.gap_ns)};
    runner->work_on = run_background;
    return 0;
}

static int handle_end_load(void *role, const struct message *order, struct error *err)
{
    (void)order;
    struct runner *runner = role;
    runner->reply =
        MSG_ENCODE(MSG_LOADED, .loaded = {background.count, background.peer_count,
                                          (uint64_t)(background.end - background.start)});
    return worker_check(&own.each->bench.worker, "the load", err);
}

static int handle_verify(void *role, const struct message *order, struct error *err)
{
    (void)order;
    struct runner *runner = role;
    if (p2p_threads_verify(&own, err) != 0)
        return -1;
    const uint64_t retransmits = tcp_sockets_count_retransmits(&runner->shm->job);
    runner_reply_verified(runner, &own.each->route, p2p_threads_take_checked(&own),
                          retransmits - MIN(retransmits, retransmits_before_row));
    retransmits_before_row = retransmits;
    return 0;
}

static int handle_drain(void *role, const struct message *order, struct error *err)
{
    (void)order;
    struct runner *runner = role;
    runner->state = RUNNER_DRAINED;
    return p2p_threads_drain(&own, err);
}

static const struct msg_handler p2p_orders[] = {
    {MSG_DESCRIBE, RUNNER_NEW, handle_describe},
    {MSG_TRY, RUNNER_NEW, handle_try},
    {MSG_COLL_OPEN, RUNNER_NEW, handle_coll_open},
    {MSG_OPEN, RUNNER_NEW, handle_open},
    {MSG_CONNECT, RUNNER_OPEN, handle_connect},
    {MSG_ROW, RUNNER_CONNECTED | RUNNER_IN_ROW, handle_row},
    {MSG_RUN, RUNNER_IN_ROW, handle_run},
    {MSG_LOAD, RUNNER_IN_ROW, handle_load},
    {MSG_END_LOAD, RUNNER_IN_ROW, handle_end_load},
    {MSG_VERIFY, RUNNER_IN_ROW, handle_verify},
    {MSG_TAKE_TURNS, RUNNER_CONNECTED, handle_take_turns},
    {MSG_DRAIN, RUNNER_CONNECTED | RUNNER_IN_ROW, handle_drain},
    {0},
};

static void close_pair(const struct runner *runner)
{
    (void)runner;
    p2p_threads_close(&own);
}

void measure_runner_start(struct runner *runner)
{
    runner->orders = p2p_orders;
    runner->close = close_pair;
}
