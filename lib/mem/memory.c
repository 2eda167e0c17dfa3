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

const struct memory *memory_parse(const char *name, struct error *err)
{
    const struct memory *memory = memory_named(name);
    if (memory != NULL)
        return memory;
    error_set(err, ERROR_USAGE, "'%s' is not a memory type of this release, which has:", name);
    for (const struct memory *const *known = memories; *known != NULL; known++)
        error_append(err, " %s", (*known)->name);
    return NULL;
}
