/* The size of a transfer's chunks, and how many may be in flight. */
#ifndef SRC_TRANSFER_WINDOW_H
#define SRC_TRANSFER_WINDOW_H

#include "src/cluster/order.h"

struct window {
    size_t chunk_size, chunks;
};

/* Whether the job sends so little that large buffers would cost more time than they save. */
bool window_job_is_small(const struct job *job);

/*
 * Call it once the ends' capabilities are known. Through ssh it times a request, whose answer
 * replaces the peer's last reply.
 */
struct window window_choose(struct coordinator *coordinator, const struct job *job,
                            struct error *err);

#endif
