#include "src/base/fd.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdio_ext.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

/* The most that Linux allows an ordinary user by default. */
#define WIDE_PIPE (1 << 20)

struct fd_path fd_path(int fd)
{
    struct fd_path path;
    snprintf(path.text, sizeof(path.text), "/proc/self/fd/%d", fd);
    return path;
}

struct fd_entry_path fd_path_in(int directory, const char *name)
{
    struct fd_entry_path path;
    snprintf(path.text, sizeof(path.text), "%s/%s", fd_path(directory).text, name);
    return path;
}

int fd_reopen(int fd, int flags)
{
    return open(fd_path(fd).text, flags | O_CLOEXEC | O_NOCTTY);
}

FILE *fd_stream(int fd, const char *mode)
{
    FILE *stream = fd < 0 ? NULL : fdopen(fd, mode);
    if (stream == NULL && fd >= 0)
        close(fd);
    /* One thread uses it. A lock for each call would be much of the time of reading a list. */
    if (stream != NULL)
        __fsetlocking(stream, FSETLOCKING_BYCALLER);
    return stream;
}

FILE *fd_reopen_stream(int fd, const char *mode)
{
    return fd_stream(fd_reopen(fd, mode[0] == 'r' ? O_RDONLY : O_WRONLY), mode);
}

DIR *fd_list_directory(int parent, const char *name)
{
    const int fd = fd_open_directory(parent, name);
    DIR *stream = fd < 0 ? NULL : fdopendir(fd);
    if (stream == NULL && fd >= 0)
        close(fd);
    return stream;
}

int fd_open_directory(int parent, const char *name)
{
    return openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

int fd_enter_directory(int parent, const char *name)
{
    return openat(parent, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

int fd_finish_opening(int fd, int flags)
{
    if ((fcntl(fd, F_GETFL) & O_PATH) == 0)
        return 0;
    const int opened = fd_reopen(fd, flags);
    if (opened < 0)
        return -1;
    const int result = dup2(opened, fd) < 0 ? -1 : 0;
    close(opened);
    return result;
}

bool fd_has_true_size(int fd, const struct stat *status)
{
    struct statfs system;
    if (!S_ISREG(status->st_mode))
        return false;
    if (status->st_blocks > 0 || fstatfs(fd, &system) != 0)
        return true;
    return system.f_type != PROC_SUPER_MAGIC && system.f_type != SYSFS_MAGIC &&
           system.f_type != CGROUP_SUPER_MAGIC && system.f_type != CGROUP2_SUPER_MAGIC &&
           system.f_type != DEBUGFS_MAGIC && system.f_type != TRACEFS_MAGIC;
}

int fd_sync(int fd)
{
    return fsync(fd) == 0 || errno == EINVAL ? 0 : -1;
}

void fd_widen_pipe(int fd)
{
    if (fcntl(fd, F_GETPIPE_SZ) < WIDE_PIPE)
        fcntl(fd, F_SETPIPE_SZ, WIDE_PIPE);
}

void fd_close_range(int first, int last)
{
    enum {
        USUAL_LIMIT = 1024
    };
#ifdef SYS_close_range
    if (syscall(SYS_close_range, first, last, 0) == 0)
        return;
#endif
    for (int fd = first; fd <= MIN(last, USUAL_LIMIT); fd++)
        close(fd);
}

size_t fd_raise_limit(size_t wanted)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = MAX(limit.rlim_cur, MIN(limit.rlim_max, wanted));
    setrlimit(RLIMIT_NOFILE, &limit);
    return limit.rlim_cur;
}
