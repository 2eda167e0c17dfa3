#include "lib/mem/host.h"

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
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

/*
 * Linux overcommits memory: an allocation succeeds, and a process is killed later when it is used.
 */
int host_probe(size_t length, struct error *err)
{
    const size_t available = available_bytes();
    if (length <= available)
        return 0;
    return fail(err, ERROR_SYSTEM,
                "the buffers need %zu MiB of memory and %zu MiB is available; "
                "use smaller sizes or fewer pairs",
                length >> 20, available >> 20);
}

int host_allocate(size_t length, void **data, struct error *err)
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

void host_release(void *data, size_t length)
{
    munmap(data, whole_huge_pages(length));
}
