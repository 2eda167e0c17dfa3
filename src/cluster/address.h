/* HOST arguments, socket addresses, and the sockets under the control connections. */
#ifndef SRC_CLUSTER_ADDRESS_H
#define SRC_CLUSTER_ADDRESS_H

#include <netdb.h>
#include <stdbool.h>
#include <stdint.h>

#include "lib/clock.h"
#include "lib/error.h"

enum {
    DEFAULT_PORT = 13370,
    ADDRESS_TEXT_SIZE = 288,
};

struct address {
    char host[256];
    uint16_t port; /* 0 when the text had none */
};

/* Takes NAME, NAME:PORT, an IPv4 or IPv6 address, or [V6]:PORT. */
int address_parse(struct address *address, const char *text, struct error *err);
const char *address_format(const struct address *address, char text[static ADDRESS_TEXT_SIZE]);

/* Gives up at `deadline`, whatever the resolver does. Free the list with freeaddrinfo(). */
int address_resolve(const struct address *address, int64_t deadline, struct addrinfo **list,
                    struct error *err);

/*
 * The same without waiting. Call lookup_finish() every LOOKUP_POLL_NS while it returns 0. Then the
 * lookup is gone, and the result is 1 or -1.
 */
#define LOOKUP_POLL_NS NS_PER_MS
struct lookup *lookup_start(const struct address *address);
int lookup_finish(struct lookup *lookup, int64_t deadline, struct addrinfo **list,
                  struct error *err);

/* Tells the user and scripts that clients are accepted now. `port_file` may be NULL. */
int address_announce(const struct address *bound, const char *port_file, bool quiet,
                     struct error *err);

/* IPv4 in IPv6 is given as IPv4. */
struct address address_from(const struct sockaddr *raw);

/* The address of one end of a connected or bound socket. */
struct address address_of_socket(int fd, enum side side);

/*
 * Returns the local address on the route to the numeric address `other`, or an empty address. No
 * packet is sent.
 */
struct address address_toward(const char *other);

/* The MTU that the kernel has for that route, or 0. */
unsigned address_path_mtu(const char *other);

/* The addresses by which other machines may reach this one, with port 0. Returns how many. */
size_t address_list_own(struct address *list, size_t most);

bool address_is_numeric(const char *host);
bool address_is_link_local(const char *host);

/* Returns a socket that has begun to connect, or -1 with errno. */
int tcp_connect_start(const struct addrinfo *target);

/* Returns 0 once that socket is connected, EINPROGRESS until then, or why it has failed. */
int tcp_connect_result(int fd);

/* Makes one attempt. Returns the socket, or -1 with an errno value in `*problem`. */
int tcp_connect_once(const struct address *numeric, int64_t deadline, int *problem);

/*
 * Returns the socket, or -1. An empty host means every address, IPv4 and IPv6. The sockets that it
 * accepts inherit TCP_NODELAY.
 */
int tcp_listen(const struct address *address, struct error *err);

/* Returns the shortest round trip so far in ns, or 0. The mean would include the peer's delays. */
int64_t tcp_round_trip(int fd);

/* Unix stream sockets that have a path, and never block. These return one, or -1 with errno. */
int local_listen(const char *path);
int local_connect(const char *path);

#endif
