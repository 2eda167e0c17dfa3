/* One run of a shell command, with pipes that never block. */
#ifndef SRC_BASE_CHILD_H
#define SRC_BASE_CHILD_H

#include <stdbool.h>
#include <sys/types.h>

#include "lib/error.h"

struct child {
    pid_t pid;                 /* also the id of its process group */
    int input, output, errors; /* -1 once closed */
    int exit_fd;               /* readable once the child has exited; -1 on old kernels */
    int parent_pipe[2];        /* kills the group if this process dies, even by SIGKILL */
    bool exited;
    int wait_status;
    size_t stderr_tail_length;
    char stderr_tail[768]; /* the end of its stderr */
};

/* Runs `command` with /bin/sh. */
int child_start(struct child *child, char *command, char *const *environment, struct error *err);

void child_close_pipe(int *fd);

/* Reads the child's stderr, and records whether the child has exited. */
void child_check(struct child *child);

/* Returns the end of the child's stderr, on one line. */
const char *child_stderr_tail(struct child *child);

/* Waits for the child. With `kill_group`, first kills it and every process that it started. */
void child_close(struct child *child, bool kill_group);

#endif
