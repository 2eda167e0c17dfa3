/* The usual causes of trouble, found in a capabilities, with their remedies. */
#ifndef SRC_CONFIG_DIAGNOSE_H
#define SRC_CONFIG_DIAGNOSE_H

#include "lib/error.h"
#include "src/base/json.h"

/* An array of {"id", "severity", "problem", "remedy"}. A "note" does no harm on this machine. */
cJSON *diagnose(const cJSON *capabilities);

/* Adds to a failure on the surveyed host the likely cause, which UCX's own words rarely name. */
void diagnose_failure(const cJSON *capabilities, struct error *err);

#endif
