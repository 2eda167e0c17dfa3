#include "lib/coll/engine.h"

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
