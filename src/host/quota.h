/* The quotas of a process's control groups, in version 1 or 2, and the time that they cost. */
#ifndef SRC_HOST_QUOTA_H
#define SRC_HOST_QUOTA_H

#include <stdint.h>

#include "src/report/record.h"

/*
 * Lists the directories of the groups that can have a quota: the process's own first, and then the
 * ancestors that it can see. `process` is its directory in /proc. The caller closes the list.
 */
struct texts quota_find_groups(const char *process);

/* Returns how many cores the tightest quota allows, or INFINITY. */
double quota_cores(const struct texts *groups);

/* For how long the groups have been throttled so far, summed over their CPUs. */
int64_t quota_throttled_ns(const struct texts *groups);

/* The bytes that the process's groups allow in all, and how many more threads. Or INFINITY. */
double quota_memory(const char *process);
double quota_tasks(const char *process);

#endif
