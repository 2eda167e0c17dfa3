/* The open directories from a root down to a cursor's entry. No symlink is followed below it. */
#ifndef SRC_FS_PARENT_DIRS_H
#define SRC_FS_PARENT_DIRS_H

#include <fcntl.h>

#include "src/fs/dirfd_stack.h"
#include "src/fs/file_list.h"

struct parent_dirs {
    int root; /* AT_FDCWD stands for the sender's own paths */
    /* If set, this is called to get a level's directory when the name there is not a directory. */
    int (*redirect)(struct parent_dirs *dirs, size_t level);
    /* The remaining fields are private. */
    const struct cursor *cursor;
    struct dirfd_stack stack;
    uint64_t serial[FILE_LIST_MAX_DEPTH + 1];
};

/* The directories of a sender's sources. */
static inline struct parent_dirs parent_dirs_of_sources(const struct job *job)
{
    return (struct parent_dirs){.root = job->fd[JOB_SOURCE] != 0 ? job->fd[JOB_SOURCE] : AT_FDCWD};
}

/*
 * Returns the directory that holds the entries of `depth` on the path to the cursor's entry, or -1
 * with errno. The stack owns the descriptor, which is valid until the next call.
 */
int parent_dirs_directory(struct parent_dirs *dirs, const struct cursor *cursor, size_t depth);

/* The same for the directory that holds the entry itself. */
int parent_dirs_parent(struct parent_dirs *dirs, const struct cursor *cursor);

/* Opens the entry, or returns -1 with errno. */
int parent_dirs_open(struct parent_dirs *dirs, const struct cursor *cursor, int flags, mode_t mode);
void parent_dirs_close(struct parent_dirs *dirs);

#endif
