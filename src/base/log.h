/* Messages on stderr, and output that never waits for its reader. */
#ifndef SRC_BASE_LOG_H
#define SRC_BASE_LOG_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "lib/error.h"

/*
 * Lines on their way to a descriptor whose reader may be slow or gone. A thread does the writing,
 * so the process that adds a line goes on. Lines that do not fit or cannot be written are counted.
 */

struct output_queue;

/* The queue has its own copy of `fd`, and lasts as long as the process. Returns NULL with errno. */
struct output_queue *output_queue_open(int fd, size_t limit_bytes);

/* If the reader is keeping up, the text has been written when this returns. */
void output_queue_add(struct output_queue *queue, const char *text, size_t length);

struct output_loss {
    uint64_t count;
    int cause; /* the errno of the last write that failed, or 0 if the reader was too slow */
};

/* Counts all that has been dropped so far. */
struct output_loss output_queue_loss(struct output_queue *queue);

/* Waits for the rest, until nothing has been written for `patience` ns. Drops what is then left. */
void output_queue_finish(struct output_queue *queue, int64_t patience);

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
