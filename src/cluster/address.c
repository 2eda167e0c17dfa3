#include "src/cluster/address.h"

#include <arpa/inet.h>
#include <errno.h>
#include <ifaddrs.h>
#include <linux/tcp.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "src/base/alloc.h"
#include "src/base/file.h"
#include "src/base/log.h"
#include "src/base/signals.h"
#include "src/base/text.h"
#include "src/base/units.h"

#define BIND_LOOKUP_NS (30 * NS_PER_S)

int address_parse(struct address *address, const char *text, struct error *err)
{
    const char *host = text;
    const char *end = strchrnul(text, ':');
    const char *after = end;
    if (text[0] == '[') {
        host++;
        end = strchrnul(host, ']');
        after = *end == ']' ? end + 1 : "]";
    } else if (*end == ':' && strchr(end + 1, ':') != NULL) {
        end = after = text + strlen(text);
    }
    const size_t length = (size_t)(end - host);
    uint64_t port = 0;
    struct error ignored = {0};
    if (length == 0 || length >= sizeof(address->host) || strcspn(host, " /[]") < length ||
        (*after != '\0' &&
         (*after != ':' || units_parse_count(after + 1, 1, UINT16_MAX, &port, &ignored) != 0)))
        return fail(err, ERROR_USAGE,
                    "'%s' is not a host; write NAME, NAME:PORT or [IPV6]:PORT, "
                    "with a port from 1 to 65535%s",
                    text,
                    (*after == ':' && after[1 + strspn(after + 1, "0123456789")] != '\0') ||
                            strcmp(after, ":") == 0
                        ? "; for HOST:PATH use 'ucxtool sync', or give --ssh --peer-dir"
                        : "");
    snprintf(address->host, sizeof(address->host), "%.*s", (int)length, host);
    address->port = (uint16_t)port;
    return 0;
}

const char *address_format(const struct address *address, char text[static ADDRESS_TEXT_SIZE])
{
    /* After a connection has been reset, the socket no longer reports its address. */
    if (address->host[0] == '\0')
        snprintf(text, ADDRESS_TEXT_SIZE, "an unknown address");
    else
        snprintf(text, ADDRESS_TEXT_SIZE, strchr(address->host, ':') != NULL ? "[%s]:%u" : "%s:%u",
                 address->host, address->port);
    return text;
}

int address_announce(const struct address *bound, const char *port_file, bool quiet,
                     struct error *err)
{
    char text[ADDRESS_TEXT_SIZE];
    snprintf(text, sizeof(text), "%u", bound->port);
    if (port_file != NULL && file_replace(port_file, text, err) != 0)
        return -1;
    if (!quiet)
        say("listening on %s", address_format(bound, text));
    return 0;
}

/* It has everything that the resolver's thread reads. */
struct lookup {
    struct gaicb request;
    struct addrinfo hints;
    struct address address;
    char port[8];
    bool has_thread;
    int code; /* of getaddrinfo(3), if it has no thread */
};

/* A numeric address needs no thread. */
struct lookup *lookup_start(const struct address *address)
{
    struct lookup *lookup = xcalloc(1, sizeof(*lookup));
    struct gaicb *request = &lookup->request;
    lookup->address = *address;
    snprintf(lookup->port, sizeof(lookup->port), "%u", address->port);
    lookup->hints = (struct addrinfo){.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICHOST};
    *request = (struct gaicb){
        .ar_name = lookup->address.host, .ar_service = lookup->port, .ar_request = &lookup->hints};
    if (getaddrinfo(address->host, lookup->port, &lookup->hints, &request->ar_result) == 0)
        return lookup;
    lookup->hints.ai_flags = 0;
    lookup->code = getaddrinfo_a(GAI_NOWAIT, &request, 1, NULL);
    lookup->has_thread = lookup->code == 0;
    return lookup;
}

int lookup_finish(struct lookup *lookup, int64_t deadline, struct addrinfo **list,
                  struct error *err)
{
    const char *host = lookup->address.host;
    const int code = lookup->has_thread ? gai_error(&lookup->request) : lookup->code;
    if (code == EAI_INPROGRESS && clock_ns() < deadline)
        return 0;
    /* The thread still uses the lookup, and cannot be stopped. */
    if (code == EAI_INPROGRESS)
        return fail(err, ERROR_PEER, "cannot resolve %s: timed out; give an address", host);
    if (code != 0)
        error_set(err, ERROR_PEER, "cannot resolve %s: %s; %s", host, gai_strerror(code),
                  strchr(host, '@') != NULL ? "USER@HOST needs --ssh"
                                            : "check the name, or give an address");
    *list = lookup->request.ar_result;
    free(lookup);
    return code == 0 ? 1 : -1;
}

