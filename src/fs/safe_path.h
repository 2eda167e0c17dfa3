/* Opens paths from a client, which must stay under one directory. Symlinks are never followed. */
#ifndef SRC_FS_SAFE_PATH_H
#define SRC_FS_SAFE_PATH_H

#include <limits.h>

#include "lib/error.h"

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
