/* What UCX and the kernel offer on this machine. */
#ifndef SRC_HOST_SURVEY_H
#define SRC_HOST_SURVEY_H

#include "lib/error.h"
#include "src/base/json.h"

/*
 * Adds "transports", "devices", "memory_types", "memlock_bytes", "ptrace_scope", "gpu_drivers"
 * and "wire_sizes" to `survey`. It starts UCX, so only a runner may call it.
 */
int survey_take(cJSON *survey, struct error *err);

bool survey_has_transport(const cJSON *survey, const char *name);

/* The first device of `kind`, "rdma" or "tcp", that is up, or NULL. */
const cJSON *survey_device_up(const cJSON *survey, const char *kind);

#endif
