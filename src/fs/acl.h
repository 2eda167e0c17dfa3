/* POSIX access ACLs. They are not sent, but they decide who may read a source or its copy. */
#ifndef SRC_FS_ACL_H
#define SRC_FS_ACL_H

#include <stdbool.h>
#include <sys/types.h>

/*
 * Returns the widest part of `mode` that, without the file's ACL, gives nobody a right that the ACL
 * withholds. If the ACL cannot be read, only the owner's rights are left. It follows a symlink.
 */
mode_t acl_flatten(const char *path, mode_t mode);

/* Whether the file has an ACL, or may have one that cannot be read. It follows no symlink. */
bool acl_may_exist(int parent, const char *name);

/* Gives `to` the ACL of `from`, or its lack of one. Returns -1 with errno. */
int acl_copy(int from, int to);

#endif
