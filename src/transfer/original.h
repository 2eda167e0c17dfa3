/* A file that a catalog lists, as the sender reads it. */
#ifndef SRC_TRANSFER_ORIGINAL_H
#define SRC_TRANSFER_ORIGINAL_H

#include "src/transfer/checksum.h"
#include "src/transfer/descent.h"

/* Returns the descriptor, or -1. */
int original_open(struct descent *sources, struct cursor *cursor, struct error *err);

/* Reads exactly `length` bytes. */
int original_read(int fd, struct cursor *cursor, uint8_t *data, size_t length, uint64_t offset,
                  struct error *err);

/* Closes it, and fails unless it is still as the catalog has it. */
int original_close(int fd, struct cursor *cursor, struct error *err);

/* Adds its line to the job's manifest, if there is one. */
int original_list(struct cursor *cursor, struct digest digest, struct error *err);

/*
 * Reads and lists each file that is split between lanes, since its digest cannot be put together
 * from theirs. Returns how many there were, with the digest of the last; or -1.
 */
ssize_t original_digest_split(const struct job *job, struct digest *last, struct error *err);

#endif
