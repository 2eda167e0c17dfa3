/* GPUs as reports describe them. These calls belong in a process that forks no other that would. */
#ifndef SRC_CONFIG_GPUS_H
#define SRC_CONFIG_GPUS_H

#include "lib/mem/memory.h"
#include "src/base/json.h"

/* Sets "gpu" to the one that `memory` is on, if any. */
int gpus_describe(cJSON *object, const struct memory *memory, struct error *err);

/* Sets "gpus" to those of every runtime. A driver that is there and fails goes to "gpu_faults". */
void gpus_list(cJSON *capabilities);

#endif
