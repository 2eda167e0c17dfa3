/* An engine runs collectives. Every engine uses the team for setup and for barriers. */
#ifndef LIB_COLL_ENGINE_H
#define LIB_COLL_ENGINE_H

#include "lib/coll/coll.h"
#include "lib/coll/team.h"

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
    bool on_host, on_gpu, has_16_bits;
    /* All ranks call these together. The first and the last may be NULL. */
    int (*open)(struct engine_use *use, struct error *err);
    /* Returns when the call has been carried out `times` times in a row. */
    int (*run)(struct engine_use *use, const struct coll_call *call, uint32_t times,
               struct error *err);
    void (*close)(struct engine_use *use);
};

extern const struct engine engine_ucx, engine_ucc, engine_nccl;
extern const struct engine *const engines[ENGINE_COUNT];

/* Fails with ERROR_USAGE unless this build has the engine, and it supports the memory and type. */
int engine_check(const struct engine *engine, struct memory_choice memory, enum coll_type type,
                 struct error *err);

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

#endif
