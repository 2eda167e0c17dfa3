#include "src/runner/device_address.h"

#include <dlfcn.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <stdio.h>
#include <string.h>

#include "src/net/interface.h"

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

__attribute__((visibility("default"))) int getifaddrs(struct ifaddrs **ifap)
{
    static char hidden[] = "";
    int (*const real)(struct ifaddrs **) =
        __extension__(int (*)(struct ifaddrs **)) dlsym(RTLD_NEXT, "getifaddrs");
    const int result = real(ifap);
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
