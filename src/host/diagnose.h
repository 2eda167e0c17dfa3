/* The usual causes of trouble, found in a survey, with their remedies. */
#ifndef SRC_HOST_DIAGNOSE_H
#define SRC_HOST_DIAGNOSE_H

#include "src/base/json.h"

/* An array of {"id", "severity", "problem", "remedy"}. A "note" does no harm on this machine. */
cJSON *diagnose(const cJSON *survey);

#endif
