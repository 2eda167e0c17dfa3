#include "cmd/startup.h"

#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "lib/compiler.h"
#include "src/base/process.h"

/* It has a character for each of `defaults`: '+' if that one was added. */
#define MARKER "UCXTOOL_STARTUP"

/* UCX reads these as it loads, so they take effect only through a new exec. */
static const struct {
    const char *name, *assignment;
} defaults[] = {
    /* Spins for 400 ms to protect other threads, of which there are none yet. */
    {"UCX_MEM_BISTRO_GRACE_DURATION", "UCX_MEM_BISTRO_GRACE_DURATION=0"},
    /* Takes SIGHUP over. */
    {"UCX_DEBUG_SIGNO", "UCX_DEBUG_SIGNO=0"},
    /* Print a backtrace where ucxtool has a message. */
    {"UCX_ERROR_SIGNALS", "UCX_ERROR_SIGNALS="},
    {"UCX_HANDLE_ERRORS", "UCX_HANDLE_ERRORS=none"},
};

static int real_stdout = -1;

static bool has_variable(char *const *envp, const char *name)
{
    const size_t length = strlen(name);
    for (; *envp != NULL; envp++)
        if (strncmp(*envp, name, length) == 0 && (*envp)[length] == '=')
            return true;
    return false;
}

/* If the exec fails, the program only starts more slowly. */
static void exec_with_defaults(char **argv, char **envp)
{
    size_t count = 0;
    while (envp[count] != NULL)
        count++;
    const char **extended = calloc(count + COUNT_OF(defaults) + 2, sizeof(*extended));
    if (extended == NULL)
        return;
    memcpy(extended, envp, count * sizeof(*envp));

    char marker[sizeof(MARKER) + COUNT_OF(defaults) + 1] = MARKER "=";
    for (size_t i = 0; i < COUNT_OF(defaults); i++) {
        const bool add = !has_variable(envp, defaults[i].name);
        marker[sizeof(MARKER) + i] = add ? '+' : '-';
        if (add)
            extended[count++] = defaults[i].assignment;
    }
    extended[count] = marker;
    char path[PATH_MAX];
    execve(process_own_path(path), argv, (char *const *)(void *)extended);
    free(extended);
}

/* Runs before any library's constructor, and so before getenv() works. */
static void before_ucx_loads(int argc, char **argv, char **envp)
{
    (void)argc;
    /* AT_BASE is 0 when the program was started by naming the dynamic loader. */
    if (!has_variable(envp, MARKER) && getauxval(AT_BASE) != 0)
        exec_with_defaults(argv, envp);
    /* A closed standard descriptor would be reused for a socket. Writes to this one fail. */
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDONLY) < 0)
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

    const char *marker = getenv(MARKER);
    for (size_t i = 0; marker != NULL && i < COUNT_OF(defaults) && marker[i] != '\0'; i++)
        if (marker[i] == '+')
            unsetenv(defaults[i].name);
    unsetenv(MARKER);
}
