#include "src/fs/file_system.h"

#include <ctype.h>
#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/utsname.h>
#include <sys/vfs.h>
#include <sys/xattr.h>
#include <time.h>
#include <unistd.h>

#include "lib/clock.h"
#include "lib/compiler.h"
#include "src/base/file.h"
#include "src/fs/checksum.h"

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

enum {
    /* No mount option gives a file this mode, and every file system can hold this time. */
    ODD_MODE = 0714,
    ODD_TIME_S = 1000000000,
};

/* Any other error says nothing about the file system, and a real file then reports it. */
static bool is_unsupported(int cause)
{
    return cause == EPERM || cause == EACCES || cause == EOPNOTSUPP || cause == ENOSYS;
}

static bool lacks_modes(int partial, const struct lease_token *token)
{
    struct stat status;
    if (fchmodat(partial, token->name, ODD_MODE, 0) != 0)
        return is_unsupported(errno);
    return fstatat(partial, token->name, &status, 0) == 0 &&
           (status.st_mode & ACCESSPERMS) != ODD_MODE;
}

static bool lacks_times(int partial, const struct stat *before)
{
    struct stat status;
    if (attributes_set_time(partial, before, (struct timespec){.tv_sec = ODD_TIME_S}) != 0)
        return is_unsupported(errno);
    const bool is_ignored = fstat(partial, &status) == 0 && status.st_mtime != ODD_TIME_S;
    attributes_set_time(partial, before, before->st_mtim);
    return is_ignored;
}

bool file_system_ignores_case(int directory, struct lease_token name)
{
    struct stat status;
    for (char *at = name.name; *at != '\0'; at++)
        *at = (char)toupper(*at);
    return fstatat(directory, name.name, &status, 0) == 0;
}

struct file_system file_system_probe(int partial, const struct lease_token *token)
{
    struct stat status;
    if (fstat(partial, &status) != 0)
        return (struct file_system){0};
    /* The token has just been put there, so the directory's time is the file system's present. */
    const time_t now = time(NULL);
    const time_t lead = MIN(MAX(status.st_ctime, now) - now, INT32_MAX);
    return (struct file_system){status.st_dev, lacks_modes(partial, token),
                                lacks_times(partial, &status), lead * NS_PER_S};
}

struct file_system file_system_probe_in(int directory)
{
    const struct lease_token name = lease_unique_name("probe-");
    const struct lease_token token = lease_new_token();
    const int fd = lease_create(directory, name.name, &token);
    if (fd < 0)
        return (struct file_system){0};
    const struct file_system system = file_system_probe(fd, &token);
    lease_remove(fd, &token);
    close(fd);
    unlinkat(directory, name.name, AT_REMOVEDIR);
    return system;
}

struct file_identity file_system_identify(const struct stat *status, const char *name)
{
    const uint64_t seed = checksum_of_name(S_ISDIR(status->st_mode) ? "" : name, status->st_ino);
    return (struct file_identity){
        checksum_of_bytes(&status->st_dev, sizeof(status->st_dev), checksum_of_boot(seed)),
        checksum_of_bytes(&status->st_ctim, sizeof(status->st_ctim), seed)};
}

static uint32_t type_of(int fd)
{
    struct statfs system;
    return fstatfs(fd, &system) == 0 ? (uint32_t)system.f_type : 0;
}

static bool is_local_type(uint32_t type)
{
    return type == EXT4_SUPER_MAGIC || type == XFS_SUPER_MAGIC || type == BTRFS_SUPER_MAGIC ||
           type == TMPFS_MAGIC || type == OVERLAYFS_SUPER_MAGIC;
}

bool file_system_is_local(int fd)
{
    return is_local_type(type_of(fd));
}

bool file_system_hides_writes(int fd)
{
    const uint32_t type = type_of(fd);
    return type == TMPFS_MAGIC || type == OVERLAYFS_SUPER_MAGIC;
}

bool file_system_share_range(int from, int to, uint64_t offset, uint64_t length)
{
    const struct file_clone_range range = {from, offset, length, offset};
    return ioctl(to, FICLONERANGE, &range) == 0;
}

bool file_system_lacks_room(int fd, uint64_t bytes)
{
    struct statfs system;
    return fstatfs(fd, &system) == 0 && system.f_blocks > 0 &&
           system.f_bavail * (uint64_t)system.f_bsize < bytes;
}

/*
 * Before Linux 5.8, syncfs(2) reports no errors. On Lustre and FUSE, it only hands the data to the
 * server. The last answer is kept, since statfs(2) asks a file server each time.
 */
bool file_system_syncs_whole(int fd)
{
    static _Thread_local struct {
        dev_t device;
        bool syncs_whole;
    } last;
    struct stat status;
    struct utsname system;
    if (fstat(fd, &status) != 0)
        return false;
    if (status.st_dev != last.device) {
        const uint32_t type = type_of(fd);
        last.device = status.st_dev;
        last.syncs_whole = (is_local_type(type) || type == NFS_SUPER_MAGIC) &&
                           uname(&system) == 0 && strverscmp(system.release, "5.8") >= 0;
    }
    return last.syncs_whole;
}
