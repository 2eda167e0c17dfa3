#include "src/fs/attributes.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <sys/ioctl.h>
#include <sys/vfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "lib/compiler.h"
#include "src/base/fd.h"
#include "src/fs/checksum.h"

/* C libraries older than 2.32 lack the mount id. The device number is then used instead. */
#ifdef STATX_MNT_ID
#define MOUNT_ID(status) ((status).stx_mnt_id)
#else
#define STATX_MNT_ID 0
#define MOUNT_ID(status) 0
#endif

static bool cannot_have_attributes(void)
{
    return errno == EPERM || errno == EOPNOTSUPP || errno == EROFS;
}

int attributes_set(int fd, mode_t mode, struct timespec modified)
{
    const struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, modified};
    const bool set = (mode == MODE_UNCHANGED || fchmod(fd, mode) == 0) && futimens(fd, times) == 0;
    return set || cannot_have_attributes() ? 0 : -1;
}

int attributes_set_by_path(int fd, mode_t mode, struct timespec modified)
{
    const struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, modified};
    const bool set = (mode == MODE_UNCHANGED || chmod(fd_path(fd).text, mode) == 0) &&
                     utimensat(AT_FDCWD, fd_path(fd).text, times, 0) == 0;
    return set || cannot_have_attributes() ? 0 : -1;
}

static bool is_protected(const struct stat *status)
{
    return (status->st_mode & S_IRWXU) != S_IRWXU;
}

struct stat attributes_unprotect(int directory)
{
    struct stat before = {.st_mode = S_IRWXU, .st_mtim.tv_nsec = UTIME_OMIT};
    fstat(directory, &before);
    if (is_protected(&before))
        chmod(fd_path(directory).text, (before.st_mode & ALLPERMS) | S_IRWXU);
    return before;
}

void attributes_restore(int directory, const struct stat *before)
{
    const struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, before->st_mtim};
    const int cause = errno;
    if (is_protected(before))
        chmod(fd_path(directory).text, before->st_mode & ALLPERMS);
    utimensat(AT_FDCWD, fd_path(directory).text, times, 0);
    errno = cause;
}

bool attributes_forbid_renames(const struct statx *status)
{
    return (status->stx_attributes & (STATX_ATTR_IMMUTABLE | STATX_ATTR_APPEND)) != 0;
}

bool attributes_allow_writing(int directory)
{
    struct statx status = {0};
    statx(directory, "", AT_EMPTY_PATH, 0, &status);
    errno = EPERM;
    return !attributes_forbid_renames(&status) &&
           faccessat(directory, ".", W_OK | X_OK, AT_EACCESS) == 0;
}

bool attributes_is_local(int fd)
{
    struct statfs system = {0};
    fstatfs(fd, &system);
    const uint32_t type = (uint32_t)system.f_type;
    return type == EXT4_SUPER_MAGIC || type == XFS_SUPER_MAGIC || type == BTRFS_SUPER_MAGIC ||
           type == TMPFS_MAGIC || type == OVERLAYFS_SUPER_MAGIC;
}

uint64_t attributes_inherited(int directory)
{
    static const char *const inherited[] = {"system.posix_acl_default", "security.selinux"};
    struct statx status = {0};
    struct fsxattr flags = {0};
    statx(directory, "", AT_EMPTY_PATH, STATX_BASIC_STATS | STATX_MNT_ID, &status);
    const int readable = fd_reopen(directory, O_RDONLY);
    if (readable >= 0) {
        ioctl(readable, FS_IOC_FSGETXATTR, &flags);
        close(readable);
    }
    /*
     * Other file systems have rules that cannot be read from here, such as NFS version 4 ACLs,
     * Lustre's striping and GPFS's filesets. On those, every directory is treated as different.
     */
    const uint64_t facts[] = {MOUNT_ID(status),
                              status.stx_dev_major,
                              status.stx_dev_minor,
                              attributes_is_local(directory) ? 0 : status.stx_ino,
                              (status.stx_mode & S_ISGID) != 0 ? status.stx_gid : UINT64_MAX,
                              status.stx_attributes & STATX_ATTR_ENCRYPTED,
                              flags.fsx_projid};
    uint64_t hash = checksum_of_bytes(facts, sizeof(facts), 0);
    for (size_t i = 0; i < COUNT_OF(inherited); i++) {
        uint8_t value[XATTR_SIZE_MAX];
        const ssize_t length =
            getxattr(fd_path(directory).text, inherited[i], value, sizeof(value));
        hash = checksum_of_bytes(value, length > 0 ? (size_t)length : 0, hash);
    }
    return hash;
}
