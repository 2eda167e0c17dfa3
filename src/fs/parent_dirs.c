#include "src/fs/parent_dirs.h"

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
    struct parent_dirs *dirs = context;
    const struct cursor *cursor = dirs->cursor;
    const int fd = open_in(parent, cursor, &cursor->level[level].entry, O_PATH | O_DIRECTORY, 0);
    dirs->serial[level] = cursor->level[level].serial;
    return fd < 0 && errno == ENOTDIR && dirs->redirect != NULL ? dirs->redirect(dirs, level) : fd;
}

int parent_dirs_directory(struct parent_dirs *dirs, const struct cursor *cursor, size_t depth)
{
    size_t valid = MIN(dirs->stack.count, depth);
    while (valid > 0 && dirs->serial[valid - 1] != cursor->level[valid - 1].serial)
        valid--;
    dirfd_stack_truncate(&dirs->stack, valid);
    dirs->cursor = cursor;
    return dirfd_stack_get(&dirs->stack, dirs->root, depth, open_level, dirs);
}

int parent_dirs_parent(struct parent_dirs *dirs, const struct cursor *cursor)
{
    return parent_dirs_directory(dirs, cursor, cursor->entry.depth);
}

int parent_dirs_open(struct parent_dirs *dirs, const struct cursor *cursor, int flags, mode_t mode)
{
    const int parent = parent_dirs_parent(dirs, cursor);
    return parent == -1 ? -1 : open_in(parent, cursor, &cursor->entry, flags, mode);
}

void parent_dirs_close(struct parent_dirs *dirs)
{
    dirfd_stack_truncate(&dirs->stack, 0);
}
