/* What a runner can be told to do as a rank of a collective. */
#ifndef SRC_RUNNER_COLL_ORDERS_H
#define SRC_RUNNER_COLL_ORDERS_H

#include "src/runner/orders.h"

typedef int order_handler(struct runner *runner, const cJSON *order, cJSON *reply,
                          struct error *err);

order_handler coll_open, coll_connect, coll_row, coll_batch, coll_verify, coll_drain;

#endif
