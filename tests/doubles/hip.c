/* A double of libamdhip64. */
#include <stdio.h>
#include <string.h>

#include "lib/mem/hip_api.h"
#include "tests/doubles/device.h"

#define DECLARE(result, name, parameters) result name parameters;
HIP_CALLS(DECLARE)

unsigned hipInit(unsigned flags)
{
    return flags != 0 ? DEVICE_INVALID_VALUE : device_start();
}

unsigned hipDriverGetVersion(int *version)
{
    *version = 60241134;
    return 0;
}

unsigned hipGetDeviceCount(int *count)
{
    *count = device_count();
    return device_start();
}

unsigned hipDeviceGet(int *device, int ordinal)
{
    *device = ordinal;
    return ordinal < device_count() ? 0 : DEVICE_INVALID_DEVICE;
}

unsigned hipDeviceGetName(char *name, int size, int device)
{
    snprintf(name, (size_t)size, "ROCm Double %d", device);
    return 0;
}

unsigned hipDeviceGetPCIBusId(char *text, int size, int device)
{
    return device_pci_address(text, size, device);
}

unsigned hipDeviceTotalMem(size_t *bytes, int device)
{
    (void)device;
    *bytes = DEVICE_BYTES;
    return 0;
}

unsigned hipMemGetInfo(size_t *free_bytes, size_t *total)
{
    *free_bytes = device_free_bytes();
    *total = DEVICE_BYTES;
    return 0;
}

unsigned hipStreamCreateWithFlags(struct ihipStream_t **stream, unsigned flags)
{
    (void)flags;
    *stream = (void *)device_new_stream();
    return *device_current() < 0 ? DEVICE_NO_CONTEXT : 0;
}

unsigned hipStreamSynchronize(struct ihipStream_t *stream)
{
    return device_finish((void *)stream);
}

unsigned hipEventCreateWithFlags(struct ihipEvent_t **event, unsigned flags)
{
    (void)flags;
    *event = (void *)device_new_event();
    return 0;
}

unsigned hipEventRecord(struct ihipEvent_t *event, struct ihipStream_t *stream)
{
    return device_record((void *)event, (void *)stream);
}

unsigned hipEventQuery(struct ihipEvent_t *event)
{
    return device_query((void *)event);
}

const char *hipGetErrorString(unsigned code)
{
    return device_explain(code);
}

unsigned hipDeviceGetUuid(struct hipUUID_t *uuid, int device)
{
    memset(uuid->bytes, 'a' + device_in_node(device), sizeof(uuid->bytes));
    return 0;
}

unsigned hipSetDevice(int device)
{
    *device_current() = device;
    return 0;
}

unsigned hipMalloc(void **address, size_t length)
{
    return device_allocate(address, length, false);
}

unsigned hipFree(void *address)
{
    return device_forget(address);
}

unsigned hipHostUnregister(void *address)
{
    return device_forget(address);
}

unsigned hipIpcCloseMemHandle(void *address)
{
    return device_forget(address);
}

unsigned hipHostRegister(void *address, size_t length, unsigned flags)
{
    (void)flags;
    return device_pin(address, length);
}

unsigned hipMemcpyAsync(void *to, const void *from, size_t length, unsigned kind,
                        struct ihipStream_t *stream)
{
    return kind != HIP_COPY_BY_ADDRESS ? DEVICE_INVALID_VALUE
                                       : device_copy(to, from, length, (void *)stream);
}

unsigned hipMemsetAsync(void *to, int value, size_t length, struct ihipStream_t *stream)
{
    return value != 0 ? DEVICE_NOT_SUPPORTED : device_copy(to, NULL, length, (void *)stream);
}

unsigned hipIpcGetMemHandle(struct hipIpcMemHandle_st *handle, void *address)
{
    return device_export(handle->reserved, address);
}

/* As in the early releases. */
unsigned hipIpcOpenMemHandle(void **address, struct hipIpcMemHandle_st handle, unsigned flags)
{
    return flags != 0 ? DEVICE_INVALID_VALUE : device_import(address, handle.reserved);
}
