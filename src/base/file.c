#include "src/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <linux/magic.h>
#include <stdarg.h>
#include <stdio_ext.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "src/base/text.h"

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

void fd_close(int fd)
{
    const int cause = errno;
    if (fd >= 0)
        close(fd);
    errno = cause;
}

FILE *fd_stream(int fd, const char *mode)
{
    FILE *stream = fd < 0 ? NULL : fdopen(fd, mode);
    if (stream == NULL)
        fd_close(fd);
    /* One thread uses it. A lock for each call would be much of the time of reading a list. */
    if (stream != NULL)
        __fsetlocking(stream, FSETLOCKING_BYCALLER);
    return stream;
}

bool stream_finish(FILE *stream)
{
    const bool has_no_error = stream != NULL && ferror(stream) == 0;
    return stream != NULL && fclose(stream) == 0 && has_no_error;
}

FILE *fd_reopen_stream(int fd, const char *mode)
{
    return fd_stream(fd_reopen(fd, mode[0] == 'r' ? O_RDONLY : O_WRONLY | O_TRUNC), mode);
}

DIR *fd_list_directory(int parent, const char *name)
{
    const int fd = fd_open_directory(parent, name);
    DIR *stream = fd < 0 ? NULL : fdopendir(fd);
    if (stream == NULL)
        fd_close(fd);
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
    const int result = opened < 0 || dup2(opened, fd) < 0 ? -1 : 0;
    fd_close(opened);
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

const char *file_read_start(char *text, size_t size, const char *path_format, ...)
{
    char path[PATH_MAX];
    va_list args;
    va_start(args, path_format);
    vsnprintf(path, sizeof(path), path_format, args);
    va_end(args);

    const int fd = open(path, O_RDONLY | O_CLOEXEC);
    const ssize_t length = fd < 0 ? 0 : read(fd, text, size - 1);
    text[length > 0 ? length : 0] = '\0';
    fd_close(fd);
    return text_trim(text);
}

static int cannot_write(const char *path, struct error *err)
{
    return fail(err, ERROR_SYSTEM, "cannot write %s: %m", path);
}

/* Unlike realpath(3), this also follows a link to a file that does not exist yet. */
static void follow_links(char path[static PATH_MAX])
{
    char link[PATH_MAX];
    ssize_t length = 0;
    for (int hops = 0; hops < MAXSYMLINKS && (length = readlink(path, link, sizeof(link))) > 0;
         hops++) {
        char *slash = link[0] == '/' ? NULL : strrchr(path, '/');
        *(slash == NULL ? path : slash + 1) = '\0';
        text_append(path, PATH_MAX, "%.*s", (int)length, link);
    }
}

mode_t file_default_mode(void)
{
    const mode_t mask = umask(0);
    umask(mask);
    return 0666 & ~mask;
}

void file_make_parents(char *path)
{
    for (char *slash = path; (slash = strchr(slash + 1, '/')) != NULL; *slash = '/') {
        *slash = '\0';
        mkdir(path, 0700);
    }
}

int file_find_target(struct file_target *target, const char *path)
{
    struct stat status;
    const bool exists = stat(path, &status) == 0;
    if (exists && S_ISDIR(status.st_mode))
        errno = EISDIR;
    if (exists ? S_ISDIR(status.st_mode) : errno != ENOENT || path[0] == '\0')
        return -1;
    target->mode = exists ? status.st_mode & 0777 : file_default_mode();
    /* /dev/std* and /dev/fd/ name an open file. Other writers share it, so do not replace it. */
    target->in_place = exists && (!S_ISREG(status.st_mode) || text_starts(path, "/dev/std") ||
                                  text_starts(path, "/dev/fd/"));
    snprintf(target->path, sizeof(target->path), "%s", path);
    if (!target->in_place)
        follow_links(target->path);
    return 0;
}

int file_check_writable(const char *path, struct error *err)
{
    struct file_target target;
    if (file_find_target(&target, path) != 0 ||
        access(target.in_place ? target.path : dirname(target.path), W_OK) != 0)
        return cannot_write(path, err);
    return 0;
}

static bool is_same_inode(const char *left, const char *right, mode_t kind)
{
    struct stat a;
    struct stat b;
    return stat(left, &a) == 0 && stat(right, &b) == 0 && (a.st_mode & S_IFMT) == kind &&
           a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

bool file_is_same(const char *left, const char *right)
{
    struct file_target a;
    struct file_target b;
    if (access(left, F_OK) == 0)
        return is_same_inode(left, right, S_IFREG);
    return file_find_target(&a, left) == 0 && file_find_target(&b, right) == 0 &&
           strcmp(basename(a.path), basename(b.path)) == 0 &&
           is_same_inode(dirname(a.path), dirname(b.path), S_IFDIR);
}

bool file_would_replace(const char *path)
{
    struct file_target target;
    return access(path, F_OK) == 0 && file_find_target(&target, path) == 0 && !target.in_place;
}

/* Writes the line to a new file in the directory of `path`, and puts its name in `temporary`. */
static int write_temporary(char temporary[static PATH_MAX], const char *path, const char *line,
                           mode_t mode, struct error *err)
{
    const char *slash = strrchr(path, '/');
    snprintf(temporary, PATH_MAX, "%.*s.ucxtool-XXXXXX",
             slash == NULL ? 0 : (int)(slash + 1 - path), path);
    const int fd = mkostemp(temporary, O_CLOEXEC);
    if (fd < 0)
        return cannot_write(path, err);
    int result = 0;
    if (fchmod(fd, mode) != 0 || dprintf(fd, "%s\n", line) < 0 || fsync(fd) != 0)
        result = cannot_write(path, err);
    if (close(fd) != 0)
        result = cannot_write(path, err);
    if (result != 0)
        unlink(temporary);
    return result;
}

int file_replace(const char *path, const char *line, struct error *err)
{
    struct file_target target;
    if (file_find_target(&target, path) != 0)
        return cannot_write(path, err);
    if (target.in_place) {
        const int fd = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
        const int result = fd < 0 || dprintf(fd, "%s\n", line) < 0 ? cannot_write(path, err) : 0;
        fd_close(fd);
        return result;
    }
    char temporary[PATH_MAX];
    if (write_temporary(temporary, target.path, line, target.mode, err) != 0)
        return -1;
    if (rename(temporary, target.path) == 0)
        return 0;
    cannot_write(path, err);
    unlink(temporary);
    return -1;
}

int file_create_private(const char *path, const char *line, struct error *err)
{
    char temporary[PATH_MAX];
    if (write_temporary(temporary, path, line, 0600, err) != 0)
        return -1;
    /* link(2) is atomic on NFS too. */
    const int result = link(temporary, path) == 0 || errno == EEXIST ? 0 : cannot_write(path, err);
    unlink(temporary);
    return result;
}
