/* Open descriptors. Those functions that can fail do so with errno. */
#ifndef SRC_BASE_FD_H
#define SRC_BASE_FD_H

#include <dirent.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/stat.h>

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

/* Takes `fd` over, which may be -1. Only one thread may use the stream. */
FILE *fd_stream(int fd, const char *mode);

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

#endif
