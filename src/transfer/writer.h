/* Writes to a descriptor, without waiting for the reader of a pipe or a socket. */
#ifndef SRC_TRANSFER_WRITER_H
#define SRC_TRANSFER_WRITER_H

#include "src/transfer/copy_loop.h"

/*
 * Writeback starts as data arrives, so that the final sync is short. What has reached the disk then
 * leaves the page cache, which is faster than taking new pages, and spares other programs' data.
 */
struct write_behind {
    uint64_t unsynced;
    off_t end; /* of the last write */
    bool keeps_cached;
};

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
    struct write_behind behind;
};

/* Waits for the reader of a FIFO that was opened with O_PATH. */
int writer_open(struct writer *writer, int fd, const char *label, bool syncs, struct error *err);

/* Returns how many of the bytes there was room for, or -1. */
ssize_t writer_write(struct writer *writer, struct waits *waits, const uint8_t *data, size_t length,
                     struct error *err);

/* At the end of the data, the sink syncs a file and leaves the descriptor open. */
struct sink writer_sink(struct writer *writer);

/* Writes all of `data` at `offset`, or returns -1 with errno. `behind` may be NULL. */
int writer_write_at(int fd, const uint8_t *data, size_t length, uint64_t offset,
                    struct write_behind *behind);

#endif
