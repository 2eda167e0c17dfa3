/* Host memory, on transparent huge pages where the kernel allows them. */
#ifndef LIB_MEM_HOST_H
#define LIB_MEM_HOST_H

#include <stddef.h>

#include "lib/error.h"

int host_probe(size_t length, struct error *err);
int host_allocate(size_t length, void **data, struct error *err);
void host_release(void *data, size_t length);

#endif
