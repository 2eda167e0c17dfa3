#include "src/transfer/descent.h"

#include <fcntl.h>
#include <sys/param.h>
#include <unistd.h>

static void close_down_to(struct descent *descent, size_t count)
{
    while (descent->count > count)
        close(descent->open[--descent->count].fd);
}

static int open_below(const struct descent *descent, const struct cursor *cursor,
                      const struct entry *entry, int flags, mode_t mode)
{
    flags |= O_CLOEXEC | O_NOCTTY;
    if (entry->depth == 0 && descent->root == AT_FDCWD)
        return open(cursor->origin, flags, mode);
    return openat(entry->depth == 0 ? descent->root : descent->open[entry->depth - 1].fd,
                  entry->name, flags | O_NOFOLLOW, mode);
}

int descent_parent(struct descent *descent, const struct cursor *cursor)
{
    const size_t depth = cursor->entry.depth;
    size_t valid = MIN(descent->count, depth);
    while (valid > 0 && descent->open[valid - 1].serial != cursor->level[valid - 1].serial)
        valid--;
    close_down_to(descent, valid);
    for (; descent->count < depth; descent->count++) {
        const struct level *level = &cursor->level[descent->count];
        const int fd = open_below(descent, cursor, &level->entry, O_PATH | O_DIRECTORY, 0);
        if (fd < 0)
            return -1;
        descent->open[descent->count].fd = fd;
        descent->open[descent->count].serial = level->serial;
    }
    return depth == 0 ? descent->root : descent->open[depth - 1].fd;
}

int descent_open(struct descent *descent, const struct cursor *cursor, int flags, mode_t mode)
{
    if (descent_parent(descent, cursor) == -1)
        return -1;
    return open_below(descent, cursor, &cursor->entry, flags, mode);
}

void descent_close(struct descent *descent)
{
    close_down_to(descent, 0);
}
