/*
 * Passes numbered items through a row of stages, in order. The thread that owns the pipeline runs
 * each stage, unless it has given the stage a thread. A stage sees all that the earlier stages have
 * written for its item, so they need no locks.
 */
#ifndef SRC_TRANSFER_PIPELINE_H
#define SRC_TRANSFER_PIPELINE_H

#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>

#include "lib/error.h"

enum {
    MAX_WAITS = 5,
    MAX_STAGES = 6,
};

/* The descriptors for which a thread that has nothing to do waits. */
struct waits {
    size_t count;
    struct pollfd fds[MAX_WAITS + 1]; /* the waiter adds one of its own */
};

static inline void waits_add(struct waits *waits, int fd, short events)
{
    if (waits->count < MAX_WAITS)
        waits->fds[waits->count++] = (struct pollfd){.fd = fd, .events = events};
}

/* Returns 1 when it has dealt with the item, 0 to be asked again, or -1. */
typedef int stage_work(void *context, uint64_t number, struct error *err);

struct pipeline_stage {
    stage_work *work;
    struct pipeline *pipeline;
    _Atomic uint64_t next; /* the number of the item that it deals with next */
    atomic_bool has_thread;
    pthread_t thread;
    struct waits *waits;
    int bell; /* an eventfd that wakes its thread */
    atomic_bool has_failed;
    struct error err;
};

/* Give it its first three members. */
struct pipeline {
    void *context;
    uint64_t first; /* the number of the first item */
    int *bell;      /* an eventfd for the owner to wait for; -1 until there is a thread */
    size_t count;
    struct pipeline_stage stages[MAX_STAGES];
    atomic_bool is_closing;
};

/* The first stage and the last always stay with the owner. */
struct pipeline_stage *pipeline_add(struct pipeline *pipeline, stage_work *work);

/* Runs the owner's stages without waiting. Returns 1 if an item has moved, 0 if none has, or -1. */
int pipeline_advance(struct pipeline *pipeline, struct error *err);

/*
 * Gives a stage a thread, which alone uses `waits` from then on. `waits` may be NULL. If the system
 * has no thread to give, the stage stays with the owner.
 */
void stage_start_thread(struct pipeline_stage *stage, struct waits *waits);

/* Waits until each thread has finished its current item. The owner closes its own bell. */
void pipeline_close(struct pipeline *pipeline);

#endif
