/* What UCX and the kernel offer on this machine. */
#ifndef SRC_HOST_CAPABILITIES_H
#define SRC_HOST_CAPABILITIES_H

#include "lib/error.h"
#include "src/base/json.h"

#define BRIDGE_SETTING "UCX_TCP_BRIDGE_ENABLE"

/*
 * Adds "transports", "devices", "memory_types", "memlock_bytes", "ptrace_scope", "gpu_drivers"
 * and "wire_sizes" to `capabilities`. It starts UCX, so only a runner may call it.
 */
int capabilities_describe(cJSON *capabilities, struct error *err);

bool capabilities_has_transport(const cJSON *capabilities, const char *name);

/* The first device of `kind`, "rdma" or "tcp", that is up, or NULL. */
const cJSON *capabilities_device_up(const cJSON *capabilities, const char *kind);

#endif
