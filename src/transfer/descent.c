#include "src/transfer/descent.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/param.h>

static int open_in(int parent, const struct cursor *cursor, const struct entry *entry, int flags,
                   mode_t mode)
{
    flags |= O_CLOEXEC | O_NOCTTY;
    if (parent == AT_FDCWD)
        return open(cursor->origin, flags, mode);
    return openat(parent, entry->name, flags | O_NOFOLLOW, mode);
}

static int open_level(int parent, size_t level, void *context)
{
    struct descent *descent = context;
    const struct cursor *cursor = descent->cursor;
    const int fd = open_in(parent, cursor, &cursor->level[level].entry, O_PATH | O_DIRECTORY, 0);
    descent->serial[level] = cursor->level[level].serial;
    return fd < 0 && errno == ENOTDIR && descent->redirect != NULL
               ? descent->redirect(descent, level)
               : fd;
}

int descent_directory(struct descent *descent, const struct cursor *cursor, size_t depth)
{
    size_t valid = MIN(descent->stack.count, depth);
    while (valid > 0 && descent->serial[valid - 1] != cursor->level[valid - 1].serial)
        valid--;
    dirfd_stack_truncate(&descent->stack, valid);
    descent->cursor = cursor;
    return dirfd_stack_get(&descent->stack, descent->root, depth, open_level, descent);
}

int descent_parent(struct descent *descent, const struct cursor *cursor)
{
    return descent_directory(descent, cursor, cursor->entry.depth);
}

int descent_open(struct descent *descent, const struct cursor *cursor, int flags, mode_t mode)
{
    const int parent = descent_parent(descent, cursor);
    return parent == -1 ? -1 : open_in(parent, cursor, &cursor->entry, flags, mode);
}

void descent_close(struct descent *descent)
{
    dirfd_stack_truncate(&descent->stack, 0);
}
