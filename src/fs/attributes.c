#include "src/fs/attributes.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/fs.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "lib/clock.h"
#include "lib/compiler.h"
#include "src/base/fd.h"
#include "src/fs/checksum.h"
#include "src/fs/file_system.h"

/* C libraries older than 2.32 lack the mount id. The device number is then used instead. */
#ifdef STATX_MNT_ID
#define MOUNT_ID(status) ((status).stx_mnt_id)
#else
#define STATX_MNT_ID 0
#define MOUNT_ID(status) 0
#endif

#ifndef STATX_ATTR_MOUNT_ROOT
#define STATX_ATTR_MOUNT_ROOT 0x2000
#endif

struct attributes attributes_of(const struct stat *status)
{
    return (struct attributes){status->st_mode & ALLPERMS, status->st_uid, status->st_gid,
                               status->st_mtim};
}

int attributes_set_owner(int fd, uid_t uid, gid_t gid)
{
    return fchownat(fd, "", uid, gid, AT_EMPTY_PATH);
}

int attributes_set_mode(int fd, mode_t mode)
{
    if (fchmod(fd, mode) == 0)
        return 0;
    return errno == EBADF ? chmod(fd_path(fd).text, mode) : -1;
}

/* File systems on libfuse 2 ignore a call that omits the access time, so it is given as it is. */
int attributes_set_time(int fd, const struct stat *status, struct timespec modified)
{
    const struct timespec times[] = {status->st_atim, modified};
    if (futimens(fd, times) == 0)
        return 0;
    return errno == EBADF ? utimensat(AT_FDCWD, fd_path(fd).text, times, 0) : -1;
}

/* The change time comes from the clock, so its digits show how many the file system keeps. */
bool attributes_have_time(const struct stat *status, struct timespec wanted)
{
    long unit = 1;
    while (unit < NS_PER_S && status->st_ctim.tv_nsec % (10 * unit) == 0 &&
           status->st_mtim.tv_nsec % (10 * unit) == 0)
        unit *= 10;
    return status->st_mtim.tv_sec == wanted.tv_sec &&
           status->st_mtim.tv_nsec == wanted.tv_nsec / unit * unit;
}

static bool is_protected(const struct stat *status)
{
    return (status->st_mode & S_IRWXU) != S_IRWXU;
}

struct stat attributes_unprotect(int directory)
{
    struct stat before = {
        .st_mode = S_IRWXU, .st_atim.tv_nsec = UTIME_OMIT, .st_mtim.tv_nsec = UTIME_OMIT};
    fstat(directory, &before);
    if (is_protected(&before))
        attributes_set_mode(directory, (before.st_mode & ALLPERMS) | S_IRWXU);
    return before;
}

void attributes_restore(int directory, const struct stat *before)
{
    const int cause = errno;
    if (is_protected(before))
        attributes_set_mode(directory, before->st_mode & ALLPERMS);
    attributes_set_time(directory, before, before->st_mtim);
    errno = cause;
}

static bool forbids_renames(const struct statx *status)
{
    return (status->stx_attributes & (STATX_ATTR_IMMUTABLE | STATX_ATTR_APPEND)) != 0;
}

/*
 * Before Linux 5.8, statx(2) does not tell. A rename of "." always fails, but it fails with EXDEV
 * if it would cross a mount.
 */
static bool is_mount_point(int parent, const char *name, const struct statx *status)
{
    char inside[NAME_MAX + sizeof("/.")];
    if ((status->stx_attributes_mask & STATX_ATTR_MOUNT_ROOT) != 0 || !S_ISDIR(status->stx_mode))
        return (status->stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0;
    snprintf(inside, sizeof(inside), "%s/.", name);
    return renameat(parent, inside, parent, ".") != 0 && errno == EXDEV;
}

static bool is_kept_by_sticky_bit(int parent, const struct statx *status)
{
    struct stat directory;
    const uid_t user = geteuid();
    return status->stx_uid != user && user != 0 && fstat(parent, &directory) == 0 &&
           (directory.st_mode & S_ISVTX) != 0 && directory.st_uid != user;
}

/* An entry that cannot be looked at has none. Renaming it then reports the cause. */
enum obstacle attributes_find_obstacle(int parent, const char *name)
{
    struct statx status;
    if (statx(parent, name, AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT, STATX_TYPE | STATX_UID,
              &status) != 0)
        return OBSTACLE_NONE;
    if (is_mount_point(parent, name, &status))
        return OBSTACLE_MOUNT;
    if (forbids_renames(&status))
        return OBSTACLE_IMMUTABLE;
    return is_kept_by_sticky_bit(parent, &status) ? OBSTACLE_STICKY : OBSTACLE_NONE;
}

bool attributes_allow_writing(int directory)
{
    struct statx status = {0};
    statx(directory, "", AT_EMPTY_PATH, 0, &status);
    errno = EPERM;
    return !forbids_renames(&status) && faccessat(directory, ".", W_OK | X_OK, AT_EACCESS) == 0;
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
                              file_system_is_local(directory) ? 0 : status.stx_ino,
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
