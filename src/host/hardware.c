#include "src/host/hardware.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <dlfcn.h>
#include <glob.h>
#include <math.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include <infiniband/verbs.h>

#include "lib/compiler.h"
#include "lib/mem/runtime.h"
#include "lib/ucx/overrides.h"
#include "src/base/cpus.h"
#include "src/base/file.h"
#include "src/base/text.h"
#include "src/host/settings.h"

#define NET_CLASS "/sys/class/net/"
#define RDMA_CLASS "/sys/class/infiniband/"

/* InfiniBand and Ethernet allow a sound link this many errors for each bit. */
#define ALLOWED_ERROR_RATE 1e-12

enum {
    MAX_COUNTED_DEVICES = 256,
    LEAST_PHYSICAL_ERRORS = 10,
    RDMA_COUNTER_UNIT = 4, /* a port counts its data in words of this many bytes */
    DIRECTORY_SIZE = 128,
};

struct attribute {
    char text[64]; /* "" if there is no such file */
};

static struct attribute read_attribute(const char *directory, const char *file)
{
    struct attribute attribute;
    file_read_start(attribute.text, sizeof(attribute.text), "%s/%s", directory, file);
    return attribute;
}

/* Returns 0 if there is no such file. */
static double read_number(const char *directory, const char *file)
{
    return strtod(read_attribute(directory, file).text, NULL);
}

/* Returns -1 if it is not known. The kernel gives that too if the machine has a single node. */
static long read_numa_node(const char *directory, const char *file)
{
    const struct attribute node = read_attribute(directory, file);
    return isdigit((unsigned char)node.text[0]) ? strtol(node.text, NULL, 10) : -1;
}

static bool has_entry(const char *directory, const char *entry)
{
    char path[PATH_MAX];
    snprintf(path, sizeof(path), "%s/%s", directory, entry);
    return access(path, F_OK) == 0;
}

/* Free the result with globfree(). It has no paths if none matches. */
static glob_t find_paths(const char *pattern)
{
    glob_t found = {0};
    glob(pattern, GLOB_BRACE | GLOB_NOESCAPE, NULL, &found);
    return found;
}

/* libibverbs is loaded at run time, so that a machine without RDMA needs none. */
#define VERBS_CALLS(X)      \
    X(ibv_get_device_list)  \
    X(ibv_free_device_list) \
    X(ibv_get_device_name)  \
    X(ibv_open_device)      \
    X(ibv_close_device)     \
    X(ibv_query_port)
#define VERBS_POINTER(name) __typeof__(name) *(name);
#define VERBS_BIND(name) RUNTIME_BIND(, name, )

/* The header wraps this one in a macro that would link the library. */
#undef ibv_query_port

struct verbs {
    VERBS_CALLS(VERBS_POINTER)
};

/* sysfs does not tell the active MTU. Returns bytes, or 0 without that library or that port. */
static uint64_t read_rdma_mtu(const char *adapter, uint8_t port)
{
    void *library = dlopen("libibverbs.so.1", RTLD_NOW);
    struct ibv_port_attr attributes = {0};
    const char *missing = NULL;
    if (library == NULL)
        return 0;
    const struct verbs verbs = {VERBS_CALLS(VERBS_BIND)};
    struct ibv_device **devices = missing == NULL ? verbs.ibv_get_device_list(NULL) : NULL;
    if (devices == NULL)
        return 0;
    struct ibv_device **device = devices;
    while (*device != NULL && strcmp(verbs.ibv_get_device_name(*device), adapter) != 0)
        device++;
    struct ibv_context *context = *device == NULL ? NULL : verbs.ibv_open_device(*device);
    if (context != NULL) {
        verbs.ibv_query_port(context, port, (void *)&attributes);
        verbs.ibv_close_device(context);
    }
    verbs.ibv_free_device_list(devices);
    const enum ibv_mtu mtu = attributes.active_mtu;
    return mtu >= IBV_MTU_256 && mtu <= IBV_MTU_4096 ? UINT64_C(256) << (mtu - IBV_MTU_256) : 0;
}

