/* Which CPUs a process runs on, and threads that share work among them. */
#ifndef SRC_BASE_CPUS_H
#define SRC_BASE_CPUS_H

#include <sched.h>
#include <stddef.h>

#include "lib/error.h"

/* CPU lists such as "0-3,8". */

enum {
    CPUS_TEXT_SIZE = 4096
};

int cpus_parse(const char *text, cpu_set_t *cpus, struct error *err);
const char *cpus_format(const cpu_set_t *cpus, char text[static CPUS_TEXT_SIZE]);

/* The list of CPUs that this process may run on. */
const char *cpus_current(char text[static CPUS_TEXT_SIZE]);

/*
 * Pins this process, which is number `index` of `count`. If there are several processes and the
 * list has enough CPUs, each process gets its own CPU. Fails if a listed CPU cannot be used.
 */
int cpus_pin(const char *list, size_t index, size_t count, struct error *err);

/* Returns the list of CPUs that cpus_pin() gives to process number `index`. */
const char *cpus_share(const char *list, size_t index, size_t count,
                       char text[static CPUS_TEXT_SIZE]);

/*
 * Goes round the list from the CPU `from`, skips `skipped` CPUs, and writes the next `count`.
 * Returns false if the list has fewer than `needed`.
 */
bool cpus_pick(const char *list, size_t from, size_t skipped, size_t count, size_t needed,
               char text[static CPUS_TEXT_SIZE]);

/* Moves this process off `cpu` if it may run elsewhere, and leaves its affinity as it was. */
void cpus_leave(size_t cpu);

/* How many of the machine's CPUs nothing else runs on just now. */
size_t cpus_count_idle(void);

/* Keeps to the allowed CPUs of a NUMA node, if there is one beside those of `neighbours` others. */
void cpus_keep_to_node(size_t node, size_t neighbours);

/* Threads that share the items of one batch after another with the thread that owns them. */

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
