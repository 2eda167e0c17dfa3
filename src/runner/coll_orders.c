#include "src/runner/coll_orders.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "src/base/cpus.h"
#include "src/config/gpus.h"
#include "src/runner/link.h"

/* NCCL and UCC give no progress while they look at every device and connect. */
#define ENGINE_START_NS (120 * NS_PER_S)

static uint32_t small_count(const cJSON *order, const char *key)
{
    return (uint32_t)MIN(json_count(order, key), UINT32_MAX);
}

/* Gives the index of the order's `key` among `names`. */
static int find_name(size_t *index, const cJSON *order, const char *key, const char *const *names,
                     size_t count, struct error *err)
{
    for (*index = 0; *index < count; ++*index)
        if (json_is(order, key, names[*index]))
            return 0;
    return fail(err, ERROR_REFUSED, "this release has no %s '%.40s'", key, json_text(order, key));
}

int coll_open(struct runner *runner, const cJSON *order, cJSON *reply, struct error *err)
{
    const char *names[ENGINE_COUNT];
    size_t engine = 0;
    for (size_t i = 0; i < ENGINE_COUNT; i++)
        names[i] = engines[i]->name;
    struct coll_bench_options options = {
        .rank = small_count(order, "rank"),
        .ranks = small_count(order, "ranks"),
        .ranks_on_machine = small_count(order, "ranks_on_machine"),
        .largest = json_count(order, "largest"),
        .sleeps = json_flag(order, "sleeps"),
        .progress = &runner->shm->progress,
    };
    if (find_name(&engine, order, "engine", names, ENGINE_COUNT, err) != 0 ||
        memory_parse(json_text(order, "memory"), &options.memory, err) != 0 ||
        engine_check(engines[engine], options.memory, COLL_FLOAT32, err) != 0)
        return -1;
    options.engine = engines[engine];
    if ((runner->coll = calloc(1, sizeof(*runner->coll))) == NULL)
        return fail(err, ERROR_SYSTEM, "out of memory");
    link_allow_time(runner->shm, 3 * options.largest * options.ranks_on_machine);
    if (coll_bench_open(runner->coll, &options, err) != 0)
        return -1;
    link_describe(reply, &runner->coll->team.worker, NULL);
    return gpus_describe(reply, &runner->coll->memory, err);
}

int coll_connect(struct runner *runner, const cJSON *order, cJSON *reply, struct error *err)
{
    struct coll_bench *coll = runner->coll;
    struct link link = {0};
    int result = 0;
    for (uint32_t peer = 0; peer < coll->team.size && result == 0; peer++) {
        char key[16];
        if (!team_are_linked(coll->team.rank, peer, coll->team.size))
            continue;
        snprintf(key, sizeof(key), "%u", peer);
        link_forget(&link);
        result = link_read(&link, json_get(json_get(order, "peers"), key), err);
        if (result == 0)
            result = team_link(&coll->team, peer, link.worker, err);
    }
    if (memory_is_gpu(coll->memory.choice))
        runner->shm->busy_until = clock_ns() + ENGINE_START_NS;
    if (result == 0)
        result = coll_bench_start(coll, err);
    link_finish(&link, runner->shm);
    runner->connected = result == 0;
    json_set_text(reply, "version", coll->use.version);
    return result;
}

int coll_row(struct runner *runner, const cJSON *order, cJSON *reply, struct error *err)
{
    (void)reply;
    const double code = json_number(order, "op");
    size_t type = 0;
    size_t reduce = 0;
    if (!(code >= 0 && code < COLL_OPS && code == (double)json_count(order, "op")))
        return fail(err, ERROR_REFUSED, "the collective unknown(%.15g) is refused", code);
    if (find_name(&type, order, "dtype", coll_type_names, COLL_TYPES, err) != 0 ||
        find_name(&reduce, order, "reduce", coll_reduce_names, COLL_REDUCES, err) != 0)
        return -1;
    const struct coll_call call = {
        .op = (enum coll_op)code,
        .type = (enum coll_type)type,
        .reduce = (enum coll_reduce)reduce,
        .root = small_count(order, "root"),
        .count = json_count(order, "count"),
    };
    return coll_bench_begin_row(runner->coll, &call, small_count(order, "window"),
                                json_count(order, "seed"), err);
}

int coll_batch(struct runner *runner, const cJSON *order, cJSON *reply, struct error *err)
{
    struct coll_bench *coll = runner->coll;
    const size_t count = json_count(order, "count");
    if (json_get(order, "leave_cpu") != NULL)
        cpus_leave(json_count(order, "leave_cpu"));
    /* A GPU's engine makes its connections in the first call that needs them. */
    if (!coll->has_run && memory_is_gpu(coll->memory.choice))
        link_allow_time(runner->shm, 0);
    if (coll_bench_run(coll, count, err) != 0)
        return -1;
    json_set_count(reply, "wall_ns", (uint64_t)coll->wall);
    json_set_real(reply, "cpu", sched_getcpu());

    const int64_t epoch = (int64_t)(json_u64(order, "trace_from") & INT64_MAX);
    cJSON *trace = epoch == 0 ? NULL : json_set(reply, "trace", cJSON_CreateArray());
    int64_t spent = 0;
    histogram_reset(&runner->ticks);
    for (size_t i = 0; i < count; i++) {
        spent += coll->times[i];
        histogram_add(&runner->ticks, (uint64_t)coll->longest[i]);
        if (trace == NULL)
            continue;
        cJSON_AddItemToArray(trace, cJSON_CreateNumber((double)(coll->starts[i] - epoch)));
        cJSON_AddItemToArray(trace, cJSON_CreateNumber((double)coll->times[i]));
    }
    json_set_count(reply, "spent_ns", (uint64_t)spent);
    if (coll->team.rank == 0)
        json_set(reply, "longest_ns", link_pack_histogram(&runner->ticks));
    return 0;
}

int coll_verify(struct runner *runner, const cJSON *order, cJSON *reply, struct error *err)
{
    (void)order;
    struct route route;
    if (coll_bench_verify(runner->coll, &route, err) != 0)
        return -1;
    link_describe_route(reply, &route);
    return 0;
}

int coll_drain(struct runner *runner, const cJSON *order, cJSON *reply, struct error *err)
{
    (void)order, (void)reply;
    if (memory_is_gpu(runner->coll->memory.choice))
        link_allow_time(runner->shm, 0);
    runner->drained = true;
    return coll_bench_drain(runner->coll, err);
}
