/* One run of a shell command, with pipes that never block. */
#ifndef SRC_BASE_CHILD_H
#define SRC_BASE_CHILD_H

#include <stdbool.h>
#include <sys/types.h>

#include "lib/error.h"

struct child {
    pid_t pid;                 /* also of its process group */
    int input, output, errors; /* -1 once closed */
    int exit_fd;               /* readable once it has exited; -1 on old kernels */
    int parent_pipe[2]; /* a pipe that ends the group if this process dies, however suddenly */
    bool exited;
    int wait_status;
    size_t stderr_tail_length;
    char stderr_tail[768]; /* the end of its stderr */
};

/* Runs `command` with /bin/sh. */
int child_start(struct child *child, char *command, char *const *environment, struct error *err);

void child_close_pipe(int *fd);

/* Reads its stderr, and notes whether it has exited. */
void child_check(struct child *child);

/* What it wrote to stderr, on one line. */
const char *child_stderr_tail(struct child *child);

/* With `kill_group`, ends it and all that it has started. */
void child_close(struct child *child, bool kill_group);

#endif
