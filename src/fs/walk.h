/* Visits everything under a directory, parents first, and follows no symlink. */
#ifndef SRC_FS_WALK_H
#define SRC_FS_WALK_H

#include <stdbool.h>
#include <stddef.h>
#include <sys/stat.h>

#include "lib/error.h"

struct visit {
    int parent;
    const char *name;
    const char *label; /* its path, for messages */
    const char *path;  /* the part of that below the walk's own directory */
    size_t depth;      /* 0 for what the walk's own directory holds */
    struct stat status;
    bool leaving; /* a directory comes a second time, after all that is in it */
};

/* The callback may return 1 to skip the contents of a directory. */
typedef int visitor(const struct visit *visit, void *context, struct error *err);

/* Takes ownership of `fd`. An entry that disappears before it is visited is skipped. */
int walk(int fd, const char *label, visitor *visit, void *context, struct error *err);

#endif
