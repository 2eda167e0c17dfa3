/*
 * A runner is a process that calls UCX, on orders from the process that started it. No other
 * process does: UCX may block or abort when a peer dies, and the parent must survive to report
 * that.
 */
#ifndef SRC_CLUSTER_RUNNER_H
#define SRC_CLUSTER_RUNNER_H

#include "src/cluster/orders.h"

/*
 * Carries out orders until the parent closes the socket, and returns the exit status. `start` gives
 * the runner its `orders` and its `close`.
 */
int runner_main(void (*start)(struct runner *runner));

#endif
