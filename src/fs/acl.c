#include "src/fs/acl.h"

#include <endian.h>
#include <errno.h>
#include <limits.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "src/base/fd.h"

#define ACL_NAME "system.posix_acl_access"

struct acl {
    struct posix_acl_xattr_header header;
    struct posix_acl_xattr_entry entries[XATTR_SIZE_MAX / sizeof(struct posix_acl_xattr_entry) - 1];
};

static bool is_absent(int cause)
{
    return cause == ENODATA || cause == EOPNOTSUPP;
}

/*
 * Without the ACL, a user whom it names would count as one of the group or as one of the others,
 * and a member of a group that it names would count as one of the others.
 */
static mode_t flatten(const struct acl *acl, size_t count, mode_t mode)
{
    const mode_t mask = mode >> 3 & S_IRWXO;
    mode_t group = mask;
    mode_t others = mode & S_IRWXO;
    for (size_t i = 0; i < count; i++) {
        const unsigned tag = le16toh(acl->entries[i].e_tag);
        const mode_t rights = le16toh(acl->entries[i].e_perm) & mask;
        if (tag == ACL_GROUP_OBJ || tag == ACL_USER)
            group &= rights;
        if (tag == ACL_GROUP || tag == ACL_USER)
            others &= rights;
    }
    return (mode & ~(mode_t)(S_IRWXG | S_IRWXO)) | group << 3 | others;
}

/* The kernel clears a buffer of the size that it is given, so the first call has none. */
mode_t acl_flatten(const char *path, mode_t mode)
{
    struct acl acl;
    if (getxattr(path, ACL_NAME, NULL, 0) < 0 && is_absent(errno))
        return mode;
    const ssize_t length = getxattr(path, ACL_NAME, &acl, sizeof(acl));
    if (length < (ssize_t)sizeof(acl.header))
        return mode & ~(mode_t)(S_IRWXG | S_IRWXO);
    return flatten(&acl, ((size_t)length - sizeof(acl.header)) / sizeof(*acl.entries), mode);
}

bool acl_may_exist(int parent, const char *name)
{
    return lgetxattr(fd_path_in(parent, name).text, ACL_NAME, NULL, 0) >= 0 || !is_absent(errno);
}

int acl_copy(int from, int to)
{
    struct acl acl;
    const ssize_t length = getxattr(fd_path(from).text, ACL_NAME, &acl, sizeof(acl));
    if (length >= 0)
        return setxattr(fd_path(to).text, ACL_NAME, &acl, (size_t)length, 0);
    if (!is_absent(errno))
        return -1;
    return removexattr(fd_path(to).text, ACL_NAME) == 0 || is_absent(errno) ? 0 : -1;
}
