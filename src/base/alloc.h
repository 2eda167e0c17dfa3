/* Allocation that cannot fail: it ends the process when memory runs out. Free it with free(3). */
#ifndef SRC_BASE_ALLOC_H
#define SRC_BASE_ALLOC_H

#include <stdlib.h>

void *xmalloc(size_t size);
void *xcalloc(size_t count, size_t item_size);
char *xstrdup(const char *text);
char *xasprintf(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* For the result of any other call that allocates. */
void *or_abort(void *memory) __attribute__((returns_nonnull));

/* Makes room for one more item in an array that this function has grown to `count` items. */
void *array_grow(void *array, size_t count, size_t item_size);

#endif
