#include "src/transfer/janitor.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "src/base/fd.h"
#include "src/base/process.h"
#include "src/transfer/staging.h"

enum {
    TARGET_FD,
    STAGING_FD,
    LIFELINE_FD,
    FIRST_OTHER_FD,
};

/* The runners die with their parent, but each may finish a last call. */
enum {
    TRIES = 5,
    PAUSE_MS = 10,
};

/* It shares the transfer's lock, so no other can take the directory over until it is done. */
static _Noreturn void watch(const char *name, bool keeps)
{
    char nothing = 0;
    if (read(LIFELINE_FD, &nothing, 1) != 0)
        _exit(0);
    for (int try = 0; try < TRIES; try++) {
        poll(NULL, 0, PAUSE_MS);
        staging_clear_turn(TARGET_FD);
        if (!staging_is_named(TARGET_FD, name, STAGING_FD))
            continue;
        if (!keeps)
            staging_prune(STAGING_FD, NULL, 0, &(struct error){0});
        unlinkat(TARGET_FD, name, AT_REMOVEDIR);
    }
    _exit(0);
}

/* What ends the transfer by its process group, or by its name, must pass this process by. */
static void stand_apart(void)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    setsid();
    prctl(PR_SET_NAME, "ucx-janitor");
}

struct janitor janitor_start(int target, int staging, const char *name, bool keeps)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return (struct janitor){0};
    const pid_t pid = fork();
    if (pid == 0) {
        stand_apart();
        if (dup2(target, TARGET_FD) < 0 || dup2(staging, STAGING_FD) < 0 ||
            dup2(ends[0], LIFELINE_FD) < 0)
            _exit(0);
        /* On an old kernel the range stops short of high descriptors, and this one must go. */
        close(ends[1]);
        fd_close_range(FIRST_OTHER_FD, INT_MAX);
        watch(name, keeps);
    }
    close(ends[0]);
    if (pid > 0)
        return (struct janitor){pid, ends[1]};
    close(ends[1]);
    return (struct janitor){0};
}

void janitor_dismiss(struct janitor *janitor)
{
    if (janitor->pid != 0) {
        process_reap(janitor->pid, 0);
        close(janitor->lifeline);
    }
    *janitor = (struct janitor){0};
}