/* `link` leads to a device in sysfs. The result's path points into `buffer`. */
static struct pci_place read_place(const char *link, char buffer[static PATH_MAX])
{
    const char *root = realpath(link, buffer) == NULL ? NULL : strstr(buffer, "/pci");
    return (struct pci_place){root == NULL ? NULL : root + 1, read_numa_node(link, "numa_node")};
}

/* What both kinds of device have. A number that is not known is below 1. */
struct device_facts {
    const char *name, *kind;
    double bits_per_s, mtu;
    const char *directory; /* in sysfs, of the interface or of the whole adapter */
};

static struct report_device *add_device(struct report_device_list *devices,
                                        struct device_facts facts)
{
    struct report_device *device = LIST_ADD(devices);
    char buffer[PATH_MAX];
    const struct pci_place place = read_place(phrase_of("%s/device", facts.directory).text, buffer);
    RECORD_SET(device, name, facts.name);
    RECORD_SET(device, kind, facts.kind);
    RECORD_SET(device, link_bytes_per_s, facts.bits_per_s > 0 ? facts.bits_per_s / 8 : (double)NAN);
    RECORD_SET_NULL(device, mtu);
    RECORD_SET_NULL(device, numa_node);
    if (facts.mtu > 0)
        RECORD_SET(device, mtu, (uint64_t)facts.mtu);
    if (place.numa_node >= 0)
        RECORD_SET(device, numa_node, (uint64_t)place.numa_node);
    if (place.path != NULL)
        RECORD_SET(device, pci_path, place.path);
    return device;
}

static void add_rdma_port(struct report_device_list *devices, const char *path)
{
    const char *rest = path + strlen(RDMA_CLASS);
    const char *port = strrchr(path, '/') + 1;
    char adapter[IBV_SYSFS_NAME_MAX];
    char directory[sizeof(RDMA_CLASS) + sizeof(adapter)];
    char name[96];
    /* A ConnectX-8 has such devices for the subnet manager. They carry no data. */
    if (text_starts(rest, "smi"))
        return;
    snprintf(adapter, sizeof(adapter), "%.*s", (int)strcspn(rest, "/"), rest);
    snprintf(directory, sizeof(directory), RDMA_CLASS "%s", adapter);
    snprintf(name, sizeof(name), "%s:%.8s", adapter, port);
    const uint64_t mtu = read_rdma_mtu(adapter, (uint8_t)strtoul(port, NULL, 10));
    struct report_device *device =
        add_device(devices, (struct device_facts){name, "rdma", read_number(path, "rate") * 1e9,
                                                  (double)mtu, directory});
    /* The state reads "4: ACTIVE". */
    const struct attribute state = read_attribute(path, "state");
    const char *space = strchr(state.text, ' ');
    RECORD_SET(device, state, space == NULL ? "UNKNOWN" : space + 1);
    RECORD_SET(device, link_layer, read_attribute(path, "link_layer").text);
    device->up = text_is(device->state, "ACTIVE");
}

static void add_interface(struct report_device_list *devices, const char *path)
{
    const struct attribute flags = read_attribute(path, "flags");
    if (flags.text[0] == '\0')
        return;
    struct report_device *device =
        add_device(devices, (struct device_facts){path + strlen(NET_CLASS), "tcp",
                                                  read_number(path, "speed") * 1e6,
                                                  read_number(path, "mtu"), path});
    device->up = text_is(read_attribute(path, "carrier").text, "1");
    if ((strtoul(flags.text, NULL, 16) & IFF_UP) == 0)
        RECORD_SET(device, state, "DISABLED");
    else
        RECORD_SET(device, state, device->up ? "ACTIVE" : "DOWN");
    RECORD_SET(device, bridge, has_entry(path, "bridge"));
}

static bool has_gateway(const char *name)
{
    FILE *routes = fopen("/proc/net/route", "re");
    char device[IF_NAMESIZE];
    char gateway[16];
    bool found = false;
    if (routes == NULL)
        return false;
    while (!found && fscanf(routes, "%15s %*s %15s %*[^\n]", device, gateway) == 2)
        found = strcmp(device, name) == 0 && strcmp(gateway, "00000000") != 0;
    fclose(routes);
    return found;
}

