/* The sockets under the control connection. A function that opens one returns it, or -1. */
#ifndef SRC_CLUSTER_TCP_H
#define SRC_CLUSTER_TCP_H

#include "src/cluster/address.h"

/* Retries until `timeout` has passed, so that a client may start before its listener. */
int tcp_connect(const struct address *address, int64_t timeout, struct error *err);

/* Makes one attempt. On failure, `*problem` gets an errno value. */
int tcp_connect_once(const struct address *numeric, int64_t deadline, int *problem);

/* An empty host means every address, IPv4 and IPv6. */
int tcp_listen(const struct address *address, struct error *err);

/* Never blocks. Sets errno. */
int tcp_accept(int listening_fd);

/* Returns the shortest round trip so far in ns, or 0. The mean would include the peer's delays. */
int64_t tcp_round_trip(int fd);

#endif
