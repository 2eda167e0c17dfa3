#include "src/runner/tcp_sockets.h"

#include <netinet/in.h>
#include <stdlib.h>
#include <sys/socket.h>

enum {
    MAX_UCX_DESCRIPTOR = 1024,
};

static bool is_lent(const struct job *job, int fd)
{
    for (size_t i = 0; i < JOB_FILES; i++)
        if (job->fd[i] == fd)
            return true;
    return false;
}

/*
 * UCX binds its ports without SO_REUSEADDR, so connections in TIME_WAIT would use up a narrow
 * --data-ports range within a few repeats. A reset leaves none, and loses nothing here: no runner
 * closes before both have drained.
 */
static void close_tcp_by_reset(const struct job *job)
{
    const struct linger at_once = {.l_onoff = 1};
    for (int fd = JOB_FIRST_FD; fd < MAX_UCX_DESCRIPTOR; fd++) {
        int protocol = 0;
        socklen_t length = sizeof(protocol);
        if (!is_lent(job, fd) && getsockopt(fd, SOL_SOCKET, SO_PROTOCOL, &protocol, &length) == 0 &&
            protocol == IPPROTO_TCP)
            setsockopt(fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof(at_once));
    }
}

void tcp_sockets_after_connect(const struct job *job)
{
    if (getenv("UCX_TCP_PORT_RANGE") != NULL)
        close_tcp_by_reset(job);
}
