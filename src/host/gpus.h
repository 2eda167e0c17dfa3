/*
 * Describes GPUs for reports. A GPU runtime does not survive fork(2), so a process that calls these
 * functions must not then fork a child that uses a GPU.
 */
#ifndef SRC_HOST_GPUS_H
#define SRC_HOST_GPUS_H

#include "lib/mem/memory.h"
#include "src/base/json.h"

/* Sets "gpu" to the one that `memory` is on, if any. */
int gpus_describe(cJSON *object, const struct memory *memory, struct error *err);

/* Sets "gpus" to the GPUs of all runtimes. An installed driver that fails goes in "gpu_faults". */
void gpus_list(cJSON *capabilities);

#endif
