/* Writes to a descriptor, without waiting for the reader of a pipe or a socket. */
#ifndef SRC_TRANSFER_WRITER_H
#define SRC_TRANSFER_WRITER_H

#include "src/transfer/copy_loop.h"

struct writer {
    int fd;
    const char *label;
    bool syncs;
    enum {
        WRITER_FILE, /* or a device */
        WRITER_SOCKET,
        WRITER_PIPE,        /* reopened, so that it can be non-blocking for this process alone */
        WRITER_SHARED_PIPE, /* owned by another user, so it cannot be reopened */
    } kind;
    uint64_t unsynced;
};

/* Waits for the reader of a FIFO that was opened with O_PATH. */
int writer_open(struct writer *writer, int fd, const char *label, bool syncs, struct error *err);

/* At the end of the data, the sink syncs a file and leaves the descriptor open. */
struct sink writer_sink(struct writer *writer);

/*
 * Writes all of `data` at `offset`, or returns -1 with errno. If `unsynced` is not NULL, it counts
 * the bytes written, and writeback starts as data arrives so that the final sync is short.
 */
int writer_write_at(int fd, const uint8_t *data, size_t length, uint64_t offset,
                    uint64_t *unsynced);

#endif
