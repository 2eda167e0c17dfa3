/* The built-in engine, which runs the algorithm that each operation chooses. */
#include "lib/coll/engine.h"

static int run(struct engine_use *use, const struct coll_call *call, uint32_t times,
               struct error *err)
{
    for (uint32_t i = 0; i < times; i++)
        if (unlikely(collectives[call->op]->run(use->team, call) != 0))
            return worker_check(&use->team->worker, collectives[call->op]->name, err);
    return 0;
}

const struct engine engine_ucx = {.name = "ucx", .on_host = true, .run = run};
