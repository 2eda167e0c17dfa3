/* Where adapters and GPUs are on the machine's PCI buses. */
#ifndef SRC_HOST_PCI_H
#define SRC_HOST_PCI_H

#include "src/base/json.h"

#define NET_CLASS "/sys/class/net/"
#define RDMA_CLASS "/sys/class/infiniband/"

/* Of an adapter in one of those two directories. Returns NAN if it is not known. */
double pci_numa_node(const char *directory, const char *name);

/*
 * Sets "numa_node" and "nearest_adapters" in a GPU's entry, from its "pci_address". The adapters
 * are those of RDMA, or the network interfaces if there are none. Several may be equally near.
 */
void pci_place_gpu(cJSON *gpu);

/* Sets "used_nearest_adapter" by the transports that the GPU's data took, if any has an adapter. */
void pci_note_route(cJSON *gpu, const cJSON *transports);

#endif
