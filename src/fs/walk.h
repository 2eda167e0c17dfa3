/* Opens and walks trees of directories without following a symlink. */
#ifndef SRC_FS_WALK_H
#define SRC_FS_WALK_H

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/stat.h>

#include "lib/error.h"

/*
 * The open directories from a root down to some depth. Only the deepest few stay open, so a deep
 * tree needs no more descriptors than a shallow one. The others are opened again when needed.
 */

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

/* Visits everything under a directory, parents first. It follows no symlink unless asked. */

/* The names in one directory, without "." and "..". Each ends in a zero byte. */
struct directory_names {
    char *text;
    size_t size;
};

/* How a directory is entered. */
struct descent {
    bool follows;                       /* it is a symlink to one */
    const struct directory_names *only; /* the names to visit in it, or NULL for all */
};

struct visit {
    int parent;
    const char *name;
    const char *label; /* its path, for messages */
    const char *path;  /* the part of that below the walk's own directory */
    size_t depth;      /* 0 for what the walk's own directory holds */
    struct stat status;
    bool leaving;            /* a directory comes a second time, after all that is in it */
    struct descent *descent; /* the visitor may fill it in */
};

/* The callback may return 1 to skip the contents of a directory. */
typedef int visitor(const struct visit *visit, void *context, struct error *err);

/* Takes ownership of `fd`. An entry that disappears before it is visited is skipped. */
int walk(int fd, const char *label, visitor *visit, void *context, struct error *err);

/* It may change `visit->status`. Several threads call it at once. */
typedef void inspector(struct visit *visit, const void *context);

/*
 * The same, but faster for a visitor that changes nothing. Several threads look at the entries of a
 * directory in advance, and pass each to `inspect`, with its `parent`, `name`, `label` and
 * `status`. That label is NULL if it would be longer than PATH_MAX. `only` is that of a descent.
 */
int walk_ahead(int fd, const char *label, const struct directory_names *only, inspector *inspect,
               visitor *visit, void *context, struct error *err);

/* Returns -1 with errno. `names` starts zeroed, and the caller frees its text in either case. */
int walk_read_names(int parent, const char *name, struct directory_names *names);

/* Opens paths from a client, which must stay under one directory. Symlinks are never followed. */

/*
 * Opens, with O_PATH, the directory that holds the last component of `path`, and copies that
 * component to `name`. `name` is "" if the path is empty or ends in a slash. Returns -1 on failure.
 */
int safe_path_open_parent(int root, const char *path, char name[static NAME_MAX + 1],
                          struct error *err);

/* Opens the regular file `name` in `parent`. `path` is for messages. */
int safe_path_open_file(int parent, const char *name, int flags, const char *path,
                        struct error *err);

/* Returns 1 if `name` is a regular file and 0 if it does not exist. Fails for anything else. */
int safe_path_check_file(int parent, const char *name, const char *path, struct error *err);

#endif
