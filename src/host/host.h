/* What can be said about this machine and process without starting UCX. */
#ifndef SRC_HOST_HOST_H
#define SRC_HOST_HOST_H

#include "src/report/report_fields.h"

/* Overwrites `host` with this one's entry for a report. */
void host_read(struct report_host *host, const char *role);

/* The untyped form, until its callers are gone. */
cJSON *host_describe(const char *role);

#endif
