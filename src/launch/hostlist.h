/* Lists of hosts, as Slurm and people write them: "a,b", "node[01-04,7]", "rack[1-2]n[1-8]". */
#ifndef SRC_LAUNCH_HOSTLIST_H
#define SRC_LAUNCH_HOSTLIST_H

#include "lib/error.h"
#include "src/base/json.h"

/*
 * Appends up to `most` hosts to an array of strings, or fails. Commas or spaces separate hosts. One
 * that is followed by a count, such as "slots=2", is appended that many times.
 */
int hostlist_expand(cJSON *hosts, const char *list, size_t most, struct error *err);

/* Does the same for each line of a file, which may have comments. */
int hostlist_read(cJSON *hosts, const char *path, size_t most, struct error *err);

/* Does the one or the other, for LIST or @FILE. */
int hostlist_parse(cJSON *hosts, const char *given, size_t most, struct error *err);

#endif
