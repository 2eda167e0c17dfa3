/*
 * The open directories from a root down to some depth. Only the deepest few stay open, so a deep
 * tree needs no more descriptors than a shallow one. The others are opened again when needed.
 */
#ifndef SRC_FS_DIRFD_STACK_H
#define SRC_FS_DIRFD_STACK_H

#include <stddef.h>

enum {
    DIRFD_STACK_OPEN = 16
};

/* A zeroed stack is empty. The levels from `first` up to `count` are open. */
struct dirfd_stack {
    size_t first, count;
    int fd[DIRFD_STACK_OPEN];
};

/* Opens the directory of `level` inside `parent`, or returns -1 with errno. */
typedef int dirfd_opener(int parent, size_t level, void *context);

/*
 * Returns the directory that lies `depth` levels below `root`, or -1 with errno. The stack owns the
 * descriptor, which is valid until the next call.
 */
int dirfd_stack_get(struct dirfd_stack *stack, int root, size_t depth, dirfd_opener *open_level,
                    void *context);

/* Closes every level from `count` on. */
void dirfd_stack_truncate(struct dirfd_stack *stack, size_t count);

#endif
