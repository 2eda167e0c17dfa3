/*
 * The collective operations, and the engines that run them. Every engine uses the team for setup
 * and for barriers.
 */
#ifndef LIB_COLL_COLL_H
#define LIB_COLL_COLL_H

#include "lib/coll/team.h"

/* These are the codes on the wire. */
enum coll_op {
    COLL_ALL_REDUCE = 0,
    COLL_BROADCAST = 1,
    COLL_ALL_GATHER = 2,
    COLL_REDUCE_SCATTER = 3,
    COLL_ALL_TO_ALL = 4,
    COLL_SENDRECV = 5,
    COLL_OPS,
};

enum coll_type {
    COLL_FLOAT32,
    COLL_FLOAT64,
    COLL_INT32,
    COLL_INT64,
    COLL_FLOAT16,
    COLL_BFLOAT16,
    COLL_INT8,
    COLL_TYPES,
};

enum coll_reduce {
    COLL_SUM,
    COLL_MIN,
    COLL_MAX,
    COLL_PROD,
    COLL_AVG,
    COLL_REDUCES,
};

extern const char *const coll_type_names[COLL_TYPES];
extern const char *const coll_reduce_names[COLL_REDUCES];

/* The two buffers do not overlap. A broadcast uses only `out`, even on its root. */
struct coll_call {
    enum coll_op op;
    enum coll_type type;
    enum coll_reduce reduce;
    uint32_t root;
    size_t count; /* elements of the larger buffer */
    const uint8_t *in;
    uint8_t *out;
};

size_t coll_type_size(enum coll_type type);

/* Describes one operation to the rest of the program. */
struct collective {
    const char *name;
    const char *alias; /* or NULL */
    bool reduces;
    bool has_root;                  /* the root has its input in `out` */
    bool in_is_share, out_is_share; /* that buffer has 1/ranks of the elements */
    bool gathers;                   /* the output has a block from each rank */
    bool scatters;                  /* the input has a block for each rank */
    bool shifts;                    /* the output is the input of the rank before */
    bool links_all_ranks;           /* in the built-in engine, every rank sends to every other */
};

extern const struct collective collectives[COLL_OPS];

/* Returns the bus bandwidth over the algorithm bandwidth. */
double coll_bus_factor(enum coll_op op, uint32_t ranks);

/*
 * Rounds `bytes` down to whole elements for every rank, or up if that would leave none. On a GPU a
 * rank's share is a multiple of 16 bytes, as in nccl-tests, because NCCL is slower on any other.
 */
uint64_t coll_fit_size(enum coll_op op, enum coll_type type, uint32_t ranks, bool on_gpu,
                       uint64_t bytes);

enum {
    ENGINE_COUNT = 3,
    ENGINE_VERSION_SIZE = 64,
};

/* One rank's use of an engine. */
struct engine_use {
    struct team *team;
    const struct memory *memory;
    void *state;
    char version[ENGINE_VERSION_SIZE];
};

struct engine {
    const char *name;
    const char *absent; /* why this build lacks it, or NULL */
    bool on_host, on_gpu;
    /* All ranks call these together. The first and the last may be NULL. */
    int (*open)(struct engine_use *use, struct error *err);
    /* Returns when the call has been carried out `times` times in a row. */
    int (*run)(struct engine_use *use, const struct coll_call *call, uint32_t times,
               struct error *err);
    void (*close)(struct engine_use *use);
};

extern const struct engine engine_ucx, engine_ucc, engine_nccl;
extern const struct engine *const engines[ENGINE_COUNT];

/* Fails with ERROR_USAGE unless this build has the engine, and it supports the memory. */
int engine_check(const struct engine *engine, struct memory_choice memory, struct error *err);

/* A wait for another library, which shows no progress until it is done. It starts zeroed. */
struct engine_wait {
    uint32_t polls;
    int64_t plausible_until;
};

/*
 * Call it between polls. Returns 1 if it yielded the CPU, 0 if not, or -1 if the team's worker has
 * failed. It reports progress for as long as a slow link would need to run `call` `times` times.
 */
int engine_wait_step(struct engine_wait *wait, struct team *team, const struct coll_call *call,
                     uint32_t times);

/* The built-in algorithms that all engines use. A failure is recorded in the team's worker. */
int algorithm_barrier(struct team *team);
int algorithm_all_reduce(struct team *team, const struct coll_call *call);
int doubling_all_gather(struct team *team, const uint8_t *in, uint8_t *out, size_t share);
int tree_broadcast(struct team *team, uint8_t *data, size_t bytes, uint32_t root);

/* Combines `from` into `into`. Both are aligned for the type, and they do not overlap. */
typedef void reducer(void *restrict into, const void *restrict from, size_t bytes);

/* That of an average adds. The sum is then divided, and integers are rounded towards 0. */
reducer *reduce_find(enum coll_type type, enum coll_reduce reduce);
void reduce_divide(enum coll_type type, void *sums, size_t bytes, uint32_t ranks);

/* These round a finite number to the nearest one of the type. */
uint16_t float16_from(float value);
uint16_t bfloat16_from(float value);

#endif
