#include "lib/coll/engine.h"

#include "lib/clock.h"

/* In bytes a second. An all_reduce moves its data twice, so this is a link of 100 Mbit/s. */
#define SLOWEST_RATE 6e6

const struct engine *const engines[ENGINE_COUNT] = {&engine_ucx, &engine_ucc, &engine_nccl};

int engine_check(const struct engine *engine, struct memory_choice memory, enum coll_type type,
                 struct error *err)
{
    if (engine->absent != NULL)
        return fail(err, ERROR_USAGE, "there is no engine %s: %s", engine->name, engine->absent);
    if (memory_is_gpu(memory) && !engine->on_gpu)
        return fail(err, ERROR_USAGE,
                    "the engine %s works on host memory alone; choose nccl or ucc", engine->name);
    if (!memory_is_gpu(memory) && !engine->on_host)
        return fail(err, ERROR_USAGE,
                    "the engine %s works on GPU memory alone; give --mem cuda or rocm",
                    engine->name);
    if (coll_type_size(type) == 2 && !engine->has_16_bits)
        return fail(err, ERROR_USAGE, "the engine %s has no %s; choose nccl or ucc", engine->name,
                    coll_type_names[type]);
    return 0;
}

int engine_wait_step(struct engine_wait *wait, struct team *team, const struct coll_call *call,
                     uint32_t times)
{
    struct worker *worker = &team->worker;
    if (++wait->polls < worker->idle_polls)
        return 0;
    const double bytes = (double)(call->count * coll_type_size(call->type)) * times;
    wait->polls = 0;
    if (wait->plausible_until == 0)
        wait->plausible_until = clock_ns() + (int64_t)(bytes / SLOWEST_RATE * NS_PER_S);
    if (clock_ns() < wait->plausible_until)
        worker_note_progress(worker);
    return worker_idle(worker, false) != 0 ? -1 : 1;
}

/* The built-in engine, which runs the algorithm that each operation chooses. */

static int run_built_in(struct engine_use *use, const struct coll_call *call, uint32_t times,
                        struct error *err)
{
    for (uint32_t i = 0; i < times; i++)
        if (unlikely(collectives[call->op]->run(use->team, call) != 0))
            return worker_check(&use->team->worker, collectives[call->op]->name, err);
    return 0;
}

const struct engine engine_ucx = {.name = "ucx", .on_host = true, .run = run_built_in};
