/* What two processes must have in common to share memory: machine, user and namespaces. */
#ifndef SRC_BASE_IDENTITY_H
#define SRC_BASE_IDENTITY_H

#include "src/base/json.h"

/* It lasts as long as the process. */
const cJSON *identity_own(void);

/* A name that is the same on one machine until it boots again, or "" if it is not known. */
const char *identity_machine(const cJSON *identity);

bool identity_shares_machine(const cJSON *left, const cJSON *right);
bool identity_shares_network(const cJSON *left, const cJSON *right);

#endif
