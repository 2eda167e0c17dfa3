/* How the runners of a transfer read and write descriptors. */
#ifndef SRC_TRANSFER_IO_H
#define SRC_TRANSFER_IO_H

#include <stdio.h>

#include "src/transfer/consistency.h"
#include "src/transfer/copy_loop.h"

/* Whether the file has no data from `begin` up to `end`. `*data_at` is 0 at first, and a cache. */
bool range_is_hole(int fd, uint64_t begin, uint64_t end, uint64_t *data_at);

/* Reads a descriptor to its end, without ever waiting for a writer. */
struct reader {
    int fd;
    const char *label;
    bool is_file; /* with a true size, so it is always readable */
    bool is_watched;
    struct change_watch watch;
    bool ended;
};

/* Takes the job's input. Waits for the writer of a FIFO that was opened with O_PATH. */
int reader_open(struct reader *reader, const struct job *job, struct error *err);

/* Reads up to `room` available bytes, and returns the count. Sets `ended` at end of file. */
ssize_t reader_read(struct reader *reader, struct waits *waits, uint8_t *data, size_t room,
                    struct error *err);

/* The source of a copy loop, whose `self` is a reader. */
int reader_fill(void *self, struct copy_loop *loop, struct fill_buffer *buffer, struct error *err);

/*
 * Writeback starts as data arrives, so that the final sync is short. What has reached the disk then
 * leaves the page cache, which is faster than taking new pages, and spares other programs' data.
 */
struct write_behind {
    uint64_t unsynced;
    off_t end;       /* of the last write */
    uint32_t others; /* stripes, whose extents lie between those of this one */
    bool keeps_cached;
};

/* Writes to a descriptor, without waiting for the reader of a pipe or a socket. */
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

/* Takes the job's output. Waits for the reader of a FIFO that was opened with O_PATH. */
int writer_open(struct writer *writer, const struct job *job, struct error *err);

/* Returns how many of the bytes there was room for, or -1. */
ssize_t writer_write(struct writer *writer, struct waits *waits, const uint8_t *data, size_t length,
                     struct error *err);

/* A sink, whose `self` is a writer. At the end it syncs a file, and leaves the descriptor open. */
ssize_t writer_take(void *self, struct copy_loop *loop, const uint8_t *data, size_t length,
                    struct error *err);
int writer_on_boundary(void *self, struct copy_loop *loop, enum boundary boundary,
                       struct error *err);

/* Writes all of `data` at `offset`, or returns -1 with errno. `behind` may be NULL. */
int writer_write_at(int fd, const uint8_t *data, size_t length, uint64_t offset,
                    struct write_behind *behind);

/* A file in memory, for a list that crosses the data connection. Returns NULL on failure. */
FILE *scratch_open(struct error *err);

/* Flushes the file, and goes back to its start. */
int scratch_rewind(FILE *file, struct error *err);

/* Returns -1 if `err` is set, by this or earlier. */
int scratch_empty(int fd, struct error *err);

int scratch_send(struct copy_loop *loop, int fd, struct error *err);

/* Adds what arrives to the end of the file, and refuses more than `limit` bytes. */
int scratch_receive(struct copy_loop *loop, int fd, uint64_t limit, const char *label,
                    struct error *err);

/* The same for an array whose size both ends know. */
int scratch_send_array(struct copy_loop *loop, const void *array, size_t size, struct error *err);
int scratch_receive_array(struct copy_loop *loop, void *array, size_t size, const char *label,
                          struct error *err);

#endif
