/*
 * The threads of one end of a measurement. Each has a p2p_bench of its own, and works with the
 * thread of the same number at the other end. The caller is the first, so one thread starts none.
 * These functions do on every thread what their namesakes in p2p_bench.h do, and wait for all.
 */
#ifndef LIB_P2P_THREADS_H
#define LIB_P2P_THREADS_H

#include <pthread.h>

#include "lib/p2p/p2p_bench.h"

struct p2p_thread;

typedef int thread_task(struct p2p_thread *thread, const void *argument, struct error *err);

struct p2p_thread {
    struct p2p_bench bench;
    struct batch batch;
    struct histogram ticks;
    struct route route;
    struct error err;
    _Atomic uint64_t progress; /* the first thread passes it on, so that no two write one word */
    struct p2p_threads *all;
    size_t index;
    pthread_t id;
    int wake_fd;
    thread_task *_Atomic task; /* NULL when it is done */
};

struct p2p_threads {
    struct p2p_thread *each;
    size_t count;
    const void *argument; /* of the task */
    int done_fd;
    struct p2p_thread *_Atomic failed; /* the first that did */
};

/* Where a thread of the other end is. */
struct p2p_peer {
    struct blob worker, key;
    uint64_t address;
};

int p2p_threads_open(struct p2p_threads *threads, const struct p2p_bench_options *options,
                     struct error *err);
int p2p_threads_connect(struct p2p_threads *threads, const struct p2p_peer *peers,
                        struct error *err);
int p2p_threads_begin_row(struct p2p_threads *threads, const struct p2p_bench_row *row,
                          struct error *err);

/*
 * The threads take equal shares of the batch. Its times then span them all, and the first thread
 * has the histograms and the marks of all.
 */
int p2p_threads_run(struct p2p_threads *threads, struct batch *batch, bool checks_all,
                    struct error *err);
int p2p_threads_check_batch(struct p2p_threads *threads, struct error *err);
uint64_t p2p_threads_take_checked(struct p2p_threads *threads);

/* Each thread keeps its own route. */
int p2p_threads_verify(struct p2p_threads *threads, struct error *err);
int p2p_threads_drain(struct p2p_threads *threads, struct error *err);
void p2p_threads_close(struct p2p_threads *threads);

#endif
