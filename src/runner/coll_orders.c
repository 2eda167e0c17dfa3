#include "src/runner/coll_orders.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "src/base/cpus.h"
#include "src/host/gpus.h"
#include "src/runner/link.h"

/* NCCL and UCC give no pulse while they look at every device and connect. */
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
    struct bout_options options = {
        .rank = small_count(order, "rank"),
        .ranks = small_count(order, "ranks"),
        .ranks_on_machine = small_count(order, "ranks_on_machine"),
        .largest = json_count(order, "largest"),
        .sleeps = json_flag(order, "sleeps"),
        .pulse = &runner->board->pulse,
    };
    if (find_name(&engine, order, "engine", names, ENGINE_COUNT, err) != 0 ||
        memory_parse(json_text(order, "memory"), &options.memory, err) != 0 ||
        engine_check(engines[engine], options.memory, COLL_FLOAT32, err) != 0)
        return -1;
    options.engine = engines[engine];
    if ((runner->bout = calloc(1, sizeof(*runner->bout))) == NULL)
        return fail(err, ERROR_SYSTEM, "out of memory");
    link_allow_time(runner->board, 3 * options.largest * options.ranks_on_machine);
    if (bout_open(runner->bout, &options, err) != 0)
        return -1;
    link_describe(reply, &runner->bout->team.worker, NULL);
    return gpus_describe(reply, &runner->bout->memory, err);
}

int coll_connect(struct runner *runner, const cJSON *order, cJSON *reply, struct error *err)
{
    struct bout *bout = runner->bout;
    struct link link = {0};
    int result = 0;
    for (uint32_t peer = 0; peer < bout->team.size && result == 0; peer++) {
        char key[16];
        if (!team_are_linked(bout->team.rank, peer, bout->team.size))
            continue;
        snprintf(key, sizeof(key), "%u", peer);
        link_forget(&link);
        result = link_read(&link, json_get(json_get(order, "peers"), key), err);
        if (result == 0)
            result = team_link(&bout->team, peer, link.worker, err);
    }
    if (memory_is_gpu(bout->memory.choice))
        runner->board->busy_until = clock_ns() + ENGINE_START_NS;
    if (result == 0)
        result = bout_start(bout, err);
    link_finish(&link, runner->board);
    runner->connected = result == 0;
    json_set_text(reply, "version", bout->use.version);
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
    return bout_begin_row(runner->bout, &call, small_count(order, "window"),
                          json_count(order, "seed"), err);
}

int coll_batch(struct runner *runner, const cJSON *order, cJSON *reply, struct error *err)
{
    struct bout *bout = runner->bout;
    const size_t count = json_count(order, "count");
    if (json_get(order, "leave_cpu") != NULL)
        cpus_leave(json_count(order, "leave_cpu"));
    /* A GPU's engine makes its connections in the first call that needs them. */
    if (!bout->has_run && memory_is_gpu(bout->memory.choice))
        link_allow_time(runner->board, 0);
    if (bout_run(bout, count, err) != 0)
        return -1;
    json_set_count(reply, "wall_ns", (uint64_t)bout->wall);
    json_set_real(reply, "cpu", sched_getcpu());

    const int64_t epoch = (int64_t)(json_u64(order, "trace_from") & INT64_MAX);
    cJSON *trace = epoch == 0 ? NULL : json_set(reply, "trace", cJSON_CreateArray());
    int64_t spent = 0;
    histogram_reset(&runner->ticks);
    for (size_t i = 0; i < count; i++) {
        spent += bout->times[i];
        histogram_add(&runner->ticks, (uint64_t)bout->longest[i]);
        if (trace == NULL)
            continue;
        cJSON_AddItemToArray(trace, cJSON_CreateNumber((double)(bout->starts[i] - epoch)));
        cJSON_AddItemToArray(trace, cJSON_CreateNumber((double)bout->times[i]));
    }
    json_set_count(reply, "spent_ns", (uint64_t)spent);
    if (bout->team.rank == 0)
        json_set(reply, "longest_ns", link_pack_histogram(&runner->ticks));
    return 0;
}

int coll_verify(struct runner *runner, const cJSON *order, cJSON *reply, struct error *err)
{
    (void)order;
    struct route route;
    if (bout_verify(runner->bout, &route, err) != 0)
        return -1;
    link_describe_route(reply, &route);
    return 0;
}

int coll_drain(struct runner *runner, const cJSON *order, cJSON *reply, struct error *err)
{
    (void)order, (void)reply;
    if (memory_is_gpu(runner->bout->memory.choice))
        link_allow_time(runner->board, 0);
    runner->drained = true;
    return bout_drain(runner->bout, err);
}
