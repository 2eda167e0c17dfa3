/* The sender's access to one file of a file list. */
#ifndef SRC_TRANSFER_SOURCE_FILE_H
#define SRC_TRANSFER_SOURCE_FILE_H

#include "src/fs/parent_dirs.h"
#include "src/transfer/change_watch.h"

/* Opens the file, to be read in order from `offset` on. Returns the descriptor, or -1. */
int source_file_open(struct change_watch *watch, struct parent_dirs *sources, struct cursor *cursor,
                     uint64_t offset, struct error *err);

/* Reads exactly the next `length` bytes. */
int source_file_read(struct change_watch *watch, struct cursor *cursor, uint8_t *data,
                     size_t length, struct error *err);

/* Closes the file. Fails if it has changed since it was listed. */
int source_file_close(struct change_watch *watch, struct cursor *cursor, struct error *err);

/* Reads the whole file into `checksum`. Only a source must be as it is listed. */
int source_file_digest(struct parent_dirs *dirs, struct cursor *cursor, struct checksum *checksum,
                       bool is_source, struct error *err);

/* Adds the file's line to the job's manifest, if there is one. */
int source_file_add_to_manifest(struct cursor *cursor, struct digest digest, struct error *err);

/*
 * Reads each file that is split between stripes and adds it to the manifest, because the stripes'
 * digests cannot be combined. Returns the number of such files, or -1. `*last` gets the digest of
 * the last one.
 */
ssize_t source_file_digest_split(const struct job *job, struct digest *last, struct error *err);

#endif
