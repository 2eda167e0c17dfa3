/*
 * The rest of libcuda and libnvidia-ml that UCX's own CUDA module calls, so that its real cuda_copy
 * and cuda_ipc transports run on the double. The GPUs have no NVLink.
 */
#include <stdio.h>
#include <stdlib.h>

#include "tests/doubles/cuda.h"

#pragma GCC diagnostic ignored "-Wmissing-prototypes"

enum {
    POINTER_CONTEXT = 1,
    POINTER_MEMORY_TYPE = 2,
    POINTER_BUFFER_ID = 7,
    POINTER_IS_MANAGED = 8,
    POINTER_DEVICE = 9,
    POINTER_IS_IPC_CAPABLE = 10,
    POINTER_HANDLE_TYPES = 14,
    POINTER_POOL = 17,
    HANDLE_FABRIC = 8,
    TYPE_HOST = 1,
    TYPE_DEVICE = 2,
    DEVICE_PCI_BUS = 33,
    DEVICE_GENERATION = 75,
    NVML_NOT_SUPPORTED = 3,
    MAX_PUSHED = 16,
};

static _Thread_local int pushed[MAX_PUSHED], pushed_count;

#define ANSWER(code, name) \
    unsigned name(void)    \
    {                      \
        return (code);     \
    }

// clang-format off
ANSWER(0, cuEventDestroy_v2)
ANSWER(0, cuStreamDestroy_v2)
ANSWER(0, cuPointerSetAttribute)
ANSWER(0, cuDevicePrimaryCtxRelease_v2)
ANSWER(0, cuMemAddressFree)
ANSWER(0, cuMemRelease)
ANSWER(0, cuMemSetAccess)
ANSWER(0, nvmlInit_v2)
ANSWER(0, nvmlShutdown)
ANSWER(0, nvmlDeviceGetHandleByIndex)
ANSWER(0, nvmlDeviceGetHandleByIndex_v2)
ANSWER(NVML_NOT_SUPPORTED, nvmlDeviceGetFieldValues)
ANSWER(NVML_NOT_SUPPORTED, nvmlDeviceGetGpuFabricInfo)
ANSWER(NVML_NOT_SUPPORTED, nvmlDeviceGetNvLinkRemotePciInfo)
ANSWER(NVML_NOT_SUPPORTED, nvmlDeviceGetNvLinkRemotePciInfo_v2)
ANSWER(DEVICE_NOT_SUPPORTED, cuMemPoolDestroy)
ANSWER(DEVICE_NOT_SUPPORTED, cuMemPoolExportPointer)
ANSWER(DEVICE_NOT_SUPPORTED, cuMemPoolExportToShareableHandle)
ANSWER(DEVICE_NOT_SUPPORTED, cuMemPoolImportFromShareableHandle)
ANSWER(DEVICE_NOT_SUPPORTED, cuMemPoolImportPointer)
ANSWER(DEVICE_NOT_SUPPORTED, cuMemPoolSetAccess)
// clang-format on

const char *nvmlErrorString(unsigned code)
{
    return device_explain(code);
}

unsigned nvmlDeviceGetCount_v2(unsigned *count)
{
    *count = (unsigned)device_count();
    return 0;
}

/* The domain, bus and device follow a 16-byte name. */
unsigned nvmlDeviceGetPciInfo_v3(void *device, unsigned *info)
{
    (void)device;
    memset(info, 0, 9 * sizeof(*info));
    info[5] = 0x1a;
    return 0;
}

unsigned cuCtxGetCurrent(struct CUctx_st **context)
{
    *context = *device_current() < 0 ? NULL : &cuda_contexts[*device_current()];
    return 0;
}

unsigned cuCtxGetDevice(int *device)
{
    *device = *device_current();
    return *device < 0 ? DEVICE_NO_CONTEXT : 0;
}

unsigned cuCtxGetId(struct CUctx_st *context, unsigned long long *id)
{
    const long device = context == NULL ? *device_current() : context - cuda_contexts;
    *id = (unsigned long long)device + 1;
    return device < 0 ? DEVICE_NO_CONTEXT : 0;
}

