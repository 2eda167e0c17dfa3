/* What a runner that measures does on each order. */
#ifndef SRC_MEASURE_RUNNERS_H
#define SRC_MEASURE_RUNNERS_H

#include "src/cluster/runner.h"

/* It starts with the orders for modes. MSG_COLL_OPEN changes them to those for collectives. */
void measure_runner_start(struct runner *runner);

#endif
