/* The runners that measure. */
#ifndef SRC_MEASURE_RUNNERS_H
#define SRC_MEASURE_RUNNERS_H

#include "src/cluster/orders.h"

/* It starts with the orders for modes. MSG_COLL_OPEN changes them to those for collectives. */
void p2p_runner_start(struct runner *runner);

extern const struct msg_handler coll_orders[];
int handle_coll_open(void *role, const struct message *order, struct error *err);

#endif
