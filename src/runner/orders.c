#include "src/runner/orders.h"

#include "src/base/cpus.h"
#include "src/config/capabilities.h"
#include "src/config/gpus.h"
#include "src/net/channel.h"
#include "src/runner/coll_orders.h"
#include "src/runner/link.h"

static int capabilities(struct runner *runner, const cJSON *order, cJSON *reply, struct error *err)
{
    link_allow_time(runner->shm, 0);
    if (capabilities_describe(reply, err) != 0)
        return -1;
    if (json_flag(order, "gpus"))
        gpus_list(reply);
    return 0;
}

static int try_start(struct runner *runner, const cJSON *order, cJSON *reply, struct error *err)
{
    (void)order, (void)reply;
    const struct worker_options options = {.features = mode_tag.features,
                                           .progress = &runner->shm->progress};
    struct worker worker;
    link_allow_time(runner->shm, 0);
    const int result = worker_open(&worker, &options, err);
    worker_close(&worker);
    return result;
}

static int open_p2p_bench(struct runner *runner, const cJSON *order, cJSON *reply,
                          struct error *err)
{
    struct p2p_bench_options options = {
        .mode = mode_named(json_text(order, "mode")),
        .with_gpu = json_flag(order, "with_gpu"),
        .staged = json_flag(order, "staged"),
        .runners_on_machine = json_count(order, "rigs_on_machine"),
        .largest = json_count(order, "largest"),
        .leads = json_flag(order, "leads"),
        .sleeps = json_flag(order, "sleeps"),
        .huge_pages = json_flag(order, "huge_pages"),
        .progress = &runner->shm->progress,
    };
    if (options.mode == NULL ||
        (options.mode->carrier == NULL && (options.staged || options.with_gpu)))
        return fail(err, ERROR_REFUSED, "this release has no mode '%s' on '%s' memory",
                    json_text(order, "mode"), json_text(order, "memory"));
    if (memory_parse(json_text(order, "memory"), &options.memory, err) != 0)
        return -1;
    link_allow_time(runner->shm, p2p_bench_footprint(options.largest) * options.runners_on_machine);
    if (p2p_bench_open(&runner->p2p, &options, err) != 0)
        return -1;
    link_describe(reply, &runner->p2p.worker, p2p_bench_exposed(&runner->p2p));
    return gpus_describe(reply, &runner->p2p.memory, err);
}

static int connect_p2p_bench(struct runner *runner, const cJSON *order, cJSON *reply,
                             struct error *err)
{
    struct link peer;
    int result = link_read(&peer, json_get(order, "peer"), err);
    if (result == 0)
        result = p2p_bench_connect(&runner->p2p, peer.worker, peer.address, peer.key, err);
    link_finish(&peer, runner->shm);
    runner->connected = result == 0;
    json_set_count(reply, "round_trip_ns", (uint64_t)runner->p2p.round_trip);
    return result;
}

static int begin_row(struct runner *runner, const cJSON *order, cJSON *reply, struct error *err)
{
    (void)reply;
    const struct p2p_bench_row row = {
        .size = json_count(order, "size"),
        .window = (uint32_t)json_count(order, "window"),
        .latency = json_flag(order, "latency"),
        .both_ways = json_flag(order, "both_ways"),
        .seed = json_count(order, "seed"),
    };
    return p2p_bench_begin_row(&runner->p2p, &row, err);
}

static int run_batch(struct runner *runner, const cJSON *order, cJSON *reply, struct error *err)
{
    struct batch batch = {.count = json_count(order, "count"),
                          .peer_count = json_count(order, "peer_count")};
    if (json_get(order, "leave_cpu") != NULL)
        cpus_leave(json_count(order, "leave_cpu"));

    const int64_t began = clock_ns();
    const int64_t cpu_before = clock_read_ns(CLOCK_PROCESS_CPUTIME_ID);
    if (p2p_bench_run(&runner->p2p, &batch, &runner->ticks, err) != 0)
        return -1;
    const int64_t cpu_used = clock_read_ns(CLOCK_PROCESS_CPUTIME_ID) - cpu_before;
    json_set_real(reply, "cpu_share", (double)cpu_used / (double)(clock_ns() - began));
    json_set_real(reply, "cpu", sched_getcpu());
    json_set_u64(reply, "start", (uint64_t)batch.start);
    json_set_u64(reply, "end", (uint64_t)batch.end);
    if (runner->p2p.row.latency && runner->p2p.leads)
        json_set(reply, "ticks", link_pack_histogram(&runner->ticks));
    return 0;
}

