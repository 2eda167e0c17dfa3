/* Reads a descriptor to its end, without ever waiting for a writer. */
#ifndef SRC_TRANSFER_READER_H
#define SRC_TRANSFER_READER_H

#include <sys/stat.h>

#include "src/transfer/copy_loop.h"

struct reader {
    int fd;
    const char *label;
    struct stat opened;
    bool is_file; /* a file whose size and modification time show whether it changed */
    bool ended;
};

/* Waits for the writer of a FIFO that was opened with O_PATH. */
int reader_open(struct reader *reader, int fd, const char *label, struct error *err);

/* Reads up to `room` available bytes, and returns the count. Sets `ended` at end of file. */
ssize_t reader_read(struct reader *reader, struct waits *waits, uint8_t *data, size_t room,
                    struct error *err);

struct source reader_source(struct reader *reader);

int reader_send_all(struct copy_loop *loop, int fd, const char *label, struct error *err);

/* Whether the file still has this size and modification time. */
bool reader_is_unchanged(int fd, uint64_t size, struct timespec modified);
int reader_fail_changed(const char *label, struct error *err);

#endif
