#include "lib/mem/memory.h"

#include <strings.h>

const struct memory *const memories[] = {&memory_host, NULL};

const struct memory *memory_named(const char *name)
{
    for (const struct memory *const *memory = memories; *memory != NULL; memory++)
        if (strcasecmp((*memory)->name, name) == 0)
            return *memory;
    return NULL;
}
