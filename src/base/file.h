/* Small files, read and written whole. */
#ifndef SRC_BASE_FILE_H
#define SRC_BASE_FILE_H

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

#include "lib/error.h"

/* Reads the start of a file, such as one in /sys, and trims it. Gives "" when it cannot. */
const char *file_peek(char *text, size_t size, const char *path_format, ...)
    __attribute__((format(printf, 3, 4)));

/* That of a new file, under this process's umask. */
mode_t file_default_mode(void);

/* For the owner alone. If one cannot be made, writing the file says why. */
void file_make_parents(char *path);

/* Where a write to a path lands. */
struct file_target {
    char path[PATH_MAX];
    mode_t mode;
    bool in_place;
};

int file_find_target(struct file_target *target, const char *path, struct error *err);

/* Fails now if file_replace() would fail for lack of a directory or of permission. */
int file_check_writable(const char *path, struct error *err);

/*
 * Writes `line` and a newline. Readers see the old content or the new, never a part. It follows a
 * symbolic link, and writes to a device or a pipe in place.
 */
int file_replace(const char *path, const char *line, struct error *err);

/* Whether a write to one path would land on the regular file, present or to come, of the other. */
bool file_is_same(const char *left, const char *right);

/* Whether file_replace() would do away with a file that is there now. */
bool file_would_replace(const char *path);

/* Like file_replace(), for a file of mode 0600, which is left alone if it exists or another writer
 * wins. */
int file_create_private(const char *path, const char *line, struct error *err);

#endif
