/* The part of the CUDA driver API that is used. tests/headers checks it against cuda.h. */
#ifndef LIB_MEM_CUDA_API_H
#define LIB_MEM_CUDA_API_H

#include "lib/mem/gpu.h"

#ifndef CUDA_VERSION
struct CUctx_st;
struct CUevent_st;
struct CUstream_st;

struct CUuuid_st {
    char bytes[GPU_UUID_SIZE];
};

struct CUipcMemHandle_st {
    char reserved[sizeof(struct gpu_handle)];
};
#endif

typedef unsigned long long cuda_address;

enum {
    CUDA_ATTACH_GLOBAL = 1,
    CUDA_IPC_LAZY_PEER_ACCESS = 1,
};

// clang-format off
#define CUDA_CALLS(X) \
    X(unsigned, cuInit, (unsigned)) \
    X(unsigned, cuGetErrorString, (unsigned, const char **)) \
    X(unsigned, cuDriverGetVersion, (int *)) \
    X(unsigned, cuDeviceGetCount, (int *)) \
    X(unsigned, cuDeviceGet, (int *, int)) \
    X(unsigned, cuDeviceGetName, (char *, int, int)) \
    X(unsigned, cuDeviceGetUuid_v2, (struct CUuuid_st *, int)) \
    X(unsigned, cuDeviceGetPCIBusId, (char *, int, int)) \
    X(unsigned, cuDeviceTotalMem_v2, (size_t *, int)) \
    X(unsigned, cuDevicePrimaryCtxRetain, (struct CUctx_st **, int)) \
    X(unsigned, cuCtxSetCurrent, (struct CUctx_st *)) \
    X(unsigned, cuMemGetInfo_v2, (size_t *, size_t *)) \
    X(unsigned, cuMemAlloc_v2, (cuda_address *, size_t)) \
    X(unsigned, cuMemAllocManaged, (cuda_address *, size_t, unsigned)) \
    X(unsigned, cuMemFree_v2, (cuda_address)) \
    X(unsigned, cuMemHostRegister_v2, (void *, size_t, unsigned)) \
    X(unsigned, cuMemHostUnregister, (void *)) \
    X(unsigned, cuMemcpyAsync, (cuda_address, cuda_address, size_t, struct CUstream_st *)) \
    X(unsigned, cuMemsetD8Async, (cuda_address, unsigned char, size_t, struct CUstream_st *)) \
    X(unsigned, cuStreamCreate, (struct CUstream_st **, unsigned)) \
    X(unsigned, cuStreamSynchronize, (struct CUstream_st *)) \
    X(unsigned, cuEventCreate, (struct CUevent_st **, unsigned)) \
    X(unsigned, cuEventRecord, (struct CUevent_st *, struct CUstream_st *)) \
    X(unsigned, cuEventQuery, (struct CUevent_st *)) \
    X(unsigned, cuIpcGetMemHandle, (struct CUipcMemHandle_st *, cuda_address)) \
    X(unsigned, cuIpcOpenMemHandle_v2, (cuda_address *, struct CUipcMemHandle_st, unsigned)) \
    X(unsigned, cuIpcCloseMemHandle, (cuda_address))
// clang-format on

#endif
