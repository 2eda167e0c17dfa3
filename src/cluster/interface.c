#include "src/cluster/interface.h"

#include <arpa/inet.h>
#include <dirent.h>
#include <ifaddrs.h>
#include <libmnl/libmnl.h>
#include <linux/rtnetlink.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "lib/ucx/worker.h"
#include "src/base/text.h"
#include "src/host/settings.h"

static int note_interface(const struct nlattr *attribute, void *index)
{
    if (mnl_attr_get_type(attribute) == RTA_OIF)
        *(unsigned *)index = mnl_attr_get_u32(attribute);
    return MNL_CB_OK;
}

static int read_route(const struct nlmsghdr *reply, void *index)
{
    return mnl_attr_parse(reply, sizeof(struct rtmsg), note_interface, index);
}

/*
 * Asks the kernel, as `ip route get PEER from OWN` does. Returns the index of the interface, or 0.
 */
static unsigned find_route(const char *own, const char *peer)
{
    const uint8_t family = strchr(peer, ':') != NULL ? AF_INET6 : AF_INET;
    const uint8_t size = family == AF_INET6 ? sizeof(struct in6_addr) : sizeof(struct in_addr);
    struct in6_addr source;
    struct in6_addr destination;
    if (inet_pton(family, own, &source) != 1 || inet_pton(family, peer, &destination) != 1)
        return 0;

    _Alignas(struct nlmsghdr) char buffer[1024];
    struct nlmsghdr *request = mnl_nlmsg_put_header(buffer);
    request->nlmsg_type = RTM_GETROUTE;
    request->nlmsg_flags = NLM_F_REQUEST;
    struct rtmsg *route = mnl_nlmsg_put_extra_header(request, sizeof(*route));
    *route = (struct rtmsg){family, .rtm_dst_len = 8 * size, .rtm_src_len = 8 * size};
    mnl_attr_put(request, RTA_DST, size, &destination);
    mnl_attr_put(request, RTA_SRC, size, &source);

    struct mnl_socket *kernel = mnl_socket_open2(NETLINK_ROUTE, SOCK_CLOEXEC | SOCK_NONBLOCK);
    unsigned index = 0;
    if (kernel == NULL)
        return 0;
    ssize_t length = mnl_socket_sendto(kernel, request, request->nlmsg_len);
    if (length > 0)
        length = mnl_socket_recvfrom(kernel, buffer, sizeof(buffer));
    if (length > 0)
        mnl_cb_run(buffer, (size_t)length, 0, 0, read_route, &index);
    mnl_socket_close(kernel);
    return index;
}

/* Finds the interface by which packets from `own` to `peer` leave. False if they stay here. */
static bool interface_on_route(const char *own, const char *peer, char name[static IF_NAMESIZE])
{
    return if_indextoname(find_route(own, peer), name) != NULL && strcmp(name, "lo") != 0;
}

/* A routed address is often kept on lo, or on a dummy interface. */
static bool leads_nowhere(unsigned flags)
{
    return (flags & IFF_LOOPBACK) != 0 ||
           (flags & (IFF_NOARP | IFF_POINTOPOINT | IFF_BROADCAST)) == (IFF_NOARP | IFF_BROADCAST);
}

struct interface interface_between(const char *own, const char *peer)
{
    /* UCX 1.13 cannot use IPv6 on lo. */
    if (own[0] == '\0' || text_starts(own, "127.") || strcmp(own, "::1") == 0)
        return (struct interface){.name = "lo"};

    struct interface interface = {.ipv6 = strchr(own, ':') != NULL};
    struct ifaddrs *all = NULL;
    char routed[IF_NAMESIZE];
    snprintf(interface.own, sizeof(interface.own), "%s", own);
    snprintf(interface.peer, sizeof(interface.peer), "%s", peer);
    if (getifaddrs(&all) != 0)
        return interface;
    for (const struct ifaddrs *each = all; each != NULL; each = each->ifa_next) {
        if (each->ifa_addr == NULL || strcmp(address_from(each->ifa_addr).host, own) != 0)
            continue;
        const char *name = leads_nowhere(each->ifa_flags) && interface_on_route(own, peer, routed)
                               ? routed
                               : each->ifa_name;
        /* An alias, such as eth0:1, belongs to the interface before the colon. */
        snprintf(interface.name, sizeof(interface.name), "%.*s", (int)strcspn(name, ":"), name);
        break;
    }
    freeifaddrs(all);
    return interface;
}

struct interface interface_of_socket(int fd)
{
    return interface_between(address_of_socket(fd, SIDE_LOCAL).host,
                             address_of_socket(fd, SIDE_PEER).host);
}

struct interface interface_toward(const char *peer)
{
    const struct address own = address_toward(peer);
    return own.host[0] == '\0' ? (struct interface){0} : interface_between(own.host, peer);
}

