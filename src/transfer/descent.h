/* The open directories from a root down to a cursor's entry. No symlink is followed below it. */
#ifndef SRC_TRANSFER_DESCENT_H
#define SRC_TRANSFER_DESCENT_H

#include "src/transfer/catalog.h"

struct descent {
    int root; /* AT_FDCWD stands for the sender's own paths */
    size_t count;
    struct {
        int fd;
        uint64_t serial;
    } open[CATALOG_MAX_DEPTH + 1];
};

/* The directory that has the entry, which stays the descent's; or -1 with errno. */
int descent_parent(struct descent *descent, const struct cursor *cursor);

/* Opens the entry, or returns -1 with errno. */
int descent_open(struct descent *descent, const struct cursor *cursor, int flags, mode_t mode);
void descent_close(struct descent *descent);

#endif
