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
        WRITER_PIPE,        /* in a description of our own, which does not block */
        WRITER_SHARED_PIPE, /* of another user, so it cannot be opened again */
    } kind;
    uint64_t unsynced;
};

/* Waits for the reader of a FIFO that was opened with O_PATH. */
int writer_open(struct writer *writer, int fd, const char *label, bool syncs, struct error *err);

/* At the end it syncs a file, and leaves the descriptor open. */
struct sink writer_sink(struct writer *writer);

/*
 * Writes all of `data` at `offset`, or returns -1 with errno. With `unsynced`, a count that it
 * keeps, the disk is set to work as the data comes, so that little is left for the final sync.
 */
int writer_write_at(int fd, const uint8_t *data, size_t length, uint64_t offset,
                    uint64_t *unsynced);

#endif
