/* NVIDIA GPUs. This needs only the driver, and uses the primary context, as UCX does. */
#include <stdio.h>
#include <string.h>

#include "lib/compiler.h"
#include "lib/mem/cuda_api.h"
#include "lib/mem/runtime.h"

struct calls {
    CUDA_CALLS(RUNTIME_POINTER)
};

static const struct runtime_symbol symbols[] = {CUDA_CALLS(RUNTIME_SYMBOL)};

static const struct calls *calls(const void *table)
{
    return table;
}

static void *pointer_to(cuda_address address)
{
    void *pointer = NULL;
    memcpy(&pointer, &address, sizeof(pointer));
    return pointer;
}

static const char *explain(const void *table, unsigned code)
{
    const char *text = NULL;
    calls(table)->cuGetErrorString(code, &text);
    return text;
}

static unsigned start(const void *table, int *count)
{
    const unsigned code = calls(table)->cuInit(0);
    return code != 0 ? code : calls(table)->cuDeviceGetCount(count);
}

/* Formats the UUID as nvidia-smi prints it. */
static void format_uuid(char *text, const struct CUuuid_st *uuid)
{
    text += sprintf(text, "GPU");
    for (size_t i = 0; i < sizeof(uuid->bytes); i++) {
        const bool starts_group = i == 0 || (i >= 4 && i <= 10 && i % 2 == 0);
        text += sprintf(text, "%s%02x", starts_group ? "-" : "", (unsigned char)uuid->bytes[i]);
    }
}

static unsigned identify(const void *table, int ordinal, struct gpu_identity *identity)
{
    const struct calls *api = table;
    struct CUuuid_st uuid = {0};
    size_t bytes = 0;
    int device = 0;
    int version = 0;
    unsigned code = api->cuDeviceGet(&device, ordinal);
    if (code == 0)
        code = api->cuDeviceGetName(identity->name, sizeof(identity->name) - 1, device);
    if (code == 0)
        code = api->cuDeviceGetUuid_v2(&uuid, device);
    if (code == 0)
        code = api->cuDeviceGetPCIBusId(identity->pci_address, sizeof(identity->pci_address) - 1,
                                        device);
    if (code == 0)
        code = api->cuDeviceTotalMem_v2(&bytes, device);
    if (code == 0)
        code = api->cuDriverGetVersion(&version);
    identity->bytes = bytes;
    format_uuid(identity->uuid, &uuid);
    snprintf(identity->driver, sizeof(identity->driver), "CUDA %d.%d", version / 1000,
             version % 1000 / 10);
    return code;
}

static unsigned attach(const void *table, int ordinal)
{
    struct CUctx_st *context = NULL;
    int device = 0;
    unsigned code = calls(table)->cuDeviceGet(&device, ordinal);
    if (code == 0)
        code = calls(table)->cuDevicePrimaryCtxRetain(&context, device);
    return code != 0 ? code : calls(table)->cuCtxSetCurrent(context);
}

static unsigned free_bytes(const void *table, size_t *bytes)
{
    size_t total = 0;
    return calls(table)->cuMemGetInfo_v2(bytes, &total);
}

static unsigned allocate(const void *table, size_t length, bool managed, void **data)
{
    cuda_address address = 0;
    const unsigned code =
        managed ? calls(table)->cuMemAllocManaged(&address, length, CUDA_ATTACH_GLOBAL)
                : calls(table)->cuMemAlloc_v2(&address, length);
    *data = pointer_to(address);
    return code;
}

static unsigned release(const void *table, void *data)
{
    return calls(table)->cuMemFree_v2((uintptr_t)data);
}

static unsigned pin(const void *table, void *data, size_t length)
{
    return calls(table)->cuMemHostRegister_v2(data, length, 0);
}

static unsigned unpin(const void *table, void *data)
{
    return calls(table)->cuMemHostUnregister(data);
}

static unsigned new_stream(const void *table, void **stream)
{
    struct CUstream_st *made = NULL;
    const unsigned code = calls(table)->cuStreamCreate(&made, RUNTIME_STREAM_NON_BLOCKING);
    *stream = made;
    return code;
}

static unsigned new_event(const void *table, void **event)
{
    struct CUevent_st *made = NULL;
    const unsigned code = calls(table)->cuEventCreate(&made, RUNTIME_EVENT_DISABLE_TIMING);
    *event = made;
    return code;
}

static unsigned copy(const void *table, void *to, const void *from, size_t length, void *stream)
{
    return calls(table)->cuMemcpyAsync((uintptr_t)to, (uintptr_t)from, length, stream);
}

static unsigned zero(const void *table, void *data, size_t length, void *stream)
{
    return calls(table)->cuMemsetD8Async((uintptr_t)data, 0, length, stream);
}

static unsigned finish(const void *table, void *stream)
{
    return calls(table)->cuStreamSynchronize(stream);
}

static unsigned record(const void *table, void *event, void *stream)
{
    return calls(table)->cuEventRecord(event, stream);
}

static unsigned query(const void *table, void *event)
{
    return calls(table)->cuEventQuery(event);
}

static unsigned export(const void *table, void *data, struct gpu_handle *handle)
{
    struct CUipcMemHandle_st made = {0};
    const unsigned code = calls(table)->cuIpcGetMemHandle(&made, (uintptr_t)data);
    memcpy(handle->bytes, made.reserved, sizeof(handle->bytes));
    return code;
}

static unsigned import(const void *table, const struct gpu_handle *handle, void **data)
{
    struct CUipcMemHandle_st given;
    memcpy(given.reserved, handle->bytes, sizeof(given.reserved));
    cuda_address address = 0;
    const unsigned code =
        calls(table)->cuIpcOpenMemHandle_v2(&address, given, CUDA_IPC_LAZY_PEER_ACCESS);
    *data = pointer_to(address);
    return code;
}

static unsigned unimport(const void *table, void *data)
{
    return calls(table)->cuIpcCloseMemHandle((uintptr_t)data);
}

static const char *const libraries[] = {"libcuda.so.1", NULL};

const struct gpu_runtime gpu_cuda = {
    .name = "cuda",
    .title = "CUDA",
    RUNTIME_MEMBERS,
};
