/* The ways in which UCX moves data. A new mode is a row here, and its loops in mode_loops.c. */
#ifndef LIB_P2P_MODE_H
#define LIB_P2P_MODE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "lib/error.h"

struct chunk_ops;
struct mode_loops;

enum mode_flow {
    FLOW_MESSAGES, /* one end sends and the other receives */
    FLOW_WRITES,   /* the origin writes to the other end's memory */
    FLOW_READS,    /* the origin reads the other end's memory */
};

struct mode {
    const char *name;
    const char *summary;
    uint64_t features; /* UCP_FEATURE_* */
    enum mode_flow flow;
    bool is_ping_pong;                 /* latency is half a round trip, not one whole operation */
    bool has_blocks;                   /* it can move requests of many blocks */
    size_t only_size;                  /* 0 when any size works */
    const struct chunk_ops *chunk_ops; /* for transfers; NULL if the mode moves no payload */
    const struct mode_loops *loops;    /* for benchmarks */
};

enum {
    MODE_COUNT = 6,
    MAX_BLOCKS = 262144, /* in one request */
    MAX_THREADS = 64,    /* of one end of a measurement */
};

extern const struct mode mode_tag, mode_stream, mode_am, mode_put, mode_get, mode_atomic;
extern const struct mode *const modes[MODE_COUNT];

/* Ignores letter case. Returns NULL for an unknown name. */
const struct mode *mode_named(const char *name);

#endif
