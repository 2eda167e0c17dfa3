/* Finds common problems in a host's capabilities, and gives a remedy for each. */
#ifndef SRC_HOST_DIAGNOSE_H
#define SRC_HOST_DIAGNOSE_H

#include "lib/error.h"
#include "src/base/json.h"

/* Returns an array of {"id", "severity", "problem", "remedy"}. A healthy host has none. */
cJSON *diagnose(const cJSON *capabilities);

/* Appends the likely cause to an error from this host. UCX's own messages rarely name it. */
void diagnose_failure(const cJSON *capabilities, struct error *err);

#endif