/* Adds the IPv4 address that UCX offers. The network is that address without its host part. */
static void add_address(struct report_device *device, const struct ifaddrs *offered)
{
    const struct ifaddrs *entry = overrides_first_address(offered, device->name, AF_INET);
    struct sockaddr_in address;
    struct sockaddr_in mask;
    char path[sizeof(NET_CLASS) + IF_NAMESIZE];
    snprintf(path, sizeof(path), NET_CLASS "%s", device->name);
    RECORD_SET(device, routed, has_entry(path, "device") || has_gateway(device->name));
    if (entry == NULL)
        return;
    memcpy(&address, entry->ifa_addr, sizeof(address));
    memcpy(&mask, entry->ifa_netmask, sizeof(mask));
    RECORD_SET(device, address, inet_ntoa(address.sin_addr));
    address.sin_addr.s_addr &= mask.sin_addr.s_addr;
    RECORD_SET(device, network, inet_ntoa(address.sin_addr));
}

/* Notes an address that UCX offers for the device only because ucxtool has made it do so. */
static void note_forced_address(struct report_device *device, const struct ifaddrs *offered,
                                const struct ifaddrs *real, int family)
{
    char ours[NI_MAXHOST];
    char usual[NI_MAXHOST];
    overrides_address_text(overrides_first_address(offered, device->name, family), ours);
    overrides_address_text(overrides_first_address(real, device->name, family), usual);
    if (ours[0] != '\0' && strcmp(ours, usual) != 0)
        RECORD_SET(device, forced_address, ours);
}

static bool has_address(const struct ifaddrs *list, const char *interface)
{
    return overrides_first_address(list, interface, AF_INET) != NULL ||
           overrides_first_address(list, interface, AF_INET6) != NULL;
}

/* An RDMA port has an interface of its own, for IPoIB or for Ethernet. */
static bool port_has_address(const struct ifaddrs *list, const char *port)
{
    const char *colon = strchr(port, ':');
    char pattern[PATH_MAX];
    bool has = false;
    snprintf(pattern, sizeof(pattern), RDMA_CLASS "%.*s/device/net/*", (int)(colon - port), port);
    glob_t found = find_paths(pattern);
    for (size_t i = 0; i < found.gl_pathc; i++)
        has |= read_number(found.gl_pathv[i], "dev_port") + 1 == strtod(colon + 1, NULL) &&
               has_address(list, strrchr(found.gl_pathv[i], '/') + 1);
    globfree(&found);
    return has;
}

static void add_addresses(struct report_device_list *devices)
{
    struct ifaddrs *offered = NULL;
    struct ifaddrs *real = NULL;
    const bool has_lists = overrides_getifaddrs(&offered) == 0 && getifaddrs(&real) == 0;
    FOR_EACH_MUTABLE (device, devices) {
        const bool is_tcp = text_is(device->kind, "tcp");
        RECORD_SET(device, configured,
                   is_tcp ? has_address(offered, device->name)
                          : port_has_address(offered, device->name));
        if (is_tcp && (device->usable || device->configured))
            add_address(device, offered);
        if (!is_tcp || !device->usable || !has_lists)
            continue;
        note_forced_address(device, offered, real, AF_INET);
        note_forced_address(device, offered, real, AF_INET6);
    }
    freeifaddrs(offered);
    freeifaddrs(real);
}

static void add_each(struct report_device_list *devices, const char *pattern,
                     void (*add)(struct report_device_list *, const char *path))
{
    glob_t found = find_paths(pattern);
    for (size_t i = 0; i < found.gl_pathc; i++)
        add(devices, found.gl_pathv[i]);
    globfree(&found);
}

