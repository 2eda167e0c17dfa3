/* HOST arguments and socket addresses. */
#ifndef SRC_CLUSTER_ADDRESS_H
#define SRC_CLUSTER_ADDRESS_H

#include <netdb.h>
#include <stdbool.h>
#include <stdint.h>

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

#endif
