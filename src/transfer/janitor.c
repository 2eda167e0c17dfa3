#include "src/transfer/janitor.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <sys/file.h>
#include <unistd.h>

#include "src/base/fd.h"
#include "src/base/process.h"
#include "src/transfer/staging.h"

enum {
    TARGET_FD,
    WATCHED_FD,
    FIRST_OTHER_FD,
};

/* The lock comes free when the last process that could write in the directory is gone. */
static _Noreturn void watch(int target, int watched, const char *name, bool keeps)
{
    struct error ignored = {0};
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    /* A signal to the transfer's whole process group must pass it by. */
    setsid();
    if (dup2(target, TARGET_FD) < 0 || dup2(watched, WATCHED_FD) < 0)
        _exit(0);
    fd_close_range(FIRST_OTHER_FD, INT_MAX);
    if (flock(WATCHED_FD, LOCK_EX) == 0 && staging_is_named(TARGET_FD, name, WATCHED_FD)) {
        if (!keeps)
            staging_prune(WATCHED_FD, NULL, 0, &ignored);
        unlinkat(TARGET_FD, name, AT_REMOVEDIR);
    }
    _exit(0);
}

pid_t janitor_start(int target, const char *name, bool keeps)
{
    const int watched = openat(target, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (watched < 0)
        return 0;
    /* Where locks do not hold, it could not tell a running transfer from a dead one. */
    const bool is_held = flock(watched, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    const pid_t pid = is_held ? fork() : -1;
    if (pid == 0)
        watch(target, watched, name, keeps);
    close(watched);
    return pid < 0 ? 0 : pid;
}

void janitor_dismiss(pid_t janitor)
{
    if (janitor != 0)
        process_reap(janitor, 0);
}
