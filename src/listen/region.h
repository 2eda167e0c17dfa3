/* Named memory that outlives a listener's clients. */
#ifndef SRC_LISTEN_REGION_H
#define SRC_LISTEN_REGION_H

#include <sys/types.h>

#include "lib/mem/memory.h"

enum {
    REGION_NAME_SIZE = 256
};

struct region {
    char name[REGION_NAME_SIZE];
    uint64_t size;
    struct memory_choice memory;
    int fd; /* the memory itself; for GPU memory, an empty file used only for locks */
    /* A GPU's runtime does not survive fork(2), so a process of its own holds that memory. */
    pid_t holder;
    struct gpu_handle handle;
};

/* Allocates all of it, full of zeros, so that a put cannot run out of memory later. */
int region_open(struct region *region, struct error *err);
void region_close(struct region *region);

#endif