int address_resolve(const struct address *address, int64_t deadline, struct addrinfo **list,
                    struct error *err)
{
    struct lookup *lookup = lookup_start(address);
    int result = 0;
    while ((result = lookup_finish(lookup, deadline, list, err)) == 0)
        if (signals_poll(NULL, 0, clock_ns() + LOOKUP_POLL_NS, err) < 0)
            deadline = 0;
    return result > 0 ? 0 : -1;
}

struct address address_from(const struct sockaddr *raw)
{
    static const char mapped[] = "::ffff:";
    struct address address = {0};
    char host[128];
    char port[8];
    const socklen_t length =
        raw->sa_family == AF_INET ? sizeof(struct sockaddr_in) : sizeof(struct sockaddr_in6);
    if ((raw->sa_family != AF_INET && raw->sa_family != AF_INET6) ||
        getnameinfo(raw, length, host, sizeof(host), port, sizeof(port),
                    NI_NUMERICHOST | NI_NUMERICSERV) != 0)
        return address;
    const bool is_mapped = text_starts(host, mapped) && strchr(host, '.') != NULL;
    snprintf(address.host, sizeof(address.host), "%s", host + (is_mapped ? strlen(mapped) : 0));
    address.port = (uint16_t)strtoul(port, NULL, 10);
    return address;
}

struct address address_of_socket(int fd, enum side side)
{
    struct sockaddr_storage storage = {0};
    socklen_t length = sizeof(storage);
    if (side == SIDE_LOCAL)
        getsockname(fd, (struct sockaddr *)&storage, &length);
    else
        getpeername(fd, (struct sockaddr *)&storage, &length);
    return address_from((struct sockaddr *)&storage);
}

static struct addrinfo *parse_numeric(const char *host)
{
    const struct addrinfo hints = {.ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_DGRAM};
    struct addrinfo *parsed = NULL;
    return getaddrinfo(host, "9", &hints, &parsed) == 0 ? parsed : NULL;
}

bool address_is_numeric(const char *host)
{
    struct addrinfo *parsed = parse_numeric(host);
    if (parsed != NULL)
        freeaddrinfo(parsed);
    return parsed != NULL;
}

/* Returns a socket that has a route to the address, or -1. No packet is sent. */
static int open_toward(const char *other)
{
    struct addrinfo *target = parse_numeric(other);
    if (target == NULL)
        return -1;
    int fd = socket(target->ai_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd >= 0 && connect(fd, target->ai_addr, target->ai_addrlen) != 0) {
        close(fd);
        fd = -1;
    }
    freeaddrinfo(target);
    return fd;
}

struct address address_toward(const char *other)
{
    const int fd = open_toward(other);
    if (fd < 0)
        return (struct address){0};
    const struct address own = address_of_socket(fd, SIDE_LOCAL);
    close(fd);
    return own;
}

unsigned address_path_mtu(const char *other)
{
    const bool is_ipv6 = strchr(other, ':') != NULL;
    const int fd = open_toward(other);
    unsigned mtu = 0;
    socklen_t size = sizeof(mtu);
    if (fd < 0)
        return 0;
    getsockopt(fd, is_ipv6 ? IPPROTO_IPV6 : IPPROTO_IP, is_ipv6 ? IPV6_MTU : IP_MTU, &mtu, &size);
    close(fd);
    return mtu;
}

size_t address_list_own(struct address *list, size_t most)
{
    struct ifaddrs *all = NULL;
    size_t count = 0;
    if (getifaddrs(&all) != 0)
        return 0;
    for (const struct ifaddrs *each = all; each != NULL && count < most; each = each->ifa_next) {
        if (each->ifa_addr == NULL ||
            (each->ifa_flags & (IFF_RUNNING | IFF_LOOPBACK)) != IFF_RUNNING)
            continue;
        list[count] = address_from(each->ifa_addr);
        count += list[count].host[0] != '\0' && !address_is_link_local(list[count].host);
    }
    freeifaddrs(all);
    return count;
}

