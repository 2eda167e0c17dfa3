/* One GPU, through a runtime that is loaded when it is first needed. */
#ifndef LIB_MEM_GPU_H
#define LIB_MEM_GPU_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "lib/error.h"

enum {
    GPU_COPY_SLOTS = 32,
    GPU_UUID_SIZE = 16,
};

/* Copies on one queue run in order. The two queues run concurrently. */
enum gpu_queue {
    GPU_OUTWARD,
    GPU_INWARD,
    GPU_QUEUES,
};

struct gpu_identity {
    char name[128], uuid[128], pci_address[32], driver[48];
    size_t bytes;
};

/* A handle with which another process can map an allocation. */
struct gpu_handle {
    char bytes[64];
};

enum gpu_runtime {
    GPU_CUDA,
    GPU_ROCM,
    GPU_RUNTIMES,
};

struct gpu;

/* "cuda" or "rocm". */
const char *gpu_runtime_name(enum gpu_runtime runtime);

/* Returns NULL, with the cause, if there is no driver or it has no device. */
struct gpu *gpu_load(enum gpu_runtime runtime, struct error *err);

/* `gpu` may be NULL. The runtime stays loaded, because CUDA and HIP cannot be unloaded safely. */
void gpu_close(struct gpu *gpu);

uint32_t gpu_count(const struct gpu *gpu);
int gpu_identify(struct gpu *gpu, uint32_t device, struct gpu_identity *identity,
                 struct error *err);

/* Selects `device` for this thread. Call it before any of the functions below. */
int gpu_attach(struct gpu *gpu, uint32_t device, struct error *err);

/* Only CUDA has managed memory. */
int gpu_allocate(struct gpu *gpu, size_t length, bool managed, void **data, struct error *err);
void gpu_release(struct gpu *gpu, void *data);
int gpu_zero(struct gpu *gpu, void *data, size_t length, struct error *err);

/* Pins host memory for DMA. Returns 1, or 0 if it was already pinned, or -1. */
int gpu_pin(struct gpu *gpu, void *data, size_t length, struct error *err);
void gpu_unpin(struct gpu *gpu, void *data);

/* Each address may be in host or device memory. Returns when the copy is complete. */
int gpu_copy(struct gpu *gpu, void *to, const void *from, size_t length, struct error *err);

/* Starts a copy. gpu_copy_done() returns 1 once it is complete, 0 until then, or -1. */
int gpu_copy_start(struct gpu *gpu, enum gpu_queue queue, size_t slot, void *to, const void *from,
                   size_t length, struct error *err);
int gpu_copy_done(struct gpu *gpu, enum gpu_queue queue, size_t slot, struct error *err);

/*
 * For work that another library puts on a queue. Call gpu_mark() after queuing the work, and
 * gpu_copy_done() then reports when it has ended.
 */
void *gpu_stream(const struct gpu *gpu, enum gpu_queue queue);
int gpu_mark(struct gpu *gpu, enum gpu_queue queue, size_t slot, struct error *err);

int gpu_export(struct gpu *gpu, void *data, struct gpu_handle *handle, struct error *err);
int gpu_import(struct gpu *gpu, const struct gpu_handle *handle, void **data, struct error *err);
void gpu_unimport(struct gpu *gpu, void *data);

#endif
