/* A file that a file list lists, as the sender reads it. */
#ifndef SRC_TRANSFER_SOURCE_FILE_H
#define SRC_TRANSFER_SOURCE_FILE_H

#include "src/fs/checksum.h"
#include "src/fs/parent_dirs.h"

/* Returns the descriptor, or -1. */
int source_file_open(struct parent_dirs *sources, struct cursor *cursor, struct error *err);

/* Reads exactly `length` bytes. */
int source_file_read(int fd, struct cursor *cursor, uint8_t *data, size_t length, uint64_t offset,
                     struct error *err);

/* Closes it, and fails unless it is still as the file list has it. */
int source_file_close(int fd, struct cursor *cursor, struct error *err);

/* Adds its line to the job's manifest, if there is one. */
int source_file_list(struct cursor *cursor, struct digest digest, struct error *err);

/*
 * Reads and lists each file that is split between stripes, since its digest cannot be put together
 * from theirs. Returns how many there were, with the digest of the last; or -1.
 */
ssize_t source_file_digest_split(const struct job *job, struct digest *last, struct error *err);

#endif
