#include "src/cluster/interface.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <linux/rtnetlink.h>
#include <stdio.h>
#include <string.h>

#include <libmnl/libmnl.h>

#include "src/base/text.h"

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

bool interface_on_route(const char *own, const char *peer, char name[static IF_NAMESIZE])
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
