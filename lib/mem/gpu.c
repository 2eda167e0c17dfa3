#include "lib/mem/gpu.h"

#include <ctype.h>
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "lib/mem/runtime.h"

struct gpu {
    const struct gpu_runtime *runtime;
    void *table;
    uint32_t count, device;
    void *streams[GPU_QUEUES];
    void *events[GPU_QUEUES][GPU_COPY_SLOTS];
};

const char *gpu_runtime_name(const struct gpu_runtime *runtime)
{
    return runtime->name;
}

static int check(const struct gpu *gpu, unsigned code, const char *activity, struct error *err)
{
    if (code == 0)
        return 0;
    const char *cause = gpu->runtime->explain(gpu->table, code);
    return fail(err, ERROR_SYSTEM, "%s cannot %s on " THIS_END ": %s (error %u)",
                gpu->runtime->title, activity, cause == NULL ? "unknown cause" : cause, code);
}

/* If no library loads, the error gives the reason for the first one, which is the usual one. */
static void *open_library(const struct gpu_runtime *runtime, struct error *err)
{
    struct error first = {0};
    for (const char *const *name = runtime->libraries; *name != NULL; name++) {
        void *library = dlopen(*name, RTLD_NOW);
        if (library != NULL)
            return library;
        error_set(&first, ERROR_SYSTEM,
                  "there is no %s driver on " THIS_END ": %s; see ucxtool-gpu(7)", runtime->title,
                  dlerror());
    }
    error_copy(err, &first);
    return NULL;
}

const struct runtime_symbol *runtime_bind(void *library, const struct runtime_symbol *symbols,
                                          size_t count, void *table)
{
    for (size_t i = 0; i < count; i++) {
        const void *address = dlsym(library, symbols[i].name);
        if (address == NULL)
            return &symbols[i];
        memcpy((char *)table + symbols[i].offset, &address, sizeof(address));
    }
    return NULL;
}

static int bind_calls(struct gpu *gpu, struct error *err)
{
    const struct gpu_runtime *runtime = gpu->runtime;
    void *library = open_library(runtime, err);
    if (library == NULL)
        return -1;
    const struct runtime_symbol *missing =
        runtime_bind(library, runtime->symbols, runtime->symbol_count, gpu->table);
    if (missing != NULL)
        return fail(err, ERROR_SYSTEM, "the %s driver on " THIS_END " is too old: it has no %s",
                    runtime->title, missing->name);
    return 0;
}

struct gpu *gpu_load(const struct gpu_runtime *runtime, struct error *err)
{
    struct gpu *gpu = calloc(1, sizeof(*gpu));
    int count = 0;
    if (gpu == NULL || (gpu->table = calloc(1, runtime->table_size)) == NULL) {
        error_set(err, ERROR_SYSTEM, "out of memory");
        gpu_close(gpu);
        return NULL;
    }
    gpu->runtime = runtime;
    if (bind_calls(gpu, err) != 0 ||
        check(gpu, runtime->start(gpu->table, &count), "start", err) != 0) {
        gpu_close(gpu);
        return NULL;
    }
    gpu->count = (uint32_t)count;
    return gpu;
}

void gpu_close(struct gpu *gpu)
{
    if (gpu != NULL)
        free(gpu->table);
    free(gpu);
}

uint32_t gpu_count(const struct gpu *gpu)
{
    return gpu->count;
}

int gpu_identify(struct gpu *gpu, uint32_t device, struct gpu_identity *identity, struct error *err)
{
    *identity = (struct gpu_identity){0};
    if (check(gpu, gpu->runtime->identify(gpu->table, (int)device, identity), "describe a GPU",
              err) != 0)
        return -1;
    /* /sys writes PCI addresses in lower case. */
    for (char *digit = identity->pci_address; *digit != '\0'; digit++)
        *digit = (char)tolower((unsigned char)*digit);
    return 0;
}