void hardware_list_devices(struct report_device_list *devices,
                           const struct report_transport_list *transports)
{
    add_each(devices, RDMA_CLASS "*/ports/*", add_rdma_port);
    add_each(devices, NET_CLASS "*", add_interface);
    FOR_EACH_MUTABLE (device, devices)
        FOR_EACH (transport, transports)
            device->usable |= text_is(transport->device, device->name);
    add_addresses(devices);
}

const struct report_device *device_named(const struct report_device_list *devices, const char *name)
{
    FOR_EACH (device, devices)
        if (text_is(device->name, name))
            return device;
    return NULL;
}

/* Each PCI bridge that two devices share counts twice, and a shared NUMA node once. */
size_t pci_nearness(struct pci_place one, struct pci_place other)
{
    const char *left = or_empty(one.path);
    const char *right = or_empty(other.path);
    size_t shared = 0;
    for (size_t i = 0; left[i] != '\0' && left[i] == right[i]; i++)
        shared += left[i] == '/';
    return 2 * shared + (one.numa_node >= 0 && one.numa_node == other.numa_node);
}

/* Devices behind one switch share at least the root complex and one of its ports. */
enum pci_distance pci_distance(struct pci_place one, struct pci_place other)
{
    const size_t nearness = pci_nearness(one, other);
    if (nearness / 2 >= 2)
        return PCI_ONE_SWITCH;
    return nearness > 0 ? PCI_ONE_SOCKET : PCI_FAR;
}

/* Several adapters may be equally near. */
static void find_nearest(struct texts *nearest, struct pci_place gpu, const char *class)
{
    char path[PATH_MAX];
    size_t best = 0;
    snprintf(path, sizeof(path), "%s*/device", class);
    glob_t found = find_paths(path);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        char *name = found.gl_pathv[i] + strlen(class);
        const struct pci_place adapter = read_place(found.gl_pathv[i], path);
        const size_t score = pci_nearness(gpu, adapter);
        if (adapter.path == NULL || score < best)
            continue;
        if (score > best)
            texts_close(nearest);
        best = score;
        name[strcspn(name, "/")] = '\0';
        texts_add(nearest, name);
    }
    globfree(&found);
}

/* The nearest adapters are those of RDMA, or the network interfaces if there are none. */
static void place_gpu(struct report_gpu *gpu)
{
    struct texts *nearest = RECORD_PUT(gpu, nearest_adapters);
    char cpus[CPUS_TEXT_SIZE];
    char link[PATH_MAX];
    char path[PATH_MAX];
    snprintf(link, sizeof(link), "/sys/bus/pci/devices/%s", gpu->pci_address);
    const struct pci_place place = read_place(link, path);
    if (place.numa_node >= 0)
        RECORD_SET(gpu, numa_node, (uint64_t)place.numa_node);
    else
        RECORD_SET_NULL(gpu, numa_node);
    if (place.path == NULL)
        return;
    RECORD_SET(gpu, pci_path, place.path);
    if (file_read_start(cpus, sizeof(cpus), "%s/local_cpulist", link)[0] != '\0')
        RECORD_SET(gpu, nearest_cpus, cpus);
    find_nearest(nearest, place, RDMA_CLASS);
    if (nearest->count == 0)
        find_nearest(nearest, place, NET_CLASS);
}

/* It leaves `entry` alone if it fails. */
static int describe_gpu(struct report_gpu *entry, enum gpu_runtime runtime, struct gpu *gpu,
                        uint32_t index, struct error *err)
{
    struct gpu_identity identity;
    if (gpu_identify(gpu, index, &identity, err) != 0)
        return -1;
    const struct attribute module = read_attribute(
        runtime == GPU_CUDA ? "/sys/module/nvidia" : "/sys/module/amdgpu", "version");
    if (module.text[0] != '\0')
        text_append(identity.driver, sizeof(identity.driver), " (%s)", module.text);
    *entry = (struct report_gpu){.index = index, .memory_bytes = identity.bytes};
    RECORD_SET(entry, runtime, gpu_runtime_name(runtime));
    RECORD_SET(entry, name, identity.name);
    RECORD_SET(entry, uuid, identity.uuid);
    RECORD_SET(entry, pci_address, identity.pci_address);
    RECORD_SET(entry, driver, identity.driver);
    place_gpu(entry);
    return 0;
}

