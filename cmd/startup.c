#include "cmd/startup.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "src/host/settings.h"

static int real_stdout = -1;

/* Runs before any library's constructor, and so before getenv() works. */
static void before_ucx_loads(int argc, char **argv, char **envp)
{
    (void)argc;
    /*
     * AT_BASE is 0 when the program was started by naming the dynamic loader. Skipping the exec
     * only makes the start slower.
     */
    if (!preload_is_done(envp) && getauxval(AT_BASE) != 0)
        preload_exec(argv, envp);
    /*
     * A closed standard descriptor would be reused for a socket. Fill it with /dev/null, opened in
     * the wrong direction so that using it still fails.
     */
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 &&
            open("/dev/null", fd == STDIN_FILENO ? O_WRONLY : O_RDONLY) < 0)
            _exit(EXIT_FAILURE);
    /* UCX logs to stdout. */
    real_stdout = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
    if (real_stdout >= 0)
        dup2(STDERR_FILENO, STDOUT_FILENO);
}

__attribute__((section(".preinit_array"),
               used)) static void (*const preinit)(int, char **, char **) = before_ucx_loads;

static void before_ucx_unloads(void)
{
    fflush(stdout);
    dup2(STDERR_FILENO, STDOUT_FILENO);
}

void startup_finish(void)
{
    fflush(stdout);
    clearerr(stdout);
    if (real_stdout >= 0) {
        dup2(real_stdout, STDOUT_FILENO);
        close(real_stdout);
    }
    atexit(before_ucx_unloads);
    preload_forget();
}
