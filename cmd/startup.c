#include "cmd/startup.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/ucx/overrides.h"
#include "src/cluster/runner_set.h"

enum {
    OF_PARENTS = 2 /* the first defaults, which a runner does not get */
};

/* UCX reads these settings while it loads. */
static const char *const defaults[] = {
    /* Only a runner gives memory to UCX, so no other process needs it to be watched. */
    "UCX_MEM_MMAP_HOOK_MODE=none",
    "UCX_MEMTYPE_CACHE=n",
    /* By default UCX spins for 400 ms to protect other threads, but there are none yet. */
    "UCX_MEM_BISTRO_GRACE_DURATION=0",
    /* By default UCX installs its own handler for SIGHUP. */
    "UCX_DEBUG_SIGNO=0",
    /* By default UCX prints a backtrace for errors that ucxtool reports with a message. */
    "UCX_ERROR_SIGNALS=",
    "UCX_HANDLE_ERRORS=none",
    NULL,
};

static int real_stdout = -1;

/* Runs before any library's constructor, and so before getenv() works. */
static void before_ucx_loads(int argc, char **argv, char **envp)
{
    (void)envp;
    overrides_set_defaults(argc == 2 && strcmp(argv[1], RUNNER_COMMAND) == 0 ? defaults + OF_PARENTS
                                                                             : defaults);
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
    overrides_set_defaults(NULL);
}
