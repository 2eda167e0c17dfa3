/* AMD GPUs, through HIP. */
#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "lib/compiler.h"
#include "lib/mem/hip_api.h"
#include "lib/mem/runtime.h"

struct calls {
    HIP_CALLS(RUNTIME_POINTER)
};

static const struct runtime_symbol symbols[] = {HIP_CALLS(RUNTIME_SYMBOL)};

static const struct calls *calls(const void *table)
{
    return table;
}

static const char *explain(const void *table, unsigned code)
{
    return calls(table)->hipGetErrorString(code);
}

static unsigned start(const void *table, int *count)
{
    const unsigned code = calls(table)->hipInit(0);
    return code != 0 ? code : calls(table)->hipGetDeviceCount(count);
}

/* ROCm fills the UUID with the hex digits that rocminfo prints. Other bytes become hex. */
static void format_uuid(char *text, const struct hipUUID_t *uuid)
{
    bool is_text = true;
    for (size_t i = 0; i < sizeof(uuid->bytes); i++)
        is_text = is_text && isxdigit((unsigned char)uuid->bytes[i]);
    text += sprintf(text, "GPU-");
    for (size_t i = 0; i < sizeof(uuid->bytes); i++)
        text += sprintf(text, is_text ? "%c" : "%02x", (unsigned char)uuid->bytes[i]);
}

static unsigned identify(const void *table, int ordinal, struct gpu_identity *identity)
{
    const struct calls *api = table;
    struct hipUUID_t uuid = {0};
    size_t bytes = 0;
    int device = 0;
    int version = 0;
    unsigned code = api->hipDeviceGet(&device, ordinal);
    if (code == 0)
        code = api->hipDeviceGetName(identity->name, sizeof(identity->name) - 1, device);
    if (code == 0)
        code = api->hipDeviceGetUuid(&uuid, device);
    if (code == 0)
        code = api->hipDeviceGetPCIBusId(identity->pci_address, sizeof(identity->pci_address) - 1,
                                         device);
    if (code == 0)
        code = api->hipDeviceTotalMem(&bytes, device);
    if (code == 0)
        code = api->hipDriverGetVersion(&version);
    identity->bytes = bytes;
    format_uuid(identity->uuid, &uuid);
    snprintf(identity->driver, sizeof(identity->driver), "HIP %d.%d", version / 10000000,
             version / 100000 % 100);
    return code;
}

static unsigned attach(const void *table, int ordinal)
{
    return calls(table)->hipSetDevice(ordinal);
}

static unsigned free_bytes(const void *table, size_t *bytes)
{
    size_t total = 0;
    return calls(table)->hipMemGetInfo(bytes, &total);
}

static unsigned allocate(const void *table, size_t length, bool managed, void **data)
{
    (void)managed;
    return calls(table)->hipMalloc(data, length);
}

static unsigned release(const void *table, void *data)
{
    return calls(table)->hipFree(data);
}

static unsigned pin(const void *table, void *data, size_t length)
{
    return calls(table)->hipHostRegister(data, length, 0);
}

static unsigned unpin(const void *table, void *data)
{
    return calls(table)->hipHostUnregister(data);
}

static unsigned new_stream(const void *table, void **stream)
{
    struct ihipStream_t *made = NULL;
    const unsigned code =
        calls(table)->hipStreamCreateWithFlags(&made, RUNTIME_STREAM_NON_BLOCKING);
    *stream = made;
    return code;
}

static unsigned new_event(const void *table, void **event)
{
    struct ihipEvent_t *made = NULL;
    const unsigned code =
        calls(table)->hipEventCreateWithFlags(&made, RUNTIME_EVENT_DISABLE_TIMING);
    *event = made;
    return code;
}

static unsigned copy(const void *table, void *to, const void *from, size_t length, void *stream)
{
    return calls(table)->hipMemcpyAsync(to, from, length, HIP_COPY_BY_ADDRESS, stream);
}

static unsigned zero(const void *table, void *data, size_t length, void *stream)
{
    return calls(table)->hipMemsetAsync(data, 0, length, stream);
}

static unsigned finish(const void *table, void *stream)
{
    return calls(table)->hipStreamSynchronize(stream);
}

static unsigned record(const void *table, void *event, void *stream)
{
    return calls(table)->hipEventRecord(event, stream);
}

static unsigned query(const void *table, void *event)
{
    return calls(table)->hipEventQuery(event);
}

static unsigned export(const void *table, void *data, struct gpu_handle *handle)
{
    struct hipIpcMemHandle_st made = {0};
    const unsigned code = calls(table)->hipIpcGetMemHandle(&made, data);
    memcpy(handle->bytes, made.reserved, sizeof(handle->bytes));
    return code;
}

static unsigned import(const void *table, const struct gpu_handle *handle, void **data)
{
    struct hipIpcMemHandle_st given;
    memcpy(given.reserved, handle->bytes, sizeof(given.reserved));
    const unsigned code = calls(table)->hipIpcOpenMemHandle(data, given, HIP_IPC_LAZY_PEER_ACCESS);
    return code == HIP_INVALID_VALUE ? calls(table)->hipIpcOpenMemHandle(data, given, 0) : code;
}

static unsigned unimport(const void *table, void *data)
{
    return calls(table)->hipIpcCloseMemHandle(data);
}

static const char *const libraries[] = {"libamdhip64.so",
                                        "libamdhip64.so.7",
                                        "libamdhip64.so.6",
                                        "libamdhip64.so.5",
                                        "/opt/rocm/lib/libamdhip64.so",
                                        NULL};

const struct gpu_runtime gpu_rocm = {
    .name = "rocm",
    .title = "ROCm",
    RUNTIME_MEMBERS,
};
