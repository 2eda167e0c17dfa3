#include "src/base/alloc.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "src/base/log.h"

void *or_abort(void *memory)
{
    if (memory == NULL) {
        say("out of memory");
        abort();
    }
    return memory;
}

void *xmalloc(size_t size)
{
    return or_abort(malloc(size));
}

void *xcalloc(size_t count, size_t item_size)
{
    return or_abort(calloc(count, item_size));
}

char *xstrdup(const char *text)
{
    return or_abort(strdup(text));
}

char *xasprintf(const char *format, ...)
{
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    const int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return or_abort(length < 0 ? NULL : text);
}

void *array_grow(void *array, size_t count, size_t item_size)
{
    /* Its room is the next power of two. */
    if ((count & (count - 1)) != 0)
        return array;
    return or_abort(reallocarray(array, count == 0 ? 1 : 2 * count, item_size));
}
