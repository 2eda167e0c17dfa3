/*
 * Lines on their way to a descriptor whose reader may be slow or gone. A thread does the writing,
 * so the process that adds a line goes on. Lines that do not fit or cannot be written are counted.
 */
#ifndef SRC_BASE_OUTPUT_QUEUE_H
#define SRC_BASE_OUTPUT_QUEUE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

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

/* Whether all that was added has been dealt with, and the last write succeeded. */
bool output_queue_is_flowing(struct output_queue *queue);

/* Waits for the rest, until nothing has been written for `patience` ns. Drops what is then left. */
void output_queue_finish(struct output_queue *queue, int64_t patience);

#endif
