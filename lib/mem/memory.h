/* The kinds of memory that a buffer can be in. The CPU may access only host memory directly. */
#ifndef LIB_MEM_MEMORY_H
#define LIB_MEM_MEMORY_H

#include <stddef.h>

#include "lib/error.h"
#include "lib/mem/gpu.h"

enum memory_type {
    MEMORY_HOST,
    MEMORY_CUDA,
    MEMORY_CUDA_MANAGED,
    MEMORY_ROCM,
    MEMORY_TYPES,
};

/* A zeroed struct means host memory. */
struct memory_choice {
    enum memory_type type;
    uint32_t device;
    bool is_numbered; /* as "cuda:0" is, and "cuda" is not */
};

/* The names are the same as UCX uses. */
const char *memory_type_name(enum memory_type type);

/* The type must be of GPU memory. */
enum gpu_runtime memory_runtime(enum memory_type type);

static inline bool memory_is_gpu(struct memory_choice choice)
{
    return choice.type != MEMORY_HOST;
}

/* Takes "host", "cuda", "cuda:1" and so on, in any letter case. */
int memory_parse(const char *text, struct memory_choice *choice, struct error *err);

struct memory_text {
    char text[32];
};

struct memory_text memory_format(struct memory_choice choice);

/* A zeroed struct is host memory, and needs no memory_open(). */
struct memory {
    struct memory_choice choice;
    struct gpu *gpu; /* NULL for host memory */
};

extern const struct memory memory_host;

/* A GPU's runtime does not survive fork(2). A process whose children use one must not open it. */
int memory_open(struct memory *memory, struct memory_choice choice, struct error *err);
void memory_close(struct memory *memory);

/* Fails, and names the cause, unless `length` bytes are available. */
int memory_probe(const struct memory *memory, size_t length, struct error *err);
int memory_allocate(const struct memory *memory, size_t length, void **data, struct error *err);
void memory_release(const struct memory *memory, void *data, size_t length);

/* Either address may be in this memory or in the host's. Returns when the copy is complete. */
int memory_copy(const struct memory *memory, void *to, const void *from, size_t length,
                struct error *err);

#endif
