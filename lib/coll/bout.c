#include "lib/coll/bout.h"

#include <math.h>
#include <sys/param.h>

#include "lib/coll/algorithms.h"
#include "lib/coll/values.h"

_Static_assert(BOUT_MAX_BATCH * sizeof(int64_t) <= TEAM_LEAST_WORK,
               "a batch's times can be reduced");

int bout_open(struct bout *bout, const struct bout_options *options, struct error *err)
{
    const bool built_in = options->engine == &engine_ucx;
    const enum buffer_origin origin = built_in ? BUFFER_FROM_MEMORY : BUFFER_PRIVATE;
    const struct worker_options worker = {UCP_FEATURE_TAG, options->sleeps, options->pulse};
    struct team *team = &bout->team;
    bout->engine = options->engine;
    bout->use = (struct engine_use){.team = team, .memory = &bout->memory};
    bout->mark = clock_mark();
    if (memory_open(&bout->memory, options->memory, err) != 0 ||
        memory_probe(&bout->memory,
                     (built_in ? 3 : 2) * options->largest * options->ranks_on_machine, err) != 0 ||
        team_open(team, options->rank, options->ranks, built_in ? options->largest : 0, &worker,
                  err) != 0 ||
        buffer_open(&bout->in, &team->worker, &bout->memory, origin, options->largest, err) != 0)
        return -1;
    return buffer_open(&bout->out, &team->worker, &bout->memory, origin, options->largest, err);
}

int bout_start(struct bout *bout, struct error *err)
{
    if (team_flush(&bout->team) != 0 || algorithm_barrier(&bout->team) != 0)
        return worker_check(&bout->team.worker, "connecting", err);
    if (bout->engine->open != NULL && bout->engine->open(&bout->use, err) != 0)
        return -1;
    algorithm_barrier(&bout->team);
    return worker_check(&bout->team.worker, "connecting", err);
}

static struct values values_of(struct bout *bout)
{
    return (struct values){&bout->call,     &bout->in,       &bout->out,
                           bout->team.rank, bout->team.size, bout->seed};
}

int bout_begin_row(struct bout *bout, const struct coll_call *call, uint32_t window, uint64_t seed,
                   struct error *err)
{
    const size_t bytes = call->count * coll_type_size(call->type);
    if (bytes > bout->out.length ||
        bytes != coll_fit_size(call->op, call->type, bout->team.size, bytes) ||
        call->root >= bout->team.size || window == 0)
        return fail(err, ERROR_REFUSED, "%zu elements, root %u or a window of %u is out of range",
                    call->count, call->root, window);
    if (engine_check(bout->engine, bout->memory.choice, call->type, err) != 0)
        return -1;
    bout->call = *call;
    bout->call.in = bout->in.data;
    bout->call.out = bout->out.data;
    bout->window = window;
    bout->seed = 2 * seed;
    bout->has_run = false;
    const struct values values = values_of(bout);
    return values_load(&values, err);
}

/* The ticks become nanoseconds only afterwards. */
static int time_windows(struct bout *bout, size_t count, struct error *err)
{
    struct team *team = &bout->team;
    const int64_t began = clock_read_ns(CLOCK_REALTIME);
    const uint64_t first_tick = clock_ticks();
    for (size_t i = 0; i < count; i++) {
        worker_beat(&team->worker);
        if (unlikely(algorithm_barrier(team) != 0))
            return worker_check(&team->worker, coll_op_names[bout->call.op], err);
        const uint64_t start = clock_ticks();
        if (unlikely(bout->engine->run(&bout->use, &bout->call, bout->window, err) != 0))
            return -1;
        bout->times[i] = (int64_t)(clock_ticks() - start);
        bout->starts[i] = (int64_t)(start - first_tick);
    }
    const double ns_per_tick = clock_ns_per_tick(bout->mark);
    for (size_t i = 0; i < count; i++) {
        bout->times[i] = llround(fmax(1, (double)bout->times[i] * ns_per_tick));
        bout->starts[i] = began + llround((double)bout->starts[i] * ns_per_tick);
    }
    return 0;
}

int bout_run(struct bout *bout, size_t count, struct error *err)
{
    const struct coll_call longest = {.op = COLL_ALL_REDUCE,
                                      .type = COLL_INT64,
                                      .reduce = COLL_MAX,
                                      .count = count,
                                      .in = (const uint8_t *)bout->times,
                                      .out = (uint8_t *)bout->longest};
    if (count == 0 || count > BOUT_MAX_BATCH)
        return fail(err, ERROR_REFUSED, "a batch of %zu is out of range", count);
    bout->has_run = true;
    /* The ranks get their orders at different times, which is no part of the batch. */
    if (algorithm_barrier(&bout->team) != 0)
        return worker_check(&bout->team.worker, coll_op_names[bout->call.op], err);
    const int64_t began = clock_ns();
    if (time_windows(bout, count, err) != 0)
        return -1;
    bout->wall = clock_ns() - began;
    /* A rank that is still being timed must not have to take in the others' times. */
    if (algorithm_barrier(&bout->team) == 0)
        algorithm_run(&bout->team, &longest);
    return worker_check(&bout->team.worker, coll_op_names[bout->call.op], err);
}

int bout_verify(struct bout *bout, struct route *route, struct error *err)
{
    struct team *team = &bout->team;
    struct values values = values_of(bout);
    if (bout->has_run && values_check(&values, err) != 0)
        return -1;
    values.seed++;
    bout->has_run = false;
    if (values_load(&values, err) != 0)
        return -1;
    team->tracing = true;
    if (bout->engine->run(&bout->use, &bout->call, 1, err) != 0)
        return -1;
    if (team_end_trace(team, route) != 0 || algorithm_barrier(team) != 0)
        return worker_check(&team->worker, coll_op_names[bout->call.op], err);
    return values_check(&values, err);
}

int bout_drain(struct bout *bout, struct error *err)
{
    if (bout->engine->close != NULL && bout->use.state != NULL)
        bout->engine->close(&bout->use);
    bout->use.state = NULL;
    if (algorithm_barrier(&bout->team) == 0)
        team_flush(&bout->team);
    return worker_check(&bout->team.worker, "closing", err);
}

void bout_close(struct bout *bout)
{
    buffer_close(&bout->in);
    buffer_close(&bout->out);
    team_close(&bout->team);
    memory_close(&bout->memory);
}
