#include "src/cluster/tcp_sockets.h"

#include <dirent.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "lib/ucx/worker.h"
#include "src/cluster/interface.h"

static bool is_job_file(const struct job *job, int fd)
{
    for (size_t i = 0; i < JOB_FILES; i++)
        if (job->fd[i] == fd)
            return true;
    return false;
}

static bool has_option(int fd, int option, int expected)
{
    int value = 0;
    socklen_t length = sizeof(value);
    return getsockopt(fd, SOL_SOCKET, option, &value, &length) == 0 && value == expected;
}

/* Returns the next TCP socket in /proc/self/fd that is not one of the job's files, or -1. */
static int next_tcp_socket(DIR *descriptors, const struct job *job)
{
    for (const struct dirent *entry; (entry = readdir(descriptors)) != NULL;) {
        const int fd = (int)strtol(entry->d_name, NULL, 10);
        if (fd >= JOB_FIRST_FD && !is_job_file(job, fd) && has_option(fd, SO_PROTOCOL, IPPROTO_TCP))
            return fd;
    }
    return -1;
}

int tcp_sockets_find_listeners(struct tcp_listeners *listeners, const struct job *job,
                               struct error *err)
{
    DIR *descriptors = opendir("/proc/self/fd");
    listeners->count = 0;
    if (descriptors == NULL)
        return fail(err, ERROR_SYSTEM, "cannot find UCX's tcp ports in /proc/self/fd: %m");
    for (int fd; listeners->count < TCP_SOCKETS_MAX_LISTENERS &&
                 (fd = next_tcp_socket(descriptors, job)) >= 0;)
        if (has_option(fd, SO_ACCEPTCONN, 1))
            listeners->fd[listeners->count++] = fd;
    closedir(descriptors);
    return 0;
}

/*
 * UCX binds its ports without SO_REUSEADDR, so connections in TIME_WAIT would use up a narrow
 * --data-ports range within a few repeats. Closing with a reset avoids TIME_WAIT. No data is lost,
 * because no runner closes before both ends have drained.
 */
void tcp_sockets_after_connect(const struct job *job)
{
    const struct linger reset = {.l_onoff = 1};
    DIR *descriptors = getenv("UCX_TCP_PORT_RANGE") == NULL ? NULL : opendir("/proc/self/fd");
    if (descriptors == NULL)
        return;
    for (int fd; (fd = next_tcp_socket(descriptors, job)) >= 0;)
        setsockopt(fd, SOL_SOCKET, SO_LINGER, &reset, sizeof(reset));
    closedir(descriptors);
}

/* A socket of a VRF is bound to its device, and does not follow the ordinary routes. */
cJSON *tcp_sockets_interfaces(const struct job *job)
{
    cJSON *names = cJSON_CreateArray();
    DIR *descriptors = opendir("/proc/self/fd");
    char name[IF_NAMESIZE];
    if (descriptors == NULL)
        return names;
    for (int fd; (fd = next_tcp_socket(descriptors, job)) >= 0;) {
        socklen_t length = sizeof(name);
        if (getsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, name, &length) == 0 && length == 0 &&
            interface_on_route(address_of_socket(fd, SIDE_LOCAL).host,
                               address_of_socket(fd, SIDE_PEER).host, name))
            json_push_unique(names, name);
    }
    closedir(descriptors);
    return names;
}

int tcp_sockets_close_listeners(struct tcp_listeners *listeners, struct error *err)
{
    while (listeners->count > 0)
        if (worker_close_port(listeners->fd[--listeners->count], err) != 0)
            return -1;
    return 0;
}

int tcp_sockets_close_ports(const struct job *job, struct error *err)
{
    struct tcp_listeners listeners;
    if (tcp_sockets_find_listeners(&listeners, job, err) != 0)
        return -1;
    return tcp_sockets_close_listeners(&listeners, err);
}
