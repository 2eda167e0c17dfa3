/* What two processes must have in common to share memory: machine, user and namespaces. */
#ifndef SRC_BASE_IDENTITY_H
#define SRC_BASE_IDENTITY_H

#include "src/base/json.h"

/* It lasts as long as the process. */
const cJSON *identity_own(void);

bool identity_shares_machine(const cJSON *left, const cJSON *right);
bool identity_shares_network(const cJSON *left, const cJSON *right);

#endif