bool address_is_link_local(const char *host)
{
    return strncasecmp(host, "fe80:", strlen("fe80:")) == 0;
}

static void set_option(int fd, int level, int name, int value)
{
    setsockopt(fd, level, name, &value, sizeof(value));
}

static int open_socket(int family)
{
    const int fd = socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -1;
    set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    /* Small packets pass on a path that loses large ones, so the ends can report that fault. */
    set_option(fd, IPPROTO_TCP, TCP_MAXSEG, TCP_MSS_DEFAULT);
    return fd;
}

/* Retrying a closed local port can end in a socket that is connected to itself. */
static bool is_own_peer(int fd)
{
    const struct address own = address_of_socket(fd, SIDE_LOCAL);
    const struct address peer = address_of_socket(fd, SIDE_PEER);
    return own.port == peer.port && strcmp(own.host, peer.host) == 0;
}

int tcp_connect_start(const struct addrinfo *target)
{
    const int fd = open_socket(target->ai_family);
    if (fd < 0 || connect(fd, target->ai_addr, target->ai_addrlen) == 0 || errno == EINPROGRESS)
        return fd;
    close(fd);
    return -1;
}

int tcp_connect_result(int fd)
{
    int problem = 0;
    socklen_t length = sizeof(problem);
    if (poll(&(struct pollfd){fd, POLLOUT, 0}, 1, 0) <= 0)
        return EINPROGRESS;
    getsockopt(fd, SOL_SOCKET, SO_ERROR, &problem, &length);
    return problem == 0 && is_own_peer(fd) ? ECONNREFUSED : problem;
}

int tcp_connect_once(const struct address *numeric, int64_t deadline, int *problem)
{
    struct addrinfo *target = NULL;
    struct error ignored = {0};
    *problem = EINVAL;
    if (address_resolve(numeric, deadline, &target, &ignored) != 0)
        return -1;
    const int fd = tcp_connect_start(target);
    *problem = errno;
    freeaddrinfo(target);
    if (fd < 0)
        return -1;
    const int ready = signals_poll(&(struct pollfd){fd, POLLOUT, 0}, 1, deadline, &ignored);
    *problem = ready > 0 ? tcp_connect_result(fd) : ETIMEDOUT;
    if (*problem == 0)
        return fd;
    close(fd);
    return -1;
}

static int listen_on(const struct address *address, struct error *err)
{
    struct addrinfo *targets = NULL;
    if (address_resolve(address, clock_ns() + BIND_LOOKUP_NS, &targets, err) != 0)
        return -1;
    const int fd = open_socket(targets->ai_family);
    if (fd >= 0) {
        set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
        if (targets->ai_family == AF_INET6)
            set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0);
    }
    const bool listening = fd >= 0 && bind(fd, targets->ai_addr, targets->ai_addrlen) == 0 &&
                           listen(fd, SOMAXCONN) == 0;
    if (!listening) {
        const int problem = errno;
        char text[ADDRESS_TEXT_SIZE];
        error_set_because(err, ERROR_SYSTEM, problem == EADDRINUSE ? CAUSE_PORT_TAKEN : CAUSE_OTHER,
                          "cannot listen on %s: %s", address_format(address, text),
                          strerror(problem));
        if (fd >= 0)
            close(fd);
    }
    freeaddrinfo(targets);
    return listening ? fd : -1;
}

int tcp_listen(const struct address *address, struct error *err)
{
    struct address chosen = *address;
    if (chosen.host[0] == '\0') {
        const int probe = open_socket(AF_INET6);
        snprintf(chosen.host, sizeof(chosen.host), "%s", probe >= 0 ? "::" : "0.0.0.0");
        if (probe >= 0)
            close(probe);
    }
    const int fd = listen_on(&chosen, err);
    /* Here a name that does not resolve is a usage error, not a peer error. */
    if (fd < 0 && err->kind == ERROR_PEER) {
        err->kind = ERROR_USAGE;
        err->side = SIDE_LOCAL;
    }
    return fd;
}

int64_t tcp_round_trip(int fd)
{
    struct tcp_info info = {0};
    socklen_t length = sizeof(info);
    getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &length);
    return info.tcpi_min_rtt * NS_PER_US;
}

static int open_local(const char *path, bool listens)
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
    return open_local(path, true);
}

int local_connect(const char *path)
{
    return open_local(path, false);
}
