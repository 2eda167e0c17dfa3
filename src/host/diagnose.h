/* The usual causes of trouble, found in a survey, with their remedies. */
#ifndef SRC_HOST_DIAGNOSE_H
#define SRC_HOST_DIAGNOSE_H

#include "lib/error.h"
#include "src/base/json.h"

/* An array of {"id", "severity", "problem", "remedy"}. A "note" does no harm on this machine. */
cJSON *diagnose(const cJSON *survey);

/* Adds to a failure on the surveyed host the likely cause, which UCX's own words rarely name. */
void diagnose_failure(const cJSON *survey, struct error *err);

#endif
