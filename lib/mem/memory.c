#include "lib/mem/memory.h"

#include <ctype.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/mman.h>

#define HUGE_PAGE ((size_t)2 << 20)

static size_t whole_huge_pages(size_t length)
{
    return (length + HUGE_PAGE - 1) & ~(HUGE_PAGE - 1);
}

static size_t available_bytes(void)
{
    static const char label[] = "MemAvailable:";
    size_t bytes = SIZE_MAX;
    FILE *file = fopen("/proc/meminfo", "re");
    if (file == NULL)
        return bytes;
    for (char line[128]; fgets(line, sizeof(line), file) != NULL;)
        if (strncmp(line, label, strlen(label)) == 0)
            bytes = strtoull(line + strlen(label), NULL, 10) << 10;
    fclose(file);
    return bytes;
}

/* It uses transparent huge pages where the kernel allows them. */
static int host_allocate(size_t length, void **data, struct error *err)
{
    const size_t rounded = whole_huge_pages(length);
    uint8_t *mapping =
        mmap(NULL, rounded + HUGE_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED)
        return fail(err, ERROR_SYSTEM, "cannot allocate %zu bytes: %m", length);

    const size_t lead = whole_huge_pages((uintptr_t)mapping) - (uintptr_t)mapping;
    if (lead > 0)
        munmap(mapping, lead);
    munmap(mapping + lead + rounded, HUGE_PAGE - lead);
    madvise(mapping + lead, rounded, MADV_HUGEPAGE);
    *data = mapping + lead;
    return 0;
}

static const struct {
    const char *name;
    enum gpu_runtime runtime;
} types[MEMORY_TYPES] = {
    [MEMORY_HOST] = {.name = "host"},
    [MEMORY_CUDA] = {"cuda", GPU_CUDA},
    [MEMORY_CUDA_MANAGED] = {"cuda-managed", GPU_CUDA},
    [MEMORY_ROCM] = {"rocm", GPU_ROCM},
};

const struct memory memory_host = {0};

const char *memory_type_name(enum memory_type type)
{
    return types[type].name;
}

enum gpu_runtime memory_runtime(enum memory_type type)
{
    return types[type].runtime;
}

int memory_parse(const char *text, struct memory_choice *choice, struct error *err)
{
    const char *colon = strchrnul(text, ':');
    const size_t length = (size_t)(colon - text);
    char *end = NULL;
    const unsigned long device = *colon == ':' ? strtoul(colon + 1, &end, 10) : 0;
    for (enum memory_type type = MEMORY_HOST; type < MEMORY_TYPES; type++) {
        if (strlen(types[type].name) != length || strncasecmp(text, types[type].name, length) != 0)
            continue;
        if (end != NULL && (type == MEMORY_HOST || !isdigit((unsigned char)colon[1]) ||
                            *end != '\0' || device > INT16_MAX))
            break;
        *choice = (struct memory_choice){type, (uint32_t)device, end != NULL};
        return 0;
    }
    error_set(err, ERROR_USAGE, "'%s' is not a memory type; choose from host", text);
    for (enum memory_type type = MEMORY_HOST + 1; type < MEMORY_TYPES; type++)
        error_append(err, ", %s[:N]", types[type].name);
    return -1;
}

struct memory_text memory_format(struct memory_choice choice)
{
    struct memory_text name = {"host"};
    if (memory_is_gpu(choice))
        snprintf(name.text, sizeof(name.text), "%s:%u", types[choice.type].name, choice.device);
    return name;
}

int memory_open(struct memory *memory, struct memory_choice choice, struct error *err)
{
    *memory = (struct memory){.choice = choice};
    if (!memory_is_gpu(choice))
        return 0;
    memory->gpu = gpu_load(types[choice.type].runtime, err);
    return memory->gpu == NULL ? -1 : gpu_attach(memory->gpu, choice.device, err);
}

void memory_close(struct memory *memory)
{
    gpu_close(memory->gpu);
    *memory = memory_host;
}

/*
 * Linux overcommits host memory, and so managed memory too: an allocation succeeds, and a process
 * is killed later when it is used. Device memory needs no probe, as its allocation fails cleanly.
 */
int memory_probe(const struct memory *memory, size_t length, struct error *err)
{
    const bool on_host = memory->gpu == NULL || memory->choice.type == MEMORY_CUDA_MANAGED;
    const size_t available = on_host ? available_bytes() : SIZE_MAX;
    if (length <= available)
        return 0;
    return fail(err, ERROR_SYSTEM,
                "the buffers need %zu MiB of memory and %zu MiB is available; "
                "use smaller sizes or fewer pairs or threads, or a smaller --batch or --pool",
                length >> 20, available >> 20);
}

int memory_allocate(const struct memory *memory, size_t length, void **data, struct error *err)
{
    if (memory->gpu == NULL)
        return host_allocate(length, data, err);
    return gpu_allocate(memory->gpu, length, memory->choice.type == MEMORY_CUDA_MANAGED, data, err);
}

void memory_release(const struct memory *memory, void *data, size_t length)
{
    if (memory->gpu == NULL)
        munmap(data, whole_huge_pages(length));
    else
        gpu_release(memory->gpu, data);
}

int memory_copy(const struct memory *memory, void *to, const void *from, size_t length,
                struct error *err)
{
    if (memory->gpu != NULL)
        return gpu_copy(memory->gpu, to, from, length, err);
    memcpy(to, from, length);
    return 0;
}
