/* Lists of hosts, as Slurm and people write them: "a,b", "node[01-04,7]", "rack[1-2]n[1-8]". */
#ifndef SRC_CLUSTER_HOSTLIST_H
#define SRC_CLUSTER_HOSTLIST_H

#include "lib/error.h"
#include "src/report/record.h"

/*
 * Gives up to `most` hosts, or fails. Commas or spaces separate hosts. One that is followed by a
 * count, such as "slots=2", is listed that many times. Close `hosts` even if this fails.
 */
int hostlist_expand(struct texts *hosts, const char *list, size_t most, struct error *err);

/* Does the same for a LIST, or for each line of an @FILE. The file may have comments. */
int hostlist_read(struct texts *hosts, const char *given, size_t most, struct error *err);

#endif
