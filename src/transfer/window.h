/* Chooses the window of a transfer, from its size and from the round trip. */
#ifndef SRC_TRANSFER_WINDOW_H
#define SRC_TRANSFER_WINDOW_H

#include "src/cluster/session.h"
#include "src/fs/job.h"

/* The size of the chunks, and how many may be in flight. */
struct window {
    size_t chunk_size, chunks;
};

/* Whether the job sends so little that large buffers would cost more time than they save. */
bool window_is_small(const struct job *job);

/*
 * Call it once the ends' capabilities are known. Through ssh it times a request, whose answer
 * replaces the peer's last reply.
 */
struct window window_choose(struct coordinator *coordinator, const struct job *job,
                            struct error *err);

#endif
