#include "src/cluster/local.h"

#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

static int open_socket(const char *path, bool listens)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    const struct sockaddr *generic = (const struct sockaddr *)&address;
    if (snprintf(address.sun_path, sizeof(address.sun_path), "%s", path) >=
        (int)sizeof(address.sun_path)) {
        errno = ENAMETOOLONG;
        return -1;
    }
    const int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || (listens ? bind(fd, generic, sizeof(address)) == 0 && listen(fd, SOMAXCONN) == 0
                           : connect(fd, generic, sizeof(address)) == 0))
        return fd;
    close(fd);
    return -1;
}

int local_listen(const char *path)
{
    return open_socket(path, true);
}

int local_connect(const char *path)
{
    return open_socket(path, false);
}
