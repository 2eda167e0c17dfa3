/*
 * The checksum of a file whose extents are read by several processes. It equals that of checksum.h.
 *
 * XXH3 adds each KiB to its state as a sum that does not depend on the state. So each process
 * reduces its own extents to such sums, in a ring in shared memory. Only folding the sums into the
 * state must be done in order. Whichever process completes the next extent does that.
 */
#ifndef SRC_FS_SPLIT_CHECKSUM_H
#define SRC_FS_SPLIT_CHECKSUM_H

#include "src/fs/checksum.h"

enum {
    SUMMED_BLOCK = 1024,
    SPLIT_CHECKSUM_MAX_EXTENT = 9 << 20,
    SPLIT_CHECKSUM_LEAD = 4, /* extents, by which one process may be ahead of another */
};

/* One process's part. It starts zeroed. */
struct split_checksum {
    struct sum_ring *ring;
    size_t slots;
    uint64_t number;       /* of the current extent */
    size_t blocks, summed; /* of it */
    size_t held_length;
    uint8_t held[2 * SUMMED_BLOCK]; /* a part of a block, or the end of the file */
};

/* All processes give the same file, which is empty at first. Returns -1 with errno. */
int split_checksum_open(struct split_checksum *split, int fd, size_t processes);
void split_checksum_close(struct split_checksum *split);

/*
 * The extents of one file after another are numbered from 0. Each has at least one block, and only
 * the last of a file may have a part of one. Returns false while the extent is too far ahead.
 */
bool split_checksum_begin(struct split_checksum *split, uint64_t number, size_t length,
                          bool is_last);
void split_checksum_add(struct split_checksum *split, const uint8_t *data, size_t length);

/* Ends an extent that is not the last of its file. */
void split_checksum_end(const struct split_checksum *split);

/* Ends the last extent, and gives the file's digest. Returns false until the others have ended. */
bool split_checksum_finish(const struct split_checksum *split, struct digest *digest);

#endif
