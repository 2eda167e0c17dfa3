/*
 * usage: gpu-copy MEM SIZE. Prints the rates of plain copies: on the device, and in and out of it.
 */
#include <stdio.h>
#include <stdlib.h>

#include "lib/clock.h"
#include "lib/mem/memory.h"
#include "src/base/units.h"

#define SPAN_NS (150 * NS_PER_MS)

enum {
    QUEUED = 4
};

/* The first round is a warm-up. */
static double rate(struct gpu *gpu, void *to, const void *from, size_t size, struct error *err)
{
    int64_t start = 0;
    uint64_t copies = 0;
    for (int round = 0; err->kind == ERROR_NONE && (round < 2 || clock_ns() - start < SPAN_NS);
         round++) {
        if (round == 1)
            start = clock_ns();
        for (size_t slot = 0; slot < QUEUED; slot++)
            gpu_copy_start(gpu, GPU_OUTWARD, slot, to, from, size, err);
        gpu_copy(gpu, to, from, size, err);
        copies += round == 0 ? 0 : QUEUED + 1;
    }
    return (double)(copies * size) * NS_PER_S / (double)(clock_ns() - start);
}

int main(int argc, char **argv)
{
    struct error err = {0};
    struct memory_choice choice = {0};
    struct memory memory = {0};
    uint64_t size = 0;
    void *first = NULL;
    void *second = NULL;
    void *host = NULL;
    if (argc != 3 || memory_parse(argv[1], &choice, &err) != 0 || !memory_is_gpu(choice)) {
        error_set(&err, ERROR_USAGE, "usage: gpu-copy GPU_MEM SIZE");
    } else if (units_parse_size(argv[2], &size, &err) == 0 &&
               memory_open(&memory, choice, &err) == 0 &&
               memory_allocate(&memory, size, &first, &err) == 0 &&
               memory_allocate(&memory, size, &second, &err) == 0 &&
               memory_allocate(&memory_host, size, &host, &err) == 0 &&
               gpu_pin(memory.gpu, host, size, &err) >= 0) {
        printf("{\"device\": %.0f, ", rate(memory.gpu, second, first, size, &err));
        printf("\"out\": %.0f, ", rate(memory.gpu, host, first, size, &err));
        printf("\"in\": %.0f}\n", rate(memory.gpu, first, host, size, &err));
    }
    memory_close(&memory);
    if (err.kind != ERROR_NONE)
        fprintf(stderr, "gpu-copy: %s\n", err.message);
    return err.kind == ERROR_NONE ? EXIT_SUCCESS : EXIT_FAILURE;
}
