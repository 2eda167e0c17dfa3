#include "src/base/signals.h"

#include <errno.h>
#include <signal.h>

#include "lib/clock.h"

static volatile sig_atomic_t caught;

static void on_signal(int number)
{
    caught = number;
}

static sigset_t stop_signals(void)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGINT);
    sigaddset(&set, SIGTERM);
    sigaddset(&set, SIGHUP);
    return set;
}

static sigset_t continue_signal(void)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGCONT);
    return set;
}

bool signals_resumed(void)
{
    const sigset_t set = continue_signal();
    const struct timespec no_wait = {0};
    return sigtimedwait(&set, NULL, &no_wait) == SIGCONT;
}

void signals_catch(void)
{
    const struct sigaction action = {.sa_handler = on_signal};
    const sigset_t stops = stop_signals();
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    /* Under nohup it stays ignored. */
    if (signal(SIGHUP, SIG_IGN) != SIG_IGN)
        sigaction(SIGHUP, &action, NULL);
    sigprocmask(SIG_UNBLOCK, &stops, NULL);
    /* A blocked SIGCONT still continues the process, and stays pending as a record of that. */
    const sigset_t continues = continue_signal();
    sigprocmask(SIG_BLOCK, &continues, NULL);
    signal(SIGPIPE, SIG_IGN);
    /* A parent that ignored it would leave this process unable to learn how a child ended. */
    signal(SIGCHLD, SIG_DFL);
}

int signals_check(struct error *err)
{
    if (caught == 0)
        return 0;
    if (caught == SIGHUP)
        return fail(err, ERROR_INTERRUPTED, "interrupted by SIGHUP");
    return fail(err, ERROR_INTERRUPTED, "interrupted by %s",
                caught == SIGINT ? "SIGINT" : "SIGTERM");
}

int signals_poll(struct pollfd *fds, size_t count, int64_t deadline, struct error *err)
{
    const int64_t now = clock_ns();
    const int64_t left = deadline > now ? deadline - now : 0;
    const struct timespec timeout = {.tv_sec = left / NS_PER_S, .tv_nsec = left % NS_PER_S};
    const sigset_t stops = stop_signals();
    sigset_t usual;
    int ready = 0;

    sigprocmask(SIG_BLOCK, &stops, &usual);
    if (caught == 0)
        ready = ppoll(fds, count, deadline == NEVER ? NULL : &timeout, &usual);
    if (ready < 0 && errno == EINTR)
        ready = 0;
    else if (ready < 0)
        error_set(err, ERROR_SYSTEM, "cannot wait for events: %m");
    sigprocmask(SIG_SETMASK, &usual, NULL);
    return signals_check(err) != 0 ? -1 : ready;
}

void signals_reraise(void)
{
    if (caught == 0)
        return;
    signal(caught, SIG_DFL);
    raise(caught);
}
