/*
 * Reads or writes a range of a region or a file, in place. Locks keep two writers from mixing their
 * data, and keep a reader from seeing half a put. A writer extends its lock upwards as data
 * arrives, and a reader takes its whole lock at once, so they cannot deadlock.
 *
 * The lock of a put ends if the put is cut off, so the put also records its range. A get of that
 * range fails until another put has written it again. A region keeps the record after its last
 * byte. A file keeps it in an extended attribute, or where there are none, in a hidden file beside
 * it.
 */
#ifndef SRC_TRANSFER_RANGE_H
#define SRC_TRANSFER_RANGE_H

#include "src/fs/file_list.h"
#include "src/transfer/stripe.h"

int range_read(struct stripe *stripe, struct error *err);
int range_write(struct stripe *stripe, struct error *err);

/* The caller keeps others from changing the record meanwhile. */
struct put_record {
    const struct job *job;
    int fd;        /* of the region or the file */
    int directory; /* that holds the file */
    const char *label;
};

/* Whether the file has the extended attribute. */
bool unfinished_puts_are_noted_on(int fd);

/* Fails if any byte of the range is unfinished. */
int unfinished_puts_check(const struct put_record *record, struct extent range, struct error *err);

#endif