unsigned cuCtxPushCurrent_v2(struct CUctx_st *context)
{
    pushed[pushed_count++ % MAX_PUSHED] = *device_current();
    return cuCtxSetCurrent(context);
}

unsigned cuCtxPopCurrent_v2(struct CUctx_st **context)
{
    if (context != NULL)
        cuCtxGetCurrent(context);
    *device_current() = pushed_count == 0 ? -1 : pushed[--pushed_count % MAX_PUSHED];
    return 0;
}

unsigned cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *active)
{
    *flags = 0;
    *active = cuda_contexts[device].users > 0;
    return 0;
}

unsigned cuDeviceGetAttribute(int *value, unsigned attribute, int device)
{
    *value = attribute == DEVICE_GENERATION ? 9 : 0;
    if (attribute == DEVICE_PCI_BUS)
        *value = 0x1a + device_in_node(device);
    return 0;
}

unsigned cuPointerGetAttribute(void *value, unsigned attribute, cuda_address address)
{
    static const struct allocation none = {.device = -2, .kind = ALLOCATION_PINNED};
    const struct allocation *found = device_find(pointer_to(address));
    const struct allocation *it = found == NULL ? &none : found;
    const unsigned type = it->kind == ALLOCATION_PINNED ? TYPE_HOST : TYPE_DEVICE;
    if (attribute == POINTER_CONTEXT)
        *(void **)value = it->device < 0 ? NULL : &cuda_contexts[it->device];
    else if (attribute == POINTER_BUFFER_ID)
        *(unsigned long long *)value = (uintptr_t)it->address;
    else if (attribute == POINTER_HANDLE_TYPES || attribute == POINTER_POOL)
        *(uint64_t *)value =
            attribute == POINTER_HANDLE_TYPES && it->has_fabric_handle ? HANDLE_FABRIC : 0;
    else if (attribute == POINTER_MEMORY_TYPE)
        *(unsigned *)value = found == NULL ? 0 : type;
    else if (attribute == POINTER_DEVICE)
        *(int *)value = it->device;
    else if (attribute == POINTER_IS_MANAGED || attribute == POINTER_IS_IPC_CAPABLE)
        *(unsigned *)value =
            !it->has_fabric_handle &&
            it->kind == (attribute == POINTER_IS_MANAGED ? ALLOCATION_MANAGED : ALLOCATION_DEVICE);
    return found == NULL ? DEVICE_INVALID_VALUE : 0;
}

unsigned cuPointerGetAttributes(unsigned count, const unsigned *attributes, void **values,
                                cuda_address address)
{
    /* Only a lookup of the memory's type is logged. cuda_ipc asks for the context of every copy. */
    const char *path = attributes[0] == POINTER_MEMORY_TYPE ? getenv("GPU_LOOKUPS") : NULL;
    FILE *log = path == NULL ? NULL : fopen(path, "ae");
    if (log != NULL) {
        fputs("lookup\n", log);
        fclose(log);
    }
    for (unsigned i = 0; i < count; i++)
        cuPointerGetAttribute(values[i], attributes[i], address);
    return 0;
}

unsigned cuMemGetAddressRange_v2(cuda_address *base, size_t *length, cuda_address address)
{
    const struct allocation *found = device_find(pointer_to(address));
    if (found != NULL && base != NULL)
        *base = (uintptr_t)found->address;
    if (found != NULL && length != NULL)
        *length = found->length;
    return found == NULL ? DEVICE_INVALID_VALUE : 0;
}

/* Managed memory has no preferred place. */
unsigned cuMemRangeGetAttribute(int *value)
{
    *value = -2;
    return 0;
}

unsigned cuMemcpyDtoDAsync_v2(cuda_address to, cuda_address from, size_t length,
                              struct CUstream_st *stream)
{
    return cuMemcpyAsync(to, from, length, stream);
}

unsigned cuMemcpyHtoD_v2(cuda_address to, const void *from, size_t length)
{
    const unsigned code = device_copy(pointer_to(to), from, length, NULL);
    return code != 0 ? code : device_finish(NULL);
}

unsigned cuStreamAddCallback(struct CUstream_st *stream,
                             void (*callback)(struct CUstream_st *, unsigned, void *),
                             void *context)
{
    callback(stream, cuStreamSynchronize(stream), context);
    return 0;
}
