/*
 * Reads the text files that people write: hosts, patterns, keys and settings. A byte-order mark is
 * skipped, and a line may end in LF, CR LF or CR. A failure is an ERROR_USAGE that names the file.
 */
#ifndef SRC_BASE_LINES_H
#define SRC_BASE_LINES_H

#include <stdio.h>

#include "lib/error.h"

#define NOT_TEXT "is not UTF-8 text; it may be UTF-16, or compressed"

struct lines {
    char *text, *next;
    size_t number; /* of the line that was returned last, from 1 */
};

/* Reads the whole file, which may have `limit` bytes. Close it even if this fails. */
int lines_open(struct lines *lines, const char *path, size_t limit, struct error *err);

/* The same for a stream, which stays open. */
int lines_read(struct lines *lines, FILE *file, const char *name, size_t limit, struct error *err);

/* Returns the next line without its end, or NULL. The caller may change it. */
char *lines_next(struct lines *lines);

void lines_close(const struct lines *lines);

/* For a file of any length. Set `file`, and zero the rest. A long line comes in pieces. */
struct line_stream {
    FILE *file;
    size_t number, length;
    bool is_cut, continues; /* it is a piece, and it is not the last one */
    bool has_zeros;         /* the line had zero bytes, which are now spaces */
    char line[64 << 10];
};

/* Returns false at the end of the file, or if ferror() is set. */
bool line_stream_next(struct line_stream *stream);

#endif