int hardware_list_gpus(struct report_gpu_list *gpus, enum gpu_runtime runtime, struct error *err)
{
    struct gpu *gpu = gpu_load(runtime, err);
    int result = 0;
    if (gpu == NULL)
        return -1;
    for (uint32_t index = 0; index < gpu_count(gpu); index++) {
        struct report_gpu entry;
        if (describe_gpu(&entry, runtime, gpu, index, err) == 0)
            *LIST_ADD(gpus) = entry;
        else
            result = -1;
    }
    gpu_close(gpu);
    return result;
}

int hardware_describe_gpu(struct report_gpu *gpu, struct texts *visible,
                          const struct memory *memory, struct error *err)
{
    struct gpu_identity identity;
    struct error broken = {0}; /* another GPU that does not answer is of no use to this process */
    for (uint32_t index = 0; index < gpu_count(memory->gpu); index++)
        if (gpu_identify(memory->gpu, index, &identity, &broken) == 0)
            texts_add_unique(visible, identity.uuid);
    return describe_gpu(gpu, memory_runtime(memory->choice.type), memory->gpu,
                        memory->choice.device, err);
}

void hardware_note_route(struct report_gpu *gpu, const struct texts *transports)
{
    FOR_EACH (transport, transports) {
        const char *device = transport_network_device(*transport);
        if (device == NULL)
            continue;
        FOR_EACH (adapter, &gpu->nearest_adapters)
            RECORD_SET(gpu, used_nearest_adapter,
                       gpu->used_nearest_adapter || device_matches(device, *adapter));
    }
}

/* Drivers name their counters freely. These parts of names leave out those of traffic. */
static bool counts_trouble(const char *name)
{
    static const char *const parts[] = {"err",     "drop", "discard", "down",     "out_of_",
                                        "timeout", "nak",  "retrans", "duplicate"};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        if (strstr(name, parts[i]) != NULL)
            return true;
    return false;
}

/* These counters of an RDMA port have few bits, and stay at their maximum until they are reset. */
static bool is_full(const char *name, uint64_t total)
{
    static const struct {
        const char *name;
        uint64_t maximum;
    } narrow[] = {{"symbol_error", 0xffff},
                  {"port_rcv_errors", 0xffff},
                  {"link_error_recovery", 0xff},
                  {"link_downed", 0xff},
                  {"local_link_integrity_errors", 0xf}};
    for (size_t i = 0; i < COUNT_OF(narrow); i++)
        if (text_is(name, narrow[i].name))
            return total == narrow[i].maximum;
    return false;
}

static void take_counter(struct report_counter_list *totals, const char *device, const char *path)
{
    const char *name = strrchr(path, '/') + 1;
    char text[32];
    char *end = NULL;
    if (!counts_trouble(name))
        return;
    const uint64_t total = strtoull(file_read_start(text, sizeof(text), "%s", path), &end, 10);
    if (end == text)
        return;
    struct report_counter *counter = LIST_ADD(totals);
    RECORD_SET(counter, device, device);
    RECORD_SET(counter, counter, name);
    counter->increase = total;
    if (is_full(name, total))
        RECORD_SET(counter, full, true);
}

/* Finds a device's directory. The name comes from the peer, so it must not lead anywhere else. */
static bool find_directory(const char *name, char directory[static DIRECTORY_SIZE])
{
    const char *port = strrchr(name, ':');
    if (strpbrk(name, "/*?[{") != NULL || name[0] == '.' || (port != NULL && port[1] == '.'))
        return false;
    if (port == NULL)
        snprintf(directory, DIRECTORY_SIZE, NET_CLASS "%.64s", name);
    else
        snprintf(directory, DIRECTORY_SIZE, RDMA_CLASS "%.*s/ports/%.8s",
                 (int)MIN(port - name, IBV_SYSFS_NAME_MAX), name, port + 1);
    return true;
}

