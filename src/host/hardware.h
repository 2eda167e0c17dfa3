/* A host's network devices and GPUs: what they are, where they are, and how they have fared. */
#ifndef SRC_HOST_HARDWARE_H
#define SRC_HOST_HARDWARE_H

#include "lib/mem/memory.h"
#include "src/report/report_fields.h"

/* Appends the RDMA ports and the interfaces. Those that `transports` name are usable. */
void hardware_list_devices(struct report_device_list *devices,
                           const struct report_transport_list *transports);

/* Returns NULL if there is no such device. */
const struct report_device *device_named(const struct report_device_list *devices,
                                         const char *name);

/* Where a GPU or an adapter is. What is not known is NULL, or -1. */
struct pci_place {
    const char *path;
    long numa_node;
};

#define PCI_PLACE_OF(record)                \
    ((struct pci_place){(record)->pci_path, \
                        (record)->has.numa_node ? (long)(record)->numa_node : -1})

/* Data between two devices is slower with each of these steps, as UCX reckons too. */
enum pci_distance {
    PCI_ONE_SWITCH,
    PCI_ONE_SOCKET,
    PCI_FAR,
    PCI_DISTANCES,
};

/* The first is larger for nearer devices, and also tells the levels of nested switches apart. */
size_t pci_nearness(struct pci_place one, struct pci_place other);
enum pci_distance pci_distance(struct pci_place one, struct pci_place other);

/*
 * Appends the GPUs of a runtime, and fails if it, or one of them, does not start. A runtime does
 * not survive fork(2), so the caller must not then fork a child that uses a GPU.
 */
int hardware_list_gpus(struct report_gpu_list *gpus, enum gpu_runtime runtime, struct error *err);

/* Describes the GPU that `memory` is on, and appends the UUIDs of all that this process sees. */
int hardware_describe_gpu(struct report_gpu *gpu, struct texts *visible,
                          const struct memory *memory, struct error *err);

/* Sets `used_nearest_adapter` by the transports that the GPU's data took, if any has an adapter. */
void hardware_note_route(struct report_gpu *gpu, const struct texts *transports);

/*
 * Appends the counters of errors, drops and lost links that the kernel keeps for `devices`, such as
 * "eth0" and "mlx5_0:1". The increase of each is its total.
 */
void counters_take(struct report_counter_list *totals, const struct texts *devices);

/* Lists the counters that have stopped at their maximum. Returns `text`, which may be "". */
const char *counters_list_full(const struct report_counter_list *totals, char *text, size_t size);

#define COUNTERS_RESET "reset them with 'perfquery -R -C ADAPTER -P PORT'"

/* Reads how many bytes a device has sent, or received. Returns false if it has no such counter. */
bool counters_read_bytes(const char *name, bool received, uint64_t *total);

/* Appends each counter that is higher in the second reading, with the difference. */
void counters_subtract(struct report_counter_list *risen, const struct report_counter_list *before,
                       const struct report_counter_list *after);

/*
 * Whether its rise shows a faulty cable or port, which a busy network would not cause. `devices`
 * are its host's, and `seconds` is the time between the readings.
 */
bool counter_shows_fault(const struct report_counter *risen,
                         const struct report_device_list *devices, double seconds);

#endif
