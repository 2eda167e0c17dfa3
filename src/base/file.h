/* Small files, read and written whole. */
#ifndef SRC_BASE_FILE_H
#define SRC_BASE_FILE_H

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

#include "lib/error.h"

/* Reads the start of a file, such as one in /sys, and trims it. Returns "" on failure. */
const char *file_read_start(char *text, size_t size, const char *path_format, ...)
    __attribute__((format(printf, 3, 4)));

/* Returns the mode that a new file gets under this process's umask. */
mode_t file_default_mode(void);

/* Creates the parent directories with mode 0700. The later write reports any failure. */
void file_make_parents(char *path);

/* The file that a write to a path really changes. */
struct file_target {
    char path[PATH_MAX];
    mode_t mode;
    bool in_place;
};

int file_find_target(struct file_target *target, const char *path, struct error *err);

/* Fails now if file_replace() would fail for lack of a directory or of permission. */
int file_check_writable(const char *path, struct error *err);

/*
 * Writes `line` and a newline. Readers see the old content or the new, never a part. A symbolic
 * link is followed. A device or a pipe is written in place.
 */
int file_replace(const char *path, const char *line, struct error *err);

/* Whether both paths lead to the same regular file. The file need not exist yet. */
bool file_is_same(const char *left, const char *right);

/* Whether file_replace() would replace an existing file. */
bool file_would_replace(const char *path);

/*
 * Like file_replace(), but with mode 0600. If the file exists, or another writer creates it first,
 * it is left unchanged.
 */
int file_create_private(const char *path, const char *line, struct error *err);

#endif
