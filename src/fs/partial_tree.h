/*
 * The files of a transfer in their hidden places. The partial directory holds a copy of the tree's
 * shape. Where a directory of the target is on another mount, or gives its files another group or
 * ACL, they wait in an inner directory inside that one. An empty file then takes its place in the
 * copy, and a record lists the inner directories so that they can be removed. A file system that
 * is not local always gets them, since it may have rules of its own: Lustre refuses to rename a
 * directory into another project.
 */
#ifndef SRC_FS_PARTIAL_TREE_H
#define SRC_FS_PARTIAL_TREE_H

#include "src/fs/checksum.h"
#include "src/fs/file_list.h"
#include "src/fs/lease.h"

/* This record exists from the first rename of a merge until the merge is finished or undone. */
#define PARTIAL_MERGING PARTIAL_RECORD_PREFIX "merging"

/* A partial directory of an earlier attempt, whose files may be read but not written. */
#define PARTIAL_EARLIER PARTIAL_RECORD_PREFIX "earlier"

/* This follows PARTIAL_PREFIX in the name of an inner directory. */
#define PARTIAL_INNER_KIND "in-"

struct partial_tree {
    struct parent_dirs hidden; /* use this to reach an entry */
    struct parent_dirs final;
    struct lease_token inner; /* the name of the inner directories, once it is known */
};

void partial_tree_open(struct partial_tree *tree, int partial, int target);
void partial_tree_close(struct partial_tree *tree);

/*
 * Creates an inner directory for the cursor's directory, which is open in the target as `final`.
 * Returns its descriptor, or -1 with errno or with `err`.
 */
int partial_tree_add_inner(struct partial_tree *tree, const struct cursor *cursor, int final,
                           struct error *err);

/* Syncs the file systems of the partial directory and of its inner ones. Returns -1 with errno. */
int partial_tree_sync(int partial, int target);

/* Identifies a path and its kind by the hash of its parent, which is 0 at depth 0. */
uint64_t partial_tree_hash(uint64_t parent, const char *name, bool is_directory);

/*
 * Removes everything from `fd` except its records and the files and directories in `wanted`, which
 * may be NULL. `hash` is the hash of the directory that `fd` represents. No removal enters a mount.
 */
int partial_tree_prune(int fd, uint64_t hash, const struct hash_set *wanted, struct error *err);

/* Removes one hidden entry, with all that is in it. */
int partial_tree_remove(int parent, const char *name, struct error *err);

/* Removes all data from a partial directory, its inner directories and any earlier one in it. */
int partial_tree_clear(int partial, int target, struct error *err);

/* Removes the earlier partial directory inside this one, unless its lease cannot be revoked. */
int partial_tree_remove_earlier(int partial, int target, struct error *err);

/* Whether it holds anything but its lease. */
bool partial_tree_has_data(int partial);

#endif
