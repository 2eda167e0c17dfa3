/* One rank's part in measuring collectives. All ranks make the same calls, in the same order. */
#ifndef LIB_COLL_BOUT_H
#define LIB_COLL_BOUT_H

#include "lib/clock.h"
#include "lib/coll/engine.h"

enum {
    BOUT_MAX_BATCH = 65536
};

struct bout_options {
    const struct engine *engine;
    struct memory_choice memory;
    uint32_t rank, ranks, ranks_on_machine;
    size_t largest;
    bool sleeps;
    _Atomic uint64_t *pulse;
};

struct bout {
    const struct engine *engine;
    struct engine_use use;
    struct team team;
    struct memory memory;
    struct buffer in, out;
    struct clock_mark mark;
    struct coll_call call; /* of the current row; its count is 0 before the first */
    uint32_t window;
    uint64_t seed;
    bool has_run;
    /* Of the last batch, in nanoseconds. A start is on the system's clock. */
    int64_t wall; /* with its barriers */
    int64_t starts[BOUT_MAX_BATCH], times[BOUT_MAX_BATCH];
    int64_t longest[BOUT_MAX_BATCH]; /* of all ranks' times */
};

/* `bout` must be zeroed. Link its team before starting it. */
int bout_open(struct bout *bout, const struct bout_options *options, struct error *err);
int bout_start(struct bout *bout, struct error *err);

/* The call's buffers are ignored. `window` of them are timed as one. */
int bout_begin_row(struct bout *bout, const struct coll_call *call, uint32_t window, uint64_t seed,
                   struct error *err);

/* Times `count` windows, each after a barrier. */
int bout_run(struct bout *bout, size_t count, struct error *err);

/* Checks the last timed result, and then that of one more call on fresh values. */
int bout_verify(struct bout *bout, struct route *route, struct error *err);

/* After this, closing needs nothing of the other ranks. */
int bout_drain(struct bout *bout, struct error *err);
void bout_close(struct bout *bout);

#endif
