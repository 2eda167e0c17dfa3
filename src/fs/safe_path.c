#include "src/fs/safe_path.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "src/base/fd.h"
#include "src/base/text.h"
#include "src/fs/lease.h"

static int not_allowed(const char *path, const char *reason, struct error *err)
{
    return fail(err, ERROR_REFUSED, "'%.600s' is not allowed: %s", path, reason);
}

static int cannot_open(const char *path, struct error *err)
{
    const bool refused =
        errno == ENOENT || errno == ENOTDIR || errno == EACCES || errno == EPERM || errno == ELOOP;
    return fail(err, refused ? ERROR_REFUSED : ERROR_SYSTEM, "cannot open '%.600s': %m", path);
}

static int open_subdirectory(int parent, const char *name, const char *path, struct error *err)
{
    struct stat status;
    const int fd = fd_enter_directory(parent, name);
    if (fd >= 0)
        return fd;
    if (errno == ENOENT)
        return fail(err, ERROR_REFUSED, "cannot open '%.600s': there is no directory '%s'", path,
                    name);
    if (fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISLNK(status.st_mode))
        return not_allowed(path, "it leads through a symlink, and symlinks are not followed", err);
    return cannot_open(path, err);
}

int safe_path_open_parent(int root, const char *path, char name[static NAME_MAX + 1],
                          struct error *err)
{
    if (path[0] == '/')
        return not_allowed(path, "names are relative to the listener's --dir, or to --peer-dir",
                           err);
    int parent = open_subdirectory(root, ".", path, err);
    for (const char *at = path, *end = path; parent >= 0; at = end + 1) {
        end = strchrnul(at, '/');
        snprintf(name, NAME_MAX + 1, "%.*s", (int)(end - at), at);
        int next = -1;
        if (end - at > NAME_MAX)
            not_allowed(path, "a part of it is too long", err);
        else if (strcmp(name, "..") == 0)
            not_allowed(path, "'..' could lead outside the listener's --dir, or --peer-dir", err);
        else if (text_starts(name, PARTIAL_PREFIX))
            not_allowed(path, "that name is reserved for partial transfers", err);
        else if (*end == '\0')
            return parent;
        else
            next = open_subdirectory(parent, name[0] == '\0' ? "." : name, path, err);
        close(parent);
        parent = next;
    }
    return -1;
}

static int check_kind(mode_t mode, const char *path, struct error *err)
{
    if (S_ISLNK(mode))
        return not_allowed(path, "it is a symlink, and symlinks are not followed", err);
    if (!S_ISREG(mode))
        return fail(err, ERROR_REFUSED, "'%.600s' is %s; put and get take single files%s", path,
                    S_ISDIR(mode) ? "a directory" : "a device, FIFO or socket",
                    S_ISDIR(mode) ? ", unless get is given --dir" : "");
    return 0;
}

int safe_path_check_file(int parent, const char *name, const char *path, struct error *err)
{
    struct stat status;
    if (fstatat(parent, name[0] == '\0' ? "." : name, &status, AT_SYMLINK_NOFOLLOW) != 0)
        return errno == ENOENT ? 0 : cannot_open(path, err);
    return check_kind(status.st_mode, path, err) != 0 ? -1 : 1;
}

int safe_path_open_file(int parent, const char *name, int flags, const char *path,
                        struct error *err)
{
    struct stat status = {0};
    /* Opening a device can have side effects, so check the type before opening and again after. */
    const int found = safe_path_check_file(parent, name, path, err);
    if (found < 0)
        return -1;
    if (found == 0)
        return fail(err, ERROR_REFUSED, "there is no region or file '%.600s'", path);
    const int fd = openat(parent, name, flags | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0)
        return cannot_open(path, err);
    fstat(fd, &status);
    if (check_kind(status.st_mode, path, err) == 0)
        return fd;
    close(fd);
    return -1;
}
