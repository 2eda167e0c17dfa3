/* What can be said about this machine and process without starting UCX. */
#ifndef SRC_CONFIG_HOST_H
#define SRC_CONFIG_HOST_H

#include "src/base/json.h"

/* An entry of a report's "hosts". */
cJSON *host_describe(const char *role);

/* What two processes must have in common to share memory: machine, user and namespaces. */
cJSON *host_identity(void);

/* Of two identities. */
bool host_shares_machine(const cJSON *left, const cJSON *right);
bool host_shares_network(const cJSON *left, const cJSON *right);

#endif
