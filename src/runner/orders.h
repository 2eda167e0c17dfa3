/* What a runner with no job can be told to do. ucxtool-protocol(7) lists the orders. */
#ifndef SRC_RUNNER_ORDERS_H
#define SRC_RUNNER_ORDERS_H

#include "lib/coll/coll_bench.h"
#include "lib/histogram.h"
#include "lib/p2p/p2p_bench.h"
#include "src/base/json.h"
#include "src/runner/runner.h"

struct runner {
    struct runner_shm *shm;
    bool connected, drained;
    struct coll_bench *coll; /* in place of the benchmark, in a collective */
    struct p2p_bench p2p;
    struct histogram ticks;
};

int orders_carry_out(struct runner *runner, const cJSON *order, cJSON *reply, struct error *err);

#endif
