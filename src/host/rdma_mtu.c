#include "src/host/rdma_mtu.h"

#include <dlfcn.h>
#include <stddef.h>
#include <string.h>

/* The start of libibverbs' struct ibv_port_attr, with room for the rest. */
struct port_attributes {
    int state, max_mtu;
    int active_mtu; /* from 1 for 256 bytes to 5 for 4096 */
    char rest[244];
};

/* The library is loaded at run time, so that a machine without RDMA needs none. */
struct verbs {
    void **(*get_device_list)(int *count);
    void (*free_device_list)(void **list);
    const char *(*get_device_name)(void *device);
    void *(*open_device)(void *device);
    int (*close_device)(void *context);
    int (*query_port)(void *context, uint8_t port, struct port_attributes *attributes);
};

#define LOAD(verbs, library, name) \
    ((*(void **)&(verbs).name = dlsym(library, "ibv_" #name)) != NULL)

uint32_t rdma_mtu(const char *adapter, uint8_t port)
{
    void *library = dlopen("libibverbs.so.1", RTLD_NOW);
    struct port_attributes attributes = {0};
    struct verbs verbs;
    if (library == NULL || !LOAD(verbs, library, get_device_list) ||
        !LOAD(verbs, library, free_device_list) || !LOAD(verbs, library, get_device_name) ||
        !LOAD(verbs, library, open_device) || !LOAD(verbs, library, close_device) ||
        !LOAD(verbs, library, query_port))
        return 0;
    void **devices = verbs.get_device_list(NULL);
    for (void **device = devices; device != NULL && *device != NULL; device++) {
        void *context = strcmp(verbs.get_device_name(*device), adapter) == 0
                            ? verbs.open_device(*device)
                            : NULL;
        if (context == NULL)
            continue;
        verbs.query_port(context, port, &attributes);
        verbs.close_device(context);
    }
    if (devices != NULL)
        verbs.free_device_list(devices);
    return attributes.active_mtu >= 1 && attributes.active_mtu <= 5 ? 128U << attributes.active_mtu
                                                                    : 0;
}
