/* The paths that --files-from names, as a tree. */
#ifndef SRC_FS_PATH_LIST_H
#define SRC_FS_PATH_LIST_H

#include "src/base/name_index.h"
#include "src/fs/walk.h"

/* Returns the paths in a user's file, each with a line break after it. The caller frees them. */
char *path_list_read(const char *file, struct error *err);

/* A path that is named, or a directory on the way to one. */
struct listed_path {
    const char *path;
    struct directory_names below; /* the listed names in it */
    bool is_named;
    bool has_slash; /* which asks for its entries too */
    bool is_found;
};

/* It starts zeroed. */
struct path_list {
    struct listed_path *each; /* the first is the top, whose path is "" */
    struct name_index index;
};

typedef bool path_filter(const char *path, bool has_slash, void *context);

/*
 * Takes what path_list_read() has returned. A path that `is_excluded` brings no directories into
 * the list either. Close the list even if this fails.
 */
int path_list_open(struct path_list *list, const char *paths, path_filter *is_excluded,
                   void *context, struct error *err);
void path_list_close(struct path_list *list);

/* Returns NULL for a path that is not in the list. */
struct listed_path *path_list_find(const struct path_list *list, const char *path);

#endif
