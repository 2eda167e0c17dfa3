/*
 * A signal that would end the process ends this wait and every later one instead, so that a command
 * can clean up.
 */
#ifndef SRC_BASE_SIGNALS_H
#define SRC_BASE_SIGNALS_H

#include <poll.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "lib/error.h"

/* Also ignores SIGPIPE and SIGXFSZ, so that a failed write is an error like any other. */
void signals_catch(void);

/* Ignores all the signals that signals_catch() would catch, in every thread. */
void signals_ignore(void);

/* While it `defers`, waits go on as if no signal had been caught. That is for cleaning up. */
void signals_defer(bool defers);

/* Whether the signal that was caught is SIGINT, SIGTERM or SIGHUP. */
bool signals_asked_to_stop(void);

/* Fails with ERROR_INTERRUPTED once a signal has been caught. */
int signals_check(struct error *err);

/* Whether the process has been continued after a stop, as by Ctrl-Z and fg, since the last call. */
bool signals_resumed(void);

/* poll(2) until `deadline` on clock_ns(). Returns how many are ready, or -1. */
int signals_poll(struct pollfd *fds, size_t count, int64_t deadline, struct error *err);

/*
 * Call it when all is cleaned up, and only printing is left. A signal, earlier or later, then ends
 * the process within a few seconds, even if nobody reads what it prints.
 */
void signals_begin_ending(void);

/* Ends the process by the signal that was caught, if any. */
void signals_reraise(void);

#endif
