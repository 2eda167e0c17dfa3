/* Child processes that never outlive their parent. */
#ifndef SRC_BASE_PROCESS_H
#define SRC_BASE_PROCESS_H

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "lib/error.h"

/*
 * Like fork(2), with a socket between the two processes: each gets its end in `*socket_fd`. The
 * child is killed when the parent dies. It ignores Ctrl-C, which the parent handles.
 */
pid_t process_fork(int *socket_fd, struct error *err);

/* Returns whether the child has ended by the deadline. `wait_status` may be NULL. */
bool process_await(pid_t pid, int64_t deadline, int *wait_status);

/* Waits until `deadline`, then kills the child. Returns its wait status. */
int process_reap(pid_t pid, int64_t deadline);

/* A zombie counts as dead, because a container's first process may reap it late or never. */
bool process_is_dead(pid_t pid);

/* Describes how a process ended, such as "was ended by signal 9 (Killed)". */
const char *process_describe_end(int wait_status, char *text, size_t size);

/* A path that executes this program, even if its file has since been replaced. */
const char *process_own_path(char path[static PATH_MAX]);

/*
 * Long work on files calls process_note_step() at each of its steps, which tells slow work from
 * work that hangs. That calls the watcher of the calling thread, unless it is NULL.
 */
void process_watch_steps(void (*watcher)(void *context), void *context);
void process_note_step(void);

/* One run of a command, with pipes that never block. */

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

/* The first argument is the path of the program, and NULL follows the last. */
int child_execute(struct child *child, char *const *arguments, char *const *environment,
                  struct error *err);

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
