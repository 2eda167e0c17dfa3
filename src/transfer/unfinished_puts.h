/*
 * The ranges of a region or a file that a put has begun to write, and has not finished. A put that
 * is cut off leaves its range here, and a get of it fails until another put has written it again.
 *
 * A region keeps the record after its last byte. A file keeps it in an extended attribute, or where
 * there are none, in a hidden file beside it.
 */
#ifndef SRC_TRANSFER_UNFINISHED_PUTS_H
#define SRC_TRANSFER_UNFINISHED_PUTS_H

#include "src/fs/file_list.h"

/* The caller keeps others from changing the record meanwhile. */
struct put_record {
    const struct job *job;
    int fd;        /* of the region or the file */
    int directory; /* that holds the file */
    const char *label;
};

int unfinished_puts_add(const struct put_record *record, struct extent range, struct error *err);
int unfinished_puts_remove(const struct put_record *record, struct extent range, struct error *err);

/* Whether the file has the extended attribute. */
bool unfinished_puts_are_noted_on(int fd);

/* Fails if any byte of the range is unfinished. */
int unfinished_puts_check(const struct put_record *record, struct extent range, struct error *err);

#endif
