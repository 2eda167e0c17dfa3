/* Messages on stderr. */
#ifndef SRC_BASE_LOG_H
#define SRC_BASE_LOG_H

#include <stddef.h>

#include "lib/error.h"

/* Writes one line, cleaned, after the program's name. */
void say(const char *format, ...) __attribute__((format(printf, 1, 2)));

/*
 * Between these two calls, whatever is written to the stream stderr is cleaned line by line. That
 * covers the messages of getopt and argp, which quote arguments as they are.
 */
void log_begin_cleaning(void);
void log_end_cleaning(void);

/* Passes on what a child process has written, as it is. */
void log_forward(const char *text, size_t length);

/*
 * For a process that serves others: from now on it does not wait for the reader of stderr. If that
 * falls far behind, messages are dropped, and a later one says how many.
 */
int log_never_block(struct error *err);

/* Gives the reader a last moment for what is waiting. It is called at exit too. */
void log_finish(void);

#endif
