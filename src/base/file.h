/* Open descriptors, and small files that are read and written whole. */
#ifndef SRC_BASE_FILE_H
#define SRC_BASE_FILE_H

#include <dirent.h>
#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/types.h>

#include "lib/error.h"

/* Open descriptors. Those functions that can fail do so with errno. */

/* A path that leads to the open file, for calls that take no descriptor opened with O_PATH. */
struct fd_path {
    char text[32];
};

struct fd_path fd_path(int fd);

/* The same for an entry of the open directory, for calls that take no directory. */
struct fd_entry_path {
    char text[sizeof(struct fd_path) + NAME_MAX + 1];
};

struct fd_entry_path fd_path_in(int directory, const char *name);

/* These follow no symlink. The last needs no right to read, and is only for the *at() calls. */
DIR *fd_list_directory(int parent, const char *name);
int fd_open_directory(int parent, const char *name);
int fd_enter_directory(int parent, const char *name);

/* Does nothing for -1, and leaves errno as it is. Not for a file that has been written to. */
void fd_close(int fd);

/* Takes `fd` over, which may be -1. Only one thread may use the stream. */
FILE *fd_stream(int fd, const char *mode);

/* Closes a stream, and returns whether all writes to it have succeeded. NULL gives false. */
bool stream_finish(FILE *stream);

/* Opens the same file again, with a position, flags and locks of its own. */
int fd_reopen(int fd, int flags);
FILE *fd_reopen_stream(int fd, const char *mode);

/* If `fd` was opened with O_PATH, opens it with `flags` in its place. */
int fd_finish_opening(int fd, int flags);

/* Whether it is a regular file whose size is what reading it gives, unlike those of /proc. */
bool fd_has_true_size(int fd, const struct stat *status);

/* fsync(2), which has nothing to do for what is not on a disk. */
int fd_sync(int fd);

/* Gives a pipe room for a whole chunk, where that is allowed. */
void fd_widen_pipe(int fd);

/* Both bounds count. Safe between fork(2) and an exec. */
void fd_close_range(int first, int last);

/* Lets this process have `wanted` descriptors, as far as it may. Returns how many it can have. */
size_t fd_raise_limit(size_t wanted);

/* Small files, read and written whole. */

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

/* Returns -1 with errno. */
int file_find_target(struct file_target *target, const char *path);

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
