#include "src/host/capabilities.h"

#include <arpa/inet.h>
#include <glob.h>
#include <ifaddrs.h>
#include <math.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "lib/compiler.h"
#include "lib/ucx/inventory.h"
#include "src/base/file.h"
#include "src/base/text.h"
#include "src/host/pci.h"
#include "src/host/rdma_mtu.h"

/* UCX's posix transport allocates nothing unless /dev/shm has this much room. */
#define LEAST_FREE_SHM (UINT64_C(16) << 20)

static cJSON *add_device(cJSON *devices, const struct inventory *inventory, const char *name,
                         const char *kind, double bits_per_s)
{
    bool usable = false;
    for (size_t i = 0; i < inventory->resource_count; i++)
        usable = usable || strcmp(inventory->resources[i].device, name) == 0;
    cJSON *device = json_push_object(devices);
    json_set_text(device, "name", name);
    json_set_text(device, "kind", kind);
    json_set_flag(device, "usable", usable);
    json_set_real(device, "link_bytes_per_s", bits_per_s > 0 ? bits_per_s / 8 : (double)NAN);
    return device;
}

static void add_rdma_port(cJSON *devices, const struct inventory *inventory, const char *path)
{
    const char *adapter = path + strlen(RDMA_CLASS);
    char name[96];
    char text[64];
    /* A ConnectX-8 has such devices for the subnet manager. They carry no data. */
    if (text_starts(adapter, "smi"))
        return;
    snprintf(name, sizeof(name), "%.*s:%s", (int)strcspn(adapter, "/"), adapter,
             strrchr(path, '/') + 1);
    const double gigabits = strtod(file_read_start(text, sizeof(text), "%s/rate", path), NULL);
    cJSON *device = add_device(devices, inventory, name, "rdma", gigabits * 1e9);
    /* The state reads "4: ACTIVE". */
    const char *state = strchrnul(file_read_start(text, sizeof(text), "%s/state", path), ' ');
    json_set_flag(device, "up", strcmp(state, " ACTIVE") == 0);
    json_set_text(device, "state", *state == '\0' ? "UNKNOWN" : state + 1);
    json_set_text(device, "link_layer", file_read_start(text, sizeof(text), "%s/link_layer", path));
    name[strcspn(name, ":")] = '\0';
    const uint32_t mtu = rdma_mtu(name, (uint8_t)strtoul(strrchr(path, '/') + 1, NULL, 10));
    json_set_real(device, "mtu", mtu > 0 ? (double)mtu : (double)NAN);
    json_set_real(device, "numa_node", pci_numa_node(RDMA_CLASS, name));
}

/* Adds the first IPv4 address. The network is that address without its host part. */
static void add_address(cJSON *device, const char *name)
{
    struct ifaddrs *all = NULL;
    if (getifaddrs(&all) != 0)
        return;
    for (const struct ifaddrs *each = all; each != NULL; each = each->ifa_next) {
        struct sockaddr_in address;
        struct sockaddr_in mask;
        if (each->ifa_addr == NULL || each->ifa_addr->sa_family != AF_INET ||
            strcmp(each->ifa_name, name) != 0)
            continue;
        memcpy(&address, each->ifa_addr, sizeof(address));
        memcpy(&mask, each->ifa_netmask, sizeof(mask));
        json_set_text(device, "address", inet_ntoa(address.sin_addr));
        address.sin_addr.s_addr &= mask.sin_addr.s_addr;
        json_set_text(device, "network", inet_ntoa(address.sin_addr));
        break;
    }
    freeifaddrs(all);
}

static bool has_entry(const char *path, const char *entry)
{
    char full[PATH_MAX];
    snprintf(full, sizeof(full), "%s/%s", path, entry);
    return access(full, F_OK) == 0;
}

static bool has_gateway(const char *name)
{
    FILE *routes = fopen("/proc/net/route", "re");
    char device[IF_NAMESIZE];
    char gateway[16];
    bool found = false;
    while (routes != NULL && !found &&
           fscanf(routes, "%15s %*s %15s %*[^\n]", device, gateway) == 2)
        found = strcmp(device, name) == 0 && strcmp(gateway, "00000000") != 0;
    if (routes != NULL)
        fclose(routes);
    return found;
}

static void add_interface(cJSON *devices, const struct inventory *inventory, const char *path)
{
    char text[64];
    const unsigned long flags =
        strtoul(file_read_start(text, sizeof(text), "%s/flags", path), NULL, 16);
    if (text[0] == '\0')
        return;
    const double megabits = strtod(file_read_start(text, sizeof(text), "%s/speed", path), NULL);
    cJSON *device = add_device(devices, inventory, path + strlen(NET_CLASS), "tcp", megabits * 1e6);
    const bool up = strcmp(file_read_start(text, sizeof(text), "%s/carrier", path), "1") == 0;
    json_set_flag(device, "up", up);
    if ((flags & IFF_UP) == 0)
        json_set_text(device, "state", "DISABLED");
    else
        json_set_text(device, "state", up ? "ACTIVE" : "DOWN");
    json_set_text(device, "link_layer", NULL);
    const double mtu = strtod(file_read_start(text, sizeof(text), "%s/mtu", path), NULL);
    json_set_real(device, "mtu", mtu > 0 ? mtu : (double)NAN);
    json_set_real(device, "numa_node", pci_numa_node(NET_CLASS, path + strlen(NET_CLASS)));
    json_set_flag(device, "bridge", has_entry(path, "bridge"));
    if (!up || !json_flag(device, "usable"))
        return;
    add_address(device, path + strlen(NET_CLASS));
    json_set_flag(device, "routed",
                  has_entry(path, "device") || has_gateway(path + strlen(NET_CLASS)));
}

