/* CPU lists such as "0-3,8". */
#ifndef SRC_BASE_CPUS_H
#define SRC_BASE_CPUS_H

#include <sched.h>

#include "lib/error.h"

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

#endif
