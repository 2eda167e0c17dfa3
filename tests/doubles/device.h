/*
 * What the doubles of the GPU runtimes share: devices whose memory faults when the host
 * touches it, and copies that happen only once they are waited for.
 *
 * $GPU_FAULT may be "no-device", "copy" (every copy after the first few fails) or "flip" (a large
 * copy to a device changes a bit). $GPU_LOG names a file that gets a line for each large copy.
 * $GPU_VISIBLE lists the GPUs of node.txt that the process sees, such as "4,5" (default: "0,1"). As
 * with CUDA_VISIBLE_DEVICES, they count from 0, and keep their UUIDs and addresses.
 * $GPU_CPUS names a file that gets a line for each allocation, with the GPU and the allowed CPUs.
 */
#ifndef TESTS_DOUBLES_DEVICE_H
#define TESTS_DOUBLES_DEVICE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#pragma GCC visibility push(hidden)

enum {
    MOST_DEVICES = 8,
    DEVICE_INVALID_VALUE = 1,
    DEVICE_OUT_OF_MEMORY = 2,
    DEVICE_NO_DEVICE = 100,
    DEVICE_INVALID_DEVICE = 101,
    DEVICE_NO_CONTEXT = 201,
    DEVICE_NOT_READY = 600,
    DEVICE_ALREADY_PINNED = 712,
    DEVICE_NOT_SUPPORTED = 801,
    DEVICE_BROKEN = 999,
};

#define DEVICE_BYTES ((size_t)1 << 30)

struct allocation {
    uint8_t *address; /* NULL in a free slot */
    uint8_t *contents;
    size_t length;
    int fd, device;
    enum {
        ALLOCATION_DEVICE,
        ALLOCATION_IMPORTED,
        ALLOCATION_MANAGED,
        ALLOCATION_PINNED,
    } kind;
    bool has_fabric_handle;
};

struct stream;
struct event;

int device_count(void);

/* Its number in node.txt. */
int device_in_node(int device);

/* -1 while there is none. */
int *device_current(void);
const char *device_explain(unsigned code);
unsigned device_start(void);
unsigned device_pci_address(char *text, int size, int device);
size_t device_free_bytes(void);

const struct allocation *device_find(const void *address);
unsigned device_allocate(void **address, size_t length, bool managed);
void device_give_fabric_handle(const void *address);
unsigned device_pin(void *address, size_t length);
unsigned device_forget(void *address);
unsigned device_export(char handle[static 64], const void *address);
unsigned device_import(void **address, const char handle[static 64]);

/* A NULL stream is the default one. A NULL `from` fills with zeros. */
struct stream *device_new_stream(void);
unsigned device_copy(void *to, const void *from, size_t length, struct stream *stream);
unsigned device_finish(struct stream *stream);
struct event *device_new_event(void);
unsigned device_record(struct event *event, struct stream *stream);
unsigned device_query(struct event *event);

#pragma GCC visibility pop

#endif
