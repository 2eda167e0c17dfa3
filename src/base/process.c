#include "src/base/process.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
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
