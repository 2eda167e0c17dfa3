#include "src/fs/cleanup_process.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "src/base/fd.h"
#include "src/base/process.h"

/* A signal that is sent to the process group, or to every ucxtool by name, must not end it. */
static void detach(void)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    setsid();
    prctl(PR_SET_NAME, "ucx-cleanup");
}

static void close_others(const struct cleanup_task *task, int pipe)
{
    int last = pipe;
    for (size_t i = 0; i < task->fd_count; i++)
        last = MAX(last, task->fds[i]);
    for (int fd = 0; fd < last; fd++) {
        bool needed = fd == pipe;
        for (size_t i = 0; i < task->fd_count; i++)
            needed = needed || fd == task->fds[i];
        if (!needed)
            close(fd);
    }
    fd_close_range(last + 1, INT_MAX);
}

struct cleanup_process cleanup_process_start(const struct cleanup_task *task)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return (struct cleanup_process){0};
    const pid_t pid = fork();
    if (pid == 0) {
        struct pollfd closed = {.fd = ends[0], .events = POLLIN};
        detach();
        /* On an old kernel, close_others() misses high descriptors. This one must be closed. */
        close(ends[1]);
        close_others(task, ends[0]);
        while (poll(&closed, 1, task->interval_ms) <= 0)
            if (task->while_alive != NULL)
                task->while_alive(task->context);
        task->after_death(task->context);
        _exit(0);
    }
    close(ends[0]);
    if (pid > 0)
        return (struct cleanup_process){pid, ends[1]};
    close(ends[1]);
    return (struct cleanup_process){0};
}

void cleanup_process_dismiss(struct cleanup_process *process)
{
    if (process->pid != 0) {
        process_reap(process->pid, 0);
        close(process->pipe);
    }
    *process = (struct cleanup_process){0};
}
