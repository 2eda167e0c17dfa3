/* The open directories from a root down to a cursor's entry. No symlink is followed below it. */
#ifndef SRC_TRANSFER_DESCENT_H
#define SRC_TRANSFER_DESCENT_H

#include "src/transfer/catalog.h"
#include "src/transfer/dirfd_stack.h"

struct descent {
    int root; /* AT_FDCWD stands for the sender's own paths */
    /* If set, it is asked for the directory of a level whose name is not a directory. */
    int (*redirect)(struct descent *descent, size_t level);
    /* The rest is the descent's own. */
    const struct cursor *cursor;
    struct dirfd_stack stack;
    uint64_t serial[CATALOG_MAX_DEPTH + 1];
};

/*
 * The directory that holds the entries of `depth` on the way to the cursor's, or -1 with errno. It
 * stays the descent's, and is valid until the next call.
 */
int descent_directory(struct descent *descent, const struct cursor *cursor, size_t depth);

/* The same for the directory that holds the entry itself. */
int descent_parent(struct descent *descent, const struct cursor *cursor);

/* Opens the entry, or returns -1 with errno. */
int descent_open(struct descent *descent, const struct cursor *cursor, int flags, mode_t mode);
void descent_close(struct descent *descent);

#endif
