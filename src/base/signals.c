#include "src/base/signals.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "lib/clock.h"
#include "lib/compiler.h"

static volatile sig_atomic_t caught;
static volatile sig_atomic_t is_ending;
static bool is_deferring;

enum {
    LAST_WORDS_S = 3,
    STATUS_OF_SIGNAL = 128, /* plus its number, as in a shell */
};

static void on_signal(int number)
{
    if (is_ending && caught == 0)
        alarm(LAST_WORDS_S);
    caught = number;
}

/* The first process of a container survives its own signal. */
static void end_now(int number)
{
    const int cause = caught != 0 ? caught : number;
    signal(cause, SIG_DFL);
    raise(cause);
    _exit(STATUS_OF_SIGNAL + cause);
}

/* Every signal that ends a process by default, except SIGKILL and those that tell of a crash. */
static sigset_t stop_signals(void)
{
    static const int numbers[] = {SIGINT,  SIGTERM,   SIGHUP,  SIGQUIT, SIGUSR1, SIGUSR2,  SIGALRM,
                                  SIGXCPU, SIGVTALRM, SIGPROF, SIGIO,   SIGPWR,  SIGSTKFLT};
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        sigaddset(&set, numbers[i]);
    for (int number = SIGRTMIN; number <= SIGRTMAX; number++)
        sigaddset(&set, number);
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
    for (int number = 1; number <= SIGRTMAX; number++) {
        struct sigaction before;
        /* Under nohup SIGHUP stays ignored, and a profiler keeps its own signal. */
        if (sigismember(&stops, number) && sigaction(number, NULL, &before) == 0 &&
            (before.sa_handler == SIG_DFL || number == SIGINT || number == SIGTERM))
            sigaction(number, &action, NULL);
    }
    sigprocmask(SIG_UNBLOCK, &stops, NULL);
    /* A blocked SIGCONT still continues the process, and stays pending as a record of that. */
    const sigset_t continues = continue_signal();
    sigprocmask(SIG_BLOCK, &continues, NULL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    /* A parent that ignored it would leave this process unable to learn how a child ended. */
    signal(SIGCHLD, SIG_DFL);
}

void signals_ignore(void)
{
    const sigset_t stops = stop_signals();
    for (int number = 1; number <= SIGRTMAX; number++)
        if (sigismember(&stops, number))
            signal(number, SIG_IGN);
}

void signals_defer(bool defers)
{
    is_deferring = defers;
}

bool signals_asked_to_stop(void)
{
    return caught == SIGINT || caught == SIGTERM || caught == SIGHUP;
}

int signals_check(struct error *err)
{
    if (caught == 0 || is_deferring)
        return 0;
    if (!signals_asked_to_stop())
        return fail_because(err, ERROR_INTERRUPTED, CAUSE_SIGNAL, "interrupted by signal %d (%s)",
                            caught, strsignal(caught));
    return fail_because(err, ERROR_INTERRUPTED, CAUSE_SIGNAL, "interrupted by %s",
                        caught == SIGINT   ? "SIGINT"
                        : caught == SIGHUP ? "SIGHUP"
                                           : "SIGTERM");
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
    if (caught == 0 || is_deferring)
        ready = ppoll(fds, count, deadline == NEVER ? NULL : &timeout, &usual);
    if (ready < 0 && errno == EINTR)
        ready = 0;
    else if (ready < 0)
        error_set(err, ERROR_SYSTEM, "cannot wait for events: %m");
    sigprocmask(SIG_SETMASK, &usual, NULL);
    return signals_check(err) != 0 ? -1 : ready;
}

void signals_begin_ending(void)
{
    const struct sigaction action = {.sa_handler = end_now, .sa_flags = SA_NODEFER};
    if (is_ending)
        return;
    sigaction(SIGALRM, &action, NULL);
    is_ending = true;
    if (caught != 0)
        alarm(LAST_WORDS_S);
}

void signals_reraise(void)
{
    if (caught == 0)
        return;
    signal(caught, SIG_DFL);
    raise(caught);
}
