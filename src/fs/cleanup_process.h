/* A process that outlives this one and cleans up after it, however suddenly it is killed. */
#ifndef SRC_FS_CLEANUP_PROCESS_H
#define SRC_FS_CLEANUP_PROCESS_H

#include <stddef.h>
#include <sys/types.h>

struct cleanup_task {
    const int *fds; /* that it needs; it closes all others */
    size_t fd_count;
    int interval_ms;
    void (*while_alive)(void *context); /* called after each interval; may be NULL */
    void (*after_death)(void *context);
    void *context;
};

/* A zeroed struct means that there is no cleanup process. */
struct cleanup_process {
    pid_t pid;
    int pipe; /* which closes when this process ends */
};

/* If the process cannot be started, the result is zeroed, and errno has the cause. */
struct cleanup_process cleanup_process_start(const struct cleanup_task *task);

void cleanup_process_dismiss(struct cleanup_process *process);

#endif
