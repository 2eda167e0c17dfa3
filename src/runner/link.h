/* What the orders of a measurement and of a transfer have in common. */
#ifndef SRC_RUNNER_LINK_H
#define SRC_RUNNER_LINK_H

#include "lib/histogram.h"
#include "lib/ucx/buffer.h"
#include "lib/ucx/route.h"
#include "src/base/json.h"
#include "src/runner/runner.h"

/* How to reach the other runner, and the memory that it exposes, if any. */
struct link {
    struct blob worker, key;
    uint64_t address;
};

/* Opening devices and registering `bytes` are single calls to UCX, which give no progress. */
void link_allow_time(struct runner_shm *shm, size_t bytes);

/* For the reply to "open". `exposed` may be NULL. */
void link_describe(cJSON *reply, const struct worker *worker, const struct buffer *exposed);

/* From the peer's reply to "open". Call link_finish() after connecting, whatever this returns. */
int link_read(struct link *link, const cJSON *peer, struct error *err);
void link_forget(struct link *link);
void link_finish(struct link *link, const struct runner_shm *shm);

void link_describe_route(cJSON *reply, const struct route *route);

cJSON *link_pack_histogram(const struct histogram *histogram);
void link_read_histogram(struct histogram *histogram, const cJSON *packed);

/* Holds an order to the limits of the command line, whoever has sent it. */
int link_check_limits(const cJSON *order, struct error *err);

int link_out_of_turn(const cJSON *order, struct error *err);

#endif
