#include "tests/headers/check.h"

#ifdef REAL_HEADER
#include <hip/hip_runtime_api.h>

#include "lib/mem/hip_api.h"

HIP_CALLS(SAME_CALL)

SAME_VALUE(RUNTIME_OUT_OF_MEMORY, hipErrorOutOfMemory);
SAME_VALUE(RUNTIME_NOT_READY, hipErrorNotReady);
SAME_VALUE(RUNTIME_ALREADY_PINNED, hipErrorHostMemoryAlreadyRegistered);
SAME_VALUE(RUNTIME_STREAM_NON_BLOCKING, hipStreamNonBlocking);
SAME_VALUE(RUNTIME_EVENT_DISABLE_TIMING, hipEventDisableTiming);
SAME_VALUE(HIP_COPY_BY_ADDRESS, hipMemcpyDefault);
SAME_VALUE(HIP_INVALID_VALUE, hipErrorInvalidValue);
SAME_VALUE(hipIpcMemLazyEnablePeerAccess | HIP_IPC_LAZY_PEER_ACCESS, HIP_IPC_LAZY_PEER_ACCESS);
SAME_VALUE(sizeof(struct gpu_handle), sizeof(hipIpcMemHandle_t));
SAME_VALUE(GPU_UUID_SIZE, sizeof(hipUUID));
#endif
