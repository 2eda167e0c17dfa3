/* What can be said about this machine and process without starting UCX. */
#ifndef SRC_HOST_HOST_H
#define SRC_HOST_HOST_H

#include "src/base/json.h"

/* An entry of a report's "hosts". */
cJSON *host_describe(const char *role);

#endif
