/*
 * CUDA's driver and HIP have nearly the same calls, so each operation shows the two side by side.
 * A call returns the runtime's own code, which is 0 for success.
 */
#include "lib/mem/gpu.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>

#include "lib/mem/cuda_api.h"
#include "lib/mem/hip_api.h"
#include "lib/mem/runtime.h"

static const struct {
    const char *name, *title;
    const char *libraries[6]; /* tried in turn; they end with NULL */
} runtimes[] = {
    [GPU_CUDA] = {"cuda", "CUDA", {"libcuda.so.1"}},
    [GPU_ROCM] = {"rocm",
                  "ROCm",
                  {"libamdhip64.so", "libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5",
                   "/opt/rocm/lib/libamdhip64.so"}},
};

struct calls {
    CUDA_CALLS(RUNTIME_POINTER)
    HIP_CALLS(RUNTIME_POINTER)
};

struct gpu {
    bool is_cuda;
    const char *title;
    struct calls calls; /* only those of its runtime are set */
    uint32_t count, device;
    void *streams[GPU_QUEUES];
    void *events[GPU_QUEUES][GPU_COPY_SLOTS];
};

/* Makes the first call if the GPU's runtime is CUDA, and the second if it is HIP. */
#define CALL(gpu, cuda, hip) ((gpu)->is_cuda ? (gpu)->calls.cuda : (gpu)->calls.hip)

const char *gpu_runtime_name(enum gpu_runtime runtime)
{
    return runtimes[runtime].name;
}

static int check(const struct gpu *gpu, unsigned code, const char *activity, struct error *err)
{
    const char *cause = NULL;
    if (code == 0)
        return 0;
    if (gpu->is_cuda)
        gpu->calls.cuGetErrorString(code, &cause);
    else
        cause = gpu->calls.hipGetErrorString(code);
    return fail(err, ERROR_SYSTEM, "%s cannot %s on " THIS_END ": %s (error %u)", gpu->title,
                activity, cause == NULL ? "unknown cause" : cause, code);
}

/* If no library loads, the error gives the reason for the first one, which is the usual one. */
static int bind_calls(struct gpu *gpu, const char *const *names, struct error *err)
{
    struct error first = {0};
    const char *missing = NULL;
    void *library = NULL;
    for (; *names != NULL && (library = dlopen(*names, RTLD_NOW)) == NULL; names++)
        error_set(&first, ERROR_SYSTEM,
                  "there is no %s driver on " THIS_END ": %s; see ucxtool-gpu(7)", gpu->title,
                  dlerror());
    if (library == NULL) {
        error_copy(err, &first);
        return -1;
    }
    gpu->calls = gpu->is_cuda ? (struct calls){CUDA_CALLS(RUNTIME_BIND)}
                              : (struct calls){HIP_CALLS(RUNTIME_BIND)};
    if (missing != NULL)
        return fail(err, ERROR_SYSTEM, "the %s driver on " THIS_END " is too old: it has no %s",
                    gpu->title, missing);
    return 0;
}

static int start(struct gpu *gpu, struct error *err)
{
    int count = 0;
    unsigned code = CALL(gpu, cuInit(0), hipInit(0));
    if (code == 0)
        code = CALL(gpu, cuDeviceGetCount(&count), hipGetDeviceCount(&count));
    gpu->count = (uint32_t)count;
    return check(gpu, code, "start", err);
}

struct gpu *gpu_load(enum gpu_runtime runtime, struct error *err)
{
    struct gpu *gpu = malloc(sizeof(*gpu));
    if (gpu == NULL) {
        error_set(err, ERROR_SYSTEM, "out of memory");
        return NULL;
    }
    *gpu = (struct gpu){.is_cuda = runtime == GPU_CUDA, .title = runtimes[runtime].title};
    if (bind_calls(gpu, runtimes[runtime].libraries, err) == 0 && start(gpu, err) == 0)
        return gpu;
    gpu_close(gpu);
    return NULL;
}

void gpu_close(struct gpu *gpu)
{
    free(gpu);
}

uint32_t gpu_count(const struct gpu *gpu)
{
    return gpu->count;
}

/*
 * Writes the UUID as nvidia-smi or rocminfo prints it. ROCm fills its UUID with those hex digits
 * themselves, and any other bytes become hex.
 */
static void format_uuid(char *text, const char bytes[static GPU_UUID_SIZE], bool is_cuda)
{
    bool is_text = !is_cuda;
    for (size_t i = 0; i < GPU_UUID_SIZE; i++)
        is_text = is_text && isxdigit((unsigned char)bytes[i]);
    text += sprintf(text, "GPU-");
    for (size_t i = 0; i < GPU_UUID_SIZE; i++) {
        const bool starts_group = is_cuda && i >= 4 && i <= 10 && i % 2 == 0;
        text += sprintf(text, is_text ? "%s%c" : "%s%02x", starts_group ? "-" : "",
                        (unsigned char)bytes[i]);
    }
}

/* ROCm calls every GPU that has no serial number "XX". Its host and address tell such GPUs apart.
 */
