/* Reads a descriptor to its end, without ever waiting for a writer. */
#ifndef SRC_TRANSFER_READER_H
#define SRC_TRANSFER_READER_H

#include <sys/stat.h>

#include "src/transfer/change_watch.h"
#include "src/transfer/copy_loop.h"

struct reader {
    int fd;
    const char *label;
    bool is_file; /* with a true size, so it is always readable */
    bool is_watched;
    struct change_watch watch;
    bool ended;
};

/* Waits for the writer of a FIFO that was opened with O_PATH. */
int reader_open(struct reader *reader, int fd, const char *label, struct error *err);

/* Reads up to `room` available bytes, and returns the count. Sets `ended` at end of file. */
ssize_t reader_read(struct reader *reader, struct waits *waits, uint8_t *data, size_t room,
                    struct error *err);

struct source reader_source(struct reader *reader);

#endif