/* Each host has its own name for the zone of a link-local address. */
static bool differ(const char *left, const char *right)
{
    return left[0] != '\0' && right[0] != '\0' && !address_is_link_local(left) &&
           strcmp(left, right) != 0;
}

void interface_note_translation(struct interface *interface, const struct interface *other_end)
{
    if (!differ(interface->own, other_end->peer) && !differ(interface->peer, other_end->own))
        return;
    memcpy(interface->translated_own, other_end->peer, NUMERIC_ADDRESS_SIZE);
    memcpy(interface->translated_peer, other_end->own, NUMERIC_ADDRESS_SIZE);
}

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

typedef void socket_visitor(int fd, void *context);

/* Visits each TCP socket that is not one of the job's files. Fails, with errno, without /proc. */
static int visit_sockets(const struct job *job, socket_visitor *visit, void *context)
{
    DIR *descriptors = opendir("/proc/self/fd");
    if (descriptors == NULL)
        return -1;
    for (const struct dirent *entry; (entry = readdir(descriptors)) != NULL;) {
        const int fd = (int)strtol(entry->d_name, NULL, 10);
        if (fd >= JOB_FIRST_FD && !is_job_file(job, fd) && has_option(fd, SO_PROTOCOL, IPPROTO_TCP))
            visit(fd, context);
    }
    closedir(descriptors);
    return 0;
}

static void add_listener(int fd, void *context)
{
    struct tcp_listeners *listeners = context;
    if (listeners->count < TCP_SOCKETS_MAX_LISTENERS && has_option(fd, SO_ACCEPTCONN, 1))
        listeners->fd[listeners->count++] = fd;
}

int tcp_sockets_find_listeners(struct tcp_listeners *listeners, const struct job *job,
                               struct error *err)
{
    listeners->count = 0;
    if (visit_sockets(job, add_listener, listeners) != 0)
        return fail(err, ERROR_SYSTEM, "cannot find UCX's tcp ports in /proc/self/fd: %m");
    return 0;
}

static void end_with_reset(int fd, void *context)
{
    (void)context;
    const struct linger reset = {.l_onoff = 1};
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &reset, sizeof(reset));
}

/*
 * UCX binds its ports without SO_REUSEADDR, so connections in TIME_WAIT would use up a narrow
 * --data-ports range within a few repeats. Closing with a reset avoids TIME_WAIT. No data is lost,
 * because no runner closes before both ends have drained.
 */
void tcp_sockets_after_connect(const struct job *job)
{
    if (getenv("UCX_TCP_PORT_RANGE") != NULL)
        visit_sockets(job, end_with_reset, NULL);
}

/*
 * TCP also sends a packet again if its peer is only late, and is then told of the duplicate. Linux
 * before 4.19 does not count those, so nothing is known there.
 */
static void add_retransmits(int fd, void *total)
{
    struct tcp_info info = {0};
    socklen_t length = sizeof(info);
    if (getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &length) == 0 &&
        length > offsetof(struct tcp_info, tcpi_dsack_dups) &&
        info.tcpi_total_retrans > info.tcpi_dsack_dups)
        *(uint64_t *)total += info.tcpi_total_retrans - info.tcpi_dsack_dups;
}

uint64_t tcp_sockets_count_retransmits(const struct job *job)
{
    uint64_t total = 0;
    visit_sockets(job, add_retransmits, &total);
    return total;
}

/* A socket of a VRF is bound to its device, and does not follow the ordinary routes. */
static void add_interface(int fd, void *names)
{
    char name[IF_NAMESIZE];
    socklen_t length = sizeof(name);
    if (getsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, name, &length) == 0 && length == 0 &&
        if_indextoname(find_route(address_of_socket(fd, SIDE_LOCAL).host,
                                  address_of_socket(fd, SIDE_PEER).host),
                       name) != NULL)
        texts_add_unique(names, name);
}

struct texts tcp_sockets_name_route(const struct job *job, const struct route *route)
{
    struct texts names = {0};
    struct texts used = {0};
    bool has_looked = false;
    for (size_t i = 0; i < route->count; i++) {
        const char *device = transport_tcp_device(route->names[i]);
        char corrected[ROUTE_NAME_SIZE] = "";
        if (device != NULL && !has_looked)
            has_looked = visit_sockets(job, add_interface, &used) == 0;
        /* A rank may also have sockets to the other ranks of its own host. */
        if (device != NULL && used.count > 0 && !texts_have(&used, device))
            snprintf(corrected, sizeof(corrected), "tcp/%s",
                     used.each[used.count > 1 && text_is(used.each[0], "lo")]);
        texts_add_unique(&names, corrected[0] != '\0' ? corrected : route->names[i]);
    }
    texts_close(&used);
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
