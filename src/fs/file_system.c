#include "src/fs/file_system.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/param.h>
#include <sys/utsname.h>
#include <sys/vfs.h>
#include <time.h>
#include <unistd.h>

#include "lib/clock.h"
#include "src/fs/attributes.h"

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
