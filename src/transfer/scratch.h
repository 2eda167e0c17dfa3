/* Lists that cross the data connection before the payload. They are files in memory. */
#ifndef SRC_TRANSFER_SCRATCH_H
#define SRC_TRANSFER_SCRATCH_H

#include <stdio.h>

#include "src/transfer/copy_loop.h"

/* Returns NULL on failure. */
FILE *scratch_open(struct error *err);

/* Flushes the file, and goes back to its start. */
int scratch_rewind(FILE *file, struct error *err);

int scratch_send(struct copy_loop *loop, int fd, struct error *err);

/* Adds what arrives to the end of the file, and refuses more than `limit` bytes. */
int scratch_receive(struct copy_loop *loop, int fd, uint64_t limit, const char *label,
                    struct error *err);

/* The same for an array whose size both ends know. */
int scratch_send_array(struct copy_loop *loop, const void *array, size_t size, struct error *err);
int scratch_receive_array(struct copy_loop *loop, void *array, size_t size, const char *label,
                          struct error *err);

#endif
