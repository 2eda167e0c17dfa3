#include "src/cluster/tcp.h"

#include <errno.h>
#include <linux/tcp.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "lib/clock.h"
#include "src/base/log.h"
#include "src/base/signals.h"
#include "src/base/units.h"

#define RETRY_NS (50 * NS_PER_MS)
#define FIRST_ATTEMPT_NS NS_PER_S
#define BIND_LOOKUP_NS (30 * NS_PER_S)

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

/* On failure, `*problem` gets an errno value. */
static int attempt(const struct addrinfo *target, int64_t deadline, int *problem, struct error *err)
{
    const int fd = open_socket(target->ai_family);
    *problem = fd < 0 || connect(fd, target->ai_addr, target->ai_addrlen) != 0 ? errno : 0;
    if (*problem == EINPROGRESS) {
        struct pollfd writable = {.fd = fd, .events = POLLOUT};
        socklen_t length = sizeof(*problem);
        *problem = ETIMEDOUT;
        if (signals_poll(&writable, 1, deadline, err) > 0)
            getsockopt(fd, SOL_SOCKET, SO_ERROR, problem, &length);
    }
    if (*problem == 0 && is_own_peer(fd))
        *problem = ECONNREFUSED;
    if (*problem == 0)
        return fd;
    if (fd >= 0)
        close(fd);
    return -1;
}

int tcp_connect_once(const struct address *numeric, int64_t deadline, int *problem)
{
    struct addrinfo *target = NULL;
    struct error ignored = {0};
    *problem = EINVAL;
    if (address_resolve(numeric, deadline, &target, &ignored) != 0)
        return -1;
    const int fd = attempt(target, deadline, problem, &ignored);
    freeaddrinfo(target);
    return fd;
}

int tcp_connect(const struct address *address, int64_t timeout, struct error *err)
{
    const int64_t deadline = clock_ns() + timeout;
    struct addrinfo *targets = NULL;
    if (address_is_link_local(address->host) && strchr(address->host, '%') == NULL)
        return fail(err, ERROR_USAGE,
                    "%s is a link-local address, which needs a zone, as in %s%%eth0", address->host,
                    address->host);
    if (address_resolve(address, deadline, &targets, err) != 0)
        return -1;

    int fd = -1;
    int cause = ETIMEDOUT;
    /* An address that drops packets must not use up the time of the name's other addresses. */
    int64_t patience = MIN(FIRST_ATTEMPT_NS, timeout / 2);
    int64_t tell_at = isatty(STDERR_FILENO) ? clock_ns() + FIRST_ATTEMPT_NS : NEVER;
    char text[ADDRESS_TEXT_SIZE];
    do {
        if (clock_ns() >= tell_at) {
            say("no answer from %s yet (%s); trying for %s", address_format(address, text),
                strerror(cause), units_duration((double)timeout).text);
            tell_at = NEVER;
        }
        for (const struct addrinfo *each = targets; each != NULL && fd < 0; each = each->ai_next) {
            int problem = 0;
            fd = attempt(each, MIN(deadline, clock_ns() + patience), &problem, err);
            if (problem == ETIMEDOUT)
                patience = MIN(2 * patience, timeout);
            else if (cause != ECONNREFUSED)
                cause = problem;
        }
    } while (fd < 0 && signals_poll(NULL, 0, MIN(deadline, clock_ns() + RETRY_NS), err) == 0 &&
             clock_ns() < deadline);
    freeaddrinfo(targets);
    if (fd >= 0)
        return fd;
    return fail(err, ERROR_PEER, "cannot connect to %s within %s: %s; %s",
                address_format(address, text), units_duration((double)timeout).text,
                strerror(cause),
                cause == ECONNREFUSED ? "is ucxtool listening there?"
                                      : "check the address, the route and any firewall");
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

/* The new socket inherits TCP_NODELAY. */
int tcp_accept(int listening_fd)
{
    return accept4(listening_fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
}

int64_t tcp_round_trip(int fd)
{
    struct tcp_info info = {0};
    socklen_t length = sizeof(info);
    getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &length);
    return info.tcpi_min_rtt * NS_PER_US;
}