bool counters_read_bytes(const char *name, bool received, uint64_t *total)
{
    static const char *const files[2][2] = {{"statistics/tx_bytes", "statistics/rx_bytes"},
                                            {"counters/port_xmit_data", "counters/port_rcv_data"}};
    const bool is_rdma = strchr(name, ':') != NULL;
    char directory[DIRECTORY_SIZE];
    if (!find_directory(name, directory))
        return false;
    const struct attribute count = read_attribute(directory, files[is_rdma][received]);
    *total = strtoull(count.text, NULL, 10) * (is_rdma ? RDMA_COUNTER_UNIT : 1);
    return isdigit((unsigned char)count.text[0]);
}

static void take_matching(struct report_counter_list *totals, const char *name,
                          const char *directory, const char *files)
{
    char pattern[PATH_MAX];
    snprintf(pattern, sizeof(pattern), "%s/%s", directory, files);
    glob_t found = find_paths(pattern);
    for (size_t i = 0; i < found.gl_pathc; i++)
        take_counter(totals, name, found.gl_pathv[i]);
    globfree(&found);
}

/* The interface of a RoCE port counts the faults of its cable. Other ports name no interface. */
static void take_counters_of(struct report_counter_list *totals, const char *name)
{
    char directory[DIRECTORY_SIZE];
    if (!find_directory(name, directory))
        return;
    if (strchr(name, ':') == NULL) {
        take_matching(totals, name, directory, "{statistics/*,carrier_down_count}");
        return;
    }
    take_matching(totals, name, directory, "{,hw_}counters/*");
    const struct attribute interface = read_attribute(directory, "gid_attrs/ndevs/0");
    if (interface.text[0] != '\0' && find_directory(interface.text, directory))
        take_matching(totals, name, directory,
                      "{statistics/rx_{crc,frame}_errors,carrier_down_count}");
}

void counters_take(struct report_counter_list *totals, const struct texts *devices)
{
    for (size_t i = 0; i < devices->count && i < MAX_COUNTED_DEVICES; i++)
        take_counters_of(totals, devices->each[i]);
}

const char *counters_list_full(const struct report_counter_list *totals, char *text, size_t size)
{
    text[0] = '\0';
    FOR_EACH (total, totals)
        if (total->full)
            text_append(text, size, "%s%s %s", text[0] == '\0' ? "" : ", ", total->device,
                        total->counter);
    return text;
}

/* Two readings mostly have one order, so the search begins at the same place. */
static const struct report_counter *find_counter(const struct report_counter_list *list,
                                                 const struct report_counter *wanted, size_t place)
{
    for (size_t step = 0; step < list->count; step++) {
        const struct report_counter *each = &list->each[(place + step) % list->count];
        if (text_is(each->counter, wanted->counter) && text_is(each->device, wanted->device))
            return each;
    }
    return NULL;
}

void counters_subtract(struct report_counter_list *risen, const struct report_counter_list *before,
                       const struct report_counter_list *after)
{
    for (size_t i = 0; i < after->count; i++) {
        const struct report_counter *later = &after->each[i];
        const struct report_counter *earlier = find_counter(before, later, i);
        if (earlier == NULL || later->increase <= earlier->increase)
            continue;
        struct report_counter *counter = LIST_ADD(risen);
        report_counter_copy(counter, later);
        counter->increase -= earlier->increase;
    }
}

bool counter_shows_fault(const struct report_counter *risen,
                         const struct report_device_list *devices, double seconds)
{
    const struct report_device *device = device_named(devices, risen->device);
    const double bits = device == NULL ? 0 : seconds * fmax(0, 8 * device->link_bytes_per_s);
    /* A counter that has filled up may have missed any number of errors. */
    if (risen->full ||
        text_list_has("link_downed,link_error_recovery,carrier_down_count", risen->counter))
        return true;
    return (double)risen->increase >= LEAST_PHYSICAL_ERRORS + bits * ALLOWED_ERROR_RATE &&
           text_list_has("symbol_error,port_rcv_errors,local_link_integrity_errors,rx_crc_errors,"
                         "rx_frame_errors",
                         risen->counter);
}