static int verify_row(struct runner *runner, const cJSON *order, cJSON *reply, struct error *err)
{
    (void)order;
    struct route route;
    if (p2p_bench_verify(&runner->p2p, &route, err) != 0)
        return -1;
    link_describe_route(reply, &route);
    return 0;
}

static int drain(struct runner *runner, const cJSON *order, cJSON *reply, struct error *err)
{
    (void)order, (void)reply;
    return p2p_bench_drain(&runner->p2p, err);
}

enum stage {
    STAGE_NEW,
    STAGE_OPEN,
    STAGE_CONNECTED,
    STAGE_IN_ROW,
    STAGE_COLL_OPEN,
    STAGE_COLL_CONNECTED,
    STAGE_COLL_IN_ROW,
    STAGE_COLL_DRAINED,
};

static const struct {
    const char *type;
    enum stage earliest, latest;
    order_handler *carry_out;
} orders[] = {
    {"survey", STAGE_NEW, STAGE_NEW, capabilities},
    {"try", STAGE_NEW, STAGE_NEW, try_start},
    {"open", STAGE_NEW, STAGE_NEW, open_p2p_bench},
    {"connect", STAGE_OPEN, STAGE_OPEN, connect_p2p_bench},
    {"row", STAGE_CONNECTED, STAGE_IN_ROW, begin_row},
    {"run", STAGE_IN_ROW, STAGE_IN_ROW, run_batch},
    {"verify", STAGE_IN_ROW, STAGE_IN_ROW, verify_row},
    {"drain", STAGE_CONNECTED, STAGE_IN_ROW, drain},
    {"coll_open", STAGE_NEW, STAGE_NEW, coll_open},
    {"coll_connect", STAGE_COLL_OPEN, STAGE_COLL_OPEN, coll_connect},
    {"coll_row", STAGE_COLL_CONNECTED, STAGE_COLL_IN_ROW, coll_row},
    {"coll_run", STAGE_COLL_IN_ROW, STAGE_COLL_IN_ROW, coll_batch},
    {"coll_verify", STAGE_COLL_IN_ROW, STAGE_COLL_IN_ROW, coll_verify},
    {"coll_drain", STAGE_COLL_CONNECTED, STAGE_COLL_IN_ROW, coll_drain},
};

static enum stage stage_of(const struct runner *runner)
{
    if (runner->coll != NULL && !runner->connected)
        return STAGE_COLL_OPEN;
    if (runner->drained)
        return STAGE_COLL_DRAINED;
    if (runner->coll != NULL)
        return runner->coll->call.count == 0 ? STAGE_COLL_CONNECTED : STAGE_COLL_IN_ROW;
    if (runner->connected)
        return runner->p2p.row.size == 0 ? STAGE_CONNECTED : STAGE_IN_ROW;
    return runner->p2p.mode == NULL ? STAGE_NEW : STAGE_OPEN;
}

int orders_carry_out(struct runner *runner, const cJSON *order, cJSON *reply, struct error *err)
{
    const enum stage stage = stage_of(runner);
    if (link_check_limits(order, err) != 0)
        return -1;
    for (size_t i = 0; i < COUNT_OF(orders); i++)
        if (frame_is(order, orders[i].type) && stage >= orders[i].earliest &&
            stage <= orders[i].latest)
            return orders[i].carry_out(runner, order, reply, err);
    return link_out_of_turn(order, err);
}
