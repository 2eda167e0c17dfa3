/*
 * What UCX cannot do with the sockets of its tcp transport: close the ports, end connections with a
 * reset, and say where the packets go. It has no call that returns its sockets, so this file finds
 * them among the process's descriptors.
 */
#ifndef SRC_CLUSTER_TCP_SOCKETS_H
#define SRC_CLUSTER_TCP_SOCKETS_H

#include "src/base/json.h"
#include "src/fs/job.h"

enum {
    TCP_SOCKETS_MAX_LISTENERS = 256 /* UCX has one for each network device, and at most 128 */
};

struct tcp_listeners {
    size_t count;
    int fd[TCP_SOCKETS_MAX_LISTENERS];
};

/* Finds the listening sockets that are open now. */
int tcp_sockets_find_listeners(struct tcp_listeners *listeners, const struct job *job,
                               struct error *err);

/* Call it once the runner's endpoints are connected. It leaves the job's own descriptors alone. */
void tcp_sockets_after_connect(const struct job *job);

/* Returns the names of the interfaces by which the connections to other hosts send. */
cJSON *tcp_sockets_interfaces(const struct job *job);

/*
 * Makes those ports refuse new connections, and empties the list. Existing connections continue.
 * Call it only after every peer has finished connecting, which may be later than this runner.
 * NCCL's ports are not UCX's, and stay open: NCCL connects on first use.
 */
int tcp_sockets_close_listeners(struct tcp_listeners *listeners, struct error *err);

/* Finds the listening sockets, and closes them at once. */
int tcp_sockets_close_ports(const struct job *job, struct error *err);

#endif