static void name_by_place(struct gpu_identity *identity)
{
    struct utsname host = {0};
    uname(&host);
    snprintf(identity->uuid, sizeof(identity->uuid), "GPU-XX-%s-%s", host.nodename,
             identity->pci_address);
}

int gpu_identify(struct gpu *gpu, uint32_t device, struct gpu_identity *identity, struct error *err)
{
    const int name_size = sizeof(identity->name) - 1;
    const int address_size = sizeof(identity->pci_address) - 1;
    struct CUuuid_st cuda_uuid = {0};
    struct hipUUID_t hip_uuid = {0};
    int handle = 0;
    int version = 0;
    *identity = (struct gpu_identity){0};
    unsigned code =
        CALL(gpu, cuDeviceGet(&handle, (int)device), hipDeviceGet(&handle, (int)device));
    if (code == 0)
        code = CALL(gpu, cuDeviceGetName(identity->name, name_size, handle),
                    hipDeviceGetName(identity->name, name_size, handle));
    if (code == 0)
        code =
            CALL(gpu, cuDeviceGetUuid_v2(&cuda_uuid, handle), hipDeviceGetUuid(&hip_uuid, handle));
    if (code == 0)
        code = CALL(gpu, cuDeviceGetPCIBusId(identity->pci_address, address_size, handle),
                    hipDeviceGetPCIBusId(identity->pci_address, address_size, handle));
    if (code == 0)
        code = CALL(gpu, cuDeviceTotalMem_v2(&identity->bytes, handle),
                    hipDeviceTotalMem(&identity->bytes, handle));
    if (code == 0)
        code = CALL(gpu, cuDriverGetVersion(&version), hipDriverGetVersion(&version));

    format_uuid(identity->uuid, gpu->is_cuda ? cuda_uuid.bytes : hip_uuid.bytes, gpu->is_cuda);
    if (gpu->is_cuda)
        snprintf(identity->driver, sizeof(identity->driver), "CUDA %d.%d", version / 1000,
                 version % 1000 / 10);
    else
        snprintf(identity->driver, sizeof(identity->driver), "HIP %d.%d", version / 10000000,
                 version / 100000 % 100);
    /* /sys writes PCI addresses in lower case. */
    for (char *digit = identity->pci_address; *digit != '\0'; digit++)
        *digit = (char)tolower((unsigned char)*digit);
    if (memcmp(hip_uuid.bytes, "XX", sizeof("XX")) == 0)
        name_by_place(identity);
    return check(gpu, code, "describe a GPU", err);
}

/* With CUDA this uses the primary context, as UCX does. */
static unsigned select_device(const struct gpu *gpu, int device)
{
    struct CUctx_st *context = NULL;
    int handle = 0;
    if (!gpu->is_cuda)
        return gpu->calls.hipSetDevice(device);
    unsigned code = gpu->calls.cuDeviceGet(&handle, device);
    if (code == 0)
        code = gpu->calls.cuDevicePrimaryCtxRetain(&context, handle);
    return code != 0 ? code : gpu->calls.cuCtxSetCurrent(context);
}

static unsigned open_queue(struct gpu *gpu, enum gpu_queue queue)
{
    void *stream = &gpu->streams[queue];
    unsigned code = CALL(gpu, cuStreamCreate(stream, RUNTIME_STREAM_NON_BLOCKING),
                         hipStreamCreateWithFlags(stream, RUNTIME_STREAM_NON_BLOCKING));
    for (size_t slot = 0; slot < GPU_COPY_SLOTS && code == 0; slot++) {
        void *event = &gpu->events[queue][slot];
        code = CALL(gpu, cuEventCreate(event, RUNTIME_EVENT_DISABLE_TIMING),
                    hipEventCreateWithFlags(event, RUNTIME_EVENT_DISABLE_TIMING));
    }
    return code;
}

int gpu_attach(struct gpu *gpu, uint32_t device, struct error *err)
{
    if (device >= gpu->count)
        return fail(err, ERROR_SYSTEM,
                    "there is no %s device %u on " THIS_END ", which has %u, numbered from 0",
                    gpu->title, device, gpu->count);
    gpu->device = device;
    unsigned code = select_device(gpu, (int)device);
    for (enum gpu_queue queue = 0; queue < GPU_QUEUES && code == 0; queue++)
        code = open_queue(gpu, queue);
    return check(gpu, code, "open the GPU", err);
}

/* CUDA gives an address as an integer, and HIP as a pointer. */
union address {
    cuda_address number;
    void *pointer;
};

int gpu_allocate(struct gpu *gpu, size_t length, bool managed, void **data, struct error *err)
{
    union address address = {0};
    size_t unused = 0;
    size_t total = 0;
    const unsigned code =
        managed ? gpu->calls.cuMemAllocManaged(&address.number, length, CUDA_ATTACH_GLOBAL)
                : CALL(gpu, cuMemAlloc_v2(&address.number, length),
                       hipMalloc(&address.pointer, length));
    *data = address.pointer;
    if (code != RUNTIME_OUT_OF_MEMORY ||
        CALL(gpu, cuMemGetInfo_v2(&unused, &total), hipMemGetInfo(&unused, &total)) != 0)
        return check(gpu, code, "allocate memory", err);
    return fail(err, ERROR_SYSTEM,
                "out of GPU memory on " THIS_END
                ": %zu MiB more is needed, and %s device %u has %zu MiB free",
                ((length - 1) >> 20) + 1, gpu->title, gpu->device, unused >> 20);
}

