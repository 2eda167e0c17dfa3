#include "src/base/process.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/clock.h"
#include "src/base/file.h"
#include "src/base/text.h"

pid_t process_fork(int *socket_fd, struct error *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return fail(err, ERROR_SYSTEM, "cannot make a socket for a new process: %m");
    fflush(NULL);
    const pid_t parent = getpid();
    const pid_t pid = fork();
    if (pid < 0) {
        error_set(err, ERROR_SYSTEM, "cannot start a process: %m");
        close(ends[0]);
        close(ends[1]);
        return -1;
    }
    if (pid == 0) {
        signal(SIGINT, SIG_IGN);
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        if (getppid() != parent)
            _exit(EXIT_FAILURE);
    }
    close(ends[pid == 0 ? 0 : 1]);
    *socket_fd = ends[pid == 0 ? 1 : 0];
    return pid;
}

bool process_await(pid_t pid, int64_t deadline, int *wait_status)
{
    const struct timespec pause = {.tv_nsec = 200 * NS_PER_US};
    while (clock_ns() < deadline) {
        if (waitpid(pid, wait_status, WNOHANG) != 0)
            return true;
        nanosleep(&pause, NULL);
    }
    return false;
}

int process_reap(pid_t pid, int64_t deadline)
{
    int status = 0;
    if (process_await(pid, deadline, &status))
        return status;
    kill(pid, SIGKILL);
    while (waitpid(pid, &status, 0) < 0 && errno == EINTR)
        continue;
    return status;
}

bool process_is_dead(pid_t pid)
{
    char text[512];
    const char *state =
        strrchr(file_read_start(text, sizeof(text), "/proc/%d/stat", (int)pid), ')');
    return (kill(pid, 0) != 0 && errno == ESRCH) || (state != NULL && text_starts(state, ") Z"));
}

const char *process_describe_end(int wait_status, char *text, size_t size)
{
    if (WIFSIGNALED(wait_status))
        snprintf(text, size, "was ended by signal %d (%s)", WTERMSIG(wait_status),
                 strsignal(WTERMSIG(wait_status)));
    else
        snprintf(text, size, "exited with status %d", WEXITSTATUS(wait_status));
    return text;
}

/* The real path is preferred because it gives the new process its name. */
const char *process_own_path(char path[static PATH_MAX])
{
    static const char link[] = "/proc/self/exe";
    const ssize_t length = readlink(link, path, PATH_MAX - 1);
    path[length > 0 ? length : 0] = '\0';
    /* The kernel appends " (deleted)" to the name of a replaced file. */
    return access(path, X_OK) == 0 ? path : link;
}

static _Thread_local struct {
    void (*call)(void *context);
    void *context;
} step_watcher;

void process_watch_steps(void (*watcher)(void *context), void *context)
{
    step_watcher.call = watcher;
    step_watcher.context = context;
}

void process_note_step(void)
{
    if (step_watcher.call != NULL)
        step_watcher.call(step_watcher.context);
}

enum {
    STREAMS = 3,
    CANNOT_EXECUTE = 127,
    READS_AT_A_TIME = 256,
    PARENT_PIPE_FD = 99, /* high, so that a script's own descriptors do not collide with it */
};

/* Makes the kernel kill the whole process group as soon as the pipe has no writer. */
static void die_with_parent(int fd)
{
    fcntl(fd, F_SETOWN, -getpid());
    fcntl(fd, F_SETSIG, SIGKILL);
    fcntl(fd, F_SETFL, O_ASYNC);
    dup2(fd, PARENT_PIPE_FD);
    fcntl(PARENT_PIPE_FD, F_SETFD, 0);
}

/* Without this, a background group that asks the terminal for a password would stop forever. */
static void leave_terminal(void)
{
    const int terminal = open("/dev/tty", O_RDWR | O_CLOEXEC);
    if (terminal >= 0)
        ioctl(terminal, TIOCNOTTY);
}

/* UCX has a thread, so only calls that are safe in a signal handler may be made here. */
static _Noreturn void exec_command(int pipes[STREAMS][2], int parent_pipe, char *const *arguments,
                                   char *const *environment)
{
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    for (int number = 1; number < SIGRTMIN; number++)
        signal(number, SIG_DFL);
    setpgid(0, 0);
    leave_terminal();
    for (int fd = 0; fd < STREAMS; fd++)
        if (dup2(pipes[fd][fd == STDIN_FILENO ? 0 : 1], fd) < 0)
            _exit(CANNOT_EXECUTE);
    die_with_parent(parent_pipe);
    fd_close_range(STREAMS, PARENT_PIPE_FD - 1);
    fd_close_range(PARENT_PIPE_FD + 1, INT_MAX);
    execve(arguments[0], arguments, environment);
    _exit(CANNOT_EXECUTE);
}

