#include "src/cluster/device_address.h"

#include <dlfcn.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <stdio.h>
#include <string.h>

#include "src/cluster/interface.h"

static struct interface preferred;

void device_address_prefer(const char *device, const char *address)
{
    snprintf(preferred.name, sizeof(preferred.name), "%s", device);
    /* UCX cannot use a link-local address, so it is left to find another. */
    if (!address_is_link_local(address))
        snprintf(preferred.own, sizeof(preferred.own), "%s", address);
}

static struct ifaddrs *find_preferred(struct ifaddrs *list)
{
    while (list != NULL && (list->ifa_addr == NULL ||
                            strcmp(address_from(list->ifa_addr).host, preferred.own) != 0))
        list = list->ifa_next;
    return list;
}

static bool has_address(const struct ifaddrs *list, const char *device, size_t length)
{
    for (; list != NULL; list = list->ifa_next)
        if (list->ifa_addr != NULL && list->ifa_addr->sa_family == AF_INET &&
            strlen(list->ifa_name) == length && strncmp(list->ifa_name, device, length) == 0)
            return true;
    return false;
}

/* UCX skips a device whose only IPv4 address has a label, such as eth0:1. */
static void remove_labels(struct ifaddrs *list)
{
    for (struct ifaddrs *each = list; each != NULL; each = each->ifa_next) {
        char *colon = strchr(each->ifa_name, ':');
        if (colon != NULL && !has_address(list, each->ifa_name, (size_t)(colon - each->ifa_name)))
            *colon = '\0';
    }
}

__attribute__((visibility("default"))) int getifaddrs(struct ifaddrs **ifap)
{
    static char hidden[] = "";
    int (*const real)(struct ifaddrs **) =
        __extension__(int (*)(struct ifaddrs **)) dlsym(RTLD_NEXT, "getifaddrs");
    const int result = real(ifap);
    if (result == 0)
        remove_labels(*ifap);
    struct ifaddrs *entry = result != 0 || preferred.own[0] == '\0' || preferred.name[0] == '\0'
                                ? NULL
                                : find_preferred(*ifap);
    if (entry == NULL)
        return result;
    for (struct ifaddrs *each = *ifap; each != NULL; each = each->ifa_next)
        if (each->ifa_addr != NULL && each->ifa_addr->sa_family == entry->ifa_addr->sa_family &&
            strcmp(each->ifa_name, preferred.name) == 0)
            each->ifa_name = hidden;
    entry->ifa_name = preferred.name;
    entry->ifa_flags &= ~(unsigned)IFF_LOOPBACK;
    return 0;
}