int gpu_attach(struct gpu *gpu, uint32_t device, struct error *err)
{
    const struct gpu_runtime *runtime = gpu->runtime;
    if (device >= gpu->count)
        return fail(err, ERROR_SYSTEM,
                    "there is no %s device %u on " THIS_END ", which has %u, numbered from 0",
                    runtime->title, device, gpu->count);
    gpu->device = device;
    unsigned code = runtime->attach(gpu->table, (int)device);
    for (size_t queue = 0; queue < GPU_QUEUES && code == 0; queue++) {
        code = runtime->new_stream(gpu->table, &gpu->streams[queue]);
        for (size_t slot = 0; slot < GPU_COPY_SLOTS && code == 0; slot++)
            code = runtime->new_event(gpu->table, &gpu->events[queue][slot]);
    }
    return check(gpu, code, "open the GPU", err);
}

int gpu_allocate(struct gpu *gpu, size_t length, bool managed, void **data, struct error *err)
{
    const unsigned code = gpu->runtime->allocate(gpu->table, length, managed, data);
    size_t free_bytes = 0;
    if (code != RUNTIME_OUT_OF_MEMORY || gpu->runtime->free_bytes(gpu->table, &free_bytes) != 0)
        return check(gpu, code, "allocate memory", err);
    return fail(err, ERROR_SYSTEM,
                "out of GPU memory on " THIS_END
                ": %zu MiB more is needed, and %s device %u has %zu MiB free",
                ((length - 1) >> 20) + 1, gpu->runtime->title, gpu->device, free_bytes >> 20);
}

void gpu_release(struct gpu *gpu, void *data)
{
    gpu->runtime->release(gpu->table, data);
}

static int finish(struct gpu *gpu, unsigned code, const char *activity, struct error *err)
{
    if (code == 0)
        code = gpu->runtime->finish(gpu->table, gpu->streams[GPU_OUTWARD]);
    return check(gpu, code, activity, err);
}

int gpu_zero(struct gpu *gpu, void *data, size_t length, struct error *err)
{
    return finish(gpu, gpu->runtime->zero(gpu->table, data, length, gpu->streams[GPU_OUTWARD]),
                  "clear memory", err);
}

int gpu_pin(struct gpu *gpu, void *data, size_t length, struct error *err)
{
    const unsigned code = gpu->runtime->pin(gpu->table, data, length);
    if (code == RUNTIME_ALREADY_PINNED)
        return 0;
    return check(gpu, code, "pin host memory", err) != 0 ? -1 : 1;
}

void gpu_unpin(struct gpu *gpu, void *data)
{
    gpu->runtime->unpin(gpu->table, data);
}

int gpu_copy(struct gpu *gpu, void *to, const void *from, size_t length, struct error *err)
{
    if (length == 0)
        return 0;
    return finish(gpu, gpu->runtime->copy(gpu->table, to, from, length, gpu->streams[GPU_OUTWARD]),
                  "copy", err);
}

int gpu_copy_start(struct gpu *gpu, enum gpu_queue queue, size_t slot, void *to, const void *from,
                   size_t length, struct error *err)
{
    const unsigned code = gpu->runtime->copy(gpu->table, to, from, length, gpu->streams[queue]);
    return check(gpu, code, "copy", err) != 0 ? -1 : gpu_mark(gpu, queue, slot, err);
}

int gpu_copy_done(struct gpu *gpu, enum gpu_queue queue, size_t slot, struct error *err)
{
    const unsigned code = gpu->runtime->query(gpu->table, gpu->events[queue][slot]);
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
    return check(gpu,
                 gpu->runtime->record(gpu->table, gpu->events[queue][slot], gpu->streams[queue]),
                 "record an event", err);
}

int gpu_export(struct gpu *gpu, void *data, struct gpu_handle *handle, struct error *err)
{
    return check(gpu, gpu->runtime->export(gpu->table, data, handle),
                 "share memory between processes", err);
}

int gpu_import(struct gpu *gpu, const struct gpu_handle *handle, void **data, struct error *err)
{
    return check(gpu, gpu->runtime->import(gpu->table, handle, data),
                 "reach the memory of another process", err);
}

void gpu_unimport(struct gpu *gpu, void *data)
{
    gpu->runtime->unimport(gpu->table, data);
}
