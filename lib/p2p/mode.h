/* The ways in which UCX moves data. A new mode is one file and one row of `modes`. */
#ifndef LIB_P2P_MODE_H
#define LIB_P2P_MODE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "lib/error.h"

struct batch;
struct chunk_ops;
struct histogram;
struct p2p_bench;
struct route;

enum mode_flow {
    FLOW_MESSAGES, /* one end sends and the other receives */
    FLOW_WRITES,   /* the origin writes to the other end's memory */
    FLOW_READS,    /* the origin reads the other end's memory */
};

/* Both ends call the same entry points in the same order. */
struct mode {
    const char *name;
    const char *summary;
    uint64_t features; /* UCP_FEATURE_* */
    enum mode_flow flow;
    bool is_ping_pong;                 /* latency is half a round trip, not one whole operation */
    size_t only_size;                  /* 0 when any size works */
    const struct chunk_ops *chunk_ops; /* for transfers; NULL if the mode moves no payload */

    /* Prepares the buffers and request parameters for the benchmark's current row. */
    int (*prepare)(struct p2p_bench *p2p, struct error *err);
    /* The timed loops. They return -1 when the worker has failed. */
    int (*latency)(struct p2p_bench *p2p, struct batch *batch, struct histogram *ticks);
    int (*bandwidth)(struct p2p_bench *p2p, struct batch *batch);
    /* Checks the data that the loops delivered, sends and checks new data, and finds the route. */
    int (*verify)(struct p2p_bench *p2p, struct route *route, struct error *err);
};

enum {
    MODE_COUNT = 6
};

extern const struct mode mode_tag, mode_stream, mode_am, mode_put, mode_get, mode_atomic;
extern const struct mode *const modes[MODE_COUNT];

/* Ignores letter case. Returns NULL for an unknown name. */
const struct mode *mode_named(const char *name);

#endif
