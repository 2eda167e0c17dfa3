#include "lib/mem/runtime.h"

#include <dlfcn.h>
#include <string.h>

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
