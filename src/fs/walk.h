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

/* It may change `visit->status`. Several threads call it at once. */
typedef void inspector(struct visit *visit, const void *context);

/*
 * The same, but faster for a visitor that changes nothing. Several threads look at the entries of a
 * directory in advance, and pass each to `inspect`, with its `parent`, `name`, `label` and
 * `status`. That label is NULL if it would be longer than PATH_MAX.
 */
int walk_ahead(int fd, const char *label, inspector *inspect, visitor *visit, void *context,
               struct error *err);

/* The names in one directory, without "." and "..". Each ends in a zero byte. */
struct directory_names {
    char *text;
    size_t size;
};

/* Returns -1 with errno. `names` starts zeroed, and the caller frees its text in either case. */
int walk_read_names(int parent, const char *name, struct directory_names *names);

#endif
