#include "src/base/preload.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/compiler.h"
#include "src/base/process.h"

/* This variable has one character for each entry of `defaults`: '+' if the entry was added. */
#define MARKER "UCXTOOL_STARTUP"

static const struct {
    const char *name, *assignment;
} defaults[] = {
    /* By default UCX spins for 400 ms to protect other threads, but there are none yet. */
    {"UCX_MEM_BISTRO_GRACE_DURATION", "UCX_MEM_BISTRO_GRACE_DURATION=0"},
    /* By default UCX installs its own handler for SIGHUP. */
    {"UCX_DEBUG_SIGNO", "UCX_DEBUG_SIGNO=0"},
    /* By default UCX prints a backtrace for errors that ucxtool reports with a message. */
    {"UCX_ERROR_SIGNALS", "UCX_ERROR_SIGNALS="},
    {"UCX_HANDLE_ERRORS", "UCX_HANDLE_ERRORS=none"},
};

static bool has_variable(char *const *environment, const char *name)
{
    const size_t length = strlen(name);
    for (; *environment != NULL; environment++)
        if (strncmp(*environment, name, length) == 0 && (*environment)[length] == '=')
            return true;
    return false;
}

bool preload_is_done(char *const *environment)
{
    return has_variable(environment, MARKER);
}

void preload_exec(char *const *arguments, char *const *environment)
{
    size_t count = 0;
    while (environment[count] != NULL)
        count++;
    const char **extended = calloc(count + COUNT_OF(defaults) + 2, sizeof(*extended));
    if (extended == NULL)
        return;
    memcpy(extended, environment, count * sizeof(*environment));

    char marker[sizeof(MARKER) + COUNT_OF(defaults) + 1] = MARKER "=";
    for (size_t i = 0; i < COUNT_OF(defaults); i++) {
        const bool add = !has_variable(environment, defaults[i].name);
        marker[sizeof(MARKER) + i] = add ? '+' : '-';
        if (add)
            extended[count++] = defaults[i].assignment;
    }
    extended[count] = marker;
    char path[PATH_MAX];
    execve(process_own_path(path), arguments, (char *const *)(void *)extended);
    free(extended);
}

void preload_forget(void)
{
    const char *marker = getenv(MARKER);
    for (size_t i = 0; marker != NULL && i < COUNT_OF(defaults) && marker[i] != '\0'; i++)
        if (marker[i] == '+')
            unsetenv(defaults[i].name);
    unsetenv(MARKER);
}
