/*
 * A double of libamdhip64, with the rules of release 6.2. With $HIP_EARLY it has the flags of the
 * early releases. With $HIP_NO_SERIAL its GPUs have no UUID.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/mem/hip_api.h"
#include "tests/doubles/device.h"

#define DECLARE(result, name, parameters) result name parameters;
HIP_CALLS(DECLARE)

/* For the double of RCCL. */
bool hip_keeps_scratch;

/* A range that starts in an allocation, or in pinned memory, must also end there. */
static bool overruns(const void *address, size_t length)
{
    const struct allocation *found = device_find(address);
    return found != NULL &&
           length > found->length - (size_t)((const uint8_t *)address - found->address);
}

unsigned hipInit(unsigned flags)
{
    const char *setting = getenv("HSA_NO_SCRATCH_RECLAIM");
    hip_keeps_scratch = setting != NULL && strcmp(setting, "1") == 0;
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
    if (getenv("HIP_NO_SERIAL") != NULL) {
        *uuid = (struct hipUUID_t){"XX"};
        return 0;
    }
    memset(uuid->bytes, 'a' + device_in_node(device), sizeof(uuid->bytes));
    return 0;
}

unsigned hipSetDevice(int device)
{
    return hipDeviceGet(device_current(), device);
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
    if (address == NULL || length == 0 || flags != 0)
        return DEVICE_INVALID_VALUE;
    return device_pin(address, length);
}

unsigned hipMemcpyAsync(void *to, const void *from, size_t length, unsigned kind,
                        struct ihipStream_t *stream)
{
    if (kind != HIP_COPY_BY_ADDRESS || overruns(to, length) || overruns(from, length))
        return DEVICE_INVALID_VALUE;
    return device_copy(to, from, length, (void *)stream);
}

unsigned hipMemsetAsync(void *to, int value, size_t length, struct ihipStream_t *stream)
{
    if (device_find(to) == NULL || overruns(to, length))
        return DEVICE_INVALID_VALUE;
    return value != 0 ? DEVICE_NOT_SUPPORTED : device_copy(to, NULL, length, (void *)stream);
}

unsigned hipIpcGetMemHandle(struct hipIpcMemHandle_st *handle, void *address)
{
    return device_export(handle->reserved, address);
}

unsigned hipIpcOpenMemHandle(void **address, struct hipIpcMemHandle_st handle, unsigned flags)
{
    const unsigned only_flags = getenv("HIP_EARLY") != NULL ? 0 : HIP_IPC_LAZY_PEER_ACCESS;
    return flags != only_flags ? DEVICE_INVALID_VALUE : device_import(address, handle.reserved);
}