static void add_each(cJSON *devices, const struct inventory *inventory, const char *pattern,
                     void (*add)(cJSON *, const struct inventory *, const char *))
{
    glob_t found = {0};
    if (glob(pattern, 0, NULL, &found) == 0)
        for (size_t i = 0; i < found.gl_pathc; i++)
            add(devices, inventory, found.gl_pathv[i]);
    globfree(&found);
}

/* NVIDIA's driver exports memory as a DMA-BUF only with its open kernel modules. */
static bool cuda_exports_dma_buf(void)
{
    char text[256];
    return strstr(file_read_start(text, sizeof(text), "/proc/driver/nvidia/version"),
                  "Open Kernel Module") != NULL;
}

static void add_module_faults(cJSON *capabilities)
{
    static const char *const runtimes[] = {"cuda", "rocm"};
    cJSON *faults = json_set(capabilities, "module_faults", cJSON_CreateObject());
    for (size_t i = 0; i < COUNT_OF(runtimes); i++) {
        const bool is_known = json_has_text(json_get(capabilities, "memory_types"), runtimes[i]);
        const char *fault = is_known ? NULL : inventory_module_fault(runtimes[i]);
        if (fault != NULL)
            json_set_text(faults, runtimes[i], fault);
    }
}

static void add_inventory(cJSON *capabilities, const struct inventory *inventory)
{
    cJSON *transports = json_set(capabilities, "transports", cJSON_CreateArray());
    for (size_t i = 0; i < inventory->resource_count; i++) {
        cJSON *transport = json_push_object(transports);
        json_set_text(transport, "name", inventory->resources[i].transport);
        json_set_text(transport, "device", inventory->resources[i].device);
        json_set_text(transport, "type", inventory->resources[i].type);
    }
    cJSON *devices = json_set(capabilities, "devices", cJSON_CreateArray());
    add_each(devices, inventory, RDMA_CLASS "*/ports/*", add_rdma_port);
    add_each(devices, inventory, NET_CLASS "*", add_interface);

    cJSON *memory_types = json_set(capabilities, "memory_types", cJSON_CreateArray());
    for (size_t i = 0; i < inventory->memory_type_count; i++)
        json_push_unique(memory_types, inventory->memory_types[i]);
    cJSON *reached = json_set(capabilities, "rdma_memory_types", cJSON_CreateArray());
    for (size_t i = 0; i < INVENTORY_MAX_MEMORY_TYPES; i++)
        if (inventory->rdma_memory_types[i] != NULL)
            json_push_unique(reached, inventory->rdma_memory_types[i]);
    if (inventory->rdma_takes_dma_buf && cuda_exports_dma_buf())
        json_push_unique(reached, "cuda");
    cJSON *sizes = json_set(capabilities, "wire_sizes", cJSON_CreateObject());
    for (size_t i = 0; i < inventory->size_count; i++)
        json_set_count(sizes, inventory->sizes[i].setting, inventory->sizes[i].value);
}

static void add_system(cJSON *capabilities)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_MEMLOCK, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY)
        json_set_count(capabilities, "memlock_bytes", limit.rlim_cur);
    else
        json_set_copy(capabilities, "memlock_bytes", NULL);

    struct statvfs shm = {0};
    statvfs("/dev/shm", &shm);
    json_set_flag(capabilities, "dev_shm_is_full", shm.f_bavail * shm.f_bsize < LEAST_FREE_SHM);

    char text[16];
    const char *scope = file_read_start(text, sizeof(text), "/proc/sys/kernel/yama/ptrace_scope");
    json_set_real(capabilities, "ptrace_scope",
                  scope[0] == '\0' ? (double)NAN : strtod(scope, NULL));

    cJSON *drivers = json_set(capabilities, "gpu_drivers", cJSON_CreateArray());
    if (access("/dev/nvidiactl", F_OK) == 0)
        json_push_unique(drivers, "cuda");
    if (access("/dev/kfd", F_OK) == 0)
        json_push_unique(drivers, "rocm");
}

int capabilities_describe(cJSON *capabilities, struct error *err)
{
    struct inventory inventory;
    /* From 1.16 on, UCX lists a bridge only with this. It is set for a run that uses one. */
    const bool adds_setting = getenv(BRIDGE_SETTING) == NULL;
    if (adds_setting)
        setenv(BRIDGE_SETTING, "y", 0);
    const int result = inventory_read(&inventory, err);
    if (adds_setting)
        unsetenv(BRIDGE_SETTING);
    if (result != 0)
        return -1;
    add_inventory(capabilities, &inventory);
    add_module_faults(capabilities);
    add_system(capabilities);
    return 0;
}

bool capabilities_has_transport(const cJSON *capabilities, const char *name)
{
    const cJSON *transport = NULL;
    cJSON_ArrayForEach (transport, json_get(capabilities, "transports"))
        if (json_is(transport, "name", name))
            return true;
    return false;
}

const cJSON *capabilities_device_up(const cJSON *capabilities, const char *kind)
{
    const cJSON *device = NULL;
    cJSON_ArrayForEach (device, json_get(capabilities, "devices"))
        if (json_flag(device, "up") && json_is(device, "kind", kind))
            return device;
    return NULL;
}
