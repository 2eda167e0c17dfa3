/* Which GPU each rank uses on each rail, and where that GPU is. */
#include "src/cluster/gpus.h"

#include "src/cluster/devices.h"
#include "src/host/hardware.h"
#include "src/mesh/fabric.h"

static const struct node *node_of(const struct fabric *fabric, uint32_t rank)
{
    return &fabric->coordinator->all.nodes[rank];
}

static size_t nearness(const struct report_gpu *gpu, const struct report_device *adapter)
{
    return pci_nearness(PCI_PLACE_OF(gpu), PCI_PLACE_OF(adapter));
}

/* Of the adapters that UCX may use, it prefers those of RDMA, and then the nearest. Or NULL. */
static const struct report_device *find_adapter(const struct node *node,
                                                const struct report_gpu *gpu)
{
    const struct report_device *best = NULL;
    FOR_EACH (device, &node->host->devices) {
        if (device->pci_path == NULL ||
            !node_may_use_on(node, or_empty(device->kind), device->name))
            continue;
        if (best == NULL ||
            (text_is(device->kind, best->kind) ? nearness(gpu, device) > nearness(gpu, best)
                                               : text_is(device->kind, "rdma")))
            best = device;
    }
    return best;
}

static size_t count_rails_with(const struct host *host, size_t rails, const struct report_gpu *gpu)
{
    size_t count = 0;
    for (size_t rail = 0; rail < rails; rail++)
        count += host->gpus[rail] == gpu;
    return count;
}

/* Where two GPUs and two adapters share a switch, each of the two rails gets a GPU of its own. */
static const struct report_gpu *find_nearest(const struct node *node, const struct host *host,
                                             size_t rail, const struct report_device *adapter)
{
    const struct report_gpu *best = gpus_find(node, node->memory.device);
    if (adapter == NULL || adapter->pci_path == NULL || node->memory.is_numbered)
        return best;
    FOR_EACH (gpu, &node->capabilities.gpus) {
        if (!gpus_can_hold(node, gpu) || nearness(gpu, adapter) < nearness(best, adapter))
            continue;
        if (nearness(gpu, adapter) > nearness(best, adapter) ||
            count_rails_with(host, rail, gpu) < count_rails_with(host, rail, best))
            best = gpu;
    }
    return best;
}

/* The adapter whose nearest GPU the rank is to use, or NULL if it keeps the GPU that it has. */
static const struct report_device *named_adapter(const struct fabric *fabric, uint32_t rank,
                                                 size_t rail, const struct report_gpu *own)
{
    const struct node *node = node_of(fabric, rank);
    if (fabric->options->per_device)
        return device_named(&node->capabilities.devices, fabric_device_on(fabric, rank, rail));
    if (node->local_ranks == 1 && devices_requested(node) != NULL && devices_are_option(node))
        return find_adapter(node, own);
    return NULL;
}

void gpus_choose(struct fabric *fabric)
{
    FOR_EACH_NODE (node, &fabric->coordinator->all) {
        struct host *host = &fabric->hosts[node->member];
        const struct report_gpu *own = gpus_find(node, node->memory.device);
        if (own == NULL)
            continue;
        host->gpus = xcalloc(fabric->rails + 1, sizeof(struct report_gpu *));
        for (size_t rail = 0; rail < fabric->rails; rail++)
            host->gpus[rail] =
                find_nearest(node, host, rail, named_adapter(fabric, node->member, rail, own));
    }
}

/* As for --per-device, the first adapter of every host is on the first rail, and so on. */
static uint32_t rail_of(const struct node *node, const struct report_device *adapter)
{
    uint32_t rail = 0;
    FOR_EACH (device, &node->capabilities.devices) {
        if (text_is(device->name, adapter->name))
            break;
        rail += device->pci_path != NULL && text_is(device->kind, adapter->kind);
    }
    return rail;
}

void gpus_place(const struct fabric *fabric, uint32_t rank, struct place *place)
{
    const struct node *node = node_of(fabric, rank);
    const char *name = fabric_device(fabric, rank);
    place->gpu = fabric_gpu(fabric, rank);
    if (place->gpu == NULL)
        return;
    const struct report_device *adapter = name != NULL
                                              ? device_named(&node->capabilities.devices, name)
                                              : find_adapter(node, place->gpu);
    if (adapter == NULL || adapter->pci_path == NULL)
        return;
    place->to_adapter = pci_distance(PCI_PLACE_OF(place->gpu), PCI_PLACE_OF(adapter));
    place->rail = name != NULL ? 0 : rail_of(node, adapter);
}
