/*
 * Memory with a fabric handle, as UCX allocates it. With $GPU_MNNVL, each process stands for a host
 * of one NVLink domain, as in a GB200 NVL72, and can map only such memory of another.
 *
 * A handle is the address of its allocation, which is mapped from the start.
 */
#include <stdlib.h>

#include "tests/doubles/cuda.h"

#pragma GCC diagnostic ignored "-Wmissing-prototypes"

enum {
    GRANULARITY = 2 << 20,
    LOCATION_DEVICE = 1,
    FABRIC_COMPLETED = 3,
    NVML_NOT_SUPPORTED = 3,
};

/* The start of CUmemAllocationProp. */
struct properties {
    int type, handle_types, location, device;
};

/* The allocation that the next reserved range is for. */
static _Thread_local void *latest;

bool cuda_has_fabric(void)
{
    return getenv("GPU_MNNVL") != NULL;
}

unsigned nvmlDeviceGetGpuFabricInfoV(void *device, unsigned *info)
{
    (void)device;
    memset(info + 1, 0, 8 * sizeof(*info));
    info[1] = 1; /* the cluster's UUID */
    info[7] = FABRIC_COMPLETED;
    return cuda_has_fabric() ? 0 : NVML_NOT_SUPPORTED;
}

static unsigned set_flags(unsigned flags)
{
    (void)flags;
    return 0;
}

unsigned cuGetProcAddress_v2(const char *name, unsigned (**function)(unsigned), int version,
                             uint64_t flags, int *found)
{
    (void)version, (void)flags;
    if (strcmp(name, "cuCtxSetFlags") != 0)
        return DEVICE_NOT_SUPPORTED;
    *function = set_flags;
    *found = 0;
    return 0;
}

unsigned cuMemGetAllocationGranularity(size_t *granularity)
{
    *granularity = GRANULARITY;
    return 0;
}

static unsigned finish(unsigned code, void **handle)
{
    if (code == 0)
        device_give_fabric_handle(latest);
    *handle = latest;
    return code;
}

unsigned cuMemCreate(void **handle, size_t length, const struct properties *properties)
{
    if (!cuda_has_fabric())
        return DEVICE_NOT_SUPPORTED;
    if (length % GRANULARITY != 0 || properties->device != *device_current())
        return DEVICE_INVALID_VALUE;
    return finish(device_allocate(&latest, length, false), handle);
}

unsigned cuMemImportFromShareableHandle(void **handle, const char *shared)
{
    return finish(device_import(&latest, shared), handle);
}

unsigned cuMemExportToShareableHandle(char *shared, const void *handle)
{
    return device_export(shared, handle);
}

unsigned cuMemAddressReserve(void **address)
{
    *address = latest;
    return 0;
}

unsigned cuMemMap(const void *address, size_t length, size_t offset, const void *handle)
{
    (void)length;
    return address == handle && offset == 0 ? 0 : DEVICE_INVALID_VALUE;
}

unsigned cuMemUnmap(void *address)
{
    return device_forget(address);
}

unsigned cuMemRetainAllocationHandle(void **handle, const void *address)
{
    const struct allocation *found = device_find(address);
    if (found == NULL || !found->has_fabric_handle)
        return DEVICE_INVALID_VALUE;
    *handle = found->address;
    return 0;
}

unsigned cuMemGetAllocationPropertiesFromHandle(struct properties *properties, const void *handle)
{
    *properties =
        (struct properties){.location = LOCATION_DEVICE, .device = device_find(handle)->device};
    return 0;
}
