/* The descriptors for which a loop that has nothing to do waits, besides its worker. */
#ifndef SRC_TRANSFER_WAITS_H
#define SRC_TRANSFER_WAITS_H

#include <poll.h>
#include <stddef.h>

enum {
    MAX_WAITS = 4
};

struct waits {
    size_t count;
    struct pollfd fds[MAX_WAITS + 1]; /* worker_await() needs one more */
};

static inline void waits_add(struct waits *waits, int fd, short events)
{
    if (waits->count < MAX_WAITS)
        waits->fds[waits->count++] = (struct pollfd){.fd = fd, .events = events};
}

#endif
