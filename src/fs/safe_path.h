/* Paths from a client, which must stay under a directory. No symlink on them is followed. */
#ifndef SRC_FS_SAFE_PATH_H
#define SRC_FS_SAFE_PATH_H

#include <limits.h>

#include "lib/error.h"

/*
 * Opens, with O_PATH, the directory that has the last part of `path`, and copies that part to
 * `name`, where it is empty if the path is or if it ends in a slash. Returns -1 on failure.
 */
int safe_path_open_parent(int root, const char *path, char name[static NAME_MAX + 1],
                          struct error *err);

/* Opens the regular file `name` in `parent`. `path` is for messages. */
int safe_path_open_file(int parent, const char *name, int flags, const char *path,
                        struct error *err);

/* Refuses `name` if it is there and is no regular file. Returns 1 if it is one, and 0 if absent. */
int safe_path_check_file(int parent, const char *name, const char *path, struct error *err);

#endif
