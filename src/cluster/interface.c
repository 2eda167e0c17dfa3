#include "src/cluster/interface.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <linux/rtnetlink.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "src/base/text.h"

/*
 * Asks the kernel, as `ip route get PEER from OWN` does. Returns the index of the interface, or 0.
 */
static unsigned find_route(const char *own, const char *peer)
{
    const bool is_ipv6 = strchr(peer, ':') != NULL;
    const size_t size = is_ipv6 ? sizeof(struct in6_addr) : sizeof(struct in_addr);
    struct {
        struct nlmsghdr header;
        struct rtmsg route;
        uint32_t attributes[256];
    } message = {{(uint32_t)(NLMSG_LENGTH(sizeof(struct rtmsg)) + 2 * RTA_LENGTH(size)),
                  RTM_GETROUTE, .nlmsg_flags = NLM_F_REQUEST},
                 .route = {is_ipv6 ? AF_INET6 : AF_INET, .rtm_dst_len = (uint8_t)(8 * size),
                           .rtm_src_len = (uint8_t)(8 * size)}};
    uint32_t *source = &message.attributes[RTA_LENGTH(size) / sizeof(uint32_t)];
    struct rtattr attribute = {(uint16_t)RTA_LENGTH(size), RTA_DST};
    memcpy(message.attributes, &attribute, sizeof(attribute));
    attribute.rta_type = RTA_SRC;
    memcpy(source, &attribute, sizeof(attribute));
    const int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
    const bool has_route = inet_pton(message.route.rtm_family, peer, &message.attributes[1]) == 1 &&
                           inet_pton(message.route.rtm_family, own, &source[1]) == 1 &&
                           send(fd, &message, message.header.nlmsg_len, 0) > 0 &&
                           recv(fd, &message, sizeof(message), MSG_DONTWAIT) > 0 &&
                           message.header.nlmsg_type == RTM_NEWROUTE &&
                           message.header.nlmsg_len <= sizeof(message);
    if (fd >= 0)
        close(fd);
    const size_t words = has_route ? RTM_PAYLOAD(&message.header) / sizeof(uint32_t) : 0;
    for (size_t at = 0; at + 1 < words; at += RTA_ALIGN(attribute.rta_len) / sizeof(uint32_t)) {
        memcpy(&attribute, &message.attributes[at], sizeof(attribute));
        if (attribute.rta_type == RTA_OIF)
            return message.attributes[at + 1];
    }
    return 0;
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
