#include "lib/coll/coll_bench.h"

#include <math.h>
#include <sys/param.h>

#include "lib/coll/algorithms.h"
#include "lib/coll/values.h"

_Static_assert(COLL_BENCH_MAX_BATCH * sizeof(int64_t) <= TEAM_LEAST_WORK,
               "a batch's times can be reduced");

int coll_bench_open(struct coll_bench *coll, const struct coll_bench_options *options,
                    struct error *err)
{
    const bool built_in = options->engine == &engine_ucx;
    const enum buffer_origin origin = built_in ? BUFFER_FROM_MEMORY : BUFFER_PRIVATE;
    const struct worker_options worker = {UCP_FEATURE_TAG, options->sleeps,
                                          .progress = options->progress};
    struct team *team = &coll->team;
    team->over_tcp = options->over_tcp;
    coll->engine = options->engine;
    coll->use = (struct engine_use){.team = team, .memory = &coll->memory};
    coll->mark = clock_mark();
    if (memory_open(&coll->memory, options->memory, err) != 0 ||
        memory_probe(&coll->memory,
                     (built_in ? 3 : 2) * options->largest * options->ranks_on_machine, err) != 0 ||
        team_open(team, options->rank, options->ranks, built_in ? options->largest : 0, &worker,
                  err) != 0 ||
        buffer_open(&coll->in, &team->worker, &coll->memory, origin, options->largest, err) != 0)
        return -1;
    return buffer_open(&coll->out, &team->worker, &coll->memory, origin, options->largest, err);
}

int coll_bench_start(struct coll_bench *coll, struct error *err)
{
    if (team_flush(&coll->team) != 0 || algorithm_barrier(&coll->team) != 0)
        return worker_check(&coll->team.worker, "connecting", err);
    if (coll->engine->open != NULL && coll->engine->open(&coll->use, err) != 0)
        return -1;
    algorithm_barrier(&coll->team);
    return worker_check(&coll->team.worker, "connecting", err);
}

static struct values values_of(struct coll_bench *coll)
{
    return (struct values){&coll->call,     &coll->in,       &coll->out,
                           coll->team.rank, coll->team.size, coll->seed};
}

int coll_bench_begin_row(struct coll_bench *coll, const struct coll_call *call, uint32_t window,
                         uint64_t seed, struct error *err)
{
    const size_t bytes = call->count * coll_type_size(call->type);
    if (bytes > coll->out.length ||
        bytes != coll_fit_size(call->op, call->type, coll->team.size, bytes) ||
        call->root >= coll->team.size || window == 0)
        return fail(err, ERROR_REFUSED, "%zu elements, root %u or a window of %u is out of range",
                    call->count, call->root, window);
    if (coll->engine == &engine_ucx && collectives[call->op]->links_all_ranks &&
        !team_links_all_ranks(&coll->team))
        return fail(err, ERROR_REFUSED, "%s needs a connection to every rank",
                    collectives[call->op]->name);
    if (engine_check(coll->engine, coll->memory.choice, call->type, err) != 0)
        return -1;
    coll->call = *call;
    coll->call.in = coll->in.data;
    coll->call.out = coll->out.data;
    coll->window = window;
    coll->seed = 2 * seed;
    coll->has_run = false;
    const struct values values = values_of(coll);
    return values_load(&values, err);
}

/* Ticks are converted to nanoseconds only after the timing. */
static int time_windows(struct coll_bench *coll, size_t count, struct error *err)
{
    struct team *team = &coll->team;
    const int64_t began = clock_read_ns(CLOCK_REALTIME);
    const uint64_t first_tick = clock_ticks();
    for (size_t i = 0; i < count; i++) {
        worker_note_progress(&team->worker);
        if (unlikely(algorithm_barrier(team) != 0))
            return worker_check(&team->worker, collectives[coll->call.op]->name, err);
        const uint64_t start = clock_ticks();
        if (unlikely(coll->engine->run(&coll->use, &coll->call, coll->window, err) != 0))
            return -1;
        coll->times[i] = (int64_t)(clock_ticks() - start);
        coll->starts[i] = (int64_t)(start - first_tick);
    }
    const double ns_per_tick = clock_ns_per_tick(coll->mark);
    for (size_t i = 0; i < count; i++) {
        coll->times[i] = llround(fmax(1, (double)coll->times[i] * ns_per_tick));
        coll->starts[i] = began + llround((double)coll->starts[i] * ns_per_tick);
    }
    return 0;
}

int coll_bench_run(struct coll_bench *coll, size_t count, struct error *err)
{
    const struct coll_call longest = {.op = COLL_ALL_REDUCE,
                                      .type = COLL_INT64,
                                      .reduce = COLL_MAX,
                                      .count = count,
                                      .in = (const uint8_t *)coll->times,
                                      .out = (uint8_t *)coll->longest};
    if (count == 0 || count > COLL_BENCH_MAX_BATCH)
        return fail(err, ERROR_REFUSED, "a batch of %zu is out of range", count);
    coll->has_run = true;
    /* The ranks get their orders at different times. That delay must not count in the batch. */
    if (algorithm_barrier(&coll->team) != 0)
        return worker_check(&coll->team.worker, collectives[coll->call.op]->name, err);
    const int64_t began = clock_ns();
    if (time_windows(coll, count, err) != 0)
        return -1;
    coll->wall = clock_ns() - began;
    /* A rank that is still being timed must not be slowed by receiving the others' times. */
    if (algorithm_barrier(&coll->team) == 0)
        collective_all_reduce.run(&coll->team, &longest);
    return worker_check(&coll->team.worker, collectives[coll->call.op]->name, err);
}

int coll_bench_verify(struct coll_bench *coll, struct route *route, struct error *err)
{
    struct team *team = &coll->team;
    struct values values = values_of(coll);
    if (coll->has_run && values_check(&values, err) != 0)
        return -1;
    values.seed++;
    coll->has_run = false;
    if (values_load(&values, err) != 0)
        return -1;
    team->tracing = true;
    if (coll->engine->run(&coll->use, &coll->call, 1, err) != 0)
        return -1;
    if (team_end_trace(team, route) != 0 || algorithm_barrier(team) != 0)
        return worker_check(&team->worker, collectives[coll->call.op]->name, err);
    return values_check(&values, err);
}

int coll_bench_drain(struct coll_bench *coll, struct error *err)
{
    if (coll->engine->close != NULL && coll->use.state != NULL)
        coll->engine->close(&coll->use);
    coll->use.state = NULL;
    if (algorithm_barrier(&coll->team) == 0)
        team_flush(&coll->team);
    return worker_check(&coll->team.worker, "closing", err);
}

void coll_bench_close(struct coll_bench *coll)
{
    buffer_close(&coll->in);
    buffer_close(&coll->out);
    team_close(&coll->team);
    memory_close(&coll->memory);
}
