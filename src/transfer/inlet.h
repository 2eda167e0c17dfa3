/* Reads a descriptor to its end, without ever waiting for a writer. */
#ifndef SRC_TRANSFER_INLET_H
#define SRC_TRANSFER_INLET_H

#include <sys/stat.h>

#include "src/transfer/pump.h"

struct inlet {
    int fd;
    const char *label;
    struct stat opened;
    bool is_file; /* with a size and a time that tell of a change */
    bool ended;
};

/* Waits for the writer of a FIFO that was opened with O_PATH. */
int inlet_open(struct inlet *inlet, int fd, const char *label, struct error *err);

/* Reads what is there, up to `room` bytes, and returns the count. Sets `ended` after the last. */
ssize_t inlet_read(struct inlet *inlet, struct pump *pump, uint8_t *data, size_t room,
                   struct error *err);

struct source inlet_source(struct inlet *inlet);

/* Whether the file still has this size and modification time. */
bool inlet_is_unchanged(int fd, uint64_t size, struct timespec modified);
int inlet_fail_changed(const char *label, struct error *err);

#endif
