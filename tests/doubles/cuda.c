/* A double of libcuda, as far as ucxtool calls it. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/doubles/cuda.h"

struct CUctx_st cuda_contexts[MOST_DEVICES];

unsigned cuInit(unsigned flags)
{
    const char *path = getenv("GPU_STARTS");
    FILE *starts = path == NULL ? NULL : fopen(path, "ae");
    if (starts != NULL)
        fclose(starts);
    return flags != 0 ? DEVICE_INVALID_VALUE : device_start();
}

unsigned cuDriverGetVersion(int *version)
{
    *version = 12040;
    return 0;
}

unsigned cuDeviceGetCount(int *count)
{
    *count = device_count();
    return device_start();
}

unsigned cuDeviceGet(int *device, int ordinal)
{
    *device = ordinal;
    return ordinal < device_count() ? 0 : DEVICE_INVALID_DEVICE;
}

unsigned cuDeviceGetName(char *name, int size, int device)
{
    snprintf(name, (size_t)size, "CUDA Double %d", device);
    return 0;
}

unsigned cuDeviceGetPCIBusId(char *text, int size, int device)
{
    return device_pci_address(text, size, device);
}

unsigned cuDeviceTotalMem_v2(size_t *bytes, int device)
{
    (void)device;
    *bytes = DEVICE_BYTES;
    return 0;
}

unsigned cuMemGetInfo_v2(size_t *free_bytes, size_t *total)
{
    *free_bytes = device_free_bytes();
    *total = DEVICE_BYTES;
    return 0;
}

unsigned cuStreamCreate(struct CUstream_st **stream, unsigned flags)
{
    (void)flags;
    *stream = (void *)device_new_stream();
    return *device_current() < 0 ? DEVICE_NO_CONTEXT : 0;
}

unsigned cuStreamSynchronize(struct CUstream_st *stream)
{
    return device_finish((void *)stream);
}

unsigned cuEventCreate(struct CUevent_st **event, unsigned flags)
{
    (void)flags;
    *event = (void *)device_new_event();
    return 0;
}

unsigned cuEventRecord(struct CUevent_st *event, struct CUstream_st *stream)
{
    return device_record((void *)event, (void *)stream);
}

unsigned cuEventQuery(struct CUevent_st *event)
{
    return device_query((void *)event);
}

unsigned cuGetErrorString(unsigned code, const char **text)
{
    *text = device_explain(code);
    return 0;
}

unsigned cuDeviceGetUuid_v2(struct CUuuid_st *uuid, int device)
{
    memset(uuid->bytes, 0xc0 + device_in_node(device), sizeof(uuid->bytes));
    return 0;
}

unsigned cuDevicePrimaryCtxRetain(struct CUctx_st **context, int device)
{
    *context = &cuda_contexts[device];
    (*context)->users++;
    return 0;
}

unsigned cuCtxSetCurrent(struct CUctx_st *context)
{
    *device_current() = context == NULL ? -1 : (int)(context - cuda_contexts);
    return 0;
}

unsigned cuMemAlloc_v2(cuda_address *address, size_t length)
{
    return device_allocate((void *)address, length, false);
}

unsigned cuMemAllocManaged(cuda_address *address, size_t length, unsigned flags)
{
    return flags != CUDA_ATTACH_GLOBAL ? DEVICE_INVALID_VALUE
                                       : device_allocate((void *)address, length, true);
}

unsigned cuMemFree_v2(cuda_address address)
{
    return device_forget(pointer_to(address));
}

unsigned cuIpcCloseMemHandle(cuda_address address)
{
    return device_forget(pointer_to(address));
}

unsigned cuMemHostRegister_v2(void *address, size_t length, unsigned flags)
{
    (void)flags;
    return device_pin(address, length);
}

unsigned cuMemHostUnregister(void *address)
{
    return device_forget(address);
}

unsigned cuMemcpyAsync(cuda_address to, cuda_address from, size_t length,
                       struct CUstream_st *stream)
{
    return device_copy(pointer_to(to), pointer_to(from), length, (void *)stream);
}

unsigned cuMemsetD8Async(cuda_address to, unsigned char value, size_t length,
                         struct CUstream_st *stream)
{
    return value != 0 ? DEVICE_NOT_SUPPORTED
                      : device_copy(pointer_to(to), NULL, length, (void *)stream);
}

unsigned cuIpcGetMemHandle(struct CUipcMemHandle_st *handle, cuda_address address)
{
    return device_export(handle->reserved, pointer_to(address));
}

unsigned cuIpcOpenMemHandle_v2(cuda_address *address, struct CUipcMemHandle_st handle,
                               unsigned flags)
{
    /* A handle of cuMemAlloc() means nothing on another host, or without peer access. */
    return flags != CUDA_IPC_LAZY_PEER_ACCESS || cuda_has_fabric() || getenv("GPU_NO_IPC") != NULL
               ? DEVICE_INVALID_VALUE
               : device_import((void *)address, handle.reserved);
}