void child_close_pipe(int *fd)
{
    fd_close(*fd);
    *fd = -1;
}

static void close_descriptors(struct child *child)
{
    child_close_pipe(&child->input);
    child_close_pipe(&child->output);
    child_close_pipe(&child->errors);
    child_close_pipe(&child->exit_fd);
    child_close_pipe(&child->parent_pipe[0]);
    child_close_pipe(&child->parent_pipe[1]);
}

int child_execute(struct child *child, char *const *arguments, char *const *environment,
                  struct error *err)
{
    int pipes[STREAMS][2] = {{-1, -1}, {-1, -1}, {-1, -1}};
    int *const parent_ends[STREAMS] = {&child->input, &child->output, &child->errors};
    *child = (struct child){.pid = -1, .exit_fd = -1, .parent_pipe = {-1, -1}};
    if (pipe2(pipes[0], O_CLOEXEC) == 0 && pipe2(pipes[1], O_CLOEXEC) == 0 &&
        pipe2(pipes[2], O_CLOEXEC) == 0 && pipe2(child->parent_pipe, O_CLOEXEC) == 0)
        child->pid = fork();
    if (child->pid == 0)
        exec_command(pipes, child->parent_pipe[0], arguments, environment);
    if (child->pid < 0)
        error_set(err, ERROR_SYSTEM, "cannot start %s: %m", arguments[0]);
    for (int fd = 0; fd < STREAMS; fd++) {
        *parent_ends[fd] = pipes[fd][fd == STDIN_FILENO ? 1 : 0];
        child_close_pipe(&pipes[fd][fd == STDIN_FILENO ? 0 : 1]);
        fcntl(*parent_ends[fd], F_SETFL, O_NONBLOCK);
    }
    if (child->pid < 0) {
        close_descriptors(child);
        return -1;
    }
    setpgid(child->pid, child->pid);
#ifdef SYS_pidfd_open
    child->exit_fd = (int)syscall(SYS_pidfd_open, child->pid, 0);
#endif
    return 0;
}

int child_start(struct child *child, char *command, char *const *environment, struct error *err)
{
    char shell[] = "/bin/sh";
    char flag[] = "-c";
    return child_execute(child, (char *const[]){shell, flag, command, NULL}, environment, err);
}

static void read_stderr_tail(struct child *child)
{
    const size_t most = sizeof(child->stderr_tail) - 1;
    char text[4096];
    for (int reads = 0; reads < READS_AT_A_TIME && child->errors >= 0; reads++) {
        const ssize_t count = read(child->errors, text, sizeof(text));
        if (count == 0)
            child_close_pipe(&child->errors);
        if (count <= 0)
            return;
        const size_t new_bytes = MIN((size_t)count, most);
        const size_t old_bytes = MIN(child->stderr_tail_length, most - new_bytes);
        memmove(child->stderr_tail, child->stderr_tail + child->stderr_tail_length - old_bytes,
                old_bytes);
        memcpy(child->stderr_tail + old_bytes, text + count - new_bytes, new_bytes);
        child->stderr_tail_length = old_bytes + new_bytes;
    }
}

/* The child stays a zombie until child_close(), so that its process group id is not reused. */
void child_check(struct child *child)
{
    siginfo_t info = {0};
    if (!child->exited &&
        waitid(P_PID, (id_t)child->pid, &info, WEXITED | WNOHANG | WNOWAIT) == 0 &&
        info.si_pid != 0) {
        child->exited = true;
        child->wait_status = info.si_code == CLD_EXITED ? W_EXITCODE(info.si_status, 0)
                                                        : W_EXITCODE(0, info.si_status);
    }
    read_stderr_tail(child);
}

const char *child_stderr_tail(struct child *child)
{
    for (size_t i = 0; i < child->stderr_tail_length; i++)
        if (child->stderr_tail[i] == '\n' || child->stderr_tail[i] == '\0')
            child->stderr_tail[i] = ' ';
    child->stderr_tail[child->stderr_tail_length] = '\0';
    return text_trim(child->stderr_tail);
}

void child_close(struct child *child, bool kill_group)
{
    if (kill_group)
        kill(-child->pid, SIGKILL);
    waitpid(child->pid, NULL, 0);
    /* A command that succeeded may leave background processes. Let them keep running. */
    fcntl(child->parent_pipe[0], F_SETFL, 0);
    close_descriptors(child);
    child->pid = 0;
}