void gpu_release(struct gpu *gpu, void *data)
{
    CALL(gpu, cuMemFree_v2((uintptr_t)data), hipFree(data));
}

/* Waits for the work that a call has put on the outward queue, unless its `code` is a failure. */
static int finish(struct gpu *gpu, unsigned code, const char *activity, struct error *err)
{
    void *stream = gpu->streams[GPU_OUTWARD];
    if (code == 0)
        code = CALL(gpu, cuStreamSynchronize(stream), hipStreamSynchronize(stream));
    return check(gpu, code, activity, err);
}

int gpu_zero(struct gpu *gpu, void *data, size_t length, struct error *err)
{
    void *stream = gpu->streams[GPU_OUTWARD];
    const unsigned code = CALL(gpu, cuMemsetD8Async((uintptr_t)data, 0, length, stream),
                               hipMemsetAsync(data, 0, length, stream));
    return finish(gpu, code, "clear memory", err);
}

int gpu_pin(struct gpu *gpu, void *data, size_t length, struct error *err)
{
    const unsigned code =
        CALL(gpu, cuMemHostRegister_v2(data, length, 0), hipHostRegister(data, length, 0));
    if (code == RUNTIME_ALREADY_PINNED)
        return 0;
    return check(gpu, code, "pin host memory", err) != 0 ? -1 : 1;
}

void gpu_unpin(struct gpu *gpu, void *data)
{
    CALL(gpu, cuMemHostUnregister(data), hipHostUnregister(data));
}

static unsigned enqueue_copy(const struct gpu *gpu, enum gpu_queue queue, void *to,
                             const void *from, size_t length)
{
    void *stream = gpu->streams[queue];
    return CALL(gpu, cuMemcpyAsync((uintptr_t)to, (uintptr_t)from, length, stream),
                hipMemcpyAsync(to, from, length, HIP_COPY_BY_ADDRESS, stream));
}

int gpu_copy(struct gpu *gpu, void *to, const void *from, size_t length, struct error *err)
{
    if (length == 0)
        return 0;
    return finish(gpu, enqueue_copy(gpu, GPU_OUTWARD, to, from, length), "copy", err);
}

int gpu_copy_start(struct gpu *gpu, enum gpu_queue queue, size_t slot, void *to, const void *from,
                   size_t length, struct error *err)
{
    const unsigned code = enqueue_copy(gpu, queue, to, from, length);
    return check(gpu, code, "copy", err) != 0 ? -1 : gpu_mark(gpu, queue, slot, err);
}

int gpu_copy_done(struct gpu *gpu, enum gpu_queue queue, size_t slot, struct error *err)
{
    void *event = gpu->events[queue][slot];
    const unsigned code = CALL(gpu, cuEventQuery(event), hipEventQuery(event));
    if (code == RUNTIME_NOT_READY)
        return 0;
    return check(gpu, code, "copy", err) != 0 ? -1 : 1;
}

void *gpu_stream(const struct gpu *gpu, enum gpu_queue queue)
{
    return gpu->streams[queue];
}

int gpu_mark(struct gpu *gpu, enum gpu_queue queue, size_t slot, struct error *err)
{
    void *event = gpu->events[queue][slot];
    void *stream = gpu->streams[queue];
    const unsigned code = CALL(gpu, cuEventRecord(event, stream), hipEventRecord(event, stream));
    return check(gpu, code, "record an event", err);
}

union handle {
    struct gpu_handle ours;
    struct CUipcMemHandle_st cuda;
    struct hipIpcMemHandle_st hip;
};

int gpu_export(struct gpu *gpu, void *data, struct gpu_handle *handle, struct error *err)
{
    union handle made = {0};
    const unsigned code = CALL(gpu, cuIpcGetMemHandle(&made.cuda, (uintptr_t)data),
                               hipIpcGetMemHandle(&made.hip, data));
    *handle = made.ours;
    return check(gpu, code, "share memory between processes", err);
}

int gpu_import(struct gpu *gpu, const struct gpu_handle *handle, void **data, struct error *err)
{
    const union handle given = {*handle};
    union address address = {0};
    unsigned code =
        CALL(gpu, cuIpcOpenMemHandle_v2(&address.number, given.cuda, CUDA_IPC_LAZY_PEER_ACCESS),
             hipIpcOpenMemHandle(&address.pointer, given.hip, HIP_IPC_LAZY_PEER_ACCESS));
    if (!gpu->is_cuda && code == HIP_INVALID_VALUE)
        code = gpu->calls.hipIpcOpenMemHandle(&address.pointer, given.hip, 0);
    *data = address.pointer;
    return check(gpu, code, "reach the memory of another process", err);
}

void gpu_unimport(struct gpu *gpu, void *data)
{
    CALL(gpu, cuIpcCloseMemHandle((uintptr_t)data), hipIpcCloseMemHandle(data));
}
