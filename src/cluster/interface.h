/* The network interface of a connection, which UCX is then told to use. */
#ifndef SRC_CLUSTER_INTERFACE_H
#define SRC_CLUSTER_INTERFACE_H

#include <net/if.h>

#include "src/cluster/address.h"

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

/* Finds the interface by which packets from `own` to `peer` leave. False if they stay here. */
bool interface_on_route(const char *own, const char *peer, char name[static IF_NAMESIZE]);

/* The interface by which this host would reach the numeric address `peer`. */
struct interface interface_toward(const char *peer);

/* Fills in the translated addresses, if the connection's other end sees different ones. */
void interface_note_translation(struct interface *interface, const struct interface *other_end);

#endif
