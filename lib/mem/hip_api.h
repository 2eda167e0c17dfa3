/* The part of HIP that is used. tests/headers checks it against hip_runtime_api.h. */
#ifndef LIB_MEM_HIP_API_H
#define LIB_MEM_HIP_API_H

#include "lib/mem/gpu.h"

#ifndef HIP_IPC_HANDLE_SIZE
struct ihipEvent_t;
struct ihipStream_t;

struct hipUUID_t {
    char bytes[GPU_UUID_SIZE];
};

struct hipIpcMemHandle_st {
    char reserved[sizeof(struct gpu_handle)];
};
#endif

enum {
    HIP_COPY_BY_ADDRESS = 4,
    HIP_INVALID_VALUE = 1,
    /* This flag is 0 in early releases of HIP. Each release accepts only its own value. */
    HIP_IPC_LAZY_PEER_ACCESS = 1,
};

// clang-format off
#define HIP_CALLS(X) \
    X(unsigned, hipInit, (unsigned)) \
    X(const char *, hipGetErrorString, (unsigned)) \
    X(unsigned, hipDriverGetVersion, (int *)) \
    X(unsigned, hipGetDeviceCount, (int *)) \
    X(unsigned, hipDeviceGet, (int *, int)) \
    X(unsigned, hipDeviceGetName, (char *, int, int)) \
    X(unsigned, hipDeviceGetUuid, (struct hipUUID_t *, int)) \
    X(unsigned, hipDeviceGetPCIBusId, (char *, int, int)) \
    X(unsigned, hipDeviceTotalMem, (size_t *, int)) \
    X(unsigned, hipSetDevice, (int)) \
    X(unsigned, hipMemGetInfo, (size_t *, size_t *)) \
    X(unsigned, hipMalloc, (void **, size_t)) \
    X(unsigned, hipFree, (void *)) \
    X(unsigned, hipHostRegister, (void *, size_t, unsigned)) \
    X(unsigned, hipHostUnregister, (void *)) \
    X(unsigned, hipMemcpyAsync, (void *, const void *, size_t, unsigned, struct ihipStream_t *)) \
    X(unsigned, hipMemsetAsync, (void *, int, size_t, struct ihipStream_t *)) \
    X(unsigned, hipStreamCreateWithFlags, (struct ihipStream_t **, unsigned)) \
    X(unsigned, hipStreamSynchronize, (struct ihipStream_t *)) \
    X(unsigned, hipEventCreateWithFlags, (struct ihipEvent_t **, unsigned)) \
    X(unsigned, hipEventRecord, (struct ihipEvent_t *, struct ihipStream_t *)) \
    X(unsigned, hipEventQuery, (struct ihipEvent_t *)) \
    X(unsigned, hipIpcGetMemHandle, (struct hipIpcMemHandle_st *, void *)) \
    X(unsigned, hipIpcOpenMemHandle, (void **, struct hipIpcMemHandle_st, unsigned)) \
    X(unsigned, hipIpcCloseMemHandle, (void *))
// clang-format on

#endif
