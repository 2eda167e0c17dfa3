/* What a runner with no job can be told to do. ucxtool-protocol(7) lists the orders. */
#ifndef SRC_RUNNER_ORDERS_H
#define SRC_RUNNER_ORDERS_H

#include "lib/coll/bout.h"
#include "lib/histogram.h"
#include "lib/mode/rig.h"
#include "src/base/json.h"
#include "src/runner/runner.h"

struct runner {
    struct board *board;
    bool connected, drained;
    struct bout *bout; /* in place of the rig, in a collective */
    struct rig rig;
    struct histogram ticks;
};

int orders_carry_out(struct runner *runner, const cJSON *order, cJSON *reply, struct error *err);

#endif
