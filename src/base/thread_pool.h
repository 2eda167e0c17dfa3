/* Threads that share the items of one batch after another with the thread that owns them. */
#ifndef SRC_BASE_THREAD_POOL_H
#define SRC_BASE_THREAD_POOL_H

#include <stddef.h>

struct thread_pool;

/* How many threads work on a batch: one for each CPU that this process may use, up to 16. */
size_t thread_pool_width(void);

/*
 * Calls `work` for each index below `count`, and returns when all are done. The pool is NULL at
 * first. If no thread can be started, the caller does all the work.
 */
void thread_pool_run(struct thread_pool **pool_pointer, size_t count,
                     void (*work)(void *context, size_t index), void *context);

/* `pool` may be NULL. */
void thread_pool_close(struct thread_pool *pool);

#endif
