#include "lib/p2p/mode.h"

#include <strings.h>

const struct mode *const modes[MODE_COUNT] = {
    &mode_tag, &mode_stream, &mode_am, &mode_put, &mode_get, &mode_atomic,
};

const struct mode *mode_named(const char *name)
{
    for (size_t i = 0; i < MODE_COUNT; i++)
        if (strcasecmp(modes[i]->name, name) == 0)
            return modes[i];
    return NULL;
}
