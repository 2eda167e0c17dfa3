/* One rank's part in measuring collectives. All ranks make the same calls, in the same order. */
#ifndef LIB_COLL_COLL_BENCH_H
#define LIB_COLL_COLL_BENCH_H

#include "lib/clock.h"
#include "lib/coll/coll.h"
#include "lib/ucx/buffer.h"

enum {
    COLL_BENCH_MAX_BATCH = 65536
};

struct coll_bench_options {
    const struct engine *engine;
    struct memory_choice memory;
    uint32_t rank, ranks, ranks_on_machine;
    struct split split;
    bool times_all; /* a window lasts as long as in the slowest group, and not in the own */
    size_t largest;
    struct ucx_params params;
    bool over_tcp;
    _Atomic uint64_t *progress;
};

struct coll_bench {
    const struct engine *engine;
    struct engine_use use;
    struct team team;
    struct memory memory;
    struct buffer in, out;
    struct clock_mark mark;
    struct coll_call call; /* of the current row; its count is 0 before the first */
    uint32_t window;
    uint64_t seed;
    bool has_run, times_all;
    /* Of the last batch, in nanoseconds. A start is on the system's clock. */
    int64_t wall; /* with its barriers */
    int64_t starts[COLL_BENCH_MAX_BATCH], times[COLL_BENCH_MAX_BATCH];
    int64_t longest[COLL_BENCH_MAX_BATCH]; /* of the times of the group's ranks, or of all */
};

/* `coll` must be zeroed. Link its team before starting it. */
int coll_bench_open(struct coll_bench *coll, const struct coll_bench_options *options,
                    struct error *err);
int coll_bench_start(struct coll_bench *coll, struct error *err);

/* The buffers in the call are ignored. Each `window` calls are timed together. */
int coll_bench_begin_row(struct coll_bench *coll, const struct coll_call *call, uint32_t window,
                         uint64_t seed, struct error *err);

/* Times `count` windows, each after a barrier of all groups. */
int coll_bench_run(struct coll_bench *coll, size_t count, struct error *err);

/* Checks the last timed result, and that of one more call on fresh values. Adds up their bytes. */
int coll_bench_verify(struct coll_bench *coll, struct route *route, uint64_t *checked_bytes,
                      struct error *err);

/* After this call, a rank can close without waiting for the other ranks. */
int coll_bench_drain(struct coll_bench *coll, struct error *err);
void coll_bench_close(struct coll_bench *coll);

#endif
