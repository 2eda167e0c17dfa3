/*
 * The network interface of a connection, which UCX is then told to use, and the sockets of UCX's
 * tcp transport.
 */
#ifndef SRC_CLUSTER_INTERFACE_H
#define SRC_CLUSTER_INTERFACE_H

#include <net/if.h>

#include "lib/ucx/route.h"
#include "src/cluster/address.h"
#include "src/fs/job.h"
#include "src/report/record.h"

enum {
    NUMERIC_ADDRESS_SIZE = 64
};

struct interface {
    char name[32]; /* empty if unknown */
    bool ipv6;
    /* The connection's addresses, as this end sees them. Empty on loopback, or if unknown. */
    char own[NUMERIC_ADDRESS_SIZE], peer[NUMERIC_ADDRESS_SIZE];
    /* The same two as the other end sees them. Empty unless one of them is translated. */
    char translated_own[NUMERIC_ADDRESS_SIZE], translated_peer[NUMERIC_ADDRESS_SIZE];
};

/*
 * Returns the interface that has the local address `own`. If that cannot leave the host, it returns
 * the one on the route to `peer`, which may be "". A loopback address, or none, gives "lo" and
 * IPv4.
 */
struct interface interface_between(const char *own, const char *peer);
struct interface interface_of_socket(int fd);

/* The interface by which this host would reach the numeric address `peer`. */
struct interface interface_toward(const char *peer);

/* Fills in the translated addresses, if the connection's other end sees different ones. */
void interface_note_translation(struct interface *interface, const struct interface *other_end);

/*
 * What UCX cannot do with the sockets of its tcp transport: close the ports, end connections with a
 * reset, and say where the packets go. It has no call that returns its sockets, so this file finds
 * them among the process's descriptors.
 */

enum {
    /* A worker has one for each network device, and at most 128. */
    TCP_SOCKETS_MAX_LISTENERS = 128 * MAX_THREADS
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

/* Returns how many lost packets the sockets have sent again since they were opened. */
uint64_t tcp_sockets_count_retransmits(const struct job *job);

/*
 * Returns the route's transports. UCX names the tcp device whose address it offers, so this puts in
 * the one that the kernel's routes really choose, which within one host is lo.
 */
struct texts tcp_sockets_name_route(const struct job *job, const struct route *route);

/*
 * Makes those ports refuse new connections, and empties the list. Existing connections continue.
 * Call it only after every peer has finished connecting, which may be later than this runner.
 * NCCL's ports are not UCX's, and stay open: NCCL connects on first use.
 */
int tcp_sockets_close_listeners(struct tcp_listeners *listeners, struct error *err);

/* Finds the listening sockets, and closes them at once. */
int tcp_sockets_close_ports(const struct job *job, struct error *err);

#endif
