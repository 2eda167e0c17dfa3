/* SIGINT, SIGTERM and SIGHUP end this wait and every later one, so that a command can clean up. */
#ifndef SRC_BASE_SIGNALS_H
#define SRC_BASE_SIGNALS_H

#include <poll.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "lib/error.h"

/* Also ignores SIGPIPE, so that a closed pipe is an error like any other. */
void signals_catch(void);

/* Fails with ERROR_INTERRUPTED once a signal has been caught. */
int signals_check(struct error *err);

/* Whether the process has been continued after a stop, as by Ctrl-Z and fg, since the last call. */
bool signals_resumed(void);

/* poll(2) until `deadline` on clock_ns(). Returns how many are ready, or -1. */
int signals_poll(struct pollfd *fds, size_t count, int64_t deadline, struct error *err);

/* Ends the process by the signal that was caught, if any. */
void signals_reraise(void);

#endif
