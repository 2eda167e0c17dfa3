#include "src/cluster/address.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/clock.h"
#include "src/base/signals.h"
#include "src/base/text.h"
#include "src/base/units.h"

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

/* Everything that the resolver's thread reads. */
struct lookup {
    struct gaicb request;
    struct addrinfo hints;
    struct address address;
    char port[8];
};

/* Returns a getaddrinfo() code, which is EAI_INPROGRESS if it gave up. */
static int look_up(struct lookup *lookup, int64_t deadline, struct error *err)
{
    struct gaicb *request = &lookup->request;
    int code = getaddrinfo_a(GAI_NOWAIT, &request, 1, NULL);
    if (code != 0)
        return code;
    while ((code = gai_error(request)) == EAI_INPROGRESS && clock_ns() < deadline &&
           signals_poll(NULL, 0, clock_ns() + NS_PER_MS, err) == 0)
        continue;
    return code;
}

int address_resolve(const struct address *address, int64_t deadline, struct addrinfo **list,
                    struct error *err)
{
    struct lookup *lookup = calloc(1, sizeof(*lookup));
    if (lookup == NULL)
        return fail(err, ERROR_SYSTEM, "out of memory");
    lookup->address = *address;
    snprintf(lookup->port, sizeof(lookup->port), "%u", address->port);
    lookup->hints = (struct addrinfo){.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICHOST};
    lookup->request = (struct gaicb){
        .ar_name = lookup->address.host, .ar_service = lookup->port, .ar_request = &lookup->hints};

    int code = getaddrinfo(address->host, lookup->port, &lookup->hints, list);
    if (code != 0) {
        lookup->hints.ai_flags = 0;
        code = look_up(lookup, deadline, err);
        /* The resolver's thread still uses the lookup, and cannot be stopped. */
        if (code == EAI_INPROGRESS)
            return fail(err, ERROR_PEER, "cannot resolve %s: timed out; give an address",
                        address->host);
        *list = lookup->request.ar_result;
    }
    free(lookup);
    if (code != 0)
        return fail(err, ERROR_PEER, "cannot resolve %s: %s; %s", address->host, gai_strerror(code),
                    strchr(address->host, '@') != NULL ? "USER@HOST needs --ssh"
                                                       : "check the name, or give an address");
    return 0;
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
